"""The last step of a run: writing its tables, and then the row of `runs` that makes them count."""

from collections.abc import Iterable
from typing import cast

from pope_spark.commands.build.images import RunImages
from pope_spark.commands.build.job import BuildJob
from pope_spark.commands.build.probes import Probes, no_probes
from pope_spark.commands.build.statistics import Statistics
from pope_spark.execution import counter_names
from pope_spark.pipeline.vocabulary import Vocabulary
from pope_spark.progress import stage
from pope_spark.results import BuildResult
from pope_spark.storage.run_log import Record
from pope_spark.storage.run_writer import writing_run
from pope_spark.storage.tables import DATA_TABLES, PROBES, RUNS, SKIPPED

_RESULT_FIELDS = (
    "run_id",
    "command",
    "engine",
    "input",
    "counts",
    "input_fingerprint",
    "probes_fingerprint",
    "batches",
)


def commit_run(job: BuildJob, images: RunImages, statistics: Statistics, probes: Probes) -> BuildResult:
    tables = dict(statistics.tables)
    # `stats` has a `skipped` table only if it, or an earlier run in the folder, has skipped something.
    if probes.rows is not None or probes.skipped or job.backend.table(SKIPPED).is_ours():
        tables[SKIPPED.name] = probes.skipped
    if probes.rows is not None:
        tables[PROBES.name] = probes.rows

    record = _record(job, images, statistics.vocabulary, probes) | {"statistics": statistics.description}
    if job.dry_run:
        inherited = job.base_run.record["table_versions"] if job.base_run else ()
        return result_of(job, images, record | {"run_id": job.run_id}, [*inherited, *tables])

    appends = {PROBES.name: job.base_run is not None, SKIPPED.name: probes.adds_to_skipped}
    job.undo_foreign_changes()
    with writing_run(job.backend, job.run_id, job.base_run) as writer:
        if probes.stale:
            with stage("Deleting the replaced probes"):
                writer.delete(PROBES, probes.stale, job.execution)
        for name, parts in tables.items():
            with stage(f"Writing {name}"):
                writer.write(DATA_TABLES[name], parts, append=appends.get(name, False))
        record = writer.finish(record)
    return result_of(job, images, record, record["table_versions"])


def refused_result(job: BuildJob, images: RunImages) -> BuildResult:
    """Return the result of a build that `--max-change` stopped, which has read its input and sampled nothing."""
    record = _record(job, images, images.vocabulary, no_probes(images)) | {"run_id": job.run_id}
    return result_of(job, images, record, ()) | {"passed": False, "tables": {}}


def result_of(
    job: BuildJob, images: RunImages, record: Record, table_names: Iterable[str], unchanged: bool = False
) -> BuildResult:
    """Turn a row of `runs` into what `build` and `stats` return."""
    backend, tables = job.backend, [*(DATA_TABLES[name] for name in table_names), RUNS]
    result = {
        "output": str(backend),
        "unchanged": unchanged,
        **{name: record[name] for name in _RESULT_FIELDS},
        "tables": {table.name: str(backend.table(table)) for table in tables},
    }
    if images.change:
        result["change"] = images.change
    if job.max_change is not None:
        result |= {"max_change": job.max_change, "passed": True}
    if job.dry_run:
        result["dry_run"] = True
    return cast(BuildResult, result)


def _record(job: BuildJob, images: RunImages, vocabulary: Vocabulary, probes: Probes) -> Record:
    """Return this run's row of `runs`, without `statistics` and the fields that the writer adds."""
    base = job.base_run.record if job.base_run else None
    counters = images.name_counts.counters
    without_boxes = counters.count(counter_names.IMAGES_WITHOUT_BOXES)
    return {
        "command": job.command,
        "engine": job.engine.name,
        "settings": job.recorded_settings,
        "input": {**job.annotations.description(base["input"] if base else None), "limits": job.limits.values()},
        "counts": {
            **job.annotations.counts(images.staged, images.name_counts, int(vocabulary.in_statistics.sum())),
            **images.counts,
            "names_trimmed": len(vocabulary.trimmed),
            "images_excluded": counters.count(counter_names.EXCLUDED_IMAGES),
            "images_corrected": counters.count(counter_names.CORRECTED_IMAGES),
            **({"images_without_boxes": without_boxes} if without_boxes else {}),
            **probes.counts,
        },
        "input_fingerprint": images.name_counts.fingerprint,
        "probes_fingerprint": probes.fingerprint,
        "batches": [*base["batches"], images.batch_id] if base else [images.batch_id],
    }
