"""Writing and rewriting the Parquet files of a table. This runs in tasks, or on the driver for a small table."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pope_spark.arrays.batches import CODED_ROWS, Batches, batch_of, coded, with_schema
from pope_spark.arrays.parquet import dictionary_encoded
from pope_spark.execution.counters import COUNTER_SCHEMA
from pope_spark.execution.file_splits import FileSplit, ParquetReader
from pope_spark.execution.task_directory import TaskDirectory
from pope_spark.files.location import Location
from pope_spark.kernels.revisions import ImageSet, filter_images
from pope_spark.storage.tables import COOCCURRENCE, OPTIONAL_PROBE_COLUMNS, PROBES, Table

#: The counter whose keys number the files that a deletion has rewritten.
REPLACED_FILES = "replaced files"
ROWS_PER_FILE = 8_000_000


@dataclass
class _OpenFile:
    location: Location
    writer: pq.ParquetWriter
    closer: ExitStack
    rows: int = 0


def write_data_files(batches: Batches, directory: TaskDirectory, table: Table) -> Iterator[pa.RecordBatch]:
    """Write the rows as Parquet files, one folder for each partition, and report each file with its number of rows.

    Strings are written from dictionary arrays, without being decoded. Readers see plain strings. All batches must have
    the same columns.
    """
    batches = iter(batches)
    if (first := next(batches, None)) is None:
        return
    # Delta reads a column that a file lacks as null, and writing these as nulls would slow every plain build.
    left_out = {table.partition, *(set(OPTIONAL_PROBE_COLUMNS) - set(first.schema.names))}
    schema = dictionary_encoded(pa.schema(item for item in table.schema if item.name not in left_out))
    files: list[_OpenFile] = []
    current: dict[str, _OpenFile] = {}
    with ExitStack() as stack:
        for partition, batch in _row_groups(chain([first], batches), table):
            if partition not in current:
                # Polars 1.x takes a partition's value from the path, in Hive's form, and not from the log.
                folder = f"{table.partition}={partition}" if table.partition else ""
                current[partition] = _open(directory.new_file(".parquet", folder), table, schema, stack)
                files.append(current[partition])
            file = current[partition]
            columns = [_column(batch, item) for item in schema]
            file.writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=schema), len(batch))
            file.rows += len(batch)
            if file.rows >= ROWS_PER_FILE:
                current.pop(partition).closer.close()
    for file in files:
        yield directory.report(file.location, [file.rows], [file.location.size()])


def reader_of(table: Table) -> ParquetReader:
    return ParquetReader(table.schema, keeps_dictionaries=table.name == PROBES.name)


def rewrite_without(
    number: int, split: FileSplit, directory: TaskDirectory, table: Table, images: ImageSet
) -> Iterator[pa.RecordBatch]:
    """If the file holds rows of these images, write a copy without them, and report its `number` as replaced."""

    def read(columns: Sequence[str]) -> Batches:
        return reader_of(table).read([split], directory.settings, columns)

    by_group = table.name == PROBES.name and (len(images.pairs) or len(images.slots))
    deciding = ["image", "strategy", "object", "pair", "slot"] if by_group else ["image"]
    if any(images.covers(batch).any() for batch in read(deciding)):
        yield from write_data_files(filter_images(read(table.schema.names), images, inside=False), directory, table)
        yield batch_of(COUNTER_SCHEMA, {"counter": [REPLACED_FILES], "key": [number], "text": [""], "amount": [1]})


def _open(location: Location, table: Table, schema: pa.Schema, stack: ExitStack) -> _OpenFile:
    # Down a ranking, ranks and counts change in small steps. Scores and areas rarely repeat. For all of these, a
    # dictionary would be slower.
    as_steps = ["image_count", "rank"] if table == COOCCURRENCE else []
    in_dictionary = [item.name for item in schema if item.type != pa.float64() and item.name not in as_steps]
    closer = stack.enter_context(ExitStack())
    writer = pq.ParquetWriter(
        closer.enter_context(location.create()),
        schema,
        write_batch_size=65_536,
        store_schema=False,
        # Filters skip row groups by these. Delta's log gets none, since it would keep a removed image's id for good.
        write_statistics=[name for name in ("image", "split") if name in schema.names],
        dictionary_pagesize_limit=16 << 20,
        use_dictionary=in_dictionary if table.name in (PROBES.name, COOCCURRENCE.name) else True,
        column_encoding=dict.fromkeys(as_steps, "DELTA_BINARY_PACKED") or None,
    )
    return _OpenFile(location, closer.enter_context(writer), closer)


def _row_groups(batches: Batches, table: Table) -> Iterator[tuple[str, pa.RecordBatch]]:
    """Yield batches that are large enough for a row group, each with the value of its partition."""
    held: dict[str, list[pa.RecordBatch]] = {}
    for batch in filter(len, batches):
        for partition, rows in _by_partition(batch, table):
            if len(rows) >= CODED_ROWS // 8:
                yield partition, rows
            elif len(rows):
                held.setdefault(partition, []).append(rows)
                if sum(map(len, held[partition])) >= CODED_ROWS // 2:
                    yield partition, _concatenated(held.pop(partition), table)
    for partition, small in held.items():
        yield partition, _concatenated(small, table)


def _by_partition(batch: pa.RecordBatch, table: Table) -> list[tuple[str, pa.RecordBatch]]:
    if table.partition is None:
        return [("", batch)]
    encoded = batch[table.partition].dictionary_encode()
    values = encoded.dictionary.to_pylist()
    if len(values) == 1:
        return [(values[0], batch)]
    return [(value, batch.filter(pc.equal(encoded.indices, number))) for number, value in enumerate(values)]


def _concatenated(batches: list[pa.RecordBatch], table: Table) -> pa.RecordBatch:
    """Their dictionaries differ, so they are decoded first."""
    if len(batches) == 1:
        return batches[0]
    return pa.concat_batches([with_schema(batch, table.schema) for batch in batches])


def _column(batch: pa.RecordBatch, item: pa.Field) -> pa.Array:
    if item.name not in batch.schema.names:
        return pa.nulls(len(batch), item.type)
    column = batch[item.name]
    if not pa.types.is_dictionary(item.type):
        return column.cast(item.type)
    if not pa.types.is_dictionary(column.type):
        return column.cast(pa.string()).dictionary_encode()
    # The whole dictionary is written with each row group, so it must hold nothing that the rows do not.
    if column.null_count:
        return column.dictionary_decode().dictionary_encode()
    if len(column.dictionary) > 1:
        ids, is_used = column.indices.to_numpy(), np.zeros(len(column.dictionary), bool)
        is_used[ids] = True
        if not is_used.all():
            return coded((np.cumsum(is_used, dtype=np.int32) - 1)[ids], column.dictionary.filter(is_used))
    return column
