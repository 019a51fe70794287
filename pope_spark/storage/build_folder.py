"""Writing a run into a build's folder, all or nothing.

Delta has no transaction across tables. So a run commits each table, then one row of `runs` that names those versions.
Readers go by that row, and see nothing of a run that died before it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.transaction import AddAction, RemoveAction

from pope_spark.errors import InputError
from pope_spark.failures import cause_of
from pope_spark.files.delta_tables import check_path, open_table
from pope_spark.files.location import Location
from pope_spark.progress import log
from pope_spark.storage import delta_log, run_log
from pope_spark.storage.delta_log import ConflictError, DataFile
from pope_spark.storage.history import Commit
from pope_spark.storage.run import Run, changed_by, history_of, required_version, whole_version
from pope_spark.storage.run_log import Record
from pope_spark.storage.stores.store import Store
from pope_spark.storage.table_io import write_table
from pope_spark.storage.tables import DATA_TABLES, RUNS, Table
from pope_spark.storage.workspace import WORK_FOLDER, running_jobs

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


_UNDO_ATTEMPTS = 5
_RUNS_AT_ONCE = 50


class RunWriter:
    """`base` is the run that this one continues. It must still be the last when this one is recorded."""

    def __init__(self, store: Store | None, folder: Location, run_id: str, base: Run | None) -> None:
        self._store, self._folder, self._run_id, self._base = store, folder, run_id, base
        self._versions: dict[str, int] = dict(base.record["table_versions"]) if base else {}
        #: The version that each continued table has reached.
        self._reached: dict[str, int] = {}

    def write(self, table: Table, parts: Sequence[DataFrame | pa.Table], append: bool = False) -> None:
        assert self._store
        append_to = self._continued(table) if append else None
        version = write_table(self._store, self._folder / table.name, table, parts, self._run_id, append_to)
        self._versions[table.name] = self._reached[table.name] = version

    def exchange_files(
        self, table: Table, rewrite: Callable[[list[DataFile]], Sequence[AddAction | RemoveAction]]
    ) -> None:
        """Continue a table by one commit of the actions that `rewrite` makes of its files."""
        location, start = self._folder / table.name, self._continued(table)
        actions = rewrite(delta_log.data_files(location, open_table(location, start)))
        delta_log.restore(location, start, self._run_id)

        def attempt(latest: DeltaTable) -> int:
            if not delta_log.same_content(location, latest.version(), start):
                raise ConflictError(location)
            return delta_log.commit_files(latest, table, actions, "append", self._run_id)

        self._versions[table.name] = self._reached[table.name] = delta_log.on_latest(location, attempt)

    def finish(self, record: Record) -> Record:
        for name, version in self._reached.items():
            # Spark cannot lock a log on S3 or a local disk, so another driver's commit may have replaced ours.
            if delta_log.writer_of(self._folder / name, version) != self._run_id:
                raise ConflictError(self._folder / name)
        for name in self._versions:
            delta_log.mend_properties(self._folder / name, self._run_id)
        engine = {"engine": self._store.engine.name} if self._store else {}
        record = {**record, **engine, "run_id": self._run_id, "table_versions": self._versions}
        run_log.record_run(self._folder, record, only_after=self._base.id if self._base else None)
        runs = run_log.finished_runs(self._folder, _RUNS_AT_ONCE)
        return next(each for each in runs if each["run_id"] == self._run_id)

    def _continued(self, table: Table) -> int:
        assert self._base
        return (
            self._reached[table.name]
            if table.name in self._reached
            else required_version(self._base, table.name, newest=True)
        )


@contextmanager
def writing_run(store: Store | None, folder: Location, run_id: str, base: Run | None) -> Iterator[RunWriter]:
    try:
        yield RunWriter(store, folder, run_id, base)
    except Exception:
        show_last_run(folder, run_id)
        raise
    show_last_run(folder, run_id)


def show_last_run(folder: Location, run_id: str) -> None:
    """For those who read a table directly: undo what a failed or an overtaken run put on top of the last one."""
    try:
        records = run_log.finished_runs(folder, 1)
        for name, version in records[-1]["table_versions"].items() if records else ():
            if delta_log.is_table(folder / name) and open_table(folder / name).version() != version:
                delta_log.on_latest(folder / name, partial(_undo_unfinished, folder, name, run_id))
    except Exception as error:  # the run's own outcome matters more
        log.warning("Direct readers of %s may see an unfinished run until the next build: %s", folder, cause_of(error))


def _undo_unfinished(folder: Location, name: str, run_id: str, latest: DeltaTable) -> int:
    location = folder / name
    for _ in range(_UNDO_ATTEMPTS):
        # In this order, a job that finishes meanwhile is seen as running or as finished, never as neither.
        running = set(running_jobs(folder)) - {run_id}
        records = run_log.finished_runs(folder, _RUNS_AT_ONCE)
        unfinished = running - {record["run_id"] for record in records}
        is_being_written = delta_log.writer_of(location, latest.version()) in unfinished
        last = Run(folder, records[-1], is_last=True)
        history = history_of(last, name)
        if is_being_written or history.foreign or latest.version() in history.alike:
            return latest.version()
        version = whole_version(last, name, newest=True)
        if version is None or delta_log.same_content(location, latest.version(), version):
            return latest.version()
        # Then look again: another run may have finished since `runs` was read.
        delta_log.commit_restore(latest, version, run_id)
        latest = open_table(location)
    raise ConflictError(location)


def foreign_changes(last: Run) -> dict[str, Commit]:
    return {name: commit for name in last.record["table_versions"] if (commit := history_of(last, name).foreign)}


def settle_foreign_changes(last: Run, restore: bool, run_id: str) -> None:
    """Other people's changes of rows are undone only on request."""
    for name, commit in foreign_changes(last).items():
        if not restore:
            raise InputError(
                f"{changed_by(last.folder / name, commit)}.\nTo take images out, give them to `pope-spark remove`. "
                "Else build again without --append, or undo that commit with --restore."
            )
        log.warning("%s. That is now undone.", changed_by(last.folder / name, commit))
        delta_log.restore(last.folder / name, required_version(last, name, newest=True), run_id)


def check_output(folder: Location) -> None:
    """Refuse a folder that is not ours. Users may keep other files beside the tables of a run."""
    check_table_path(folder)
    names = {entry.name for entry in folder.children() if not entry.name.startswith(".")} - {WORK_FOLDER}
    tables = names & {*DATA_TABLES, RUNS.name}
    foreign = {name for name in tables if not holds_only(folder / name, name)}
    if not any(delta_log.is_table(folder / name) for name in tables - foreign):
        foreign |= names - tables
    if foreign:
        raise InputError(
            f"{folder} holds {min(foreign)!r}, which pope-spark did not write. Choose a new or empty --output folder."
        )


def check_table_path(folder: Location) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. --output must be a folder.")
    check_path(folder)


def holds_only(location: Location, kind: str) -> bool:
    """Whether this is our table, or at most the start that a killed job made on it."""
    if location.exists() and not location.is_dir():
        return False
    is_bare = {entry.name for entry in location.children()} <= {"_delta_log", WORK_FOLDER}
    return delta_log.kind_of(location) == kind if delta_log.is_table(location) else is_bare
