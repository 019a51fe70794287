"""DataFrames to and from Delta tables."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING

import pyarrow as pa
from deltalake import DeltaTable

from pope_spark.engines import Engine
from pope_spark.files.delta_tables import scan
from pope_spark.files.location import Location
from pope_spark.storage import delta_log
from pope_spark.storage.delta_log import ConflictError, DataFile
from pope_spark.storage.stores.store import Store
from pope_spark.storage.tables import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def write_table(
    store: Store,
    location: Location,
    table: Table,
    parts: Sequence[DataFrame | pa.Table],
    run_id: str,
    append_to: int | None = None,
) -> int:
    """Replace the table's rows, or add to those of the version `append_to`, in one commit. Returns its version."""
    delta_log.ensure_table(location, table)
    mode = "overwrite" if append_to is None else "append"
    if append_to is not None:
        delta_log.restore(location, append_to, run_id)  # rolls back what a crashed run left
    version = store.commit(location, table, parts, mode, run_id)
    if append_to is not None and not delta_log.same_content(location, version - 1, append_to):
        raise ConflictError(location)
    return version


def files_as_frame(engine: Engine, table: Table, files: Sequence[DataFile]) -> DataFrame:
    """One of our tables, as plain Parquet. No engine needs Delta for that."""
    from pyspark.sql import functions as F
    from pyspark.sql.pandas.types import from_arrow_schema

    groups: dict[str | None, list[Location]] = {}
    for file in files:
        groups.setdefault(file.partition, []).append(file.location)
    stored = pa.schema(item for item in table.schema if item.name != table.partition)
    frames = [engine.read_parquet(paths, stored) for paths in groups.values()]
    if table.partition:
        frames = [frame.withColumn(table.partition, F.lit(value)) for frame, value in zip(frames, groups, strict=True)]
    if not frames:
        return engine.spark.createDataFrame([], from_arrow_schema(table.schema))
    return reduce(lambda left, right: left.unionByName(right), frames).select(*table.schema.names)


def read_user_table(store: Store, location: Location, snapshot: DeltaTable) -> DataFrame:
    engine = store.engine
    if (frame := engine.read_delta(location, snapshot.version())) is not None:
        return frame
    schema = pa.schema(snapshot.schema().to_arrow())
    if snapshot.protocol().min_reader_version == 1 and not snapshot.metadata().partition_columns:
        files = [file.location for file in delta_log.data_files(location, snapshot)]
        # Without reader features, the files are the content, unless a column came after all of them.
        if files and all(file.exists() for file in files):
            frame = engine.read_parquet(files)
            if set(frame.columns) == set(schema.names):
                return frame
    return store.spool(scan(location, snapshot, schema.names), schema)
