"""Format the result of `score` for the terminal."""

from typing import Any

from pope_spark.commands.shared.text import printable, table

_RATIOS = {
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "yes_ratio": "yes ratio",
    "false_yes_rate": "false yes",
}
_MAX_LISTED = 5
_MAX_SLICES = 20


def summarize(result: dict[str, Any]) -> str:
    scopes = [*result["strategies"].items(), ("pooled", result["pooled"])]
    columns = {**_RATIOS, "n": "n", "unparsed": "unparsed", "missing": "missing"}
    if result["pooled"]["pair_accuracy"] is not None:
        columns["pair_accuracy"] = "pairs right"
    if "group_accuracy" in result["pooled"]:
        columns["group_accuracy"] = "groups right"
    claims = [[claim, *metrics.values()] for claim, metrics in result["pooled"].get("claims", {}).items()]
    rows = [
        [name, metrics["f1"], _interval(metrics["f1_interval"]), *map(metrics.get, columns)] for name, metrics in scopes
    ]
    mean = "undefined"
    if result["mean_f1"] is not None:
        mean = f"{result['mean_f1']:.4f} ({_interval(result['mean_f1_interval'])})"
    corrections = ""
    if "corrected" in result:
        corrections = "Corrections flipped {flipped:,} labels, and dropped {dropped:,}.".format(**result["corrected"])
    blocks = [
        table(["strategy", "F1", "95% interval", *columns.values()], rows),
        table(["claim", "n", "accuracy", "F1", "yes ratio"], claims) if claims else "",
        _probabilities(scopes),
        *(_slices(name, slices) for name, slices in result.get("slices", {}).items()),
        describe_set(result["dataset"], "corrected" in result, result.get("labelled_by", [])),
        printable(f"Only the {result['split']} split was scored.") if "split" in result else "",
        corrections,
        f"{result['extra']:,} answers match none of the questions, and were not needed." if result["extra"] else "",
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
        f"Stored as {describe_model(result)} (score {result['score_id']})." if "score_id" in result else "",
    ]
    return "\n\n".join(filter(None, blocks))


def describe_set(name: str, is_corrected: bool, labelled_by: list[str]) -> str:
    """Return a line that names a question set, and says where its labels come from."""
    line = f"Questions: {name}.{' Corrections were applied.' if is_corrected else ''}"
    return printable(line + (f" The questions are model-labelled, by {', '.join(labelled_by)}." if labelled_by else ""))


def describe_model(score: dict[str, Any]) -> str:
    return printable(" ".join([score["model"], *(f"{key}={value}" for key, value in score["tags"].items())]))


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
