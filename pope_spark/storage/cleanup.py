"""Freeing the files that no wanted run needs, and merging small ones."""

import json
import time
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import partial
from itertools import chain

import pyarrow as pa

from pope_spark.kernels.revisions import ImageSet
from pope_spark.progress import log
from pope_spark.storage import run_log, workspace
from pope_spark.storage.backend import Backend, BackendTable, ConflictError, FreedSpace, Retention
from pope_spark.storage.removed_images import removed_images, without_their_corrections
from pope_spark.storage.run import Run, backend_of, history_of, readable_version, run_at
from pope_spark.storage.run_record import RunRecord
from pope_spark.storage.run_writer import restore_last_run, writing_run
from pope_spark.storage.tables import DATA_TABLES, PROBES, RUNS, SKIPPED, Table


def vacuum_folder(backend: Backend, keep_days: float) -> tuple[FreedSpace, int]:
    """Delete the files that neither the last run, a run of the last `keep_days` days, nor a running job needs.

    It also merges small files, and returns their number with the freed space. Whatever can be freed is freed before
    anything is written, since the disk may be full.
    """
    spared_jobs = backend.running_jobs()
    backend.sweep()
    free = partial(_free_space, backend, keep_days, spared_jobs)
    freed = free(DATA_TABLES.values(), only_finished=True) if backend.frees_without_writing else FreedSpace()

    # A job that was taken for dead may only have stalled. Its files can go once it can no longer be recorded.
    backend.fence_swept_jobs()
    # Delta keeps whatever a table's latest version names, even if a run that crashed put it there.
    restore_last_run(backend, "vacuum")
    freed += free(DATA_TABLES.values())

    if files_merged := _compact(run_at(backend)):
        freed += free([SKIPPED, PROBES])
    if not backend.running_jobs():
        backend.compact_runs(partial(_needed_settings, backend, removed_images(run_at(backend))))
    return freed, files_merged


def _compact(last: Run) -> int:
    """Merge the small files that appends left, in a run of its own, and return how many there were."""
    backend = backend_of(last)
    version = readable_version(last, PROBES.name, newest=True) if last.metadata.is_revised else None
    if version is None or backend.running_jobs() or not (small := backend.table(PROBES).small_files(version)):
        return 0
    try:
        with backend.job() as run_id, writing_run(backend, run_id, last) as writer:
            writer.merge_small_files(SKIPPED)
            writer.merge_small_files(last.metadata.table(PROBES.name))
            if set(backend.running_jobs()) - {run_id}:  # an append would fail if this run came first
                raise ConflictError(backend)
            writer.finish(replace(last.metadata, command="compact"))
    except ConflictError:
        log.info("Another job began to write in %s, so the merging of small files gives way to it", backend)
        return 0
    return small


def _needed_settings(backend: Backend, removed: ImageSet, rows: pa.Table) -> pa.Array:
    """Return the `settings` column, without removed images' ids in the runs whose probes are gone anyway."""

    def revised(record: RunRecord) -> str:
        settings = without_their_corrections(record.stored_settings, removed)
        is_needed = (
            settings == record.stored_settings or readable_version(Run(backend, record), PROBES.name) is not None
        )
        return json.dumps(record.stored_settings if is_needed else settings)

    return pa.array(map(revised, run_log.as_records(rows)), pa.string())


def _free_space(
    backend: Backend,
    keep_days: float,
    spared_jobs: Collection[str],
    tables: Iterable[Table],
    only_finished: bool = False,
) -> FreedSpace:
    freed = FreedSpace()
    for stored in map(backend.table, tables):
        if stored.is_ours():
            freed += stored.vacuum(_retention(backend, stored, keep_days, spared_jobs, only_finished))
    return freed


def _retention(
    backend: Backend, stored: BackendTable, keep_days: float, spared_jobs: Collection[str], only_finished: bool
) -> Retention:
    running, records, latest = _consistent_view(backend, stored)
    finished = {record.run_id for record in records}
    # A job that outlived the sweep is not fenced off, even if its heartbeat has run out since.
    jobs = {*running, *(set(spared_jobs) - finished)}
    name, last = stored.table.name, Run(backend, records[-1], is_last=True)
    is_hidden = name in last.metadata.table_versions and latest not in history_of(last, name).equivalent_versions
    # If the table's latest version is not the last run's, Delta has marked that run's files as removed.
    protected = [*jobs, last.id] if is_hidden else jobs
    now = time.time()
    cutoff = min([now - keep_days * 86_400, *map(workspace.start_of, protected)])
    recent = [record for record in records if record.finished_time >= cutoff]
    # A running job may be building on the run that was last when it began.
    wanted = records[-len(recent) - 1 :] if jobs else [*recent, records[-1]]
    kept = (readable_version(Run(backend, record, record is records[-1]), name) for record in wanted)
    versions = (version for version in chain(kept, [latest]) if version is not None)
    return Retention(cutoff, now - cutoff, versions, finished, jobs, only_finished)


def _consistent_view(backend: Backend, stored: BackendTable) -> tuple[list[str], list[RunRecord], int]:
    """Return the running jobs, the finished runs and the table's version, read while no job began or ended."""
    while True:
        running, runs_version = backend.running_jobs(), backend.table(RUNS).latest()
        records, latest = run_log.finished_runs(backend), stored.latest()
        if running == backend.running_jobs() and runs_version == backend.table(RUNS).latest():
            return running, records, latest
