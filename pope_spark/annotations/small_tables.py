"""Lists and two-column tables that people type, as CSV, plain lines or JSON."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from pope_spark.annotations.list_cells import split_cells
from pope_spark.annotations.records import BadRow, name_text, reading
from pope_spark.errors import InputError
from pope_spark.files.json_stream import open_json
from pope_spark.files.location import Location
from pope_spark.files.tabular import DELIMITERS, Layout, column_key, find_layout, read_cells
from pope_spark.files.text import open_text, read_start
from pope_spark.rules.names import clean_name

Pair = tuple[str, str, str]


def is_json(location: Location) -> bool:
    return bool(re.match(r"""\s*(\{\s*["}]|\[\s*([\[\]{"]|[0-9]+\s*[,\]]))""", read_start(location)))


def json_values(location: Location) -> Iterator[tuple[str, Any]]:
    """The elements of an array, or the lines of a JSONL file, each with its place."""
    with open_json(location) as stream:
        if stream.peek() == "[":
            yield from ((f"{location}, record {n}", value) for n, value in enumerate(stream.items(), start=1))
            stream.finish()
            return
    with open_text(location) as text:
        for number, line in enumerate(text, start=1):
            try:
                if line.strip():
                    yield f"{location}, line {number}", json.loads(line.lstrip("\ufeff"))
            except (ValueError, RecursionError) as error:
                raise InputError(f"{location}, line {number}: broken JSON. Each line must be one object.") from error


def plain_lines(location: Location) -> Iterator[tuple[int, str]]:
    """The lines of a list, without comments, and without the quotes and the empty cells that a spreadsheet adds."""
    with open_text(location) as text:
        for number, line in enumerate(text, start=1):
            line = line.strip().rstrip(DELIMITERS + " ")
            if quoted := re.fullmatch(r'"((?:[^"]|"")*)"', line):
                yield number, quoted[1].replace('""', '"')
            elif line and not re.match(r"#(\s|$)|```|sep=$", line):
                yield number, line


def read_list(location: Location, headers: Sequence[str]) -> list[str]:
    """One name on each line, a JSON array, or a table's column with one of these headers."""
    if is_json(location):
        names = []
        for place, value in json_values(location):
            with reading(place):
                names.append(name_text(value))
    else:
        layout = find_layout(location, headers)
        # Further down a list of one column, `name` is just a name.
        if layout and (len(layout.columns) > 1 or _is_heading(location, layout.header_line)):
            column = next(layout.columns.index(header) for header in headers if header in layout.columns)
            names = [cells[column] for _, cells in read_cells(location, layout)]
        else:
            names = _bare_names(location)
    if not any(map(clean_name, names)):
        raise InputError(f"{location} lists no name. Put one on each line.")
    return [name for name in names if clean_name(name)]


def read_pairs(location: Location, firsts: Sequence[str], seconds: Sequence[str], groups: bool = False) -> list[Pair]:
    """(place, first, second) from two named columns, or from a JSON object of `first: second`.

    With `groups`, a cell of the first column may be a list, and a JSON object may be `second: [first, ...]`.
    """
    as_json = is_json(location)
    rows = _json_pairs(location, firsts, seconds, groups) if as_json else _csv_pairs(location, firsts, seconds)
    pairs = []
    for place, first, second in rows:
        with reading(place):
            names = _cell_names(first) if groups and not as_json else [name_text(first)]
            if not (names and all(map(clean_name, [*names, name_text(second)]))):
                raise ValueError(f"both {firsts[0]} and {seconds[0]} are needed. Fill or remove it")
        pairs += [(place, clean_name(name), clean_name(second)) for name in names]
    return pairs


def _is_heading(location: Location, line: int) -> bool:
    """Whether the line comes first, or after the empty line below a title."""
    before = [number for number, _ in plain_lines(location) if number < line]
    return not before or before[-1] < line - 1


def _bare_names(location: Location) -> list[str]:
    lines = list(plain_lines(location))
    if len(lines) == 1:
        with reading(str(location)):
            return _cell_names(lines[0][1])
    return [line for _, line in lines]


def _cell_names(cell: str) -> list[str]:
    try:
        names: list[str] = split_cells(pa.array([cell]), bare_lists=True)[0].as_py()
    except BadRow as bad:
        raise ValueError(bad.cause.rstrip(".")) from None
    return names


def _csv_pairs(location: Location, firsts: Sequence[str], seconds: Sequence[str]) -> Iterator[Pair]:
    layout = find_layout(location, [*firsts, *seconds]) or Layout(",", (), 0)
    columns = [next((name for name in names if name in layout.columns), None) for names in (firsts, seconds)]
    if None in columns:
        # Without a header, nothing says which way round the rows are.
        header = f"{firsts[0]},{seconds[0]}"
        raise InputError(f"{location} has no header that says which column is which. Add the first line: {header}")
    for line, cells in read_cells(location, layout):
        row = dict(zip(layout.columns, cells, strict=True))
        yield f"{location}, line {line}", row[str(columns[0])], row[str(columns[1])]


def _json_pairs(location: Location, firsts: Sequence[str], seconds: Sequence[str], groups: bool) -> Iterator[Pair]:
    with open_json(location) as stream:
        # Read key by key, because a dict would keep only the last of two entries that contradict each other.
        entries = [(key, stream.value()) for key in stream.keys()] if stream.peek() == "{" else None  # noqa: SIM118
        keys = {column_key(key) for key, _ in entries or ()}
        if entries is not None and not (keys & set(firsts) and keys & set(seconds)):
            stream.finish()
            for key, value in entries:
                place = f"{location}, key {key!r}"
                for item in value if isinstance(value, list) else [value]:
                    yield (place, item, key) if groups and isinstance(value, list) else (place, key, item)
            return
    for place, record in json_values(location):
        with reading(place):
            fields = {column_key(key): value for key, value in record.items()}
            first, second = (fields[next(filter(fields.__contains__, names), names[0])] for names in (firsts, seconds))
        yield from ((place, item, second) for item in (first if groups and isinstance(first, list) else [first]))
