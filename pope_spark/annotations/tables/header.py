"""What is known of a table before its rows are read: its columns, the paths into them, and their types."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from pope_spark.annotations.tables.row_filter import json_type, text_type
from pope_spark.files.folders import relative_parts
from pope_spark.files.location import Location
from pope_spark.files.rows.cells import texts
from pope_spark.files.rows.csv_rows import CsvRows
from pope_spark.files.rows.field_paths import FieldPath, is_index
from pope_spark.files.rows.sources import open_rows
from pope_spark.files.rows.table import Block, FieldSelection, ReadHints, RecordRows, Rows, find_column
from pope_spark.files.rows.typed_rows import TypedRows

#: How much of an input decides the types of its columns, if its format declares none.
SAMPLE_ROWS, SAMPLE_FILES = 100_000, 100
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Partitions:
    """The columns that a folder's `key=value` subfolders stand for."""

    folder: Location | None = None
    types: Mapping[str, pa.DataType] = field(default_factory=dict)

    @classmethod
    def of(cls, folder: Location, files: Sequence[Location], text_columns: Sequence[str]) -> Partitions:
        """Find the keys. One is a number if all its values are, except in `text_columns`: 007 is not the image 7."""
        types: dict[str, pa.DataType] = {}
        for file in files:
            for key, value in _pairs(folder, file).items():
                is_number = key not in text_columns and (value is None or re.fullmatch(r"-?[0-9]{1,18}", value))
                types[key] = types.get(key, pa.int64()) if is_number else pa.string()
        return cls(folder, dict(sorted(types.items())))

    def values(self, file: Location | None, keys: Iterable[str]) -> dict[str, Any]:
        """Return the file's value of each of the keys that is a partition column. It is None if its path has none."""
        pairs = _pairs(self.folder, file) if self.folder and file else {}
        given = {key: pairs.get(key) for key in keys if key in self.types}
        return {key: int(value) if value and self.types[key] == pa.int64() else value for key, value in given.items()}

    def added_to(self, block: Block, fields: Mapping[str, FieldPath], values: Mapping[str, Any]) -> Block:
        """Add the cells of those of the `fields` that are partition columns, with a file's `values`."""
        scalars = {key: pa.scalar(value, self.types[key]) for key, value in values.items()}
        added = {name: pa.repeat(scalars[path[0]], len(block)) for name, path in fields.items() if path[0] in scalars}
        return replace(block, cells={**block.cells, **added}, wanted=FieldSelection(fields)) if added else block


def _pairs(folder: Location, file: Location) -> dict[str, str | None]:
    if "=" not in file.path:
        return {}
    pairs = (part.split("=", 1) for part in relative_parts(file, folder)[:-1] if "=" in part)
    return {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs}


class Header:
    """The columns of a table whose first file is open. It stays on the driver."""

    def __init__(self, first: Rows, others: Sequence[Location] = (), partitions: Partitions | None = None) -> None:
        self.first, self.others, self.place = first, others, first.header_place
        partitions = partitions or Partitions()
        # A column that the files store wins over a folder's name.
        types = {key: kind for key, kind in partitions.types.items() if key not in first.columns}
        self.partitions = Partitions(partitions.folder, types)
        self.columns = [*first.columns, *types]
        #: Whether a late record may have a key that no sampled one has.
        self.is_open_ended = isinstance(first, RecordRows) and not first.is_text
        #: None unless the cells are text.
        self.decimal_comma = (isinstance(first, CsvRows) and first.layout.delimiter == ";") if first.is_text else None

    def add_keys_of_other_files(self) -> None:
        """Look for more columns in the next files, if each record has keys of its own."""
        if isinstance(self.first, RecordRows):
            self.columns = list(
                dict.fromkeys([*self.columns, *(key for each in self._tables() for key in each.columns)])
            )

    def find(self, *names: str) -> FieldPath | None:
        """Return the path of the first of `names` that is a column, in any spelling, or leads into one."""
        for name in names:
            if column := find_column(self.columns, name, self.place):
                return (column,)
            root, *keys = name.split(".")
            if keys and (column := find_column(self.first.columns, root, self.place)) and self.has((column, *keys)):
                return (column, *keys)
        return None

    def has(self, path: FieldPath) -> bool:
        if isinstance(self.first, TypedRows):
            return self.declared_type(path) is not None
        return self.first.find_path(".".join(path)) is not None

    def declared_type(self, path: FieldPath) -> pa.DataType | None:
        """Return the type of what `value_at` finds, or None if the format has no types or the path leads nowhere."""
        if path[0] in self.partitions.types:
            return self.partitions.types[path[0]]
        return _type_at(self.first.schema.field(path[0]).type, path[1:]) if isinstance(self.first, TypedRows) else None

    def type_of(self, path: FieldPath) -> pa.DataType:
        """Return the field's own type if it has one, as in Parquet or pandas, and otherwise its `sampled_type`."""
        if (kind := self.declared_type(path)) is not None:
            return kind
        if not (self.first.is_text or isinstance(self.first, RecordRows)):
            block = next(self.first.blocks(FieldSelection({"": path})), None)
            if block and not isinstance(cells := block.cells[""], list):
                return cells.type
        return self.sampled_type(path)

    def sampled_type(self, path: FieldPath) -> pa.DataType:
        """Return a plain type, which any engine has, that fits the first rows."""
        if path[0] in self.partitions.types:
            return self.partitions.types[path[0]]
        blocks = self.sample({"": path})
        if self.decimal_comma is None:
            return json_type([value for block in blocks for value in block.values("")])
        cells = pa.chunked_array([texts(block, "") for block in blocks], pa.string())
        return text_type(cells.combine_chunks(), self.decimal_comma)

    def shape_of(self, path: FieldPath) -> str:
        """Return "list", "record" or "value", by the field's type or else its first value."""
        if (kind := self.declared_type(path)) is None:
            value = None if self.first.is_text or path[0] not in self.first.columns else self.first.first(path)
            if isinstance(value, list):
                return "record" if any(isinstance(item, dict) for item in value) else "list"
            return "record" if isinstance(value, dict | bytes) else "value"
        item = kind.value_type if is_list(kind) else kind
        if pa.types.is_nested(item) or "binary" in str(item):
            return "record"
        return "list" if is_list(kind) else "value"

    def sample(self, fields: Mapping[str, FieldPath]) -> list[Block]:
        """Return the first rows of the first files. A file whose header lacks one of the fields is passed over."""
        blocks: list[Block] = []
        for rows in takewhile(lambda _: sum(map(len, blocks)) < SAMPLE_ROWS, self._tables()):
            if isinstance(rows, RecordRows) or all(path[0] in rows.columns for path in fields.values()):
                for block in rows.blocks(FieldSelection(fields)):
                    blocks.append(block)
                    if sum(map(len, blocks)) >= SAMPLE_ROWS:
                        break
        return blocks

    def _tables(self) -> Iterator[Rows]:
        return islice(open_tables([self.first, *self.others], self.first.hints), SAMPLE_FILES)


def open_tables(tables: Iterable[Rows | Location], hints: ReadHints) -> Iterator[Rows]:
    return (table if isinstance(table, Rows) else open_rows(table, hints) for table in tables)


def is_list(data_type: pa.DataType) -> bool:
    return isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _type_at(kind: pa.DataType, keys: Sequence[str]) -> pa.DataType | None:
    for key in keys:
        item = kind.value_type if is_list(kind) else None
        if pa.types.is_struct(kind) and kind.get_field_index(key) >= 0:
            kind = kind.field(key).type
        elif item is not None and is_index(key):
            kind = item
        elif item is not None and (found := _type_at(item, [key])) is not None:
            kind = found if is_list(found) else pa.list_(found)
        else:
            return None
    return kind
