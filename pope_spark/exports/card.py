"""The data card: a `README.md` that says what an export holds, and that tells `datasets` where its files are.

A card may be published, so it summarises long side files, and leaves out the folders of the machine that made it.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pope_spark.exports.question_counts import QuestionCounts
from pope_spark.exports.selection import Selection
from pope_spark.results.export import LEFT_OUT_CAUSES, HistoryStep
from pope_spark.rules.english import counted
from pope_spark.version import __version__

CARD_FILE = "README.md"
_SETTINGS_IN_FULL = ("strategies", "splits", "curation")
_SKEWED_NAMES = 5
_LEFT_OUT_BY_CURATE = {
    "removed_images": "that were removed",
    "excluded_images": "on that list",
    "benchmark_images": "of the POPE benchmark",
}


def data_card(
    dataset: str,
    history: Sequence[HistoryStep],
    selection: Selection,
    counts: QuestionCounts,
    configs: list[dict[str, Any]],
) -> bytes:
    """Return the card of an export of the run with this `history`. `configs` is its front matter for `datasets`."""
    sections = [
        f"---\nconfigs: {json.dumps(configs)}\n---",
        f"# {dataset} POPE probes",
        f"{counts.total:,} yes/no questions about images, built with pope-spark {__version__}.",
        "## Questions",
        _count_table(counts),
        *_name_shortcut(selection, counts),
        "## Labels",
        *_labels(history[0]["labels"]),
        "## Exclusions",
        "\n".join(f"- {line}" for line in _exclusions(history, selection)),
        _left_out_table(selection, counts.total),
        "## Source and settings",
        _json_block(_source(history, selection)),
    ]
    return ("\n\n".join(sections) + "\n").encode()


def _count_table(counts: QuestionCounts) -> str:
    lines = ["| Split | Strategy | Yes | No | Name-only ceiling |", "| --- | --- | ---: | ---: | ---: |"]
    for (split, strategy), labels in counts.by_split_and_strategy().items():
        ceiling = counts.name_only_ceiling(split=split, strategy=strategy)
        lines.append(f"| {split or '(none)'} | {strategy} | {labels['yes']:,} | {labels['no']:,} | {ceiling:.3f} |")
    totals = counts.labels()
    lines.append(f"| **Total** | | {totals['yes']:,} | {totals['no']:,} | {counts.name_only_ceiling():.3f} |")
    return "\n".join(lines)


def _name_shortcut(selection: Selection, counts: QuestionCounts) -> list[str]:
    explanation = (
        "The name-only ceiling is the best accuracy that the object's name allows without the image. At 0.5 the name "
        "gives nothing away. These are each strategy's ceiling over all splits, and its most skewed names:"
    )
    details = {
        strategy: {
            "name_only_ceiling": round(counts.name_only_ceiling(strategy=strategy), 4),
            "most_skewed_names": {
                row["object"]: f"{row['yes']:,} yes, {row['no']:,} no"
                for row in counts.most_skewed_names(strategy, _SKEWED_NAMES)
            },
        }
        for strategy in selection.strategies
        if counts.of_strategy(strategy)
    }
    return [explanation, _json_block(details)]


def _labels(labels: Mapping[str, list[Any]]) -> list[str]:
    origin = "The labels follow from the annotations under `sources`, whose licence and credit apply."
    details: dict[str, Any] = {"sources": labels["sources"]}
    if labels["labelled_by"]:
        origin = "The questions are model-labelled: a detector found the objects, and some labels are wrong."
        details["labelled_by"] = labels["labelled_by"]
    for name in ("min_score", "unsure_score", "min_area"):
        details[name] = labels[name][0] if len(labels[name]) == 1 else labels[name]
    caveat = 'Where the sources miss an object, a "no" about it is wrong.'
    return [f"{origin} {caveat}", _json_block(details)]


def _exclusions(history: Sequence[HistoryStep], selection: Selection) -> list[str]:
    lines = [line for step in history for line in _exclusions_of(step)]
    if found := selection.excluded_images:
        lines.append(
            f"The export was given {counted(found['listed'], 'image')} to leave out; the run has {found['matched']:,}."
        )
    if not selection.benchmark_images:
        lines.append("No question is about an image with the id of one of the POPE benchmark's COCO images.")
    elif selection.drops_benchmark_images:
        lines.append(f"The export left out {selection.benchmark_images:,} COCO images of the POPE benchmark.")
    else:
        lines.append(f"Up to {selection.benchmark_images:,} COCO images of the POPE benchmark are among these.")
    if not found and not any(step["exclude_images"] for step in history):
        lines.append("No list was given to `--exclude-images`, so another benchmark's images may be among these.")
    return lines


def _exclusions_of(step: HistoryStep) -> Iterator[str]:
    actor, run = "`curate`" if step["command"] == "curate" else "The build", f"run `{step['run']}`"
    if step["command"] == "unknown":
        yield f"An earlier release curated {run} without its history, so sources and removals may be missing here."
    if digest := step["exclude_images"]:
        yield f"{actor} left out a list of images, whose digest is `{digest}` ({run})."
    for cause, words in _LEFT_OUT_BY_CURATE.items():
        if images := step.get("left_out", {}).get(cause):
            yield f"{actor} left out {counted(images, 'image')} {words} ({run})."
    if step["removed_images"]:
        yield f"The folder of {run} keeps out {counted(step['removed_images'], 'image')} that `remove` was given."
    if earlier := step.get("extends"):
        kept = f"{earlier['kept']:,} of its questions, and dropped {sum(earlier['dropped'].values()):,}"
        yield f"{actor} extended the earlier release `{earlier['run_id']}`: it kept {kept} ({run})."


def _left_out_table(selection: Selection, exported: int) -> str:
    lines = ["| | Questions |", "| --- | ---: |", f"| In the run | {sum(selection.record.probes.values()):,} |"]
    for cause, count in selection.left_out_by_cause(exported).items():
        lines.append(f"| Left out: {LEFT_OUT_CAUSES[cause]} | {count:,} |")
    return "\n".join([*lines, f"| **Exported** | {exported:,} |"])


def _source(history: Sequence[HistoryStep], selection: Selection) -> dict[str, Any]:
    record = selection.record
    source: dict[str, Any] = {"run": record.run_id, "probes_fingerprint": record.probes_fingerprint}
    if origin := record.input.get("curated_from"):
        source["curated_from"] = {"run": origin["run_id"], "probes_fingerprint": origin["probes_fingerprint"]}
    if earlier := history[-1].get("extends"):
        source["extends"] = {"run": earlier["run_id"], "probes_fingerprint": earlier["probes_fingerprint"]}
    source["settings"] = {
        name: counted(len(value), "entry")
        if isinstance(value, dict | list) and name not in _SETTINGS_IN_FULL
        else value
        for name, value in record.stored_settings.items()
    }
    source["export"] = {
        "strategies": selection.strategies,
        "seed": selection.seed,
        "split": selection.split,
        "num_images": selection.num_images,
    }
    return source


def _json_block(content: Mapping[str, Any]) -> str:
    """Users' text goes only into these blocks, where it cannot become Markdown."""
    return f"```json\n{json.dumps(content, indent=2)}\n```"
