"""A table that only Spark touches: at a path, or in a catalog."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa

from pope_spark.arrays.batches import with_schema
from pope_spark.arrays.parquet_filter import Where
from pope_spark.arrays.spark_bridge import to_arrow, to_frame
from pope_spark.engines.apache_spark import ignore_if_refused, session_settings
from pope_spark.engines.spark_files import is_delta_path, list_files, quote_identifier, quote_literal, stream_batches
from pope_spark.errors import InputError
from pope_spark.execution.context import ExecutionContext
from pope_spark.execution.dataset import ArrowDataset, from_spark, union
from pope_spark.files.location import Location
from pope_spark.kernels.revisions import ImageSet, filter_images
from pope_spark.progress import log
from pope_spark.storage.backend import (
    BackendTable,
    Commit,
    ConflictError,
    FreedSpace,
    Parts,
    Retention,
    WriteMode,
    is_our_writer,
)
from pope_spark.storage.spark.comments import COMMENTS, SHARED_COMMENTS
from pope_spark.storage.tables import (
    APPLICATION,
    DATA_FILE_NAME,
    KIND_PROPERTY,
    SMALL_BYTES,
    SMALL_FILES,
    TABLE_PROPERTIES,
    Table,
    check_columns,
)

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_RETENTION, _LOG_RETENTION = "delta.deletedFileRetentionDuration", "delta.logRetentionDuration"
#: Databricks turns these on unasked, and other readers refuse them.
_PLAIN = {"delta.enableDeletionVectors": "false"}
#: With these, `VACUUM ... RETAIN` may be shorter than the table's own retention.
_ALLOW_RETAIN = {
    "spark.databricks.delta.retentionDurationCheck.enabled": "false",
    "spark.databricks.delta.vacuum.retentionWindowIgnore.enabled": "false",
}
#: A deletion vector would leave the deleted rows in the files, where `vacuum` cannot reach them.
_REWRITE_FILES = {"spark.databricks.delta.delete.deletionVectors.persistent": "false"}
#: These operations never change rows, which saves comparing the versions.
_KEEPS_ROWS = re.compile(
    r"OPTIMIZE|VACUUM.*|REORG|(UN)?SET TBLPROPERTIES|(ADD|CHANGE) COLUMNS?|(ADD|DROP) (CONSTRAINT|FEATURE)"
    r"|UPGRADE PROTOCOL|CLUSTER BY|COMPUTE STATS|ROW TRACKING .*"
)
_LOST = re.compile(
    r"FILE_NOT_EXIST|FileNotFound|FILE_NOT_FOUND|not a Parquet file|CANNOT_READ_FILE_FOOTER|EOFException"
    r"|ChecksumException|[Tt]ime travel|VERSION_NOT_FOUND|TRUNCATED_TRANSACTION_LOG"
)
_RACE = re.compile(r"DELTA_(CONCURRENT|METADATA_CHANGED|PROTOCOL_CHANGED)|Concurrent[A-Z]\w+Exception")
#: Probes with the same key are deleted together: those of one image, or those of one matched group.
_PROBE_KEY = "CASE WHEN pair IS NULL THEN xxhash64(image) ELSE xxhash64(strategy, object, pair) END"
_ROWS_PER_FILE = 30_000_000
#: Seconds, for the time until Delta looks at its clock, and for a clock that differs from ours.
_VACUUM_MARGIN = 600
_CENTURY = 36_500 * 86_400


class SparkTable(BackendTable):
    """`place` is a path, or the quoted name of a managed table."""

    def __init__(
        self, spark: SparkSession, table: Table, place: Location | str, name: str, holds_scratch: bool = False
    ) -> None:
        super().__init__(table, name)
        self._spark, self._place, self._holds_scratch = spark, place, holds_scratch
        self._in_sql = place if isinstance(place, str) else f"delta.{quote_identifier(place.hadoop_path)}"
        # Each look at the log is a job, so what cannot change is remembered.
        self._history: dict[int, Any] = {}
        self._read_errors: dict[int, str | None] = {}
        self._unchanged: dict[int, bool] = {}
        self._properties: dict[str, str] | None = None
        #: The types of the stored columns that `table` lacks, such as those that an earlier run kept. `ensure` finds
        #: them.
        self._other_columns: dict[str, str] = {}

    def _is_empty(self) -> bool:
        return isinstance(self._place, str) or not list_files(self._spark, self._place)

    def properties(self) -> Mapping[str, str] | None:
        place, spark = self._place, self._spark
        if self._properties is None and (
            spark.catalog.tableExists(place) if isinstance(place, str) else is_delta_path(spark, place)
        ):
            self._properties = {row[0]: row[1] for row in self._sql(f"SHOW TBLPROPERTIES {self._in_sql}")}
        return self._properties

    def ensure(self, run_id: str, properties: Mapping[str, str] | None = None) -> None:
        if self.properties() is not None:
            self.check_writable()
            stored, wanted = dict(self._frame(None).dtypes), self._types()
            self._other_columns = {name: kind for name, kind in stored.items() if name not in wanted}
            if missing := self._missing_columns(stored, wanted):
                self._sql(f"ALTER TABLE {self._in_sql} ADD COLUMNS ({self._columns(missing)})")
            return
        partition = f"PARTITIONED BY ({quote_identifier(self.table.partition)})" if self.table.partition else ""
        comment = quote_literal(COMMENTS.get(self.table.name, {}).get("", f"The {self.table.name} of pope-spark"))
        settings = {**TABLE_PROPERTIES, **_PLAIN, KIND_PROPERTY: self.table.name, **(properties or {})}
        verb, columns, query = "CREATE", f"({self._columns(self.table.schema.names)})", ""
        if self._holds_scratch:  # Delta refuses a folder that is not empty, under any other form
            nulls = ", ".join(
                f"CAST(NULL AS {kind}) AS {quote_identifier(name)}" for name, kind in self._types().items()
            )
            verb, columns, query = "CREATE OR REPLACE", "", f"AS SELECT {nulls} WHERE false"
        try:
            self._sql(
                f"{verb} TABLE {self._in_sql} {columns} USING delta {partition} "
                f"COMMENT {comment} TBLPROPERTIES ({_assignments(settings)}) {query}"
            )
        except Exception as error:
            if self.is_ours():  # another job was first
                return
            if re.search(r"ALREADY_?EXISTS|AlreadyExists|NON_EMPTY_LOCATION", str(error)):
                raise ConflictError(self) from error
            raise

    def repair_properties(self, run_id: str, also: Mapping[str, str] | None = None) -> None:
        stored = self.properties() or {}
        wanted = {**TABLE_PROPERTIES, **stored, _RETENTION: TABLE_PROPERTIES[_RETENTION], **(also or {})}
        if changed := dict(wanted.items() - stored.items()):
            self._set(changed)

    def latest(self) -> int:
        self._history = {row["version"]: row for row in self._sql(f"DESCRIBE HISTORY {self._in_sql}")}
        return max(self._history)

    def commits_after(self, version: int) -> Iterator[Commit]:
        for number in range(version + 1, self.latest() + 1):
            if (row := self._history.get(number)) is not None:
                yield Commit(number, row["operation"] or "a write", row["userMetadata"] or "", self._keeps_rows(row))

    def writer_of(self, version: int) -> str | None:
        row = self._commit(version)
        return None if row is None else cast("str | None", row["userMetadata"])

    def same_content(self, first: int, second: int) -> bool:
        return first == second or self._origin(first) == self._origin(second)

    def restore(self, version: int, run_id: str, onto: int | None = None) -> None:
        if onto in (None, latest := self.latest()) and not self.same_content(latest, version):
            with session_settings(self._spark, {"spark.databricks.delta.commitInfo.userMetadata": f"{run_id}/restore"}):
                self._sql(f"RESTORE TABLE {self._in_sql} TO VERSION AS OF {version:d}")
            self._properties = None

    def first_readable(self, versions: Iterable[int]) -> int | None:
        return next((version for version in versions if self._read_error(version) is None), None)

    def missing_file(self, version: int) -> str | None:
        cause = self._read_error(version) or ""
        file = re.search(r"[\w.-]+\.parquet", cause)
        if file and not re.search(r"NOT_EXIST|NotFound|NOT_FOUND", cause):
            raise InputError(f"{self}: {file[0]} is damaged. Restore it, or build again without --append.")
        return file[0] if file else None

    def batches(self, version: int, schema: pa.Schema, where: Where) -> Iterator[pa.RecordBatch]:
        for batch in stream_batches(self._rows(version, where).selectExpr(*map(quote_identifier, schema.names))):
            yield with_schema(batch, schema)

    def first_images(self, version: int, schema: pa.Schema, where: Where, count: int, salt: int) -> pa.Table:
        images = self._rows(version, where).select("image").distinct()
        ordered = images.selectExpr("image", f"xxhash64(image) ^ CAST({salt:d} AS BIGINT) AS key").orderBy(
            "key", "image"
        )
        first = [row["image"] for row in ordered.limit(count).collect()]
        return pa.Table.from_batches(self.batches(version, schema, {**where, "image": first}), schema)

    def _rows(self, version: int, where: Where) -> DataFrame:
        rows = self.dataframe(version, None)
        for column, values in where.items():
            rows = rows.where(rows[column].isin(list(values)))
        return rows

    def dataframe(self, version: int | None, spark: SparkSession | None) -> DataFrame:
        return self.conformed(self._frame(version, spark))

    def read(self, version: int, execution: ExecutionContext, partition: str | None = None) -> ArrowDataset:
        rows = self.dataframe(version, execution.engine.spark)
        return from_spark(rows if partition is None else rows.where(rows[str(self.table.partition)] == partition))

    def commit(self, parts: Parts, mode: WriteMode, run_id: str) -> int:
        frames = []
        for part in parts:
            check_columns(self.table, part.schema.names)
            frame = to_frame(self._spark, part) if isinstance(part, pa.Table) else part.to_spark()
            frames.append(from_spark(self.conformed(frame)))
        return self.commit_frame(union(frames).to_spark() if frames else None, mode, run_id)

    def delete(self, version: int, images: ImageSet, run_id: str, execution: ExecutionContext) -> int:
        """The condition stays in Delta's log for good, so it holds hashes and no image ids."""
        key = _PROBE_KEY if "pair" in self.table.schema.names else "xxhash64(image)"
        key = "xxhash64(image, strategy, slot)" if len(images.slots) else key
        rows = self.read(version, execution)
        deleted = rows.map_batches(filter_images, rows.schema, images=images, inside=True).to_spark()
        hashes = sorted(to_arrow(deleted.selectExpr(key).distinct()).column(0).to_pylist())
        self.restore(version, run_id)
        self.ensure(run_id)
        if hashes:
            condition = f"{key} IN ({', '.join(map(str, hashes))})"
            with session_settings(self._spark, _REWRITE_FILES):
                reached = self.commit_frame(None, "overwrite", run_id, replaceWhere=condition)
        else:
            reached = self.commit_frame(None, "append", run_id)
        if not self.same_content(reached - 1, version):
            raise ConflictError(self)
        return reached

    def commit_frame(
        self, rows: DataFrame | None, mode: WriteMode, run_id: str, /, number: int | None = None, **options: Any
    ) -> int:
        """Make one commit with these options of Delta's writer, even if there are no rows, and return its version.

        Only one job can claim a transaction `number`. The default is the next version, and 0 claims none.
        """
        before = self.latest()
        options |= {"userMetadata": run_id, "partitionOverwriteMode": "static"}
        if number != 0:  # the claim also keeps Delta from skipping a commit that changes nothing
            options |= {"txnAppId": APPLICATION, "txnVersion": str(number or before + 1)}
        options |= {"maxRecordsPerFile": str(_ROWS_PER_FILE)}
        rows = self.conformed(self._spark.range(0).select() if rows is None else rows)
        others = (f"CAST(NULL AS {kind}) AS {quote_identifier(name)}" for name, kind in self._other_columns.items())
        rows = rows.selectExpr("*", *others) if self._other_columns else rows
        with self._racing():
            if isinstance(self._place, str):
                writer = rows.writeTo(self._place).options(**options)
                if mode == "append":
                    writer.append()
                else:
                    writer.overwrite(_always())
            else:
                rows.write.format("delta").mode(mode).options(**options).save(self._place.hadoop_path)
        # The latest version may already be another job's.
        for version in range(self.latest(), before, -1):
            if self.writer_of(version) == run_id:
                return version
        raise ConflictError(self)

    def small_files(self, version: int) -> int:
        rows = self._frame(version)
        files = rows.selectExpr(self.table.partition or "''", "_metadata.file_path", "_metadata.file_size").distinct()
        counts = Counter(row[0] for row in files.where(f"file_size < {SMALL_BYTES}").collect())
        return sum(count for count in counts.values() if count >= SMALL_FILES)

    def merge_small_files(self, version: int, run_id: str) -> int:
        self.restore(version, run_id)
        self.optimize()
        if not self.same_content((merged := self.commit_frame(None, "append", run_id)) - 1, version):
            raise ConflictError(self)
        return merged

    def optimize(self) -> None:
        self._sql(f"OPTIMIZE {self._in_sql}")

    def vacuum(self, retention: Retention) -> FreedSpace:
        self._refuse_foreign_files()
        before = self.latest()
        seconds = min(math.ceil(retention.seconds + _VACUUM_MARGIN), _CENTURY) if retention.seconds else 0
        with session_settings(self._spark, _ALLOW_RETAIN):
            if self._has_settings(_ALLOW_RETAIN):
                # Delta would round a fraction to the nearest hour, which may be 0.
                self._sql(f"VACUUM {self._in_sql} RETAIN {math.ceil(seconds / 3600)} HOURS")
            elif retention.running:
                log.warning("%s is not vacuumed now, since in this session that would fail the running job.", self)
            else:
                self._vacuum_by_property(seconds)
        if not retention.running:
            self.repair_properties("vacuum")
        self._read_errors.clear()
        starts = (each.version for each in self.commits_after(before) if each.operation == "VACUUM START")
        metrics = next((self._history[version]["operationMetrics"] for version in starts), None) or {}
        return FreedSpace(*(int(metrics.get(name, 0)) for name in ("numFilesToDelete", "sizeOfDataToDelete")))

    def _refuse_foreign_files(self) -> None:
        """Delta's VACUUM deletes every file that the log does not name, unless it is hidden."""
        for file in [] if isinstance(self._place, str) else list_files(self._spark, self._place):
            if not DATA_FILE_NAME.fullmatch(file.rpartition("/")[2]):
                raise InputError(f"{self} holds {file}, which Delta's VACUUM would delete. Move it out of the table.")

    def spare_files(self, needed: Callable[[], int | None]) -> None:
        """A catalog does not show the files of a managed table."""

    def _has_settings(self, settings: Mapping[str, str]) -> bool:
        with ignore_if_refused("reading its settings"):
            return all(self._spark.conf.get(key, None) == value for key, value in settings.items())
        return False

    def _vacuum_by_property(self, seconds: int) -> None:
        """Lower the table's own retention for a moment, which is the only way in a serverless session."""
        self._set({_RETENTION: f"interval {seconds} seconds"})
        try:
            self._sql(f"VACUUM {self._in_sql}")
        finally:
            self._set({_RETENTION: TABLE_PROPERTIES[_RETENTION]})

    def _frame(self, version: int | None, spark: SparkSession | None = None) -> DataFrame:
        reader = (spark or self._spark).read
        reader = reader if version is None else reader.option("versionAsOf", version)
        place = self._place
        return reader.table(place) if isinstance(place, str) else reader.format("delta").load(place.hadoop_path)

    def _types(self) -> dict[str, str]:
        from pyspark.sql.pandas.types import from_arrow_schema

        return {each.name: each.dataType.simpleString() for each in from_arrow_schema(self.table.schema)}

    def _columns(self, names: Iterable[str]) -> str:
        types, comments = self._types(), SHARED_COMMENTS | COMMENTS.get(self.table.name, {})
        return ", ".join(
            f"{quote_identifier(name)} {types[name]} COMMENT {quote_literal(comments.get(name, name))}"
            for name in names
        )

    def conformed(self, rows: DataFrame) -> DataFrame:
        """Return the table's columns in order, with their declared types. Missing ones are null."""
        given = {name: quote_identifier(name) for name in rows.columns}
        return rows.selectExpr(
            *(
                f"CAST({given.get(name, 'NULL')} AS {kind}) AS {quote_identifier(name)}"
                for name, kind in self._types().items()
            )
        )

    def _commit(self, version: int) -> Any:
        if version not in self._history and self.properties() is not None:
            self.latest()
        return self._history.get(version)

    def _origin(self, version: int) -> int:
        """Return the commit that last changed this version's rows, following restores back."""
        while version and (row := self._commit(version)) is not None:
            if row["operation"] == "RESTORE" and str(row["operationParameters"].get("version")).isdigit():
                version = int(row["operationParameters"]["version"])
            elif self._keeps_rows(row):
                version -= 1
            else:
                break
        return version

    def _keeps_rows(self, commit: Any) -> bool:
        """Return whether a row of the table's history left its rows as they were."""
        if _KEEPS_ROWS.fullmatch(commit["operation"] or ""):
            return True
        version = commit["version"]
        if not version or is_our_writer(commit["userMetadata"] or ""):
            return False
        if version not in self._unchanged:
            try:
                self._unchanged[version] = _same_rows(self._frame(version - 1), self._frame(version))
            except Exception as error:
                if not _LOST.search(str(error)):
                    raise
                self._unchanged[version] = False
        return self._unchanged[version]

    def _read_error(self, version: int) -> str | None:
        """Let Spark open each file of a version, and return its error if one is missing or damaged."""
        if version not in self._read_errors:
            try:
                # Delta would answer a count, or a filter that names no column, from its log.
                self._frame(version).selectExpr("spark_partition_id() AS part").selectExpr("sum(part)").collect()
                self._read_errors[version] = None
            except Exception as error:
                if not _LOST.search(str(error)):
                    raise
                self._read_errors[version] = str(error)
        return self._read_errors[version]

    def _set(self, properties: Mapping[str, str]) -> None:
        # Delta compares the two retentions within one statement, whatever the table has.
        self._properties, properties = None, {_LOG_RETENTION: TABLE_PROPERTIES[_LOG_RETENTION], **properties}
        self._sql(f"ALTER TABLE {self._in_sql} SET TBLPROPERTIES ({_assignments(properties)})")

    def _sql(self, statement: str) -> list[Any]:
        with self._racing():
            return self._spark.sql(statement).collect()

    @contextmanager
    def _racing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if _RACE.search(str(error)):
                raise ConflictError(self) from error
            raise


def _same_rows(before: DataFrame, after: DataFrame) -> bool:
    """Compare two versions. Their counts and lists of files come from the log, and mostly settle it."""
    if not set(before.columns) <= set(after.columns) or before.count() != after.count():
        return False
    if set(before.inputFiles()) == set(after.inputFiles()):
        return True
    row = f"to_json(struct({', '.join(map(quote_identifier, before.columns))}))"
    digest = f"sum(CAST(xxhash64({row}) AS DECIMAL(38, 0)))"
    return before.selectExpr(digest).collect() == after.selectExpr(digest).collect()


def _always() -> Any:
    from pyspark.sql import functions as F

    return F.lit(True)


def _assignments(properties: Mapping[str, str]) -> str:
    return ", ".join(f"{quote_literal(key)} = {quote_literal(value)}" for key, value in properties.items())
