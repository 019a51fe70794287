"""Format the result of `score` for the terminal."""

from typing import Any

from pope_spark.commands.shared.text import counted, printable, table

_RATIOS = {
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "yes_ratio": "yes ratio",
    "false_yes_rate": "false yes",
}
_MAX_LISTED = 5
_MAX_SLICES = 20
#: How the parsers that differ from ours count an unparsed answer.
_UNPARSED_RULES = {
    "lmms-eval": "Such answers lower accuracy and nothing else.",
    "vlmevalkit": "Such answers lower accuracy, and otherwise count as a no.",
    "vcd": "Such answers count as wrong: as a false yes, or as a miss.",
}
_OUR_UNPARSED_RULE = (
    "Such answers count as wrong in F1, accuracy, precision and recall, "
    "but as no yes in the yes ratio and the false-yes rate."
)


def summarize(result: dict[str, Any]) -> str:
    scopes = [*result["strategies"].items(), ("pooled", result["pooled"])]
    columns = {**_RATIOS, "n": "n", "unparsed": "unparsed", "missing": "missing"}
    if result["pooled"]["pair_accuracy"] is not None:
        columns["pair_accuracy"] = "pairs right"
    if "group_accuracy" in result["pooled"]:
        columns["group_accuracy"] = "groups right"
    rows = [
        [name, metrics["f1"], _interval(metrics["f1_interval"]), *map(metrics.get, columns)] for name, metrics in scopes
    ]
    mean = "undefined"
    if result["mean_f1"] is not None:
        mean = f"{result['mean_f1']:.4f} ({_interval(result['mean_f1_interval'])})"
    unparsed, left_out = result["pooled"]["unparsed"], result.get("left_out", {})
    unparsed_rule = _UNPARSED_RULES.get(result["parser"], _OUR_UNPARSED_RULE)
    blocks = [
        table(["strategy", "F1", "95% interval", *columns.values()], rows),
        f"{counted(unparsed, 'answer', 'are')} unparsed. {unparsed_rule}" if unparsed else "",
        _claims(result["pooled"].get("claims", {})),
        _probabilities(scopes),
        *(_slices(name, slices) for name, slices in result.get("slices", {}).items()),
        describe_set(result["dataset"], "corrected" in result, result.get("labelled_by", [])),
        printable(f"Only the {result['split']} split was scored.") if "split" in result else "",
        "\n".join(
            printable(f"{counted(count, 'question', 'were')} left out: {reason}.") for reason, count in left_out.items()
        ),
        _corrections(result) if "corrected" in result else "",
        f"{counted(result['extra'], 'answer', 'match')} none of the questions, and went unused."
        if result["extra"]
        else "",
        f"Mean F1 over strategies: {mean}. Parser: {result['parser']}.",
        printable(
            "Fields: " + ", ".join(f"{role} from `{name}`" for role, name in result["fields"].items() if name) + "."
        ),
        _listing("Most hallucinated objects", ["object", "false yes", "asked", "rate"], result["hallucinated_objects"]),
        _listing("Most missed objects", ["object", "missed", "asked", "rate"], result["missed_objects"]),
        _listing(
            "Most hallucinated pairs", ["anchor", "object", "false yes", "asked", "rate"], result["hallucinated_pairs"]
        ),
        _listing(
            "Most frequent unparsed answers",
            ["count", "answer"],
            [{"count": row["count"], "answer": repr(row["answer"][:100])} for row in result["unparsed_answers"]],
        ),
        f"Stored as {describe_model(result)} (score {result['score_id']}).{describe_replaced(result)}"
        if "score_id" in result
        else "",
    ]
    return "\n\n".join(filter(None, blocks))


def describe_set(name: str, is_corrected: bool, labelled_by: list[str]) -> str:
    """Return a line that names a question set, and says where its labels come from."""
    line = f"The question set is named `{name}`.{' Corrections were applied.' if is_corrected else ''}"
    return printable(line + (f" The questions are model-labelled, by {', '.join(labelled_by)}." if labelled_by else ""))


def describe_model(score: dict[str, Any]) -> str:
    return printable(" ".join([score["model"], *(f"{key}={value}" for key, value in score["tags"].items())]))


def describe_replaced(score: dict[str, Any]) -> str:
    return f" It replaces score {score['replaces']}." if "replaces" in score else ""


def _corrections(result: dict[str, Any]) -> str:
    files = ", ".join(f"{name} ({counted(rows, 'row')})" for name, rows in result["correction_files"].items())
    corrected = result["corrected"]
    effect = f"they flipped {counted(corrected['flipped'], 'label')}, and dropped {corrected['dropped']:,}"
    return printable(f"Applied {files}: {effect}.")


def _claims(claims: dict[str, dict[str, Any]]) -> str:
    largest = set(sorted(claims, key=lambda claim: -claims[claim]["n"])[:_MAX_SLICES])
    rows = [[claim, *metrics.values()] for claim, metrics in claims.items() if claim in largest]
    more = f"\nThese are the {len(rows)} largest of {len(claims):,} claims. --json has all."
    return table(["claim", "n", "accuracy", "F1", "yes ratio"], rows) + more * (len(claims) > len(rows)) if rows else ""


def _slices(name: str, slices: list[dict[str, Any]]) -> str:
    """Format the largest slices. F1 is left out of one that lacks "yes" or "no" questions, where it misleads."""
    largest = set(sorted(range(len(slices)), key=lambda at: -slices[at]["n"])[:_MAX_SLICES])
    rows = []
    for found in (slices[at] for at in sorted(largest)):
        has_both_labels = found["recall"] is not None and found["false_yes_rate"] is not None
        row = ["(no value)" if found["value"] is None else found["value"], found["n"]]
        for metric in ("f1", "recall", "false_yes_rate"):
            is_shown = has_both_labels or metric != "f1"
            row += [found[metric], _interval(found[f"{metric}_interval"])] if is_shown else [None, None]
        rows.append(row)
    header = [printable(name), "n", "F1", "95% interval", "recall", "95% interval", "false yes", "95% interval"]
    more = f"\nThese are the {len(rows)} largest of {len(slices):,} slices. --json has all."
    return table(header, rows) + (more if len(slices) > len(rows) else "")


def _probabilities(scopes: list[tuple[str, Any]]) -> str:
    columns = {
        "best_f1": "best F1",
        "best_threshold": "at",
        "calibration_error": "calibration error",
        "n_probabilities": "n",
    }
    rows = [
        [name, metrics["auroc"], _interval(metrics["auroc_interval"]), *map(metrics.get, columns)]
        for name, metrics in scopes
        if "auroc" in metrics
    ]
    return table(["strategy", "AUROC", "95% interval", *columns.values()], rows) if rows else ""


def _interval(bounds: list[float] | None) -> str | None:
    return None if bounds is None else f"{bounds[0]:.4f} to {bounds[1]:.4f}"


def _listing(title: str, header: list[str], rows: list[dict[str, Any]]) -> str:
    return f"{title}:\n{table(header, [list(row.values()) for row in rows[:_MAX_LISTED]])}" if rows else ""
