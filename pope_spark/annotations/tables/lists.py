"""Operations on Arrow columns that hold a list in each row."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.tables.header import is_list
from pope_spark.arrays.ragged import Array, Ragged, list_lengths
from pope_spark.files.rows.cells import decoded
from pope_spark.files.rows.table import Cells


def lists_of(lengths: Array, items: pa.Array) -> pa.Array:
    offsets = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=offsets[1:])
    return pa.ListArray.from_arrays(offsets, items, pa.list_(items.type))


def one_name_each(names: pa.Array, chosen: Array | None = None) -> pa.Array:
    """Wrap each name in a list, which is empty where `chosen` is false. The default chooses non-null names."""
    if chosen is None:
        chosen = names.is_valid().to_numpy(zero_copy_only=False)
    return lists_of(chosen, names if chosen.all() else names.filter(chosen))


def shape_of(lists: pa.Array) -> Ragged:
    """Return the lists' layout, whose `rows` and `positions` describe the items of `lists.flatten()`."""
    lengths = list_lengths(lists)
    return Ragged.from_lengths(lengths, np.empty(int(lengths.sum()), bool))


def chosen_items(lists: pa.Array, is_chosen: Array) -> pa.Array:
    """Keep the items that a mask over `lists.flatten()` marks."""
    if is_chosen.all():
        return lists
    return lists_of(shape_of(lists).where(is_chosen).lengths, lists.flatten().filter(is_chosen))


def joined_lists(columns: Sequence[pa.Array]) -> pa.Array:
    """Return each row's items of all the columns in one list."""
    if len(columns) == 1:
        return columns[0]
    rows = np.concatenate([shape_of(lists).rows for lists in columns])
    items = pa.concat_arrays([lists.flatten() for lists in columns])
    return lists_of(np.bincount(rows, minlength=len(columns[0])), items.take(np.argsort(rows, kind="stable")))


def null_where(column: pa.Array, mask: Array) -> pa.Array:
    return column.take(pa.array(np.arange(len(column)), mask=mask)) if mask.any() else column


def cell_items(cells: Cells) -> tuple[Array, pa.Array]:
    """Return how many items each cell has, and the items. A value is one item, and Python's values become text."""
    if isinstance(cells, list):
        lists = [cell if isinstance(cell, list) else [cell] for cell in cells]
        items = pa.array([_text(item) for each in lists for item in each], pa.string())
        return np.fromiter(map(len, lists), np.int64, len(lists)), items
    if is_list(cells.type):
        return list_lengths(cells), cells.flatten()
    return np.ones(len(cells), np.int64), cells


def as_text(values: pa.Array) -> pa.Array:
    """Spell out values of any simple type, trimmed. Blanks and NaN become null."""
    values = values.cast(decoded(values.type))
    if pa.types.is_nested(values.type):
        values = pa.array(map(_text, values.to_pylist()), pa.string())
    elif pa.types.is_timestamp(values.type):  # engines differ in the unit and the zone that they hand over
        values = values.cast(pa.timestamp("us", "UTC"), safe=False)
    elif pa.types.is_floating(values.type):
        values = without_nan(values.cast(pa.float32()) if pa.types.is_float16(values.type) else values)
    trimmed = pc.utf8_trim_whitespace(values.cast(pa.string()))
    return null_where(trimmed, np.asarray(pc.equal(trimmed, "").fill_null(False)))


def without_nan(values: pa.Array) -> pa.Array:
    """pandas writes a missing number as NaN."""
    return pc.if_else(pc.is_nan(values), None, values) if pa.types.is_floating(values.type) else values


def _text(value: Any) -> str | None:
    if value is None or value != value:
        return None
    if isinstance(value, bool | dict | list):
        return json.dumps(value, default=str)
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return text.encode(errors="replace").decode()
