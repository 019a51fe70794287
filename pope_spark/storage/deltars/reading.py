"""Reads the rows of our data files, and names a file that is damaged."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import TYPE_CHECKING

import pyarrow as pa
from deltalake import DeltaTable

from pope_spark.arrays.batches import with_schema
from pope_spark.arrays.parquet import read_parquet
from pope_spark.arrays.parquet_filter import RowFilter, read_matching
from pope_spark.engines import Engine
from pope_spark.errors import InputError
from pope_spark.external_errors import cause_of
from pope_spark.files.delta_tables import scan
from pope_spark.files.location import Location
from pope_spark.files.rows.typed_rows import open_parquet
from pope_spark.storage.deltars import rewrites
from pope_spark.storage.deltars.delta_log import DataFile
from pope_spark.storage.tables import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_BATCH_ROWS = 131_072


def scanned_rows(
    location: Location, snapshot: DeltaTable, schema: pa.Schema, row_filter: RowFilter | None = None
) -> Iterator[pa.RecordBatch]:
    """Read one of our tables through Delta's own reader. Columns that an earlier release lacked are null."""
    for batch in scan(location, snapshot, [each.name for each in snapshot.schema().fields]):
        if not (row_filter and row_filter.columns):
            yield with_schema(batch, schema)
        elif set(row_filter.columns) <= set(batch.schema.names):
            yield with_schema(batch.filter(row_filter.mask(batch)), schema)


def files_as_frame(engine: Engine, table: Table, files: Sequence[DataFile]) -> DataFrame:
    """Read the data files of one of our tables as plain Parquet, for which no engine needs Delta."""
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


def opens(file: DataFile) -> bool:
    """A truncated file has lost its footer. Whether a rewritten one has the right rows is for `verify` to judge."""
    try:
        with open_parquet(file.location):
            return True
    except InputError:
        return False


def damaged(file: DataFile, cause: str) -> InputError:
    return InputError(f"{file.location} is damaged: {cause}. Restore it, or build again without --append.")


@contextmanager
def _naming_damage(file: DataFile) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, OSError) as error:
        if isinstance(error, OSError) and not re.search("thrift|corrupt|page|parquet", str(error), re.IGNORECASE):
            raise
        raise damaged(file, cause_of(error)) from error


def read_file(file: DataFile, schema: pa.Schema, table: Table, row_filter: RowFilter) -> Iterator[pa.RecordBatch]:
    constants = rewrites.split_of(table, file).constants
    with file.location.open() as source, _naming_damage(file):
        if row_filter.columns:
            yield from read_matching(source, schema, row_filter, constants)
        else:
            yield from read_parquet(source, schema, _BATCH_ROWS, constants=constants)
