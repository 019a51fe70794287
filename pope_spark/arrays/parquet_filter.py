"""Reading only the rows of a Parquet file that have certain values."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pope_spark.arrays.batches import with_schema
from pope_spark.arrays.parquet import dictionary_encoded, read_parquet
from pope_spark.arrays.ragged import Array

#: The values that each of some columns may have. A row must fit every column, and a null fits none.
Where = Mapping[str, Collection[Any]]

_BATCH_ROWS = 2**19
#: Each thread holds one row group.
_MOST_THREADS = 8


def read_matching(
    source: Any, schema: pa.Schema, where: Where, constants: Mapping[str, str] | None = None
) -> Iterator[pa.RecordBatch]:
    """Do what `read_parquet` does, for the rows that fit `where`, which must not be empty.

    A row group is skipped if its statistics rule the values out. Otherwise the columns of `where` are read first,
    without decoding their strings, and the other columns only if a row fits.
    """
    parquet = pq.ParquetFile(source)
    if not set(where) <= set(parquet.schema_arrow.names):
        return
    keys = dictionary_encoded(pa.schema(map(parquet.schema_arrow.field, where)))
    others = dictionary_encoded(pa.schema(item for item in schema if item.name not in where))

    def rows_of(group: int) -> list[pa.RecordBatch]:
        def read(columns: pa.Schema, rows: int) -> Iterator[pa.RecordBatch]:
            return read_parquet(source, columns, rows, row_groups=[group], constants=constants, use_threads=False)

        key_batches = list(read(keys, _BATCH_ROWS))
        found = np.flatnonzero(np.concatenate([fits(batch, where) for batch in key_batches]))
        if not len(found):
            return []
        parts = [_taken(key_batches, found)]
        if others.names:
            parts.append(_taken(read(others, min(int(found[-1]) + 1, _BATCH_ROWS)), found))
        rows = pa.table({name: part[name] for part in parts for name in part.column_names})
        return list(with_schema(rows, schema).to_batches())

    groups = [group for group in range(parquet.num_row_groups) if _may_fit(parquet.metadata.row_group(group), where)]
    threads = min(pa.cpu_count(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(groups), threads):
            for batches in pool.map(rows_of, groups[start : start + threads]):
                yield from batches


def fits(batch: pa.RecordBatch, where: Where) -> Array:
    """Return whether each row fits `where`."""
    result = np.ones(len(batch), bool)
    for name, values in where.items():
        result &= _is_in(batch[name], values)
    return result


def _is_in(column: pa.Array, values: Collection[Any]) -> Array:
    if pa.types.is_dictionary(column.type):
        known = _is_in(column.dictionary, values)
        if not known.any():
            return np.zeros(len(column), bool)
        return np.asarray(np.append(known, False)[column.indices.fill_null(len(known)).to_numpy()])
    return np.asarray(pc.is_in(column, pa.array(list(values), column.type)).to_numpy(zero_copy_only=False))


def _may_fit(group: pq.RowGroupMetaData, where: Where) -> bool:
    for column in map(group.column, range(group.num_columns)):
        if column.path_in_schema in where and column.is_stats_set and column.statistics.has_min_max:
            # A bound may be cut in the middle of a character, so strings are compared as bytes.
            values = (each.encode() if isinstance(each, str) else each for each in where[column.path_in_schema])
            low, high = column.statistics.min_raw, column.statistics.max_raw
            if not any(low <= value <= high for value in values):
                return False
    return bool(group.num_rows)


def _taken(batches: Iterable[pa.RecordBatch], rows: Array) -> pa.Table:
    """Return the rows with these ascending numbers, and read no batch past the last of them."""
    taken, start = [], 0
    for batch in batches:
        first, last = np.searchsorted(rows, [start, start + len(batch)])
        taken.append(batch.take(rows[first:last] - start))
        start += len(batch)
        if last == len(rows):
            break
    return pa.Table.from_batches(taken)
