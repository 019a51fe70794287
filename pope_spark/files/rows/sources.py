"""Resolve a user's argument to tables, and choose the reader for each."""

import itertools
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pope_spark.errors import InputError
from pope_spark.files.folders import is_delta_table, is_system_file
from pope_spark.files.location import Location, is_path, without_compression_suffix
from pope_spark.files.logged_folders import refuse_logged
from pope_spark.files.rows.csv_layout import Layout, find_layout, given_layout
from pope_spark.files.rows.csv_rows import CsvRows, ListRows
from pope_spark.files.rows.json_rows import open_json_rows
from pope_spark.files.rows.memory_rows import is_table, memory_rows
from pope_spark.files.rows.table import ReadHints, Rows
from pope_spark.files.rows.typed_rows import delta_rows, is_parquet, parquet_rows
from pope_spark.files.text import read_start

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
CSV_SUFFIXES = (".csv", ".tsv", ".tab")
_SUFFIXES = (*JSON_SUFFIXES, *CSV_SUFFIXES, ".txt", ".xlsx", ".parquet")
_JSON_START = re.compile(r"""\s*(\{\s*["}]|\[\s*([\[\]{"]|[0-9]+\s*[,\]]))""")


def open_rows(given: Any, hints: ReadHints, name: str = "the rows") -> Rows:
    """Open a file, a Delta table or rows in memory. The content, not the file name, decides the format.

    `hints` says what the caller knows of the table. Messages call rows in memory `name`.
    """
    if not is_path(given):
        return memory_rows(given, name, hints)
    location = Location.parse(given)
    if is_delta_table(location):
        return delta_rows(location, hints)
    if is_parquet(location):
        return parquet_rows(location, hints)
    if is_workbook(location):
        from pope_spark.files.rows.workbooks import WorkbookRows

        return WorkbookRows(location, hints)
    start = read_start(location)
    if is_json(start) or not start.strip():
        return open_json_rows(location, hints)
    if hints.given_columns and location.suffix not in JSON_SUFFIXES:
        return CsvRows(location, hints, given_layout(location, hints.given_columns, hints.headers))
    layout = find_layout(location, hints.headers)
    if layout and (len(layout.columns) > 1 or _is_heading(ListRows(location, hints), layout.header_line)):
        return CsvRows(location, hints, layout)
    if len(hints.default_columns) == 1:
        return ListRows(location, hints)
    if location.suffix in JSON_SUFFIXES:
        return open_json_rows(location, hints)
    return CsvRows(location, hints, Layout(",", (start.strip().partition("\n")[0][:80],), header_line=1))


def columns_hint(rows: Rows) -> str:
    """Return a line that offers `--columns`, to end an error about a table whose first row may be no header."""
    if not rows.is_text or rows.hints.given_columns:
        return ""
    return "\nIf the table has no header, name its columns with --columns."


def without_table_suffix(name: str) -> str:
    """Return `ids` for `ids.txt.xz`. A name that does not end like a table's is returned as it is."""
    stem, suffix = posixpath.splitext(without_compression_suffix(name))
    return stem if suffix.lower() in _SUFFIXES else name


def is_json(start: str) -> bool:
    return bool(_JSON_START.match(start))


def is_workbook(file: Location) -> bool:
    with file.open_input() as binary:
        return bool(binary.read(4) == b"PK\x03\x04")


def listed(given: Any) -> list[Any]:
    """Return the paths and tables in an argument as a list. A list of anything else is itself one table."""
    if given is None:
        return []
    if is_path(given) or is_table(given) or isinstance(given, Mapping):
        return [given]
    items = list(given)
    return items if all(is_path(item) or is_table(item) for item in items) else [items]


def existing(given: Any, flag: str) -> list[Any]:
    """Return `listed(given)` with each path once, as a Location. A missing path is an error that names `flag`."""
    items = [Location.parse(item) if is_path(item) else item for item in listed(given)]
    if not items:
        raise InputError(f"{flag} needs at least one file or folder.")
    for item in items:
        if isinstance(item, Location) and not item.exists():
            raise InputError(f"{item}: no such file or folder. Check the path given to {flag}.")
    return list({item if isinstance(item, Location) else id(item): item for item in items}.values())


def names_of(given: Any, flag: str) -> str:
    """Return the argument's paths for a message, with `flag` for a table in memory."""
    return ", ".join(str(item) if is_path(item) else flag for item in listed(given))


def table_files(items: Iterable[Any]) -> dict[Location, bool]:
    """Expand paths to files and Delta tables, sorted. Each maps to True if it was named, and not just its folder."""
    files: dict[Location, bool] = {}
    for location in (item for item in items if isinstance(item, Location)):
        if location.is_dir() and not is_delta_table(location):
            refuse_logged(location)
            files = dict.fromkeys(_files_below(location), False) | files
        else:
            files[location] = True
    return dict(sorted(files.items()))


def tables_in_memory(items: Sequence[Any], hints: ReadHints, flag: str) -> list[Rows]:
    """Open the items that are not paths. Messages name them by `flag` and their position."""
    tables = []
    for number, item in enumerate(items, start=1):
        if not isinstance(item, Location):
            name = f"{flag} (table {number})" if len(items) > 1 else flag
            tables.append(memory_rows(item, name, hints))
    return tables


def _files_below(folder: Location) -> Iterator[Location]:
    for child in folder.children():
        if child.name in ("_spark_metadata", ".hoodie", "metadata"):
            refuse_logged(folder, child.walk() if child.is_dir() else ())
        if is_system_file(child, folder) or (child.name.startswith("_") and child.is_dir()):
            continue
        if child.is_dir():
            yield from [child] if is_delta_table(child) else _files_below(child)
        elif child.suffix in _SUFFIXES:
            yield child


def _is_heading(lines: ListRows, line: int) -> bool:
    """Return whether a line of a list is its heading: the first line, or one after the blank line below a title."""
    before = [number for number, _ in itertools.takewhile(lambda each: each[0] < line, lines.numbered())]
    return not before or before[-1] < line - 1 or not lines.hints.default_columns
