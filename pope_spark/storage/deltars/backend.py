"""The backend for a folder that this process opens itself. Reading needs no engine."""

import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from pope_spark.errors import InputError
from pope_spark.files.delta_tables import open_table
from pope_spark.files.location import Location
from pope_spark.storage import workspace
from pope_spark.storage.backend import Backend, checked_runs
from pope_spark.storage.deltars import delta_log, features
from pope_spark.storage.deltars.delta_log import DataFile
from pope_spark.storage.deltars.reading import scanned_rows
from pope_spark.storage.deltars.table import DeltaRsTable
from pope_spark.storage.tables import DATA_TABLES, KIND_PROPERTY, RUNS, RUNS_FILE_NAME, Table

_READERS = 16
_FILES_MERGED = 5


class DeltaRsBackend(Backend):
    writer = "files"
    frees_without_writing = True

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._tables: dict[Table, DeltaRsTable] = {}

    def table(self, table: Table) -> DeltaRsTable:
        return self._tables.setdefault(table, DeltaRsTable(self.location / table.name, table, self.location))

    def only_table(self, table: Table) -> DeltaRsTable:
        return DeltaRsTable(self.location, table, self.location)

    def exists(self) -> bool:
        return self.location.exists()

    def foreign_entry(self) -> str | None:
        """Users may keep other files beside the tables of a run."""
        names = {entry.name for entry in self.location.children() if not entry.name.startswith(".")}
        tables = [self.table(table) for table in (*DATA_TABLES.values(), RUNS) if table.name in names]
        foreign = {each.table.name for each in tables if not each.is_free()}
        if not any(each.is_ours() for each in tables):
            foreign |= names - {workspace.WORK_FOLDER, *(each.table.name for each in tables)}
        return min(foreign, default=None)

    def job_deadlines(self) -> dict[str, float]:
        return workspace.job_deadlines(self.location)

    def sweep(self) -> None:
        workspace.sweep(self.location)

    def was_swept(self, run_id: str) -> bool:
        return not workspace.workspace_of(self.location, run_id).marker.exists()

    def fence_swept_jobs(self) -> None:
        """An empty commit takes the version of `runs` that such a job has prepared its row for."""
        location = self.location / RUNS.name
        delta_log.on_latest(location, lambda latest: delta_log.commit_files(latest, RUNS, [], "append", "vacuum"))

    @contextmanager
    def job(self) -> Iterator[str]:
        with workspace.open_workspace(self.location) as work:
            yield work.run_id

    def run_rows(self, newest: int | None) -> pa.Table:
        runs = self.table(RUNS)
        if not delta_log.is_table(runs.location):
            return RUNS.schema.empty_table()
        try:
            return (newest == 1 and self._last_rows()) or self._rows(open_table(runs.location))
        except FileNotFoundError:  # `vacuum` has just merged the files
            return self._rows(open_table(runs.location))

    def add_run(self, row_after: Callable[[pa.Table], dict[str, Any] | None]) -> None:
        location = self.location / RUNS.name
        delta_log.ensure_table(location, RUNS)

        def attempt(latest: DeltaTable) -> int:
            if (row := row_after(self._rows(latest))) is None:
                return latest.version()
            file = location / f"{row['run_id']}-{latest.version()}.parquet"
            size = _write_rows(file, pa.Table.from_pylist([row], RUNS.schema))
            action = delta_log.add_action(location, RUNS, DataFile(file), 1, size)
            return delta_log.commit_files(latest, RUNS, [action], "append", row["run_id"], row["number"])

        delta_log.on_latest(location, attempt)

    def compact_runs(self, settings_of: Callable[[pa.Table], pa.Array]) -> None:
        runs = self.table(RUNS)
        before = {file.location for file in runs.files()}
        delta_log.on_latest(runs.location, partial(self._merge_runs, settings_of))
        snapshot = open_table(runs.location)
        current = {file.location for file in runs.files(snapshot.version())}
        written_by_spark = [file for file in runs.location.children() if file.name.startswith("part-")]
        # A job that has begun since is in no run yet, and so keeps the file that it may be about to commit.
        replaced = [] if self.running_jobs() or runs.latest() != snapshot.version() else written_by_spark
        for file in runs.location.children():
            # Its version is taken, so if it is not in the table now, it never will be.
            if (name := RUNS_FILE_NAME.fullmatch(file.name)) and int(name["follows"]) < snapshot.version():
                replaced.append(file)
        for file in set(replaced) - current:
            with suppress(FileNotFoundError):  # another vacuum was first
                file.remove()
        if current != before:
            snapshot.create_checkpoint()

    def _merge_runs(self, settings_of: Callable[[pa.Table], pa.Array], latest: DeltaTable) -> int:
        location = self.location / RUNS.name
        files, rows = delta_log.data_files(location, latest), self._rows(latest)
        settings = settings_of(rows)
        is_revised = rows["settings"].to_pylist() != settings.to_pylist()
        if len(files) < _FILES_MERGED and not is_revised:
            return latest.version()
        file = location / f"vacuum-{secrets.token_hex(8)}-{latest.version()}.parquet"
        rows = rows.set_column(rows.schema.get_field_index("settings"), "settings", settings)
        size = _write_rows(file, rows, compression="zstd", row_group_size=max(len(rows) - 1, 1))
        added = delta_log.add_action(location, RUNS, DataFile(file), len(rows), size, is_revised)
        removed = (delta_log.remove_action(location, RUNS, each, is_revised) for each in files)
        return delta_log.commit_files(latest, RUNS, [added, *removed], "append", "vacuum")

    def _last_rows(self) -> pa.Table | None:
        """Read the last run without replaying the log. A commit of this class adds one file, which ends in that row."""
        runs = self.table(RUNS)
        version = runs.latest()
        actions = delta_log.actions_of(runs.location, version) or ()
        while actions and all("commitInfo" in action for action in actions):  # as in `fence_swept_jobs`
            version -= 1
            actions = delta_log.actions_of(runs.location, version) or ()
        added = [action["add"]["path"] for action in actions if "add" in action]
        name = RUNS_FILE_NAME.fullmatch(added[0]) if len(added) == 1 else None
        if not name or int(name["follows"]) != version - 1:
            return None
        return checked_runs([_rows_in(DataFile(runs.location / added[0]), only_last=True)], self)

    def _rows(self, runs: DeltaTable) -> pa.Table:
        is_ours = runs.metadata().configuration.get(KIND_PROPERTY) == RUNS.name
        files = delta_log.data_files(self.location / RUNS.name, runs) if is_ours else []
        if is_ours and not features.files_are_the_rows(runs, files):
            rows = scanned_rows(self.location / RUNS.name, runs, RUNS.schema)
            return checked_runs([pa.Table.from_batches(rows, RUNS.schema)], self)
        # Each run is a file until `vacuum` merges them, and an object store's latency would add up.
        with ThreadPoolExecutor(_READERS) as pool:
            return checked_runs(list(pool.map(_rows_in, files)), self)


def _write_rows(file: Location, rows: pa.Table, **options: Any) -> int:
    """Write a Parquet file and return its size, without a look at the file, which a vacuum may already have deleted."""
    with file.create() as sink:
        pq.write_table(rows, sink, **options)
        return int(sink.tell())


def _rows_in(file: DataFile, only_last: bool = False) -> pa.Table:
    with file.location.open() as source:
        try:
            parquet = pq.ParquetFile(source)
            groups = list(range(parquet.num_row_groups))
            return parquet.read_row_groups(groups[-1:] if only_last else groups, use_threads=False)
        except pa.ArrowInvalid as error:
            raise InputError(
                f"{file.location} is damaged ({error}). Restore it, or build into a new folder."
            ) from error
