"""Reading only the rows of a Parquet file that have certain values."""

import hashlib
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
_REMEMBERED_ROWS = 1_000


class RowFilter:
    """Chooses the rows that fit `where`, in one pass over some files."""

    def __init__(self, where: Where) -> None:
        self.where = where
        #: The columns that `mask` reads.
        self.columns = list(where)
        #: The rows that were chosen from a row group, with their `columns`, by the digest of those columns' bytes.
        #: The files of several partitions often hold the same ids, and decoding those is most of the work.
        self.chosen: dict[bytes, tuple[Array, pa.Table]] = {}

    def mask(self, batch: pa.RecordBatch) -> Array:
        """Return whether each row is chosen. A subclass may later refuse a row that it chose, but never the reverse."""
        result = np.ones(len(batch), bool)
        for name, values in self.where.items():
            result &= is_in(batch[name], values)
        return result


def read_matching(
    source: Any, schema: pa.Schema, row_filter: RowFilter, constants: Mapping[str, str] | None = None
) -> Iterator[pa.RecordBatch]:
    """Do what `read_parquet` does, for the rows that a filter with at least one column chooses.

    A row group is skipped if its statistics rule the values out. Otherwise the filter's columns are read first,
    without decoding their strings, and the other columns only if a row is chosen.
    """
    parquet = pq.ParquetFile(source)
    if not set(row_filter.columns) <= set(parquet.schema_arrow.names):
        return
    key_schema = pa.schema(map(parquet.schema_arrow.field, row_filter.columns))
    others = pa.schema(item for item in schema if item.name not in row_filter.columns)

    def read(group: int, columns: pa.Schema, rows: int) -> Iterator[pa.RecordBatch]:
        coded = dictionary_encoded(columns)
        return read_parquet(source, coded, rows, row_groups=[group], constants=constants, use_threads=False)

    def rows_of(group: int) -> list[pa.RecordBatch]:
        digest = _digest(source, parquet.metadata.row_group(group), row_filter.columns)
        candidates, known = row_filter.chosen.get(digest, (None, None))
        batches = list(read(group, key_schema, _BATCH_ROWS)) if known is None else known.to_batches()
        places = np.flatnonzero(np.concatenate([np.zeros(0, bool), *map(row_filter.mask, batches)]))
        found, keys = places if candidates is None else candidates[places], _taken(batches, places, key_schema)
        if len(found) <= _REMEMBERED_ROWS:
            row_filter.chosen[digest] = found, keys
        if not len(found):
            return []
        parts = [keys]
        if others.names:
            parts.append(_taken(read(group, others, min(int(found[-1]) + 1, _BATCH_ROWS)), found, others))
        rows = pa.table({name: part[name] for part in parts for name in part.column_names})
        return list(with_schema(rows, schema).to_batches())

    groups = [
        each for each in range(parquet.num_row_groups) if _may_fit(parquet.metadata.row_group(each), row_filter.where)
    ]
    threads = min(pa.cpu_count(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(groups), threads):
            for batches in pool.map(rows_of, groups[start : start + threads]):
                yield from batches


def is_in(column: pa.Array, values: Collection[Any]) -> Array:
    """Return whether each row has one of the values."""
    if pa.types.is_dictionary(column.type):
        known = is_in(column.dictionary, values)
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


def _digest(source: Any, group: pq.RowGroupMetaData, names: Collection[str]) -> bytes:
    digest = hashlib.sha256()
    for column in map(group.column, range(group.num_columns)):
        if column.path_in_schema in names:
            start = column.dictionary_page_offset if column.has_dictionary_page else column.data_page_offset
            digest.update(column.path_in_schema.encode())
            digest.update(source.read_at(column.total_compressed_size, start))
    return digest.digest()


def _taken(batches: Iterable[pa.RecordBatch], rows: Array, schema: pa.Schema) -> pa.Table:
    """Return the rows with these ascending numbers, and read no batch past the last of them."""
    taken, start = [], 0
    for batch in batches:
        first, last = np.searchsorted(rows, [start, start + len(batch)])
        taken.append(with_schema(batch.take(rows[first:last] - start), schema))
        start += len(batch)
        if last == len(rows):
            break
    return pa.Table.from_batches(taken, schema)
