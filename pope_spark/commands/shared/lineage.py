"""The builds and curations that a run's probes come from."""

import posixpath
from collections.abc import Mapping, Sequence
from typing import Any

from pope_spark.results.export import HistoryStep
from pope_spark.storage.removed_images import removed_from_folder
from pope_spark.storage.run import Run, backend_of
from pope_spark.storage.run_log import finished_runs
from pope_spark.storage.run_record import RunRecord


def builds_of(run: Run) -> list[RunRecord]:
    """Return the full build that the run goes back to, and then each append and replacement up to the run itself.

    Removals and compactions read no annotations, and are left out. A curated run stands for the builds of its source.
    """
    if not run.metadata.is_revised:
        return [run.metadata]
    builds: list[RunRecord] = []
    for record in finished_runs(backend_of(run)):
        if record.command in ("build", "curate") and record.number <= run.metadata.number:
            builds = [*builds, record] if record.is_revised else [record]
    return builds


def history_of(run: Run) -> list[HistoryStep]:
    """Return the build that the run goes back to, and then each curation up to the run itself.

    A curated run stores its source's history as `curated_from["history"]`, since that folder may be gone later.
    """
    record = run.metadata
    step: HistoryStep = {
        "command": "curate" if record.is_curated else "build",
        "run": run.id,
        "exclude_images": record.exclusion_digests.get("curate" if record.is_curated else "build"),
        "removed_images": sum(map(len, removed_from_folder(run).hashes.values())),
    }
    if not record.is_curated:
        step["labels"] = _labels(builds_of(run))
        return [step]
    source: Mapping[str, Any] = record.input["curated_from"]
    if "left_out" in source:
        step["left_out"] = source["left_out"]
    if source.get("extends"):
        step["extends"] = source["extends"]
    if "history" in source:
        return [*source["history"], step]
    return [
        {
            "command": "unknown",
            "run": source["run_id"],
            "exclude_images": record.exclusion_digests.get("build"),
            "removed_images": 0,
            "labels": _labels([record]),
        },
        step,
    ]


def _labels(builds: Sequence[RunRecord]) -> dict[str, list[Any]]:
    sources = [source for build in builds for source in build.input["sources"]]
    models = [model for build in builds for model in build.labelled_by]
    values: dict[str, list[Any]] = {
        "sources": [f"{posixpath.basename(source['name'])} ({source['format']})" for source in sources],
        "labelled_by": [posixpath.basename(model) if model[0] == "/" else model for model in models],
    }
    for name in ("min_score", "unsure_score", "min_area"):
        values[name] = [build.input["options"].get(name) for build in builds]
    return {name: list(dict.fromkeys(each)) for name, each in values.items()}


def row_filter_of(run: Run) -> str | None:
    """Return the `--where` that selects all the rows that the run's builds read.

    The last batch's filter alone would hide the earlier batches, and none would let in labels that no batch read.
    """
    conditions = list(dict.fromkeys(build.input["options"]["where"] for build in builds_of(run)))
    return _any_of(conditions) if all(conditions) else None


def _any_of(conditions: list[str]) -> str:
    """Join SQL conditions by OR. Halving keeps the expression shallow, even with one for each night of a year."""
    if len(conditions) == 1:
        return conditions[0]
    middle = len(conditions) // 2
    return f"({_any_of(conditions[:middle])}) OR ({_any_of(conditions[middle:])})"
