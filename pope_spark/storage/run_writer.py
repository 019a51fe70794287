"""Writing a run into a build's folder, all or nothing.

Delta has no transaction across tables. So a run commits each table, then one row of `runs` that names those versions.
Readers go by that row, and see nothing of a run that died before it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from pope_spark.errors import InputError
from pope_spark.execution.context import ExecutionContext
from pope_spark.external_errors import cause_of
from pope_spark.kernels.revisions import ImageSet
from pope_spark.progress import log
from pope_spark.storage import run_log
from pope_spark.storage.backend import Backend, BackendTable, Commit, ConflictError, Parts
from pope_spark.storage.run import (
    Run,
    backend_of,
    changed_by,
    history_of,
    readable_version,
    required_version,
    stored_table,
)
from pope_spark.storage.run_record import RunRecord
from pope_spark.storage.tables import DATA_TABLES, Table

_UNDO_ATTEMPTS = 20
_RUNS_AT_ONCE = 50


class RunWriter:
    """Commits the tables of one run, and then its row of `runs`.

    `base` is the run whose tables this one continues. It must still be the last run when this one is recorded.
    """

    def __init__(self, backend: Backend, run_id: str, base: Run | None) -> None:
        self._backend, self._run_id, self._base = backend, run_id, base
        self._versions: dict[str, int] = dict(base.metadata.table_versions) if base else {}
        #: The versions that this run has committed so far.
        self._committed: dict[str, int] = {}

    def write(self, table: Table, parts: Parts, append: bool = False) -> None:
        append_to = self._base_version(table) if append else None
        self._note_version(table, self._backend.table(table).write(parts, self._run_id, append_to))

    def delete(self, table: Table, images: ImageSet, execution: ExecutionContext) -> None:
        self._note_version(
            table, self._backend.table(table).delete(self._base_version(table), images, self._run_id, execution)
        )

    def merge_small_files(self, table: Table) -> None:
        self._note_version(table, self._backend.table(table).merge_small_files(self._base_version(table), self._run_id))

    def finish(self, record: RunRecord) -> RunRecord:
        """Add the run's row to `runs`, which makes it count, and return that row as it was stored."""
        for name in self._versions:
            stored = self._backend.table(DATA_TABLES[name])
            # Spark cannot lock a log on S3 or a local disk, so another driver's commit may have replaced ours.
            if (version := self._committed.get(name)) and (
                stored.latest() < version or stored.writer_of(version) != self._run_id
            ):
                raise ConflictError(stored)
            stored.repair_properties(self._run_id)
        record = replace(record, run_id=self._run_id, table_versions=self._versions)
        run_log.record_run(self._backend, record, only_after=self._base.id if self._base else None)
        for newest in (1, _RUNS_AT_ONCE):
            for each in run_log.finished_runs(self._backend, newest):
                if each.run_id == self._run_id:
                    return each
        raise ConflictError(self._backend)

    def _note_version(self, table: Table, version: int) -> None:
        self._versions[table.name] = self._committed[table.name] = version

    def _base_version(self, table: Table) -> int:
        assert self._base
        return self._committed.get(table.name) or required_version(self._base, table.name, newest=True)


@contextmanager
def writing_run(backend: Backend, run_id: str, base: Run | None) -> Iterator[RunWriter]:
    """Yield a writer. Whether the run is recorded or fails, the tables afterwards show the last finished run."""
    backend.check_writable()
    try:
        yield RunWriter(backend, run_id, base)
    except Exception:
        restore_last_run(backend, run_id)
        raise
    restore_last_run(backend, run_id)


def restore_last_run(backend: Backend, run_id: str) -> None:
    """Undo what a failed or overtaken run committed, so that a direct reader of a table sees the last finished run."""
    try:
        records = run_log.finished_runs(backend, 1)
        for name, version in records[-1].table_versions.items() if records else ():
            if (stored := backend.table(DATA_TABLES[name])).is_ours() and stored.latest() != version:
                _undo_unfinished(backend, stored, run_id)
    except Exception as error:  # the run's own outcome matters more
        log.warning("Direct readers of %s may see an unfinished run until the next build: %s", backend, cause_of(error))


def _undo_unfinished(backend: Backend, stored: BackendTable, run_id: str) -> None:
    for _ in range(_UNDO_ATTEMPTS):
        latest = stored.latest()
        # In this order, a job that finishes meanwhile is seen as running or as finished, never as neither.
        running = set(backend.running_jobs()) - {run_id}
        records = run_log.finished_runs(backend, _RUNS_AT_ONCE)
        unfinished = running - {record.run_id for record in records}
        last = Run(backend, records[-1], is_last=True)
        history = history_of(last, stored.table.name)
        if stored.writer_of(latest) in unfinished or history.foreign or latest in history.equivalent_versions:
            return
        version = readable_version(last, stored.table.name, newest=True)
        if version is None or stored.same_content(latest, version):
            return
        # Then look again: another run may have finished since `runs` was read.
        stored.restore(version, run_id, onto=latest)
    raise ConflictError(stored)


def foreign_changes(last: Run) -> dict[str, Commit]:
    """Return, for each table, the first commit by which someone else has changed its rows since the last run."""
    return {name: commit for name in last.metadata.table_versions if (commit := history_of(last, name).foreign)}


def settle_foreign_changes(last: Run, restore: bool, run_id: str) -> None:
    """Refuse to go on if someone else has changed rows since the last run, or with `restore` undo their changes."""
    backend_of(last).check_writable()
    for name, commit in foreign_changes(last).items():
        if not restore:
            raise InputError(
                f"{changed_by(stored_table(last, name), commit)}.\n"
                "To take images out, give them to `pope-spark remove`. "
                "Else build again without --append, or undo that commit with --restore."
            )
        log.warning("%s. That is now undone.", changed_by(stored_table(last, name), commit))
        stored_table(last, name).restore(required_version(last, name, newest=True), run_id)


def check_output(backend: Backend) -> None:
    if (foreign_entry := backend.foreign_entry()) is not None:
        raise InputError(
            f"{backend} holds {foreign_entry!r}, which pope-spark did not write. Choose a new or empty --output."
        )
    backend.check_writable()
