"""Read boxes from a user table: a column `instances`, or numbers in the layout that `--box-format` names."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.areas import MAX_COORDINATE, ROTATION_FIELDS
from pope_spark.annotations.records import CROWD_FLAGS, wants_instances
from pope_spark.annotations.unused_options import UnusedOptionError
from pope_spark.arrays.ragged import Array, Ragged, list_lengths
from pope_spark.errors import InputError
from pope_spark.files.rows.cells import is_text, typed_array
from pope_spark.files.rows.table import Cells, Rows, find_column
from pope_spark.files.rows.typed_rows import TypedRows
from pope_spark.kernels.boxes import INSTANCE, INSTANCES, instances_column
from pope_spark.options.groups.reading import ReadOptions
from pope_spark.rules.instances import SIDES

_LISTS = ("boxes", "bboxes", "bbox", "box")
_FOUR_COLUMNS = {
    "xywh": ("x y w h", "left top w h", "x y box_width box_height"),
    "xyxy": ("xmin ymin xmax ymax", "x1 y1 x2 y2", "left top right bottom"),
    "cxcywh": ("cx cy w h", "x_center y_center w h"),
}
SIZE_COLUMNS = {"width": ("image_width", "width"), "height": ("image_height", "height")}
#: Every column name that may hold a box, a rotation, a crowd flag or an image size.
BOX_HEADERS = [*_LISTS, *ROTATION_FIELDS, *CROWD_FLAGS, *chain(*SIZE_COLUMNS.values())]
BOX_HEADERS += [name for spellings in _FOUR_COLUMNS.values() for four in spellings for name in four.split()]
_SIDE_ROLES = ("first", "second", "third", "fourth")
_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?$"
_MISSING = ("nan", "none", "null", "na", "n/a", "<na>", "#n/a")
_FLAG_NUMBERS = {"true|yes": "1", "false|no(?:ne)?|null|nan": "0"}


@dataclass(frozen=True)
class BoxColumns:
    """The columns that hold a table's boxes, and how to decode them. It is pickled and sent to executors."""

    #: The table's column for each role.
    columns: Mapping[str, str]
    box_format: str | None

    def read(self, cells: Mapping[str, Cells], objects: pa.Array) -> dict[str, pa.Array]:
        """Return the records' `instances` and `problem` columns. A row's n-th box belongs to its n-th object."""
        if self.box_format is None:
            return _as_given(cells["instances"])
        names = Ragged.from_lengths(list_lengths(objects), np.empty(len(objects.flatten())))

        read = {role: _numbers(cell, role != "boxes", is_flag=role == "crowd") for role, cell in cells.items()}
        has_non_number = np.zeros(len(names), bool)
        rotations = read.pop("rotation", None)  # it may hold words, if the column means something else
        for role, numbers in read.items():
            has_non_number[numbers.rows[np.isinf(numbers.values)]] = True
            has_non_number |= (numbers.lengths > 1) & (role in SIZE_COLUMNS)

        def per_object(role: str, count: int) -> tuple[Array, Array]:
            """Return `count` numbers for each object (NaN in an empty row), and a mask of rows with the wrong count."""
            numbers = read[role]
            fits = numbers.lengths == count * names.lengths
            values = np.full((len(names.values), count), np.nan)
            values[fits[names.rows]] = numbers.values[fits[numbers.rows]].reshape(-1, count)
            return np.where(np.isinf(values), np.nan, values), ~fits & (numbers.lengths > 0) & (names.lengths > 0)

        parts = [per_object("boxes", 4)] if "boxes" in cells else [per_object(role, 1) for role in _SIDE_ROLES]
        sides = self._sides(np.hstack([values for values, _ in parts]), read, names.rows)
        if rotations is not None:
            sides[_are_rotated(rotations, names)] = np.nan
        is_crowd = np.zeros(len(sides), bool)
        if "crowd" in cells:
            flags, is_uneven = per_object("crowd", 1)
            parts.append((flags, is_uneven))
            is_crowd = flags[:, 0] > 0
        is_invalid = (sides[:, 2:] < sides[:, :2]).any(axis=1) | (abs(sides - 0.5) > MAX_COORDINATE - 0.5).any(axis=1)
        has_invalid = np.bincount(names.rows[is_invalid], minlength=len(names)) > 0
        invalid_box = (
            f"has a box that has a negative size, or is far outside its image, under --box-format {self.box_format}"
        )
        problems = pc.if_else(
            np.logical_or.reduce([is_uneven for _, is_uneven in parts]),
            "does not have four numbers, and at most one crowd flag, for each of its objects",
            pc.if_else(has_invalid, invalid_box, None),
        )
        problems = pc.if_else(
            has_non_number, "has a box, a size or a crowd flag that is not written as plain numbers", problems
        )
        return {"instances": instances_column(names.lengths, objects.flatten(), sides, is_crowd), "problem": problems}

    def _sides(self, boxes: Array, read: Mapping[str, Ragged], rows: Array) -> Array:
        order, _, is_fractional = str(self.box_format).partition("-")
        if order == "cxcywh":
            boxes[:, :2] -= boxes[:, 2:] / 2
        if order != "xyxy":
            boxes[:, 2:] += boxes[:, :2]
        if is_fractional:
            return boxes
        for axis, role in enumerate(SIZE_COLUMNS):
            sizes = _image_sides(read[role])
            boxes[:, axis::2] /= np.where(sizes > 0, sizes, np.nan)[rows, None]
        return boxes


def image_sizes(widths: Cells, heights: Cells) -> pa.Array:
    """Return the records' `size`, which is null unless a row has both sides as plain numbers."""
    sizes = np.stack([_image_sides(_numbers(cells, is_single=True)) for cells in (widths, heights)], axis=1)
    is_known = (np.isfinite(sizes) & (sizes > 0)).all(axis=1)
    offsets = np.append(0, 2 * np.cumsum(is_known)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, sizes[is_known].ravel(), mask=pa.array(~is_known))


def _image_sides(given: Ragged) -> Array:
    """Return each row's width or height, or 0 if it has not exactly one."""
    return np.where(given.lengths == 1, np.append(given.values, 0)[given.offsets[:-1]], 0)


def _are_rotated(degrees: Ragged, names: Ragged) -> Array:
    """Return for each object whether its box is rotated. In a row without a number for each, any rotation counts."""
    is_turned = np.nan_to_num(degrees.values, posinf=0, neginf=0) % 180 > 0
    are_rotated = (np.bincount(degrees.rows[is_turned], minlength=len(names)) > 0)[names.rows]
    fits = degrees.lengths == names.lengths
    are_rotated[fits[names.rows]] = is_turned[fits[degrees.rows]]
    return np.asarray(are_rotated)


def box_columns(available: Sequence[str], has_instances: bool, options: ReadOptions, place: str) -> BoxColumns | None:
    """Find the table's box columns. Returns None if boxes are not needed, or if their format is not declared."""
    if not wants_instances(options):
        return None
    if options.box_format is None:
        return BoxColumns({"instances": "instances"}, None) if has_instances else None

    def find(*names: str) -> str | None:
        return next(filter(None, (find_column(available, name, place) for name in names)), None)

    order, _, is_fractional = options.box_format.partition("-")
    choices = [{"boxes": find(*_LISTS)}]
    choices += [dict(zip(_SIDE_ROLES, map(find, four.split()), strict=True)) for four in _FOUR_COLUMNS[order]]
    if not (columns := next((each for each in choices if all(each.values())), None)):
        has_some = any(name for each in choices for name in each.values())
        message = (
            f"{place}: --box-format {options.box_format} needs a column `bbox` or `boxes`, or the four columns "
            f"`{_FOUR_COLUMNS[order][0]}`. Its columns are: {', '.join(available[:20])}."
        )
        raise InputError(message) if has_some else UnusedOptionError(message, "box_format")
    if not is_fractional:
        columns |= {role: find(*names) for role, names in SIZE_COLUMNS.items()}
    if not all(columns.values()):
        raise InputError(f"{place}: boxes in pixels need the image's size, in the columns `width` and `height`.")
    columns["crowd"] = find(*CROWD_FLAGS)
    columns["rotation"] = find(*ROTATION_FIELDS)
    found = {role: name for role, name in columns.items() if name}
    return BoxColumns(found, options.box_format)


def holds_instances(schema: pa.Schema) -> bool:
    """Return whether the column `instances` holds boxes. A user's column of that name may hold a count instead."""
    kind = schema.field("instances").type if "instances" in schema.names else None
    item = getattr(kind, "value_type", None)
    return isinstance(item, pa.StructType) and {"object", *SIDES} <= {each.name for each in item}


def rows_hold_instances(rows: Rows) -> bool:
    if isinstance(rows, TypedRows):
        return holds_instances(rows.schema)
    given = rows.first(("instances",)) if "instances" in rows.columns else None
    return isinstance(given, list) and all(isinstance(each, dict) and "object" in each for each in given)


def _as_given(cells: Cells) -> dict[str, pa.Array]:
    if isinstance(cells, list):
        cells = typed_array(cells, INSTANCES, "{value} is not a list of instances, each with `object` and four sides.")
    given = cells.flatten()
    if not len(given):
        return {"instances": pa.array([[]] * len(cells), INSTANCES)}
    fields = dict(zip((each.name for each in given.type), given.flatten(), strict=True))
    blank = pa.nulls(len(given))
    names, *sides, crowd = (fields.get(each.name, blank).cast(each.type) for each in INSTANCE)
    fractions, lengths = np.stack([side.to_numpy(zero_copy_only=False) for side in sides], axis=1), list_lengths(cells)
    is_invalid = (fractions > MAX_COORDINATE).any(axis=1) | (fractions[:, 2:] < fractions[:, :2]).any(axis=1)
    has_invalid = np.bincount(np.repeat(np.arange(len(cells)), lengths)[is_invalid], minlength=len(cells)) > 0
    return {
        "instances": instances_column(lengths, names, fractions, np.asarray(crowd.fill_null(False))),
        "problem": pc.if_else(
            has_invalid, "has an instance whose sides are not fractions of the image, from 0 to 1", None
        ),
    }


def _numbers(cells: Cells, is_single: bool, is_flag: bool = False) -> Ragged:
    """Parse each cell's numbers, however they are nested or written. A missing value is NaN, and other text is inf."""
    if isinstance(cells, list):
        cells = pa.array([each if isinstance(each, str | None) else json.dumps(each, default=str) for each in cells])
    offsets = np.arange(len(cells) + 1)
    while hasattr(cells, "value_lengths"):
        offsets, cells = np.append(0, np.cumsum(list_lengths(cells)))[offsets], cells.flatten()
    if not is_text(cells.type):
        if isinstance(cells.type, pa.StructType):
            raise InputError(f"A box must be a list of four numbers, not {cells.type}. Give each side a column.")
        numbers = Ragged(offsets, cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
        return numbers.where(np.asarray(cells.is_valid())) if cells.null_count else numbers
    texts = pc.utf8_lower(cells.cast(pa.string()).fill_null(""))
    # Spreadsheets group digits with non-breaking spaces.
    texts = pc.replace_substring_regex(texts, "([0-9])[\u00a0\u202f]([0-9]{3})", r"\1\2")
    if is_flag:
        for word, number in _FLAG_NUMBERS.items():
            texts = pc.replace_substring_regex(texts, word, number)
    if is_single:  # a decimal comma
        texts = pc.replace_substring_regex(texts, r"^\s*(-?[0-9]+),([0-9]{1,2}|[0-9]{4,})\s*$", r"\1.\2")
    lists = pc.split_pattern_regex(texts, r"[\s,;|\[\](){}\"']+")
    words = lists.flatten()
    numbers = Ragged(np.append(0, np.cumsum(list_lengths(lists)))[offsets], parsed_numbers(words))
    return numbers.where(np.asarray(pc.not_equal(words, "")))


def parsed_numbers(words: pa.Array) -> Array:
    """Parse one number from each text. A missing value is NaN, and other text is inf."""
    words = pc.utf8_lower(words)
    other = pc.if_else(pc.is_in(words, pa.array(_MISSING)), "nan", "inf")
    values = pc.if_else(pc.match_substring_regex(words, _NUMBER), words, other).cast(pa.float64())
    return np.asarray(values.to_numpy(zero_copy_only=False))
