"""Writing a run into a build's folder, all or nothing.

Delta has no transaction across tables. So a run commits each table, then one row of `runs` that names those versions.
Readers go by that row, and see nothing of a run that died before it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
from deltalake import DeltaTable

from pope_spark.errors import InputError
from pope_spark.failures import cause_of
from pope_spark.files.delta_tables import check_path, open_table
from pope_spark.files.location import Location
from pope_spark.progress import log
from pope_spark.storage import delta_log, run_log
from pope_spark.storage.delta_log import ConflictError
from pope_spark.storage.run_log import Record
from pope_spark.storage.stores.store import Store
from pope_spark.storage.table_io import write_table
from pope_spark.storage.tables import DATA_TABLES, RUNS, Table
from pope_spark.storage.workspace import WORK_FOLDER, running_jobs

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


_UNDO_ATTEMPTS = 5


class RunWriter:
    def __init__(self, store: Store, folder: Location, run_id: str, appending_to: Record | None) -> None:
        self._store, self._folder, self._run_id, self._base = store, folder, run_id, appending_to
        self._versions: dict[str, int] = dict(appending_to["table_versions"]) if appending_to else {}

    def write(self, table: Table, parts: Sequence[DataFrame | pa.Table], append: bool = False) -> None:
        append_to = self._versions[table.name] if append else None
        location = self._folder / table.name
        self._versions[table.name] = write_table(self._store, location, table, parts, self._run_id, append_to)

    def finish(self, record: Record) -> Record:
        for name, version in self._versions.items():
            # Spark cannot lock a log on S3 or a local disk, so another driver's commit may have replaced ours.
            is_inherited = self._base and self._base["table_versions"].get(name) == version
            if not is_inherited and delta_log.writer_of(self._folder / name, version) != self._run_id:
                raise ConflictError(self._folder / name)
        record = {**record, "run_id": self._run_id, "engine": self._store.engine.name, "table_versions": self._versions}
        run_log.record_run(self._folder, record, only_after=self._base["run_id"] if self._base else None)
        return next(each for each in run_log.finished_runs(self._folder) if each["run_id"] == self._run_id)


@contextmanager
def writing_run(store: Store, folder: Location, run_id: str, appending_to: Record | None) -> Iterator[RunWriter]:
    try:
        yield RunWriter(store, folder, run_id, appending_to)
    except Exception:
        show_last_run(folder, run_id)
        raise
    show_last_run(folder, run_id)


def show_last_run(folder: Location, run_id: str) -> None:
    """For those who read a table directly: undo what a failed or an overtaken run put on top of the last one."""
    try:
        records = run_log.finished_runs(folder)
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
        records = run_log.finished_runs(folder)
        unfinished = running - {record["run_id"] for record in records}
        is_being_written = delta_log.writer_of(location, latest.version()) in unfinished
        version = run_log.own_version(folder, records[-1], name)
        if is_being_written or version is None or delta_log.same_content(location, latest.version(), version):
            return latest.version()
        # Then look again: another run may have finished since `runs` was read.
        delta_log.commit_restore(latest, version, run_id)
        latest = open_table(location)
    raise ConflictError(location)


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
