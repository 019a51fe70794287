"""Choose the columns of a table that hold the image id and the names, and check their types.

A *role* is a column of the records, such as `image` or `objects`. The table may have another name for it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.records import EXTRA_FIELDS, NAMES, RECORD_TYPES, record_type
from pope_spark.errors import InputError
from pope_spark.files.rows.cells import decoded, is_text, refuse_first, typed_array
from pope_spark.files.rows.field_paths import FieldPath, holds_records, paths_in
from pope_spark.files.rows.table import BadRow, Block, RecordRows, Rows, find_column, shown
from pope_spark.options.groups.reading import ReadOptions
from pope_spark.rules.names import clean_image_id

#: Maps each role that the table has to the name of its column.
Columns = Mapping[str, str]

#: Beyond this a floating-point id may have lost digits.
LARGEST_EXACT_FLOAT = 2**53
NOT_WHOLE = "the image id is a floating-point number that is not whole or may have lost digits. Store ids as text."
_FLAGS = {"image": "--image-column", "objects": "--objects-column", "absent": "--absent-column"}


def column_candidates(options: ReadOptions) -> dict[str, tuple[str, ...]]:
    """Return the column names to try for each role, best first. A table with a row per object often has `object`."""
    by_default = options.objects_column == ReadOptions.objects_column
    staged = sorted(options.wanted.intersection(EXTRA_FIELDS).difference(RECORD_TYPES))
    return {
        "image": (options.image_column,),
        "objects": (options.objects_column, "object") if by_default else (options.objects_column,),
        "unfit": ("unfit",),
        "absent": (options.absent_column or "absent",),
        "unknown": ("unknown_objects",),
        **{name: (name,) for name in staged if EXTRA_FIELDS[name].type == NAMES},
    }


def dotted_names(options: ReadOptions) -> list[str]:
    """Return the column options that may be paths, such as `labels.category`."""
    names = (options.image_column, options.objects_column, options.absent_column)
    return [name for name in names if name and "." in name]


def nested_paths(rows: Rows, options: ReadOptions) -> dict[str, FieldPath]:
    """Return the path of each column option that leads to a nested field of `rows`."""
    paths = {name: rows.find_path(name) for name in dotted_names(options)}
    return {name: path for name, path in paths.items() if path and len(path) > 1}


def choose_columns(
    available: Sequence[str], options: ReadOptions, place: str, rows: Rows | None = None
) -> dict[str, str]:
    """Map each role to one of the `available` columns. A missing required column raises InputError at `place`.

    With `rows`, the error also lists the paths of their nested fields.
    """
    required = {"image", "objects", *(["absent"] if options.absent_column else [])}
    columns: dict[str, str] = {}
    for role, names in column_candidates(options).items():
        column = next(filter(None, (find_column(available, name, place) for name in names)), None)
        if column is None and role in required:
            nested = rows.field_names(indexed=False) if isinstance(rows, RecordRows) else []
            listed = ", ".join((nested or available)[:20]) or "none"
            raise InputError(
                f"{place}: there is no column {names[0]!r}. Its columns are: {listed}.\n"
                f"Name the right one with {_FLAGS[role]}."
            )
        if column is not None and (role in required or column not in columns.values()):
            columns[role] = column
    return columns


def kind_of(role: str, data_type: pa.DataType) -> str | None:
    """Classify a type as null, text, whole or float (ids only), or list (names only). None means unusable."""
    data_type = decoded(data_type)
    if pa.types.is_null(data_type) or is_text(data_type):
        return "text" if is_text(data_type) else "null"
    if role != "image":
        return "list" if _is_list(data_type) and kind_of(role, data_type.value_type) in ("text", "null") else None
    if pa.types.is_integer(data_type) or (pa.types.is_decimal(data_type) and data_type.scale == 0):
        return "whole"
    return "float" if pa.types.is_float64(data_type) else None


def column_kind(role: str, column: str, data_type: pa.DataType, place: str) -> str:
    """Return `kind_of` the column, or raise InputError if its type does not suit the role."""
    if kind := kind_of(role, data_type):
        return kind
    needed = "an id is text or a whole number" if role == "image" else "it must hold names, or lists of names, as text"
    other = f", or name another with {_FLAGS[role]}" if role in _FLAGS else " or rename it"
    if role in _FLAGS and "struct<" in str(data_type):
        other = f", or give {_FLAGS[role]} a path into it, as in `{column}.FIELD`"
    raise InputError(f"{place}: the column {column!r} has the type {data_type}, but {needed}.\nConvert it{other}.")


def record_column(block: Block, role: str) -> pa.Array:
    """Convert typed cells to text ids or to lists of names. `dataframes.project` does the same on an engine."""
    cells = block.cells[role]
    if isinstance(cells, list) or not (kind := kind_of(role, cells.type)):
        convert, column, values = _image_id if role == "image" else _names, block.column(role), []
        for row, value in enumerate(block.values(role)):
            try:
                values.append(convert(value, row, column))
            except BadRow as bad:
                raise BadRow(row, bad.args[1] + _path_hint(value, column, role)) from None
        return typed_array(values, record_type(role), "{value} holds half of a surrogate pair.")
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), record_type(role))
    if kind == "float":
        cells = pc.if_else(pc.is_nan(cells), None, cells)  # pandas writes a missing number as NaN
        inexact = pc.or_(pc.not_equal(cells, pc.floor(cells)), pc.greater(pc.abs(cells), float(LARGEST_EXACT_FLOAT)))
        refuse_first(inexact, cells, NOT_WHOLE)
        cells = cells.cast(pa.int64())
    if role == "image":
        return cells.cast(pa.string())
    return one_name_each(cells.cast(pa.string())) if kind == "text" else cells.cast(NAMES)


def _path_hint(value: Any, column: str, role: str) -> str:
    if role not in _FLAGS or not holds_records(value):
        return ""
    paths = dict.fromkeys(paths_in(value, column, indexed=role == "image"))
    return f"\nGive {_FLAGS[role]} the path of the right field: {', '.join(paths):.300}."


def _image_id(value: Any, row: int, column: str) -> str | None:
    try:
        return None if value != value else clean_image_id(value) or None
    except InputError:
        raise BadRow(row, f"{column!r} is {shown(value)}, but an id is text or a whole number.") from None


def _names(names: Any, row: int, column: str) -> list[str | None] | None:
    if isinstance(names, str):
        return [names]
    if names is None or (isinstance(names, list) and all(isinstance(name, str | None) for name in names)):
        return names
    raise BadRow(row, f"{column!r} is {shown(names)}, but it must be a name or a list of names, as text.")


def one_name_each(names: pa.Array, chosen: np.ndarray | None = None) -> pa.Array:
    """Wrap each name in a list, which is empty where `chosen` is false. The default chooses non-null names."""
    if chosen is None:
        chosen = names.is_valid().to_numpy(zero_copy_only=False)
    offsets = np.concatenate([[0], np.cumsum(chosen)]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, names.filter(chosen), NAMES)


def _is_list(data_type: pa.DataType) -> bool:
    return isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
