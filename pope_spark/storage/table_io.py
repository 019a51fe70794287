"""DataFrames to and from our Delta tables. Spark uses delta-spark; Sail writes Parquet files, which we commit."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from deltalake import DeltaTable

from pope_spark.engines import Engine
from pope_spark.files.delta_tables import open_table, scan
from pope_spark.files.location import Location
from pope_spark.storage import delta_log
from pope_spark.storage.delta_log import ConflictError, DataFile
from pope_spark.storage.scratch import Scratch
from pope_spark.storage.tables import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

#: Sail's files of one run lie in a subfolder of the table with this prefix and the run's id.
RUN_FOLDER_PREFIX = "run-"
_ROWS_PER_SPARK_FILE = 30_000_000


def write_table(
    engine: Engine,
    location: Location,
    table: Table,
    parts: Mapping[str | None, DataFrame],
    run_id: str,
    append_to: int | None = None,
) -> int:
    """Replace the table's rows, or add to those of the version `append_to`, in one commit. Returns its version.

    `parts` maps each value of the partition column (None if the table has none) to its rows, without that column.
    """
    delta_log.ensure_table(location, table)
    mode = "overwrite" if append_to is None else "append"
    if append_to is not None:
        delta_log.restore(location, append_to, run_id)  # rolls back what a crashed run left
    write = _write_with_sail if engine.name == "sail" else _write_with_spark
    version = write(engine, location, table, parts, mode, run_id)
    if append_to is not None and not delta_log.same_content(location, version - 1, append_to):
        raise ConflictError(location)
    return version


def read_table(engine: Engine, location: Location, table: Table, version: int) -> DataFrame:
    if engine.name != "sail":
        return read_with_spark(engine, location, version)
    from pyspark.sql import functions as F

    groups: dict[str | None, list[Location]] = {}
    for file in delta_log.data_files(location, open_table(location, version)):
        groups.setdefault(file.partition, []).append(file.location)
    frames = [engine.read_parquet(files) for files in groups.values()]
    if table.partition:
        frames = [frame.withColumn(table.partition, F.lit(value)) for frame, value in zip(frames, groups, strict=True)]
    if not frames:
        return engine.spark.createDataFrame([], _spark_schema(table))
    return reduce(lambda left, right: left.unionByName(right), frames).select(*table.schema.names)


def read_user_table(scratch: Scratch, location: Location, snapshot: DeltaTable) -> DataFrame:
    engine = scratch.engine
    if engine.name != "sail":
        return read_with_spark(engine, location, snapshot.version())
    schema = pa.schema(snapshot.schema().to_arrow())
    if snapshot.protocol().min_reader_version == 1 and not snapshot.metadata().partition_columns:
        files = [file.location for file in delta_log.data_files(location, snapshot)]
        # Without reader features, the files are the content, unless a column came after all of them.
        if files and all(file.exists() for file in files):
            frame = engine.read_parquet(files)
            if set(frame.columns) == set(schema.names):
                return frame
    return scratch.spool(scan(location, snapshot, schema.names), schema)


def read_with_spark(engine: Engine, location: Location, version: int) -> DataFrame:
    return engine.spark.read.format("delta").option("versionAsOf", version).load(location.hadoop_path)


def _write_with_sail(
    engine: Engine, location: Location, table: Table, parts: Mapping[str | None, DataFrame], mode: str, run_id: str
) -> int:
    folder = location / f"{RUN_FOLDER_PREFIX}{run_id}"
    actions = []
    try:
        for value, frame in parts.items():
            for file in engine.write_parquet(_conformed(frame, table), folder / (value or "")):
                actions.append(delta_log.add_action(location, table, DataFile(file, value)))
    except Exception:
        with suppress(OSError):  # on a full disk, these files would leave no room to undo the earlier commits
            folder.remove()
        raise
    return delta_log.on_latest(location, lambda latest: delta_log.commit_files(latest, table, actions, mode, run_id))


def _write_with_spark(
    engine: Engine, location: Location, table: Table, parts: Mapping[str | None, DataFrame], mode: str, run_id: str
) -> int:
    from pyspark.sql import functions as F

    frames = [_conformed(frame, table) for frame in parts.values()]
    if table.partition:
        frames = [frame.withColumn(table.partition, F.lit(value)) for frame, value in zip(frames, parts, strict=True)]
    rows = reduce(lambda left, right: left.unionByName(right), frames).select(*table.schema.names)
    before = open_table(location).version()
    options = {"userMetadata": run_id, "partitionOverwriteMode": "static", "maxRecordsPerFile": _ROWS_PER_SPARK_FILE}
    try:
        rows.write.format("delta").mode(mode).options(**options).save(location.hadoop_path)  # type: ignore[arg-type]
    except Exception as error:
        if "DELTA_CONCURRENT" in str(error):
            raise ConflictError(location) from error
        raise
    # The latest version may already be another job's.
    for version in range(open_table(location).version(), before, -1):
        if delta_log.writer_of(location, version) == run_id:
            return version
    # Delta skips a commit that changes nothing, but a run must own the version that it names.
    if rows.isEmpty():
        return delta_log.on_latest(location, lambda latest: delta_log.commit_files(latest, table, [], mode, run_id))
    raise ConflictError(location)


def _conformed(frame: DataFrame, table: Table) -> DataFrame:
    """The stored columns in order, with their declared types. A missing or extra column is a bug."""
    from pyspark.sql import functions as F

    stored = [field for field in _spark_schema(table) if field.name != table.partition]
    if odd := set(frame.columns) ^ {field.name for field in stored}:
        raise ValueError(f"Rows for {table.name} lack or add the columns {sorted(odd)}")
    return frame.select(*(F.col(field.name).cast(field.dataType).alias(field.name) for field in stored))


def _spark_schema(table: Table) -> Any:
    from pyspark.sql.pandas.types import from_arrow_schema

    return from_arrow_schema(table.schema)
