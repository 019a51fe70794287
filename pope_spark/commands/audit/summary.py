"""Format the result of `audit` for the terminal."""

from typing import Any

from pope_spark.commands.shared.text import printable, table

_HEADINGS = {
    "questions": "questions",
    "yes_share": "yes share",
    "name_only_ceiling": "name-only",
    "question_only_ceiling": "question-only",
    "image_only_ceiling": "image-only",
    "context_only_accuracy": "context-only",
    "distinct_negatives": "negatives",
    "top_negatives_share": "top-10 share",
    "duplicates": "duplicates",
    "wrong_labels": "wrong labels",
    "unchecked": "unchecked",
}
_NAMES_SHOWN = 10
_EXAMPLES_SHOWN = 3


def summarize(result: dict[str, Any]) -> str:
    audits = result["strategies"]
    fields = [name for name in _HEADINGS if any(name in audit for audit in audits.values())]
    rows = []
    for strategy, audit in audits.items():
        parts = {strategy: audit} | {f"  {name}": subset for name, subset in audit.get("subsets", {}).items()}
        rows += [[title, *map(part.get, fields)] for title, part in parts.items()]
    notes = [line for strategy, audit in audits.items() for line in _details(strategy, audit)]
    notes += ["", "name-only: the best accuracy from the asked name alone."]
    if "image_only_ceiling" in fields:
        notes += ["question-only and image-only: the same from the question's text alone, and from the image alone."]
    if "annotations" in result:
        notes += ["context-only: the accuracy from the name and the image's other objects."]
        notes += ["Both baselines learn from the labels. They measure a shortcut, not what a given model does.", ""]
        notes += _matches(result["annotations"])
    else:
        notes += ["This baseline learns from the labels. It measures a shortcut, not what a given model does."]
        notes += ["Add --annotations for the context-only baseline and a check of the labels."]
    if "max_ceiling" in result:
        notes += ["", _verdict(audits, result["max_ceiling"])]
    return "\n".join([table(["strategy", *(_HEADINGS[name] for name in fields)], rows), "", *map(printable, notes)])


def _verdict(audits: dict[str, Any], limit: float) -> str:
    above = [strategy for strategy, audit in audits.items() if audit["name_only_ceiling"] > limit]
    if not above:
        return f"Passed: no name-only ceiling is above {limit}."
    return f"FAILED: the name-only ceiling of {', '.join(above)} is above {limit}. `curate --balance` lowers it to 0.5."


def _details(strategy: str, audit: dict[str, Any]) -> list[str]:
    lines = []
    if top := audit["top_negatives"][:_EXAMPLES_SHOWN]:
        names = ", ".join(f"{negative['object']} ({negative['questions']:,})" for negative in top)
        lines.append(f"{strategy}: the most frequent negatives are {names}")
    for wrong in audit.get("wrong_label_examples", [])[:_EXAMPLES_SHOWN]:
        lines.append(f'  the annotations contradict "{wrong["label"]}" for {wrong["object"]} in {wrong["image"]}')
    return lines


def _matches(matches: dict[str, Any]) -> list[str]:
    matched, names = matches["matched_images"], matches["unmatched_names"]
    lines = [
        f"Found {matched:,} of the questions' {matched + matches['unmatched_images']:,} images in the annotations."
    ]
    if names:
        shown = ", ".join(names[:_NAMES_SHOWN]) + (", ..." if len(names) > _NAMES_SHOWN else "")
        lines.append(f"Names that the annotations lack ({len(names):,}), left unchecked: {shown}")
    return lines
