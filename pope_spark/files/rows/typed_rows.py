"""Read tables whose columns have types: Parquet files, Delta tables, and DataFrames in memory."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.rows.field_paths import value_at
from pope_spark.files.rows.table import Block, Cells, FieldPath, FieldSelection, ReadHints, Rows
from pope_spark.files.text import too_long

PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
#: Natural text does not compress better than this, so more suggests a decompression bomb.
_MAX_COMPRESSION_RATIO = 20


class TypedRows(Rows):
    def __init__(
        self,
        source: Location | str,
        hints: ReadHints,
        format: str,
        schema: pa.Schema,
        read: Callable[[list[FieldPath]], Iterable[pa.RecordBatch]],
    ) -> None:
        super().__init__(source, hints)
        self.format, self.schema, self._read = format, schema, read

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    def is_nested(self, column: str) -> bool:
        return bool(pa.types.is_struct(self.schema.field(column).type))

    def _blocks(self, wanted: FieldSelection) -> Iterator[Block]:
        first = 1
        for batch in self._read(list(dict.fromkeys(wanted.fields.values()))):
            yield Block(cells_of(pa.table(batch), wanted), wanted, self.where, np.arange(first, first + len(batch)))
            first += len(batch)


def cells_of(table: pa.Table, wanted: FieldSelection) -> dict[str, Cells]:
    cells: dict[str, Cells] = {}
    for name, path in wanted.fields.items():
        column, *keys = _through_structs(table.schema, path)
        found = reduce(pc.struct_field, keys, table.column(column))
        if rest := path[1 + len(keys) :]:
            cells[name] = [value_at(value, rest) for value in found.to_pylist()]
        else:
            cells[name] = found.chunk(0) if found.num_chunks == 1 else found.combine_chunks()
    return cells


def _through_structs(schema: pa.Schema, path: FieldPath) -> FieldPath:
    """Return the start of `path` that leads only through structs, which Arrow can select by itself."""
    if len(path) == 1:
        return path
    kind = schema.field(path[0]).type
    for depth, key in enumerate(path[1:], start=1):
        if not pa.types.is_struct(kind) or kind.get_field_index(key) < 0:
            return path[:depth]
        kind = kind.field(key).type
    return path


def is_parquet(file: Location) -> bool:
    """Return whether the first bytes or the name say Parquet, so that a corrupt file is reported as one."""
    with file.open_input() as binary:
        return bool(binary.read(4) == b"PAR1") or file.suffix in PARQUET_SUFFIXES


@contextmanager
def open_parquet(file: Location) -> Iterator[pq.ParquetFile]:
    with file.open_input() as binary:
        try:
            yield pq.ParquetFile(binary)
        except (pa.ArrowException, OSError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"{file}: this Parquet file is corrupt or cut short ({cause})\nWrite it again.") from error


def check_sizes(file: Location, parquet: pq.ParquetFile, columns: Collection[str], limit: int) -> None:
    """Refuse a file whose footer shows a value over `limit`. A page is decompressed whole, so later is too late."""
    for group in map(parquet.metadata.row_group, range(parquet.num_row_groups)):
        if group.total_byte_size <= limit:
            continue
        for chunk in map(group.column, range(group.num_columns)):
            size = chunk.total_uncompressed_size
            is_bomb = (
                size > 16 * limit
                and size > _MAX_COMPRESSION_RATIO * chunk.total_compressed_size
                and size > 1000 * group.num_rows
            )
            if chunk.path_in_schema.partition(".")[0] in columns and (size > limit * group.num_rows or is_bomb):
                raise too_long(f"{file}, column {chunk.path_in_schema!r}")


def parquet_rows(file: Location, hints: ReadHints) -> TypedRows:
    with open_parquet(file) as parquet:
        schema = parquet.schema_arrow

    def read(paths: list[FieldPath]) -> Iterator[pa.RecordBatch]:
        with open_parquet(file) as parquet:
            check_sizes(file, parquet, {path[0] for path in paths}, hints.parse_limit)
            columns = [".".join(_through_structs(schema, path)) for path in paths]
            for batch in parquet.iter_batches(hints.block_rows, columns=list(dict.fromkeys(columns))):
                batch.validate(full=True)
                yield batch

    return TypedRows(file, hints, "parquet", schema, read)


def delta_rows(folder: Location, hints: ReadHints) -> TypedRows:
    from pope_spark.files.delta_tables import open_user_table, scan

    snapshot = open_user_table(folder)
    return TypedRows(
        folder,
        hints,
        "delta",
        pa.schema(snapshot.schema().to_arrow()),
        lambda paths: scan(folder, snapshot, sorted({path[0] for path in paths})),
    )
