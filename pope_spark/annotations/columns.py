"""Which columns of a table hold the image and the names, and which types they may have."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.records import NAMES, BadRow
from pope_spark.annotations.source import ReadOptions
from pope_spark.errors import InputError
from pope_spark.files.tabular import column_key

#: The table's own name for each column of the records that it has.
Columns = Mapping[str, str]

#: Beyond this a floating-point id may have lost digits.
LARGEST_EXACT_FLOAT = 2**53
NOT_WHOLE = "the image id is a floating-point number that is not whole or may have lost digits. Store ids as text."
_FLAGS = {"image": "--image-column", "objects": "--objects-column", "absent": "--absent-column"}


def wanted_columns(options: ReadOptions) -> dict[str, tuple[str, ...]]:
    """The names to look for, best first. A table with a row for each object usually says `object`."""
    by_default = options.objects_column == ReadOptions.objects_column
    return {
        "image": (options.image_column,),
        "objects": (options.objects_column, "object") if by_default else (options.objects_column,),
        "unfit": ("unfit",),
        "absent": (options.absent_column or "absent",),
    }


def choose_columns(available: Sequence[str], options: ReadOptions, place: str) -> dict[str, str]:
    required = {"image", "objects", *(["absent"] if options.absent_column else [])}
    columns: dict[str, str] = {}
    for role, names in wanted_columns(options).items():
        found = next(filter(None, (find_column(available, name, place) for name in names)), None)
        if found is None and role in required:
            listed = ", ".join(available[:20]) or "none"
            raise InputError(
                f"{place}: there is no column {names[0]!r}. Its columns are: {listed}.\n"
                f"Name the right one with {_FLAGS[role]}."
            )
        if found is not None and (role in required or found not in columns.values()):
            columns[role] = found
    return columns


def find_column(available: Sequence[str], name: str, place: str) -> str | None:
    """The column of that name, else the one that differs from it only in letter case, spaces or punctuation."""
    found = [column for column in available if column == name]
    found = found or [column for column in available if column_key(column) == column_key(name)]
    if len(found) > 1:
        raise InputError(f"{place}: the columns {found[0]!r} and {found[1]!r} could both be {name!r}. Rename one.")
    return found[0] if found else None


def column_kind(role: str, column: str, data_type: pa.DataType, place: str) -> str:
    """One of null, text, whole, float (for ids) and list (for names). Any other type is an error."""
    data_type = _decoded(data_type)
    if pa.types.is_null(data_type):
        return "null"
    if _is_text(data_type):
        return "text"
    if role == "image":
        if pa.types.is_integer(data_type) or (pa.types.is_decimal(data_type) and data_type.scale == 0):
            return "whole"
        if pa.types.is_float64(data_type):
            return "float"
    elif _is_list(data_type) and (_is_text(item := _decoded(data_type.value_type)) or pa.types.is_null(item)):
        return "list"
    needed = "an id is text or a whole number" if role == "image" else "it must hold names, or lists of names, as text"
    other = f", or name another with {_FLAGS[role]}" if role in _FLAGS else " or rename it"
    raise InputError(f"{place}: the column {column!r} has the type {data_type}, but {needed}.\nConvert it{other}.")


def to_records(batch: pa.RecordBatch, columns: Columns, place: str) -> pa.RecordBatch:
    """Typed columns as records, on Arrow. `frames.project` does the same on an engine."""
    arrays = {}
    for role, column in columns.items():
        values = batch.column(column)
        kind = column_kind(role, column, values.type, place)
        if role == "image":
            arrays[role] = (_whole_numbers(values) if kind == "float" else values).cast(pa.string())
        else:
            arrays[role] = one_name_each(values.cast(pa.string())) if kind == "text" else values.cast(NAMES)
    return pa.record_batch(arrays)


def one_name_each(names: pa.Array, chosen: np.ndarray | None = None) -> pa.Array:
    """A list for each row that holds its name if it is chosen; by default, if it is not null."""
    if chosen is None:
        chosen = names.is_valid().to_numpy(zero_copy_only=False)
    offsets = np.concatenate([[0], np.cumsum(chosen)]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, names.filter(chosen), NAMES)


def refuse_first(bad: pa.Array | np.ndarray, values: pa.Array, cause: str) -> None:
    """Raise BadRow for the first bad value, which takes the place of `{}` in the cause."""
    row = pc.index(pa.array(bad), True).as_py()
    if row >= 0:
        raise BadRow(row, cause.replace("{}", repr(values[row].as_py())[:80], 1))


def _whole_numbers(ids: pa.Array) -> pa.Array:
    ids = pc.if_else(pc.is_nan(ids), None, ids)  # pandas writes a missing number as NaN
    inexact = pc.or_(pc.not_equal(ids, pc.floor(ids)), pc.greater(pc.abs(ids), float(LARGEST_EXACT_FLOAT)))
    refuse_first(inexact, ids, NOT_WHOLE)
    return ids.cast(pa.int64())


def _decoded(data_type: pa.DataType) -> pa.DataType:
    return data_type.value_type if pa.types.is_dictionary(data_type) else data_type


def _is_text(data_type: pa.DataType) -> bool:
    return data_type in (pa.string(), pa.large_string(), pa.string_view())


def _is_list(data_type: pa.DataType) -> bool:
    return isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
