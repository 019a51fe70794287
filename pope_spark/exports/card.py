"""The data card: a `README.md` that says what an export holds, and that tells `datasets` where its files are.

A card may be published, so it summarises long side files, and leaves out the folders of the machine that made it.
"""

import json
import posixpath
from collections import Counter
from collections.abc import Mapping
from typing import Any

from pope_spark.exports.question_counts import QuestionCounts
from pope_spark.exports.selection import Selection
from pope_spark.storage.run_record import RunRecord
from pope_spark.version import __version__

CARD_FILE = "README.md"
_SETTINGS_IN_FULL = ("strategies", "splits", "curation")


def data_card(
    dataset: str, record: RunRecord, selection: Selection, counts: QuestionCounts, configs: list[dict[str, Any]]
) -> bytes:
    """Return the card of an export of the run `record`. `configs` is its front matter for `datasets`."""
    sections = [
        f"---\nconfigs: {json.dumps(configs)}\n---",
        f"# {dataset} POPE probes",
        f"{counts.total:,} yes/no questions about images, built with pope-spark {__version__}.",
        "## Questions",
        _count_table(counts),
        "## Labels",
        *_labels(record),
        "## Exclusions",
        _exclusions(record, selection),
        "## Source and settings",
        _json_block(_source(record, selection)),
    ]
    return ("\n\n".join(sections) + "\n").encode()


def _count_table(counts: QuestionCounts) -> str:
    lines = ["| Split | Strategy | Yes | No |", "| --- | --- | ---: | ---: |"]
    totals: Counter[str] = Counter()
    for (split, strategy), labels in counts.by_split_and_strategy().items():
        lines.append(f"| {split or '(none)'} | {strategy} | {labels['yes']:,} | {labels['no']:,} |")
        totals.update(labels)
    return "\n".join([*lines, f"| **Total** | | {totals['yes']:,} | {totals['no']:,} |"])


def _labels(record: RunRecord) -> list[str]:
    described = record.input
    origin = "The labels follow from the annotations under `sources`, whose licence and credit apply."
    details: dict[str, Any] = {
        "sources": [f"{posixpath.basename(source['name'])} ({source['format']})" for source in described["sources"]]
    }
    if models := described.get("labelled_by"):
        origin = "The questions are model-labelled: a detector found the objects, and some labels are wrong."
        details["labelled_by"] = [posixpath.basename(model) if model[0] == "/" else model for model in models]
    details |= {name: described["options"].get(name) for name in ("min_score", "unsure_score", "min_area")}
    caveat = 'Where the sources miss an object, a "no" about it is wrong.'
    return [f"{origin} {caveat}", _json_block(details)]


def _exclusions(record: RunRecord, selection: Selection) -> str:
    lines = [
        f"{'The build' if step == 'build' else '`curate`'} left out a list of images, whose digest is `{digest}`."
        for step, digest in record.exclusion_digests.items()
    ]
    if found := selection.excluded_images:
        lines.append(f"The export was given {found['listed']:,} images to leave out; the run has {found['matched']:,}.")
    if not lines:
        lines.append("No list of images was left out, so a benchmark's images may be among these.")
    if selection.left_out:
        lines.append(f"{selection.left_out:,} questions were left out, to keep only whole pairs and matched groups.")
    return "\n".join(f"- {line}" for line in lines)


def _source(record: RunRecord, selection: Selection) -> dict[str, Any]:
    source: dict[str, Any] = {"run": record.run_id, "probes_fingerprint": record.probes_fingerprint}
    if origin := record.input.get("curated_from"):
        source["curated_from"] = {"run": origin["run_id"], "probes_fingerprint": origin["probes_fingerprint"]}
    source["settings"] = {
        name: f"{len(value):,} entries" if isinstance(value, dict | list) and name not in _SETTINGS_IN_FULL else value
        for name, value in record.stored_settings.items()
    }
    source["export"] = {
        "strategies": selection.strategies,
        "seed": selection.seed,
        "split": selection.split,
        "holdout": None,  # cards keep the keys that earlier releases wrote
        "num_images": selection.num_images,
    }
    return source


def _json_block(content: Mapping[str, Any]) -> str:
    """Users' text goes only into these blocks, where it cannot become Markdown."""
    return f"```json\n{json.dumps(content, indent=2)}\n```"
