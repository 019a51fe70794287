"""Decode the rows of a table that has types, on the executors: from a DataFrame, or straight from Parquet files."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from pope_spark.annotations.tables.row_filter import LEFT_OUT, apply_where, column, referenced_columns
from pope_spark.annotations.tables.user_tables import UserColumns
from pope_spark.arrays.batches import Batches, batch_of
from pope_spark.errors import InputError
from pope_spark.execution.dataset import ArrowDataset
from pope_spark.files.rows.table import BadRow, Block
from pope_spark.files.rows.typed_rows import cells_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def input_columns(decoder: UserColumns) -> dict[str, str]:
    """Map a plain name to each of the table's columns that the decoder reads. Engines trip over many a user's name."""
    columns = dict.fromkeys(path[0] for path in decoder.selection.fields.values())
    return {f"_input_{number}": name for number, name in enumerate(columns)}


def input_frame(
    frame: DataFrame,
    decoder: UserColumns,
    where: str | None,
    place: str,
    available: Sequence[str],
    partitions: Collection[str],
) -> DataFrame:
    """Select the `input_columns`, and apply `--where`, which may add the column `LEFT_OUT`."""
    inputs = input_columns(decoder)
    selected = [column(name).alias(alias) for alias, name in inputs.items()]
    if where is None:
        return frame.select(*selected)
    frame = frame.select(*selected, *map(column, referenced_columns(where, frame.columns)))
    matching = apply_where(frame, where, place, available, decoder.filtering_columns(partitions))
    return matching.select(*inputs, *([LEFT_OUT] if LEFT_OUT in matching.columns else []))


def decoded_rows(
    rows: ArrowDataset,
    decoder: UserColumns,
    place: str,
    partition: Mapping[str, Any] | None = None,
    is_marked: bool = False,
) -> ArrowDataset:
    """Decode rows that have the `input_columns`, and `LEFT_OUT` if `is_marked`."""
    schema = decoder.given_schema.append(pa.field("left_out", pa.bool_())) if is_marked else decoder.given_schema
    return rows.map_batches(_decode, schema, decoder=decoder, place=place, partition=partition or {}, schema=schema)


def _decode(
    batches: Batches, decoder: UserColumns, place: str, partition: Mapping[str, Any], schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    inputs, selection = input_columns(decoder), decoder.selection
    for batch in filter(len, batches):
        table = pa.table({name: batch[alias] for alias, name in inputs.items()})
        block = Block(cells_of(table, selection), selection, place, np.arange(len(batch)))
        try:
            records = decoder.records(decoder.with_partition(block, partition))
        except BadRow as bad:  # a task does not know the row's number
            raise InputError(f"{place}: {bad.args[1]}") from None
        if "left_out" in schema.names:
            records["left_out"] = batch[LEFT_OUT]
        yield batch_of(schema, records)
