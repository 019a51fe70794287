"""Multi-hot tables, with a column for each class that holds 1 if the image shows it."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.tables.columns import image_ids
from pope_spark.annotations.tables.decoder import Decoder
from pope_spark.annotations.tables.header import Header
from pope_spark.annotations.tables.image_columns import image_columns
from pope_spark.arrays.ragged import Array
from pope_spark.files.rows.cells import refuse_first, texts
from pope_spark.files.rows.table import Block, FieldSelection, Rows, column_key
from pope_spark.options.groups.reading import ReadOptions

ID_COLUMNS = ("image", "file_name", "file", "image_id", "image_name", "image_path", "img", "path", "id")
#: An empty cell comes first, then the spellings of 0, then those of 1.
_FLAGS = pa.array(["", "0", "0.0", "false", "no", "1", "1.0", "true", "yes", "x"])
_FIRST_ONE = 5
_NON_CLASS_COLUMNS = (
    "id",
    "index",
    "unnamed0",
    "split",
    "source",
    "dataset",
    "fold",
    "train",
    "val",
    "valid",
    "test",
    "istrain",
    "isval",
    "isvalid",
    "istest",
)


def class_columns(rows: Rows, options: ReadOptions) -> dict[str, str]:
    """Map `image` and a role for each class to the table's columns. The result is empty unless it is multi-hot."""
    by_default = options.image_column == ReadOptions.image_column
    names_objects = options.objects_column != ReadOptions.objects_column or rows.find("objects", "object")
    image = None if names_objects else rows.find(*(ID_COLUMNS if by_default else [options.image_column]))
    if not image:
        return {}
    not_classes = {*_NON_CLASS_COLUMNS, *map(column_key, [*options.named.values(), *options.kept])}
    others = [
        name
        for name in rows.columns
        if (name,) != image and column_key(name) not in not_classes and not re.fullmatch(r"_[0-9]+|", name)
    ]
    plain = [name for name in others if isinstance(rows.first((name,)), str | int | float | None)]
    block = next(rows.blocks(FieldSelection({name: (name,) for name in plain})), None) if plain else None
    classes = [name for name in plain if block and _mostly_flags(_flags(block, name))]
    return (
        {"image": image[0], **{f"class {name}": name for name in classes}}
        if len(classes) > 1 and 2 * len(classes) >= len(others)
        else {}
    )


class ClassColumns(Decoder):
    """Decodes a multi-hot table. If it has both zeros and empty cells, only a zero is a "no", and empty is unknown."""

    def __init__(self, header: Header, options: ReadOptions, columns: dict[str, str]) -> None:
        super().__init__(header, options)
        self._image_columns = image_columns(header, options)
        self.fields = {**{role: (column,) for role, column in columns.items()}, **self._image_columns.fields}
        self.check_columns(header.first, columns.values())
        self.added_types = self._image_columns.kept_type
        self._roles = [role for role in columns if role != "image"]
        self.classes = tuple(header.first.title(columns[role]) for role in self._roles)
        self._names = pa.array(self.classes)
        block = next(header.first.blocks(self.selection), None)
        codes = self._flag_codes(block) if block else np.zeros(0)
        self._has_zeros = bool(((codes > 0) & (codes < _FIRST_ONE)).any())
        self.negatives = "verified" if self._has_zeros and (codes == 0).any() else "unannotated"
        self.notes = (f"{len(self._roles):,} columns of 0 and 1 are classes",)

    def records(self, block: Block) -> dict[str, pa.Array]:
        codes = self._flag_codes(block)
        is_bad = (codes < 0) | ((codes == 0) & (self._has_zeros and self.negatives != "verified"))
        for role, bad in zip(self._roles, is_bad.T, strict=True):
            refuse_first(
                bad, texts(block, role), f"{block.column(role)!r} is {{}}, but it must be 0 or 1, as in the first rows."
            )
        lists = {"objects": codes >= _FIRST_ONE, "absent": (codes > 0) & (codes < _FIRST_ONE)}
        names = {column: self._named(mask) for column, mask in lists.items()}
        return {**image_ids(block), **names, **self._image_columns.read(block)}

    def _flag_codes(self, block: Block) -> Array:
        return np.column_stack([_flags(block, role) for role in self._roles])

    def _named(self, mask: Array) -> pa.Array:
        offsets = np.append(0, np.cumsum(mask.sum(axis=1))).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, self._names.take(mask.nonzero()[1]))


def _mostly_flags(codes: Array) -> bool:
    """Return whether most filled cells are flags. A bad cell must not hide a class: it is reported with its row."""
    return bool(np.count_nonzero(codes > 0) > np.count_nonzero(codes < 0))


def _flags(block: Block, name: str) -> Array:
    """Return each cell's index in `_FLAGS`, or -1."""
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(texts(block, name).fill_null("")))
    return np.asarray(pc.index_in(cells, _FLAGS).fill_null(-1), np.int8)
