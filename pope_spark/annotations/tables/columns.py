"""Choose the columns of a table that hold the image id and the names, and check their types.

A *role* is a column of the records, such as `image` or `objects`. The table may have another name for it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.records import EXTRA_FIELDS, NAMES, RECORD_TYPES, record_type
from pope_spark.annotations.tables.header import Header, is_list
from pope_spark.annotations.tables.list_cells import may_hold_lists, split_cells
from pope_spark.annotations.tables.lists import one_name_each, without_nan
from pope_spark.errors import InputError
from pope_spark.files.rows.cells import decoded, is_text, typed_array
from pope_spark.files.rows.field_paths import FieldPath, holds_records, paths_in
from pope_spark.files.rows.table import BadRow, Block, RecordRows, shown
from pope_spark.options.groups.reading import ReadOptions
from pope_spark.rules.names import clean_image_id

#: Beyond this a floating-point id may have lost digits.
_LARGEST_EXACT_FLOAT = 2**53
_NOT_WHOLE = "has an id that is a floating-point number, and is not whole or may have lost digits. Store ids as text"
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


def choose_columns(header: Header, options: ReadOptions) -> dict[str, FieldPath]:
    """Map each role to a column, or to a path into one. A missing required column raises InputError."""
    required = {"image", "objects", *(["absent"] if options.absent_column else [])}
    fields: dict[str, FieldPath] = {}
    for role, names in column_candidates(options).items():
        path = header.find(*names)
        if path is None and role in required:
            nested = header.first.field_names(indexed=False) if isinstance(header.first, RecordRows) else []
            listed = ", ".join((nested or header.columns)[:20]) or "none"
            raise InputError(
                f"{header.place}: there is no column {names[0]!r}. Its columns are: {listed}.\n"
                f"Name the right one with {_FLAGS[role]}."
            )
        if path is not None and (role in required or path not in fields.values()):
            fields[role] = path
            if (kind := header.declared_type(path)) is not None and path[0] not in header.partitions.types:
                _check_type(role, ".".join(path), kind, header.first.name)
    return fields


def kind_of(role: str, data_type: pa.DataType) -> str | None:
    """Classify a type as null, text, whole or float (ids only), or list (names only). None means unusable."""
    data_type = decoded(data_type)
    if pa.types.is_null(data_type) or is_text(data_type):
        return "text" if is_text(data_type) else "null"
    if role != "image":
        return "list" if is_list(data_type) and kind_of(role, data_type.value_type) in ("text", "null") else None
    if pa.types.is_integer(data_type) or (pa.types.is_decimal(data_type) and data_type.scale == 0):
        return "whole"
    return "float" if pa.types.is_float64(data_type) else None


def _check_type(role: str, column: str, data_type: pa.DataType, place: str) -> None:
    if kind_of(role, data_type):
        return
    needed = "an id is text or a whole number" if role == "image" else "it must hold names, or lists of names, as text"
    other = f", or name another with {_FLAGS[role]}" if role in _FLAGS else " or rename it"
    if role in _FLAGS and "struct<" in str(data_type):
        other = f", or give {_FLAGS[role]} a path into it, as in `{column}.FIELD`"
    raise InputError(f"{place}: the column {column!r} has the type {data_type}, but {needed}.\nConvert it{other}.")


def image_ids(block: Block) -> dict[str, pa.Array]:
    """Return the records' `image` as text. A column of floating-point numbers also gives `problem`."""
    cells = block.cells["image"]
    if isinstance(cells, list) or not (kind := kind_of("image", cells.type)):
        return {"image": _converted(block, "image", _image_id)}
    if kind != "float":
        return {"image": cells.cast(pa.string())}
    cells = without_nan(cells.cast(pa.float64()))
    is_exact = pc.and_(pc.equal(cells, pc.floor(cells)), pc.less_equal(pc.abs(cells), float(_LARGEST_EXACT_FLOAT)))
    whole = pc.if_else(is_exact, cells, None).cast(pa.int64()).cast(pa.string())
    return {"image": pc.coalesce(whole, cells.cast(pa.string())), "problem": pc.if_else(is_exact, None, _NOT_WHOLE)}


def name_lists(block: Block, role: str, keeps_text_whole: bool = False) -> pa.Array:
    """Convert typed cells to lists of names. Text in brackets is a list, unless `keeps_text_whole`."""
    cells = block.cells[role]
    if isinstance(cells, list) or not (kind := kind_of(role, cells.type)):
        return _converted(block, role, partial(_names, keeps_text_whole=keeps_text_whole))
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), NAMES)
    if kind != "text":
        return cells.cast(NAMES)
    cells = cells.cast(pa.string())
    if keeps_text_whole or not may_hold_lists(cells):
        return one_name_each(cells)
    return split_cells(cells.fill_null(""), bare_lists=False)


def _converted(block: Block, role: str, convert: Callable[[Any, int, str], Any]) -> pa.Array:
    column, values = block.column(role), []
    for row, value in enumerate(block.values(role)):
        try:
            values.append(convert(value, row, column))
        except BadRow as bad:
            raise BadRow(row, bad.args[1] + _path_hint(value, column, role)) from None
    return typed_array(values, record_type(role), "{value} holds half of a surrogate pair.")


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


def _names(names: Any, row: int, column: str, keeps_text_whole: bool) -> list[str | None] | None:
    if isinstance(names, str):
        if keeps_text_whole or not names.startswith(("[", "{", "(")):
            return [names]
        return list(split_cells(pa.array([names.encode(errors="replace").decode()]), bare_lists=False)[0].as_py())
    if names is None or (isinstance(names, list) and all(isinstance(name, str | None) for name in names)):
        return names
    raise BadRow(row, f"{column!r} is {shown(names)}, but it must be a name or a list of names, as text.")
