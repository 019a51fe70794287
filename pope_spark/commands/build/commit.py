"""The last step of a run: writing its tables, and then the row of `runs` that makes them count."""

from collections.abc import Iterable
from dataclasses import replace
from typing import cast

import numpy as np

from pope_spark.commands.build.base_run import BaseRun
from pope_spark.commands.build.images import RunImages
from pope_spark.commands.build.job import BuildJob
from pope_spark.commands.build.probes import Probes, no_probes
from pope_spark.commands.build.statistics import Statistics
from pope_spark.commands.shared.divided_input import DividedInput
from pope_spark.execution import counter_names
from pope_spark.pipeline.vocabulary import Vocabulary
from pope_spark.progress import log, stage
from pope_spark.results import BuildResult, RunCounts
from pope_spark.storage.removed_images import as_table, without_their_corrections
from pope_spark.storage.run import Run
from pope_spark.storage.run_record import RunRecord, StatisticsFacts
from pope_spark.storage.run_writer import restore_last_run, writing_run
from pope_spark.storage.stored_settings import stored_form
from pope_spark.storage.tables import DATA_TABLES, PROBES, REMOVED, RUNS, SKIPPED

_NAMES_LISTED = 1_000


def commit_build(job: BuildJob, images: RunImages, statistics: Statistics, probes: Probes) -> BuildResult:
    """Commit a run whose tables replace those in the output."""
    record = _record(job, images, statistics, probes)
    if images.removed.hashes:
        statistics = replace(statistics, tables=statistics.tables | {REMOVED.name: [as_table(images.removed)]})
        record = replace(
            record,
            stored_settings=without_their_corrections(record.stored_settings, images.removed),
            statistics={**record.statistics, "removed_by": job.run_id},
        )
    return _commit(job, record, statistics, probes, None)


def commit_revision(
    job: BuildJob, images: RunImages, statistics: Statistics, probes: Probes, base: BaseRun
) -> BuildResult:
    """Commit a run that continues the tables of `base`."""
    base.undo_foreign_changes(job)
    record = _continuing(images, _record(job, images, statistics, probes), base)
    if images.contradicted:
        record = replace(record, statistics={**record.statistics, "has_gaps": True})
    return _commit(job, record, statistics, probes, base.run)


def unchanged_result(job: BuildJob) -> BuildResult:
    """End a job that would only repeat the last run. It still undoes what an unfinished run left in the tables."""
    assert job.last_run
    log.info("The labels and settings are those of run %s, so nothing is written", job.last_run.id)
    if not job.dry_run:
        restore_last_run(job.backend, job.run_id)
    return _result(job, job.last_run.metadata, job.last_run.metadata.table_versions, unchanged=True)


def refused_result(job: BuildJob, images: RunImages, base: BaseRun | None) -> BuildResult:
    """Return the result of a build that a gate stopped, which has read its input and sampled nothing."""
    uncounted = StatisticsFacts(id=images.batch_id, max_rank=None, whole=[], written_by=job.run_id)
    record = _draft(job, images, images.vocabulary, uncounted, no_probes(images))
    return {**_result(job, _continuing(images, record, base) if base else record, ()), "tables": {}}


def nothing_read_result(job: BuildJob, divided: DividedInput) -> BuildResult:
    """Return the result of an append without a row. It describes the last run, if there is one."""
    last = job.last_run.metadata if job.last_run else None
    nothing = {"names_trimmed": 0, "images_excluded": 0, "images_corrected": 0, "skipped": {}}
    counts = cast(RunCounts, {**job.annotations.counts(divided.staged, divided.name_counts, 0), **nothing})
    if last is None:
        uncounted = StatisticsFacts(id="", max_rank=None, whole=[], written_by=job.run_id)
        last = RunRecord(
            job.command, job.engine.name, {}, job.annotations.description(), counts, uncounted, "", None, []
        )
    else:
        counts["probes"], counts["fallbacks"] = last.probes, last.counts["fallbacks"]
        counts["probes_added"] = dict.fromkeys(last.probes, 0)
    record = replace(last, input=job.annotations.description(), counts=counts)
    return _result(job, record, record.table_versions, unchanged=True)


def _commit(job: BuildJob, record: RunRecord, statistics: Statistics, probes: Probes, base: Run | None) -> BuildResult:
    tables = dict(statistics.tables)
    # `stats` has a `skipped` table only if it, or an earlier run in the folder, has skipped something.
    if probes.rows is not None or probes.skipped or job.backend.table(SKIPPED).is_ours():
        tables[SKIPPED.name] = probes.skipped
    if probes.rows is not None:
        tables[PROBES.name] = probes.rows
    if job.dry_run:
        return _result(job, record, [*record.table_versions, *tables])

    appends = {PROBES.name: base is not None, SKIPPED.name: probes.adds_to_skipped}
    with writing_run(job.backend, job.run_id, base) as writer:
        if probes.stale:
            with stage("Deleting the outdated probes"):
                writer.delete(record.table(PROBES.name), probes.stale, job.execution)
        for name, parts in tables.items():
            with stage(f"Writing {name}"):
                writer.write(record.table(name), parts, append=appends.get(name, False))
        record = writer.finish(record)
    return _result(job, record, record.table_versions)


def _result(job: BuildJob, record: RunRecord, table_names: Iterable[str], unchanged: bool = False) -> BuildResult:
    tables = [*(DATA_TABLES[name] for name in table_names), RUNS]
    result: BuildResult = {
        "output": str(job.backend),
        "unchanged": unchanged,
        "run_id": record.run_id,
        "command": record.command,
        "engine": record.engine,
        "input": record.input,
        "counts": record.counts,
        "input_fingerprint": record.input_fingerprint,
        "probes_fingerprint": record.probes_fingerprint,
        "batches": record.batches,
        "tables": {table.name: str(job.backend.table(table)) for table in tables},
    }
    if job.dry_run:
        result["dry_run"] = True
    return result


def _record(job: BuildJob, images: RunImages, statistics: Statistics, probes: Probes) -> RunRecord:
    return _draft(job, images, statistics.vocabulary, statistics.description, probes)


def _draft(
    job: BuildJob, images: RunImages, vocabulary: Vocabulary, statistics: StatisticsFacts, probes: Probes
) -> RunRecord:
    """Return the run's row of `runs`, as if it stood alone, and without the fields that the writer adds."""
    counters = images.name_counts.counters
    without_boxes = counters.count(counter_names.IMAGES_WITHOUT_BOXES)
    counts = {
        **job.annotations.counts(
            images.staged, images.name_counts, int(np.count_nonzero(vocabulary.by_name(vocabulary.in_statistics)))
        ),
        **images.counts,
        "names_trimmed": vocabulary.names_trimmed,
        "images_excluded": counters.count(counter_names.EXCLUDED_IMAGES),
        "images_corrected": counters.count(counter_names.CORRECTED_IMAGES),
        **({"images_without_boxes": without_boxes} if without_boxes else {}),
        **probes.counts,
    }
    if images.settings.has_subsets:
        counts["subsets"] = {subset.name: subset.images for subset in vocabulary.subsets if subset.images}
    if images.lost_names.withheld:
        counts["names_lost"] = list(images.lost_names.withheld)[:_NAMES_LISTED]
    described = job.annotations.description()
    described["limits"], described["own_splits"] = job.limits.values(), images.input.own_splits
    if job.command == "build" and images.settings.asks_existence:
        described["negatives"] = images.settings.negatives
    if job.wordnet_folder:
        described["wordnet"] = job.wordnet_folder
    return RunRecord(
        job.command,
        job.engine.name,
        stored_form(images.settings),
        described,
        cast(RunCounts, counts),
        statistics,
        images.name_counts.fingerprint,
        probes.fingerprint,
        [images.batch_id],
        job.run_id,
    )


def _continuing(images: RunImages, record: RunRecord, base: BaseRun) -> RunRecord:
    """Add to a record what it inherits from the run whose probes stay in the table."""
    earlier, described = base.run.metadata, record.input.copy()
    described.pop("own_splits")
    if earlier.own_splits is not None:
        described["own_splits"] = sorted(
            {*earlier.own_splits, *(images.input.own_splits if images.settings.input_splits else ())}
        )
    if models := {*earlier.labelled_by, *record.labelled_by}:
        described["labelled_by"] = sorted(models)
    return replace(
        record,
        stored_settings=base.recorded(images.settings),
        input=described,
        batches=[*earlier.batches, *record.batches],
        table_versions=earlier.table_versions,
    )
