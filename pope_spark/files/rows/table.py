"""The interface of every table reader: its columns, sample values, and selected fields in blocks."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, Protocol, TypeAlias

import numpy as np
import pyarrow as pa

from pope_spark.arrays.ragged import Array
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.rows.field_paths import FieldPath as FieldPath
from pope_spark.files.rows.field_paths import has_value, paths_in
from pope_spark.files.rows.field_paths import value_at as value_at
from pope_spark.files.text import too_long
from pope_spark.options.groups.reading import RecordLimit

#: An Arrow array if the values have one type, and otherwise a Python list.
Cells: TypeAlias = pa.Array | list[Any]

BLOCK_ROWS = 50_000
#: How many records are sampled for a field's type, and how many for the set of keys.
_HEAD_RECORDS, _SAMPLED_RECORDS = 20, 10_000
#: An oversized record that --max-bad-rows skips must still be parsed for its id, so it has a limit too.
_LONGEST_SKIPPED = 32 << 20


@dataclass(frozen=True)
class ReadHints:
    """What a caller knows about a table before opening it."""

    #: Names of columns, by which a header row is found.
    headers: Collection[str]
    max_record_bytes: int = RecordLimit.max_record_bytes
    #: Whether the caller skips oversized records itself, using `Block.sizes`.
    skips_bad_rows: bool = False
    #: The column names for rows that have none: bare values, tuples, or the lines of a list.
    default_columns: tuple[str, ...] = ()
    #: The key under which one JSON object may hold the records.
    wrapper: str | None = None
    #: The rows in a block of Parquet. Lower it for rows that hold images.
    block_rows: int = BLOCK_ROWS
    #: The names that `--columns` gives to the columns of a CSV file or a workbook without a header.
    given_columns: tuple[str, ...] = ()

    @property
    def parse_limit(self) -> int:
        """Return the size of the largest record that is parsed at all."""
        if self.skips_bad_rows:
            return max(self.max_record_bytes, _LONGEST_SKIPPED)
        return self.max_record_bytes


@dataclass(frozen=True)
class FieldSelection:
    """The fields that a caller wants to read."""

    #: Maps the caller's name for each field to its path in a record.
    fields: Mapping[str, FieldPath]
    #: Fields that a record may hold as null, but must not lack, each with the advice for its error message.
    required: Mapping[str, str] = field(default_factory=dict)
    #: Types that are known beforehand, for formats that declare none.
    types: Mapping[str, pa.DataType] = field(default_factory=dict)


class BadRow(Exception):
    """The error for one row of a block. `Block.blaming` turns it into an InputError with the file and line."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(row, cause)


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a table: the selected fields, and each row's line or record number."""

    cells: Mapping[str, Cells]
    wanted: FieldSelection
    #: The start of a row's place in a message, such as "a.jsonl, line".
    where: str
    numbers: Array
    #: Each record's size in bytes, in text formats.
    sizes: Array | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def place(self, row: int) -> str:
        return f"{self.where} {self.numbers[row]}"

    def values(self, name: str) -> list[Any]:
        cells = self.cells[name]
        return cells if isinstance(cells, list) else list(cells.to_pylist())

    def column(self, name: str) -> str:
        """Return a field's name as the file spells it."""
        return ".".join(self.wanted.fields[name])

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Turn a BadRow that is raised inside the context into an InputError that names the row's place."""
        try:
            yield
        except BadRow as bad:
            raise InputError(f"{self.place(bad.args[0])}: {bad.args[1]}") from None


class LineParser(Protocol):
    """A parser for lines in any order, from any of a table's files. It can be sent to executors."""

    def accepts(self, first_line: str) -> bool:
        """Return whether a file with this first line has the layout that the parser expects."""

    def __call__(self, lines: pa.Array, numbers: Array) -> Block: ...


class Rows(ABC):
    """An open table. It can be read more than once, and streams its file each time."""

    format: str
    unit = "row"
    #: Whether cells hold only text, so that a list is written inside one string.
    is_text = False

    def __init__(self, source: Location | str, hints: ReadHints) -> None:
        """`source` is a file, or the name of something in memory."""
        self.name = str(source)
        self.location = source if isinstance(source, Location) else None
        self.hints = hints

    @property
    @abstractmethod
    def columns(self) -> list[str]: ...

    @abstractmethod
    def _blocks(self, wanted: FieldSelection) -> Iterator[Block]: ...

    @property
    def where(self) -> str:
        return f"{self.name}, {self.unit}"

    @property
    def header_place(self) -> str:
        return self.name

    def title(self, column: str) -> str:
        """Return a column's name in the file's own letter case."""
        return column

    def line_parser(self, wanted: FieldSelection) -> LineParser | None:
        """Return a parser for lines that an engine has split, or None if only `blocks` can read the table."""
        return None

    def blocks(self, wanted: FieldSelection) -> Iterator[Block]:
        """Yield the `wanted` fields in file order. No block is empty."""
        for block in filter(len, self._blocks(wanted)):
            if block.sizes is not None and not self.hints.skips_bad_rows and block.sizes.max() > self.hints.parse_limit:
                raise too_long(block.place(int(np.argmax(block.sizes > self.hints.parse_limit))))
            yield block

    def records(self, fields: Mapping[str, FieldPath]) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield each row's place and values as Python objects. Use this only for small tables."""
        for block in self.blocks(FieldSelection(fields)):
            for row, values in enumerate(zip(*map(block.values, fields), strict=True)):
                yield block.place(row), dict(zip(fields, values, strict=True))

    def first(self, path: FieldPath) -> Any:
        """Return a field's first value that is not null, looking only at the first few rows."""
        block = next(self.blocks(FieldSelection({"": path[:1]})), None)
        values = replace(block, cells={"": block.cells[""][:_HEAD_RECORDS]}).values("") if block else []
        return next((found for value in values if (found := value_at(value, path[1:])) is not None), None)

    def is_nested(self, column: str) -> bool:
        return isinstance(self.first((column,)), dict)

    def find(self, *names: str) -> FieldPath | None:
        """Return the path of the first of `names` that is a column, in any spelling, or None."""
        for name in names:
            if column := find_column(self.columns, name, self.header_place):
                return (column,)
        return None

    def find_path(self, name: str) -> FieldPath | None:
        """Return the path that the user means by `name`: a column, or a column and keys that are joined by dots.

        The result is None unless some sampled row has a value there.
        """
        if path := self.find(name):
            return path
        column, *keys = name.split(".")
        found = self.find(column)
        if found and any(has_value(value_at(value, tuple(keys))) for value in self._sample(found[0])):
            return (*found, *keys)
        return None

    def field_names(self, *, indexed: bool) -> list[str]:
        """Return the columns for a message, each nested one as the paths into it. See `paths_in` for `indexed`."""
        if self.is_text:
            return self.columns
        names = []
        for column in self.columns:
            value = next(filter(has_value, islice(self._sample(column), _HEAD_RECORDS)), None)
            names += list(paths_in(value, column, indexed=indexed)) or [column]
        return list(dict.fromkeys(names))

    def _sample(self, column: str) -> Iterator[Any]:
        """Yield a column's first values, converting only as many as the caller takes."""
        for block in islice(self.blocks(FieldSelection({"": (column,)})), 1):
            for cell in islice(block.cells[""], _SAMPLED_RECORDS):
                yield cell.as_py() if isinstance(cell, pa.Scalar) else cell


class RecordRows(Rows):
    """A table that is read one Python record at a time. Each record may have different keys."""

    unit = "record"

    @abstractmethod
    def numbered(self) -> Iterator[tuple[int, Any]]:
        """Yield each record with its line or record number."""

    @cached_property
    def columns(self) -> list[str]:
        return list(
            dict.fromkeys(
                key for record in self._first_records(_SAMPLED_RECORDS) for key in record if isinstance(key, str)
            )
        )

    def first(self, path: FieldPath) -> Any:
        return next((found for record in self._head if (found := value_at(record, path)) is not None), None)

    def _sample(self, column: str) -> Iterator[Any]:
        for record in self._head:
            yield record.get(column)
        for record in islice(self._first_records(_SAMPLED_RECORDS), len(self._head), None):
            yield record.get(column)

    @cached_property
    def _head(self) -> list[Mapping[str, Any]]:
        return list(self._first_records(_HEAD_RECORDS))

    def _first_records(self, most: int) -> Iterator[Mapping[str, Any]]:
        for number, value in islice(self.numbered(), most):
            yield as_record(value, self.hints.default_columns, self.where, number)

    def _blocks(self, wanted: FieldSelection) -> Iterator[Block]:
        remaining = self.numbered()
        while block := block_of_records(islice(remaining, BLOCK_ROWS), wanted, self.where, self.hints.default_columns):
            yield block


def block_of_records(
    numbered: Iterable[tuple[int, Any]], wanted: FieldSelection, where: str, default_columns: Sequence[str]
) -> Block:
    """Collect the `wanted` fields of numbered records into a block."""
    numbers, cells = [], {name: list[Any]() for name in wanted.fields}
    for number, value in numbered:
        record = as_record(value, default_columns, where, number)
        for name, remedy in wanted.required.items():
            if wanted.fields[name][0] not in record:
                raise InputError(f"{where} {number}: the key {wanted.fields[name][0]!r} is missing. {remedy}")
        numbers.append(number)
        for name, path in wanted.fields.items():
            cells[name].append(value_at(record, path))
    return Block(cells, wanted, where, np.array(numbers, np.int64))


def as_record(value: Any, default_columns: Sequence[str], where: str, number: int) -> Mapping[str, Any]:
    """Return a value as a mapping. A scalar, list or tuple takes its keys from `default_columns`."""
    if isinstance(value, Mapping):
        return value
    if hasattr(value, "_asdict") or hasattr(value, "asDict"):  # a named tuple, or PySpark's Row
        return dict(value.asDict(True) if hasattr(value, "asDict") else value._asdict())
    values = value if isinstance(value, list | tuple) else [value]
    if not default_columns or len(values) != len(default_columns):
        raise InputError(f"{where} {number}: {shown(value)} is not a record. Write an object with named fields.")
    return dict(zip(default_columns, values, strict=True))


def column_key(name: str) -> str:
    """Normalise a column name, so that `Image ID`, `image_id` and `ImageID` are equal."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def find_column(available: Sequence[str], name: str, place: str) -> str | None:
    """Return the column of that name, or else the one that differs only in letter case, spaces or punctuation."""
    found = [column for column in available if column == name]
    found = found or [column for column in available if column_key(column) == column_key(name)]
    if len(found) > 1:
        raise InputError(f"{place}: the columns {found[0]!r} and {found[1]!r} could both be {name!r}. Rename one.")
    return found[0] if found else None


def shown(value: object) -> str:
    """Format a value for a message, shortened to 80 characters."""
    text = "null" if value is None else repr(value)
    return text if len(text) <= 80 else text[:77] + "..."
