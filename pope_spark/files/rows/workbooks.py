"""The sheet of an xlsx workbook that holds the rows."""

import itertools
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.rows.csv_layout import HEADER_SEARCH_LINES, column_names
from pope_spark.files.rows.table import Expected, RecordRows, column_key


class WorkbookRows(RecordRows):
    """The header is the row, of any sheet, that shows the most of the expected names."""

    format, unit, is_text = "xlsx", "row", True

    def __init__(self, location: Location, expected: Expected) -> None:
        super().__init__(location, expected)
        wanted = set(map(column_key, expected.headers))
        sheets = _sheets(location)
        headers = [
            (len(wanted & {column_key(str(cell)) for cell in row}), title, index)
            for title, rows in sheets.items()
            for index, row in enumerate(islice(rows, HEADER_SEARCH_LINES))
        ]
        most, title, index = max(headers, key=lambda header: header[0], default=(0, "", 0))
        alike = sorted({other for found, other, _ in headers if found == most})
        if most and len(alike) > 1:
            raise InputError(f"{location}: the sheets {alike} all look like records. Save each as a file of its own.")
        rows = list(enumerate(sheets.get(title, ()), start=1))
        if not most and len(expected.bare) == 1:
            self._header: tuple[str, ...] = expected.bare
            self._rows = rows
        else:
            cells = ["" if cell is None else str(cell) for cell in rows[index][1]] if rows else []
            self._header, self._rows = (
                column_names(cells, expected.headers, f"{self.where} {index + 1}"),
                rows[index + 1 :],
            )

    def numbered(self) -> Iterator[tuple[int, Any]]:
        for number, row in self._rows:
            if any(cell is not None and str(cell).strip() for cell in row):
                cells = (unescape(cell) if isinstance(cell, str) else cell for cell in row)
                yield number, dict(zip(self._header, chain(cells, itertools.repeat(None)), strict=False))


def _sheets(location: Location) -> dict[str, list[tuple[Any, ...]]]:
    try:
        with location.open_input() as file:
            # Without `data_only`, an answer that starts with "=" stays the text that the model wrote.
            workbook = openpyxl.load_workbook(file, read_only=True)
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()  # some writers record a wrong size
            return {sheet.title: list(sheet.iter_rows(values_only=True)) for sheet in workbook.worksheets}
    except (zipfile.BadZipFile, KeyError, OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{location} is not a readable xlsx workbook ({error}). Save it again, or as CSV.") from error
