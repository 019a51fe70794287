"""What every kind of record file gives: a first record to look at, and then the chosen fields as text."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.tabular import column_key

#: The keys that lead to a value, such as ("doc", "question").
FieldPath = tuple[str, ...]
#: Output column to the field that fills it.
Fields = Mapping[str, FieldPath]

_BATCH_ROWS = 50_000


@dataclass(frozen=True)
class Records:
    """`read` yields tables of strings, plus `number`: each record's line, row or position, as `unit` says."""

    location: Location
    unit: str
    #: None if the file holds no record.
    first: dict[str, Any] | None
    read: Callable[[Fields], Iterator[pa.Table]]


def find_field(record: Mapping[str, Any], *names: str) -> FieldPath | None:
    """The first of the names that the record has, however it spells it."""
    spellings = {column_key(key): key for key in record}
    for name in names:
        if name in record or column_key(name) in spellings:
            return (name if name in record else spellings[column_key(name)],)
    return None


def value_at(record: Any, path: FieldPath) -> Any:
    for key in path:
        record = record.get(key) if isinstance(record, dict) else None
    return record


def tables_of_records(records: Iterable[tuple[int, Any]], fields: Fields, place: str) -> Iterator[pa.Table]:
    """Python records as tables. `place` is like `FILE, line`."""
    remaining = iter(records)
    while batch := list(islice(remaining, _BATCH_ROWS)):
        columns = {"number": pa.array([number for number, _ in batch], pa.int64())}
        for number, record in batch:
            if not isinstance(record, dict):
                raise InputError(f"{place} {number}: expected an object with named fields, not {record!r:.60}.")
        for name, path in fields.items():
            texts = [_text(value_at(record, path), place, number, path) for number, record in batch]
            columns[name] = pa.array(texts, pa.string())
        yield pa.table(columns)


def table_of_columns(source: pa.Table, fields: Fields, first_number: int, place: str) -> pa.Table:
    """Typed Arrow columns as the same table that `tables_of_records` would give."""
    columns = {"number": pa.array(np.arange(first_number, first_number + source.num_rows))}
    for name, path in fields.items():
        column = source.column(path[0])
        for key in path[1:]:
            column = pc.struct_field(column, key)
        if _is_plain(column.type):
            columns[name] = column.cast(pa.string())
        elif pa.types.is_list(column.type) and _is_plain(column.type.value_type) and _holds_single_items(column):
            columns[name] = pc.list_element(column, 0).cast(pa.string())
        else:
            values = enumerate(column.to_pylist(), first_number)
            columns[name] = pa.array([_text(value, place, number, path) for number, value in values], pa.string())
    return pa.table(columns)


def _is_plain(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string(), pa.string_view(), pa.bool_())


def _holds_single_items(lists: pa.ChunkedArray) -> bool:
    return bool(pc.all(pc.equal(pc.list_value_length(lists), 1)).as_py())


def _text(value: Any, place: str, number: int, path: FieldPath) -> str | None:
    while isinstance(value, list) and len(value) <= 1:  # lmms-eval wraps its one answer in a list
        value = value[0] if value else None
    if isinstance(value, str):
        # An answer cut off inside an emoji leaves half a surrogate pair, which UTF-8 cannot hold.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if value is None or value != value:
        return None
    if isinstance(value, list | dict | bytes):
        raise InputError(f"{place} {number}: {'.'.join(path)!r} must be one text or number, not {value!r:.60}.")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).lower() if isinstance(value, bool) else str(value)
