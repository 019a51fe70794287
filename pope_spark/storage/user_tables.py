"""Delta tables that users bring. Unlike ours, they may have deletion vectors, column mapping or any partitions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder
from deltalake.exceptions import DeltaError

from pope_spark.errors import InputError
from pope_spark.failures import cause_of
from pope_spark.files.location import Location
from pope_spark.storage import delta_log
from pope_spark.storage.scratch import Scratch
from pope_spark.storage.table_io import read_with_spark

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def read_user_delta(scratch: Scratch, location: Location) -> tuple[DataFrame, int]:
    """The table, pinned to its present version, and that version."""
    engine = scratch.engine
    snapshot = _open(location)
    version = snapshot.version()
    if engine.name != "sail":
        return read_with_spark(engine, location, version), version
    schema = pa.schema(snapshot.schema().to_arrow())
    if snapshot.protocol().min_reader_version == 1 and not snapshot.metadata().partition_columns:
        files = [file.location for file in delta_log.data_files(location, snapshot)]
        # Without reader features, the files are the content, unless a column came after all of them.
        if files and all(file.exists() for file in files):
            frame = engine.read_parquet(files)
            if set(frame.columns) == set(schema.names):
                return frame, version
    return scratch.spool(_scan(location, snapshot, schema), schema), version


def delta_batches(location: Location, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
    snapshot = _open(location)
    schema = pa.schema(snapshot.schema().to_arrow())
    return _scan(location, snapshot, schema if columns is None else pa.schema(map(schema.field, columns)))


def _open(location: Location) -> DeltaTable:
    try:
        return delta_log.open_table(location)
    except DeltaError as error:
        raise InputError(f"{location}: cannot read this Delta table: {cause_of(error)}") from error


def _scan(location: Location, snapshot: DeltaTable, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    columns = ", ".join('"{}"'.format(name.replace('"', '""')) for name in schema.names)
    try:
        result = QueryBuilder().register("input", snapshot).execute(f"SELECT {columns} FROM input")
        for batch in pa.RecordBatchReader.from_stream(result):
            yield batch.cast(schema)
    except (DeltaError, pa.ArrowException) as error:
        raise InputError(f"{location}: cannot read this Delta table: {cause_of(error)}") from error
