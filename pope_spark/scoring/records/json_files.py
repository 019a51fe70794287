"""JSON lines at Arrow's speed, and JSON arrays or indented objects as a stream."""

import json
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.json

from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.text import open_text, open_utf8, read_start
from pope_spark.scoring.records.fields import Fields, Records, table_of_columns, tables_of_records, value_at

_BLOCK_BYTES = 16 << 20
_CHUNK_CHARACTERS = 1 << 20
_LONGEST_VALUE = 1 << 30
_BETWEEN_VALUES = re.compile(r"[\s,\ufeff]*")
_ARROW_TYPES = {int: pa.int64(), float: pa.float64(), bool: pa.bool_(), list: pa.list_(pa.string())}


def open_json(location: Location) -> Records:
    first_line = _first_of_lines(location)
    if first_line is not None:
        return Records(location, "line", first_line, lambda fields: _line_tables(location, fields, first_line))
    first = next(_records(location), None)
    if not isinstance(first, dict | None):
        raise InputError(f"{location}, record 1: expected an object with named fields, not {first!r:.60}.")
    place = f"{location}, record"
    return Records(
        location, "record", first, lambda fields: tables_of_records(enumerate(_records(location), 1), fields, place)
    )


def _first_of_lines(location: Location) -> dict[str, Any] | None:
    """The first record, if the file has one record a line."""
    try:
        first = json.loads(read_start(location).lstrip().partition("\n")[0])
    except (ValueError, RecursionError):
        return None
    return first if isinstance(first, dict) and not _is_whole_log(first) else None


def _is_whole_log(value: Any) -> bool:
    """Up to version 0.2.2, lmms-eval wrote one object with the records under `logs`."""
    return isinstance(value, dict) and isinstance(value.get("logs"), list)


def _line_tables(location: Location, fields: Fields, first: dict[str, Any]) -> Iterator[pa.Table]:
    schema = pa.schema(_struct_type(first, list(fields.values())))
    options = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    place = f"{location}, line"
    line = 1
    with open_utf8(location) as stream, ThreadPoolExecutor(1) as pool:
        following = pool.submit(_next_block, stream, options)
        while True:
            block, lines, table = following.result()
            if not block:
                return
            following = pool.submit(_next_block, stream, options)  # parsed while the caller works on this one
            if table is None:
                yield from tables_of_records(_parsed_lines(block, line, place), fields, place)
            else:
                yield table_of_columns(table, fields, line, place)
            line += lines


def _next_block(stream: BinaryIO, options: Any) -> tuple[bytes, int, pa.Table | None]:
    """Whole lines, their number, and their table. Without one, Python reads the mixed types or names the bad line."""
    block = stream.read(_BLOCK_BYTES) + stream.readline()
    lines = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))) + (not block.endswith(b"\n"))
    try:
        table = pyarrow.json.read_json(pa.BufferReader(block), parse_options=options)
        table.validate(full=True)
    except pa.ArrowException:
        return block, lines, None
    return block, lines, table.combine_chunks() if table.num_rows == lines else None


def _struct_type(record: Any, paths: list[tuple[str, ...]]) -> pa.DataType:
    """The Arrow type of the wanted fields, going by one record."""
    members = {}
    for key in dict.fromkeys(path[0] for path in paths):
        value = value_at(record, (key,))
        deeper = [path[1:] for path in paths if path[0] == key and path[1:]]
        members[key] = _struct_type(value, deeper) if deeper else _ARROW_TYPES.get(type(value), pa.string())
    return pa.struct(members)


def _parsed_lines(block: bytes, first_line: int, place: str) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder(strict=False)
    for number, line in enumerate(block.splitlines(), first_line):
        text = line.decode()
        # Joining files that lack a final line end leaves two records on one line.
        position = _skip_separators(text, 0)
        while position < len(text):
            try:
                record, position = decoder.raw_decode(text, position)
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"{place} {number}: not valid JSON ({getattr(error, 'msg', error)}): {text[:80]!r}\n"
                    "Mend the line, or remove it if the writer was stopped in the middle of it."
                ) from error
            yield number, record
            position = _skip_separators(text, position)


def _records(location: Location) -> Iterator[Any]:
    return chain.from_iterable(value["logs"] if _is_whole_log(value) else [value] for value in _values(location))


def _values(location: Location) -> Iterator[Any]:
    """The items of top-level arrays, and any other top-level values. Unlike ijson, `json` accepts pandas' NaN."""
    decoder = json.JSONDecoder(strict=False)
    text, position, lines_before, in_array = "", 0, 0, False
    with open_text(location) as stream:
        while True:
            position = _skip_separators(text, position)
            if text.startswith("]" if in_array else "[", position):
                in_array, position = not in_array, position + 1
                continue
            try:
                value, position = decoder.raw_decode(text, position)
            except RecursionError:
                raise InputError(f"{location}: the JSON is nested too deeply to hold questions or answers.") from None
            except json.JSONDecodeError as error:
                unread = len(text) - position
                more = stream.read(max(_CHUNK_CHARACTERS, unread)) if unread < _LONGEST_VALUE else ""
                if not more and not unread and not in_array:
                    return
                if not more:
                    raise InputError(
                        f"{location}, line {lines_before + error.lineno}: not valid JSON ({error.msg}).\n"
                        "Mend the file, or copy it again if it is cut short."
                    ) from error
                lines_before += text.count("\n", 0, position)
                text, position = text[position:] + more, 0
            else:
                yield value


def _skip_separators(text: str, position: int) -> int:
    separators = _BETWEEN_VALUES.match(text, position)
    return separators.end() if separators else position
