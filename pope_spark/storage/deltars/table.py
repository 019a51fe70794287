"""A table whose files this process opens itself, with `deltalake` for the log."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar, cast

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable, Schema
from deltalake.transaction import AddAction, RemoveAction

from pope_spark.arrays.parquet_filter import RowFilter, Where
from pope_spark.arrays.spark_bridge import to_frame
from pope_spark.errors import InputError
from pope_spark.execution.context import ExecutionContext
from pope_spark.execution.dataset import ArrowDataset
from pope_spark.execution.task_directory import TaskDirectory
from pope_spark.files.delta_tables import open_table, scan
from pope_spark.files.folders import for_each
from pope_spark.files.location import Location
from pope_spark.kernels.image_sample import FirstImages
from pope_spark.kernels.revisions import ImageSet
from pope_spark.storage import workspace
from pope_spark.storage.backend import (
    BackendTable,
    Commit,
    ConflictError,
    FreedSpace,
    Parts,
    Retention,
    SpareFile,
    WriteMode,
)
from pope_spark.storage.deltars import delta_log, features, rewrites
from pope_spark.storage.deltars.data_files import reader_of
from pope_spark.storage.deltars.delta_log import DataFile
from pope_spark.storage.deltars.leftovers import remove_file, remove_leftovers
from pope_spark.storage.deltars.reading import damaged, files_as_frame, opens, read_file, scanned_rows
from pope_spark.storage.tables import DATA_FILE_NAME, RUN_FOLDER_PREFIX, TABLE_PROPERTIES, Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_COMMITS_FOR_A_CHECKPOINT = 10
Filter = TypeVar("Filter", bound=RowFilter)


@dataclass(frozen=True)
class _Snapshot:
    files: list[DataFile]
    properties: Mapping[str, str]
    columns: dict[str, str]
    #: Whether the files can be read as plain Parquet. If not, only a Delta reader gives the right rows.
    is_plain: bool
    unsupported_features: list[str]


class DeltaRsTable(BackendTable):
    def __init__(self, location: Location, table: Table, output: Location) -> None:
        """`output` is the folder that holds the scratch space of the jobs that write this table."""
        super().__init__(table, str(location))
        self.location, self._output = location, output
        # Opening a long log is slow. The key is a commit's text, since a table that is written anew reuses its numbers.
        self._versions: dict[tuple[int, bytes | None], _Snapshot] = {}

    def _at(self, version: int | None) -> _Snapshot:
        version = self.latest() if version is None else version
        if (key := (version, delta_log.commit_text(self.location, version))) not in self._versions or key[1] is None:
            snapshot = open_table(self.location, version)
            files = delta_log.data_files(self.location, snapshot)
            self._versions[key] = _Snapshot(
                files,
                snapshot.metadata().configuration,
                _types(snapshot.schema()),
                features.files_are_the_rows(snapshot, files),
                list(features.unsupported_features(snapshot, files)),
            )
        return self._versions[key]

    def files(self, version: int | None = None) -> list[DataFile]:
        return list(self._at(version).files)

    def _is_empty(self) -> bool:
        names = {entry.name for entry in self.location.children()} if self.location.is_dir() else None
        return not self.location.exists() if names is None else names <= {"_delta_log", workspace.WORK_FOLDER}

    def properties(self) -> Mapping[str, str] | None:
        is_table = self.location.is_dir() and delta_log.is_table(self.location)
        return self._at(None).properties if is_table else None

    def check_writable(self) -> None:
        super().check_writable()
        if self.properties() is not None:
            self._check_features(None)

    def _check_features(self, version: int | None) -> None:
        if names := self._at(version).unsupported_features:
            raise InputError(
                f"{self} uses the Delta table feature {' and '.join(names)}, which the `files` writer does not "
                "support.\nGive --writer delta-spark, which needs Apache Spark."
            )

    def ensure(self, run_id: str, properties: Mapping[str, str] | None = None) -> None:
        self.check_writable()
        if not delta_log.is_table(self.location):
            delta_log.ensure_table(self.location, self.table, properties)
        elif self._missing_columns(self._at(None).columns, _types(Schema.from_arrow(self.table.schema))):
            delta_log.add_columns(self.location, self.table, run_id)

    def repair_properties(self, run_id: str, also: Mapping[str, str] | None = None) -> None:
        stored = self._at(None).properties
        if changed := dict({**TABLE_PROPERTIES, **stored, **(also or {})}.items() - stored.items()):
            delta_log.set_properties(self.location, changed, run_id)

    def latest(self) -> int:
        return delta_log.latest_version(self.location)

    def commits_after(self, version: int) -> Iterator[Commit]:
        for number in count(version + 1):
            if (actions := delta_log.actions_of(self.location, number)) is None:
                return
            info: dict[str, Any] = next((action["commitInfo"] for action in actions if "commitInfo" in action), {})
            changes = (
                action[kind].get("dataChange", True)
                for action in actions
                for kind in ("add", "remove")
                if action.get(kind)
            )
            yield Commit(
                number, str(info.get("operation", "a write")), str(info.get("userMetadata") or ""), not any(changes)
            )

    def writer_of(self, version: int) -> str | None:
        return delta_log.writer_of(self.location, version)

    def same_content(self, first: int, second: int) -> bool:
        return first == second or self.files(first) == self.files(second)

    def restore(self, version: int, run_id: str, onto: int | None = None) -> None:
        if self.latest() != version:
            self._check_features(None)
            self._check_features(version)
            delta_log.restore(self.location, version, run_id, onto)

    def first_readable(self, versions: Iterable[int]) -> int | None:
        def is_complete(files: list[DataFile]) -> bool:
            sizes = for_each(lambda location: location.info().size, [file.location for file in files])
            found = zip(files, sizes, strict=True)
            return all(size == file.size or (size is not None and opens(file)) for file, size in found)

        return next((version for version in versions if is_complete(self.files(version))), None)

    def missing_file(self, version: int) -> str | None:
        files = self.files(version)
        for file in files:
            if file.location.exists() and not opens(file):
                raise damaged(file, f"it has {file.location.info().size:,} bytes, of {file.size:,}")
        return next((file.location.name for file in files if not file.location.exists()), None)

    def batches(self, version: int, schema: pa.Schema, where: Where) -> Iterator[pa.RecordBatch]:
        return self._filtered(version, schema, where, RowFilter)[1]

    def first_images(self, version: int, schema: pa.Schema, where: Where, count: int, salt: int) -> pa.Table:
        sample, batches = self._filtered(version, schema, where, partial(FirstImages, count=count, salt=salt))
        rows = pa.Table.from_batches(batches, schema)
        return rows.filter(pc.is_in(rows["image"], pa.array(sample.images, pa.string())))

    def _filtered(
        self, version: int, schema: pa.Schema, where: Where, filter_of: Callable[[Where], Filter]
    ) -> tuple[Filter, Iterator[pa.RecordBatch]]:
        if not self._at(version).is_plain:
            row_filter = filter_of(where)
            return row_filter, scanned_rows(self.location, open_table(self.location, version), schema, row_filter)
        partitions = where.get(str(self.table.partition))
        files = [file for file in self.files(version) if partitions is None or file.partition in partitions]
        row_filter = filter_of({column: where[column] for column in where if column != self.table.partition})
        return row_filter, (batch for file in files for batch in read_file(file, schema, self.table, row_filter))

    def latest_batches(self) -> Iterator[pa.RecordBatch]:
        snapshot = open_table(self.location)
        return scan(self.location, snapshot, [each.name for each in snapshot.schema().fields])

    def dataframe(self, version: int, spark: SparkSession | None) -> DataFrame:
        from pope_spark.engines.choice import active_session, read_only_engine

        if (spark := spark or active_session()) is None:
            raise InputError("No Spark session is active. Pass one, or use .arrow(), which needs none.")
        with read_only_engine(spark) as engine:
            if self._at(version).is_plain:
                return files_as_frame(engine, self.table, self.files(version))
            if (frame := engine.read_delta(self.location, version)) is not None:
                return frame
            rows = pa.Table.from_batches(self.batches(version, self.table.schema, {}), self.table.schema)
            return cast("DataFrame", to_frame(spark, rows))

    def read(self, version: int, execution: ExecutionContext, partition: str | None = None) -> ArrowDataset:
        if not self._at(version).is_plain:
            where = {} if partition is None else {str(self.table.partition): [partition]}
            return execution.from_batches(self.batches(version, self.table.schema, where), self.table.schema)
        files = [file for file in self.files(version) if partition in (None, file.partition)]
        return execution.scan_parquet(
            reader_of(self.table),
            splits=lambda: [rewrites.split_of(self.table, file) for file in files],
            through_spark=lambda: files_as_frame(execution.engine, self.table, files),
        )

    def commit(self, parts: Parts, mode: WriteMode, run_id: str) -> int:
        actions = self._file_writer(run_id).add(parts)
        return delta_log.on_latest(
            self.location, lambda latest: delta_log.commit_files(latest, self.table, actions, mode, run_id)
        )

    def delete(self, version: int, images: ImageSet, run_id: str, execution: ExecutionContext) -> int:
        return self._rewrite(version, run_id, partial(self._file_writer(run_id).delete, execution.engine, images))

    def _file_writer(self, run_id: str) -> rewrites.FileWriter:
        folder = self.location / f"{RUN_FOLDER_PREFIX}{run_id}"
        directory = TaskDirectory.at(folder, workspace.workspace_of(self._output, run_id).marker)
        return rewrites.FileWriter(self.location, self.table, directory)

    def _rewrite(
        self, version: int, run_id: str, rewrite: Callable[[list[DataFile]], Sequence[AddAction | RemoveAction]]
    ) -> int:
        """Commit, on top of the rows of `version`, the actions that `rewrite` makes of that version's files."""
        actions = rewrite(self.files(version))
        self.restore(version, run_id)

        def attempt(latest: DeltaTable) -> int:
            if not self.same_content(latest.version(), version):
                raise ConflictError(self)
            return delta_log.commit_files(latest, self.table, actions, "append", run_id)

        return delta_log.on_latest(self.location, attempt)

    def small_files(self, version: int) -> int:
        return len(rewrites.small_files(self.files(version)))

    def merge_small_files(self, version: int, run_id: str) -> int:
        return self._rewrite(version, run_id, self._file_writer(run_id).compact)

    def vacuum(self, retention: Retention) -> FreedSpace:
        before, snapshot = {file: file.size() for file in self._data_files()}, open_table(self.location)
        kept = {*retention.versions, snapshot.version()}
        named = [file for version in kept for file in self.files(version)]
        needed = {file.location for file in named}
        # Files younger than the cutoff stay even if no commit names them yet, which protects a write in progress.
        expired = delta_log.expired_files(self.location, snapshot, math.ceil(retention.seconds / 3600), kept)
        expired = {file for file in (expired & before.keys()) - needed if DATA_FILE_NAME.fullmatch(file.name)}
        if any(file.deletion_vector for file in named):
            expired = {file for file in expired if file.suffix != ".bin"}
        if retention.only_finished:
            expired = {file for file in expired if self._writer_of_file(file) in retention.finished}
        for_each(remove_file, list(expired))
        if not retention.only_finished:
            remove_leftovers(self.location, needed, retention)
            if snapshot.version() >= _COMMITS_FOR_A_CHECKPOINT:
                open_table(self.location).create_checkpoint()
        gone = before.keys() - set(self._data_files())
        return FreedSpace(len(gone), sum(before[file] for file in gone))

    def spare_files(self, needed: Callable[[], int | None]) -> list[SpareFile]:
        if not self.is_ours():
            return []
        named = {file.location for file in [*self.files(needed()), *self.files()]}
        spare = [file for file in self._data_files() if file.suffix == ".parquet" and file not in named]
        spare = [file for file in spare if DATA_FILE_NAME.fullmatch(file.name)]
        times = for_each(lambda file: file.info().mtime_ns, spare)
        return [SpareFile(self._writer_of_file(file), ns / 1e9) for file, ns in zip(spare, times, strict=True) if ns]

    def _data_files(self) -> list[Location]:
        log = f"{self.location.path}/_delta_log/"
        return [file for file in self.location.walk() if not file.path.startswith(log)]

    def _writer_of_file(self, file: Location) -> str:
        """Return the run id in a data file's path, or "" for a file that Spark wrote."""
        run_id = file.path[len(self.location.path) + 1 :].partition("/")[0].removeprefix(RUN_FOLDER_PREFIX)
        return run_id if workspace.is_run_id(run_id) else ""


def _types(schema: Schema) -> dict[str, str]:
    return {each.name: str(each.type.type) for each in schema.fields}
