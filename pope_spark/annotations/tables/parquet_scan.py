"""Read Parquet files on an engine, including those that it would skip, misread or reject."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from pope_spark.annotations.tables.header import is_list
from pope_spark.annotations.tables.lists import without_nan
from pope_spark.annotations.tables.row_filter import column
from pope_spark.files.folders import for_each, is_hidden_from_engines
from pope_spark.files.location import Location
from pope_spark.files.rows.cells import decoded, is_text
from pope_spark.files.rows.typed_rows import open_parquet

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from pope_spark.execution.context import ExecutionContext

#: Spark refuses a whole file for one column of these types, and pandas writes the first by default.
_UNSUPPORTED_TYPES = re.compile(r"timestamp\[ns|time(32|64)|halffloat")


def scan(
    execution: ExecutionContext, files: Sequence[Location], schema: pa.Schema, needed: pa.Schema, ids: str
) -> DataFrame:
    """Return a DataFrame with the `needed` columns of files that share `schema`. `ids` is the image column."""
    from pyspark.sql.pandas.types import from_arrow_type

    # Sail keeps a dictionary that a file's metadata declares, and then cannot say what type the column has.
    columns = [
        column(item.name).cast(from_arrow_type(_plain_type(item.type))).alias(item.name)
        if "dictionary" in str(item.type) and "struct" not in str(item.type)
        else column(item.name)
        for item in needed
    ]
    return _read(execution, files, schema, needed, ids).select(*columns)


def _read(
    execution: ExecutionContext, files: Sequence[Location], schema: pa.Schema, needed: pa.Schema, ids: str
) -> DataFrame:
    engine = execution.engine
    # Sail takes a column's value from the footer if its minimum equals its maximum, which overlooks NaN.
    has_float_ids = ids in needed.names and pa.types.is_floating(needed.field(ids).type)
    floats = {item.name for item in needed if pa.types.is_floating(item.type)}
    if (
        has_float_ids
        or (floats and any(for_each(partial(_looks_constant, floats), files)))
        or any(map(is_hidden_from_engines, files))
    ):
        return _through_driver(execution, files, needed)
    if not _has_unsupported_types(schema):
        are_texts = all(pa.string() in (item.type, getattr(item.type, "value_type", None)) for item in needed)
        is_plain = (
            are_texts and not re.search("large_|fixed_", str(needed.types)) and "dictionary" not in str(schema.types)
        )
        return engine.read_parquet(files, needed if is_plain else None)
    from pyspark.errors import PySparkException
    from pyspark.sql.pandas.types import from_arrow_schema

    try:
        frame = engine.read_parquet(files)
        frame.schema  # noqa: B018 (Spark Connect looks at the files only when asked for something)
    except PySparkException:
        if _has_unsupported_types(needed) or re.search(r"uint|null\b", str(needed.types)):
            return _through_driver(execution, files, needed)
        return engine.spark.read.schema(from_arrow_schema(needed)).parquet(*engine.reader_paths(files))
    return frame


def _looks_constant(columns: Collection[str], file: Location) -> bool:
    with open_parquet(file) as parquet:
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        chunks = (group.column(index) for group in groups for index in range(group.num_columns))
        ranges = (chunk.statistics for chunk in chunks if chunk.path_in_schema in columns)
        return any(each is not None and each.has_min_max and each.min == each.max for each in ranges)


def _has_unsupported_types(schema: pa.Schema) -> bool:
    return any(_UNSUPPORTED_TYPES.search(str(data_type)) for data_type in schema.types)


def _through_driver(execution: ExecutionContext, files: Sequence[Location], needed: pa.Schema) -> DataFrame:
    plain = pa.schema([(f"column_{number}", _plain_type(item.type)) for number, item in enumerate(needed)])

    def batches() -> Iterator[pa.RecordBatch]:
        for file in files:
            with open_parquet(file) as parquet:
                for batch in parquet.iter_batches(columns=needed.names):
                    typed = (
                        batch[name].cast(kind, safe=False) for name, kind in zip(needed.names, plain.types, strict=True)
                    )
                    yield pa.record_batch(list(map(without_nan, typed)), schema=plain)

    return execution.from_batches(batches(), plain).to_spark().toDF(*needed.names)


def _plain_type(data_type: pa.DataType) -> pa.DataType:
    if is_list(data_type):
        return pa.list_(_plain_type(data_type.value_type))
    if is_text(data_type):
        return pa.string()
    if pa.types.is_timestamp(data_type):
        return pa.timestamp("us", data_type.tz)
    if pa.types.is_float16(data_type):
        return pa.float32()
    return pa.string() if pa.types.is_time(data_type) else decoded(data_type)
