"""The sheet of an xlsx workbook that holds the records."""

import zipfile
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.tabular import column_key
from pope_spark.files.text import open_binary
from pope_spark.scoring.records.fields import Records, tables_of_records

_HEADER_SEARCH_ROWS = 50


def open_workbook(location: Location, names: Collection[str]) -> Records:
    """The header is the row, of any sheet, that shows the most of `names`. A sheet is small, so it is read whole."""
    wanted = set(map(column_key, names))
    sheets = _sheets(location)
    headers = [
        (len(wanted & {column_key(str(cell)) for cell in row}), title, index)
        for title, rows in sheets.items()
        for index, row in enumerate(islice(rows, _HEADER_SEARCH_ROWS))
    ]
    if not headers:
        return Records(location, "row", None, lambda fields: iter(()))
    most, title, index = max(headers, key=lambda header: header[0])
    alike = sorted({other for found, other, _ in headers if found == most})
    if most and len(alike) > 1:
        raise InputError(f"{location}: the sheets {alike} all look like records. Save each as a file of its own.")
    header = ["" if cell is None else str(cell).strip() for cell in sheets[title][index]]
    for key in wanted:
        if list(map(column_key, header)).count(key) > 1:
            raise InputError(f"{location}, row {index + 1}: two columns are named {key!r}. Rename one.")
    records = list(_records(header, sheets[title], index + 1))
    first = records[0][1] if records else None
    return Records(location, "row", first, lambda fields: tables_of_records(records, fields, f"{location}, row"))


def _sheets(location: Location) -> dict[str, list[tuple[Any, ...]]]:
    try:
        with open_binary(location) as file:
            # Without `data_only`, an answer that starts with "=" stays the text that the model wrote.
            workbook = openpyxl.load_workbook(file, read_only=True)
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()  # some writers record a wrong size
            return {sheet.title: list(sheet.iter_rows(values_only=True)) for sheet in workbook.worksheets}
    except (zipfile.BadZipFile, KeyError, OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{location} is not a readable xlsx workbook ({error}). Save it again, or as CSV.") from error


def _records(header: list[str], rows: list[tuple[Any, ...]], start: int) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, row in enumerate(rows[start:], start + 1):
        if any(cell is not None and str(cell).strip() for cell in row):
            cells = [unescape(cell) if isinstance(cell, str) else cell for cell in row]
            yield number, dict(zip(header, [*cells, *[None] * len(header)], strict=False))
