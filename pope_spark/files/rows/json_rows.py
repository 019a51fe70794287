"""Read JSON Lines with Arrow, and JSON arrays or indented objects as a stream."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from pope_spark.arrays.ragged import Array
from pope_spark.errors import InputError
from pope_spark.files.json_stream import DECODER, MAX_DEPTH, TOO_DEEP, JsonStream, is_too_deep, open_json
from pope_spark.files.lines import filled, join_lines, line_blocks
from pope_spark.files.location import Location
from pope_spark.files.rows.table import (
    Block,
    Cells,
    FieldPath,
    FieldSelection,
    LineParser,
    ReadHints,
    RecordRows,
    block_of_records,
)
from pope_spark.files.rows.typed_rows import cells_of
from pope_spark.files.text import open_text

#: Files that were joined with `cat`, or cut out of an array, keep these between their records.
_RECORD_SEPARATORS = ",\ufeff"
_GAP_BETWEEN_RECORDS = re.compile(rf"[\s{_RECORD_SEPARATORS}]*")
_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), list: pa.list_(pa.string())}


def open_json_rows(location: Location, hints: ReadHints) -> RecordRows:
    """Open a JSON file as JSON Lines if its first line is a whole record, and otherwise as a stream."""
    with open_text(location) as text:
        lines = iter(partial(text.readline, hints.parse_limit + 1), "")
        line = next(filter(str.strip, lines), "")
    try:
        first = DECODER.raw_decode(line.lstrip())[0] if line.lstrip().startswith("{") else None
    except (ValueError, RecursionError):
        first = None
    if first is not None and not isinstance(first.get(hints.wrapper), list):
        return JsonLineRows(location, hints)
    return JsonStreamRows(location, hints)


def record_lists(location: Location, limit: int) -> list[str]:
    """Return the keys that hold lists of objects, if the file is a single JSON object. Any other file has none."""
    keys = []
    # The reader of rows reports broken JSON, and knows more about its place.
    with suppress(InputError), open_json(location, limit) as stream:
        for key in stream.keys():  # noqa: SIM118 (not a dict)
            if stream.peek() != "[":
                stream.skip()
            elif {type(item) for item in stream.items()} == {dict}:
                keys.append(key)
        stream.finish()
        return keys
    return []


class JsonStreamRows(RecordRows):
    """A JSON file whose records are the items of its top-level arrays, and any other top-level values."""

    format = "json"

    def numbered(self) -> Iterator[tuple[int, Any]]:
        return enumerate(self._values(), start=1)

    def _values(self) -> Iterator[Any]:
        assert self.location
        in_array = False
        with open_json(self.location, self.hints.max_record_bytes) as stream:
            while stream.peek():
                if stream.take_if(_RECORD_SEPARATORS):
                    continue
                if stream.take_if("]" if in_array else "["):
                    in_array = not in_array
                elif self.hints.wrapper and not in_array and stream.peek() == "{":
                    yield from self._unwrapped(stream)
                else:
                    yield stream.value()
            if in_array:
                raise stream.broken("Expecting ']'")

    def _unwrapped(self, stream: JsonStream) -> Iterator[Any]:
        record, is_wrapper = {}, False
        for key in stream.keys():  # noqa: SIM118 (not a dict)
            if key == self.hints.wrapper and stream.peek() == "[":
                is_wrapper = True
                yield from stream.items()
            else:
                record[key] = stream.value()
        if not is_wrapper:
            yield record


class JsonLineRows(RecordRows):
    format, unit = "jsonl", "line"

    def numbered(self) -> Iterator[tuple[int, Any]]:
        return (record for block in self._lines() for record in _parse_lines(*block, self.where))

    def line_parser(self, wanted: FieldSelection) -> LineParser:
        return _Parser(wanted, self.where, self.hints.default_columns)

    def _blocks(self, wanted: FieldSelection) -> Iterator[Block]:
        return itertools.starmap(self.line_parser(wanted), self._lines())

    def _lines(self) -> Iterator[tuple[pa.Array, Array]]:
        assert self.location
        blocks = itertools.starmap(filled, line_blocks(self.location, self.hints.parse_limit))
        return (block for block in blocks if len(block[1]))


class _Parser:
    """A parser of JSON Lines. Arrow parses uniform blocks, and Python parses the rest and reports every error."""

    def __init__(self, wanted: FieldSelection, where: str, default_columns: Sequence[str]) -> None:
        self._wanted, self._where, self._bare = wanted, where, default_columns
        self._types: dict[FieldPath, pa.DataType] = {}

    def accepts(self, first_line: str) -> bool:
        return True

    def __call__(self, lines: pa.Array, numbers: Array) -> Block:
        sizes = pc.binary_length(lines).to_numpy()
        for row in _with_many_brackets(lines, sizes).tolist():
            if is_too_deep(lines[row].as_py()):
                raise InputError(f"{self._where} {numbers[row]}: broken JSON ({TOO_DEEP}). Fix it.")
        if not self._types:
            self._parse_with_python(lines[:1], numbers[:1])
        if (cells := self._parse_with_arrow(lines, numbers)) is not None:
            return Block(cells, self._wanted, self._where, numbers, sizes)
        block = self._parse_with_python(lines, numbers)
        return replace(block, sizes=sizes[np.searchsorted(numbers, block.numbers)])

    def _parse_with_python(self, lines: pa.Array, numbers: Array) -> Block:
        """Parse the lines, and remember their types as Arrow's schema for the next block."""
        block = block_of_records(_parse_lines(lines, numbers, self._where), self._wanted, self._where, self._bare)
        for name, path in self._wanted.fields.items():
            value = next((value for value in block.cells[name] if value is not None), None)
            known = _ARROW_TYPES.get(type(value), self._types.get(path, pa.string()))
            self._types[path] = self._wanted.types.get(name, known)
        return block

    def _parse_with_arrow(self, lines: pa.Array, numbers: Array) -> dict[str, Cells] | None:
        # Arrow also takes records that span lines or share one, and a bare `null`.
        if not pc.all(pc.starts_with(lines, "{")).as_py():
            return None
        if any(path[:depth] in self._types for path in self._types for depth in range(1, len(path))):
            return None  # a schema cannot ask for a whole object and for one of its fields
        text = join_lines(lines)
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(text),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
                pyarrow.json.ParseOptions(pa.schema(_struct(self._types)), unexpected_field_behavior="ignore"),
            )
            table.validate(full=True)
        except pa.ArrowException:
            return None
        if table.num_rows != len(lines):
            return None
        cells = cells_of(table, self._wanted)
        for name in self._wanted.required:  # to Arrow, a missing key is a null
            if len(nulls := np.flatnonzero(pc.is_null(cells[name]).to_numpy(zero_copy_only=False))):
                self._parse_with_python(lines.take(nulls), numbers[nulls])
        return dict(cells)


def _with_many_brackets(lines: pa.Array, sizes: Array) -> Array:
    long = np.flatnonzero(sizes > 2 * MAX_DEPTH)
    brackets = sum(pc.count_substring(lines.take(long), bracket).to_numpy() for bracket in "[{")
    return long.compress(brackets > MAX_DEPTH)


def _struct(types: Mapping[FieldPath, pa.DataType]) -> pa.DataType:
    members = {}
    for key in dict.fromkeys(path[0] for path in types):
        deeper = {path[1:]: kind for path, kind in types.items() if path[0] == key and path[1:]}
        members[key] = _struct(deeper) if deeper else types[(key,)]
    return pa.struct(members)


def _parse_lines(lines: pa.Array, numbers: Array, where: str) -> Iterator[tuple[int, Any]]:
    for number, line in zip(numbers.tolist(), lines, strict=True):
        text, position = line.as_py(), 0
        if text.lstrip().startswith("```"):
            continue
        # Joining files that lack a final line end leaves two records on one line.
        while (position := next(_GAP_BETWEEN_RECORDS.finditer(text, position)).end()) < len(text):
            try:
                record, position = DECODER.raw_decode(text, position)
            except (ValueError, RecursionError) as error:
                cause = str(getattr(error, "msg", TOO_DEEP)).removesuffix(" at")
                raise InputError(
                    f"{where} {number}: broken JSON ({cause}): {text[:80]!r}\n"
                    "Each line must be one whole object. Fix it, or remove it if the writer was interrupted."
                ) from None
            yield number, record
