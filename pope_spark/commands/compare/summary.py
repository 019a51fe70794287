"""Format the result of `compare` for the terminal."""

from typing import Any

from pope_spark.commands.score.summary import describe_model, describe_set
from pope_spark.commands.shared.text import counted, printable, table

_CHAIR_TITLES = {"chair_s": "CHAIRs", "chair_i": "CHAIRi", "recall": "recall", "mean_length": "words"}
_MAX_LISTED = 10
_MAX_SLICES = 20
_MAX_ANSWER_LENGTH = 30


def summarize(result: dict[str, Any]) -> str:
    uncompared = [
        printable(f"Not compared: {each['dataset']} (parser {each['parser']}), because {each['reason']}.")
        for each in result["uncompared_sets"]
    ]
    sets = [*map(_set_comparison, result["sets"]), *map(_chair_comparison, result.get("chair_sets", ()))]
    return "\n\n".join(filter(None, [*sets, "\n".join(uncompared), _gate(result)]))


def _chair_comparison(result: dict[str, Any]) -> str:
    labels = f" The labels are model-labelled, by {', '.join(result['labelled_by'])}." if result["labelled_by"] else ""
    rows = [[title, *_cells(result[metric])] for metric, title in _CHAIR_TITLES.items()]
    return "\n\n".join(
        [
            printable(f"Captions: {result['dataset']}. A lower CHAIR is better.{labels}"),
            _describe_sides(result),
            table(["metric", "base", "new", "change", "95% interval"], rows),
        ]
    )


def _describe_sides(result: dict[str, Any]) -> str:
    base, new = (
        describe_model(side) + (f" (the mean of {len(side['score_ids'])} scores)" if side["score_ids"][1:] else "")
        for side in (result["base"], result["new"])
    )
    sides = f"Base: {base}. New: {new}. Parser: {result['parser']}."
    return f"{sides}\nUNLIKE SETTINGS: {_unlike(result)}." if result["unlike_settings"] else sides


def _unlike(result: dict[str, Any]) -> str:
    return printable("; ".join(result["unlike_settings"]))


def _slices(name: str, slices: list[dict[str, Any]]) -> str:
    """Format the change in the false-yes rate and in recall, for the largest slices."""
    largest = [slices[at] for at in sorted(sorted(range(len(slices)), key=lambda at: -slices[at]["n"])[:_MAX_SLICES])]
    tables = []
    for metric, title in (("false_yes_rate", "false yes"), ("recall", "recall")):
        defined = [each for each in largest if each[metric]["new"] is not None]
        rows = [[each["value"] or "(no value)", each["n"], *_cells(each[metric])] for each in defined]
        header = [printable(f"{title} by {name}"), "n", "base", "new", "change", "95% interval"]
        tables += [table(header, rows)] if rows else []
    more = f"\nThese are the {len(largest)} largest of {len(slices):,} slices. --json has all."
    return "\n\n".join(tables) + (more if len(slices) > len(largest) else "")


def _set_comparison(result: dict[str, Any]) -> str:
    scopes = [*result["strategies"].items(), ("pooled", result["pooled"])]
    header = ["base", "new", "change", "95% interval"]
    f1_rows = [[name, *_cells(scope["f1"]), scope["fixed"], scope["broken"]] for name, scope in scopes]
    pair_rows = [
        [name, *_cells(scope["pair_accuracy"])[:3]]
        for name, scope in result["strategies"].items()
        if scope["pair_accuracy"]["new"] is not None
    ]
    group_rows = [[name, *_cells(scope["group_accuracy"])[:3]] for name, scope in scopes if "group_accuracy" in scope]
    auroc_rows = [[name, *_cells(scope["auroc"])] for name, scope in scopes if "auroc" in scope]
    blocks = [
        describe_set(result["dataset"], result["corrected"], result["labelled_by"]),
        _describe_sides(result),
        table(["F1", *header, "fixed", "broken"], [*f1_rows, ["mean", *_cells(result["mean_f1"]), None, None]]),
        table(["yes ratio", *header], [[name, *_cells(scope["yes_ratio"])] for name, scope in scopes]),
        table(["false yes", *header], [[name, *_cells(scope["false_yes_rate"])] for name, scope in scopes]),
        table(["AUROC", *header], auroc_rows) if auroc_rows else "",
        table(["pairs right", *header[:3]], pair_rows) if pair_rows else "",
        table(["groups right", *header[:3]], group_rows) if group_rows else "",
        *(_slices(name, slices) for name, slices in result.get("slices", {}).items()),
        _flips(result),
    ]
    return "\n\n".join(filter(None, blocks))


def _cells(change: dict[str, Any]) -> list[Any]:
    difference, bounds = change["difference"], change.get("interval")
    return [
        change["base"],
        change["new"],
        None if difference is None else f"{difference:+.4f}",
        None if bounds is None else f"{bounds[0]:+.4f} to {bounds[1]:+.4f}",
    ]


def _flips(result: dict[str, Any]) -> str:
    columns = ["change", "strategy", "image", "question", "label"]
    rows = [
        [
            *(flip[column].partition("\n")[0] for column in columns),
            *(flip[side][:_MAX_ANSWER_LENGTH] for side in ("base_answer", "new_answer")),
        ]
        for flip in result["flipped"][:_MAX_LISTED]
    ]
    total = result["pooled"]["fixed"] + result["pooled"]["broken"]
    if not rows:
        return f"{counted(total, 'question')} flipped."
    more = " (--json lists more)" if total > len(rows) else ""
    return f"{counted(total, 'question')} flipped{more}:\n{table([*columns, 'base', 'new'], rows)}"


def _gate(result: dict[str, Any]) -> str:
    if result["passed"] is None:
        return ""
    limit, sets, chair_sets = result["max_drop"], result["sets"], result.get("chair_sets", [])
    if result["passed"]:
        passes = [
            f"Passed: {subject} by more than {limit} on {', '.join(each['dataset'] for each in compared)}."
            for subject, compared in (("no strategy's F1 fell", sets), ("neither CHAIRs nor CHAIRi rose", chair_sets))
            if compared
        ]
        return "\n".join(map(printable, passes))
    fallen = [
        f"{', '.join(each['failed_strategies'])} on {each['dataset']}" for each in sets if each["failed_strategies"]
    ]
    risen = [
        f"{_CHAIR_TITLES[metric]} on {each['dataset']}" for each in chair_sets for metric in each["failed_metrics"]
    ]
    failures = [
        f"{subject} by more than {limit}, or is undefined, for {'; '.join(failed)}."
        for subject, failed in (("F1 fell", fallen), ("CHAIR rose", risen))
        if failed
    ]
    failures += [
        f"the answers on {each['dataset']} were not made alike ({_unlike(each)}). "
        "Make and score them alike, or give --allow-unlike."
        for each in (*sets, *chair_sets)
        if not (each["passed"] or each.get("failed_strategies") or each.get("failed_metrics"))
    ]
    if lacking := dict.fromkeys(each["dataset"] for each in result["uncompared_sets"] if each["required"]):
        failures.append(f"{', '.join(lacking)} could not be compared in full. --datasets or --strategies chooses less.")
    return "\n".join(printable(f"FAILED: {failure}") for failure in failures)
