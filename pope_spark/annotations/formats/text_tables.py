"""User tables, whose columns the user names, as JSON Lines, a JSON array, CSV, TSV or a workbook."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from pope_spark.annotations.formats.base import USER_TABLE_OPTIONS, Candidate, DiscoveredInput, Format
from pope_spark.annotations.source import Source
from pope_spark.annotations.tables.class_columns import ID_COLUMNS, class_columns
from pope_spark.annotations.tables.columns import column_candidates
from pope_spark.annotations.tables.decoder import Tables, table_batches
from pope_spark.annotations.tables.table_source import table_sources
from pope_spark.annotations.tables.user_tables import folder_partitions, user_table_hints, user_tables
from pope_spark.files.rows.csv_layout import find_layout, given_layout
from pope_spark.files.rows.csv_rows import CsvRows
from pope_spark.files.rows.sources import CSV_SUFFIXES, JSON_SUFFIXES, is_workbook, open_rows
from pope_spark.options.groups.reading import ReadOptions

if TYPE_CHECKING:
    from pope_spark.execution.context import ExecutionContext


class _UserTable(Format):
    options = USER_TABLE_OPTIONS

    def sources(self, execution: ExecutionContext, discovered: DiscoveredInput, options: ReadOptions) -> list[Source]:
        return table_sources(execution, str(discovered.location), self.name, self._tables(discovered, options))

    def batches(self, discovered: DiscoveredInput, options: ReadOptions) -> Iterator[pa.RecordBatch]:
        return table_batches(self._tables(discovered, options), str(discovered.location))

    def _tables(self, discovered: DiscoveredInput, options: ReadOptions) -> list[Tables]:
        files = [file for file in discovered.files if file.size()] or discovered.files  # writers leave empty parts
        return user_tables(files, options, folder_partitions(discovered.location, files, options))


class JsonLines(_UserTable):
    suffixes = JSON_SUFFIXES

    def matches(self, file: Candidate) -> bool:
        return file.json_shape == "lines"


class JsonArray(JsonLines):
    def matches(self, file: Candidate) -> bool:
        return file.json_shape == "array"


class Csv(_UserTable):
    """Reads both CSV and TSV. It is registered under each name."""

    suffixes = CSV_SUFFIXES

    def matches(self, file: Candidate) -> bool:
        names = column_candidates(file.options)
        is_other = file.json_shape or file.start.startswith("<")
        if file.options.given_columns and not is_other and not is_workbook(file.location):
            given = given_layout(file.location, file.options.given_columns, user_table_hints(file.options).headers)
            return (given.delimiter == "\t") == (self.name == "tsv")
        layout = None if is_other else find_layout(file.location, names["image"] + names["objects"])
        if not (layout or is_other) and (by_id := find_layout(file.location, ID_COLUMNS)):
            layout = (
                by_id
                if class_columns(CsvRows(file.location, user_table_hints(file.options), by_id), file.options)
                else None
            )
        return layout is not None and (layout.delimiter == "\t") == (self.name == "tsv")


class Xlsx(_UserTable):
    suffixes = (".xlsx",)

    def matches(self, file: Candidate) -> bool:
        if not is_workbook(file.location):
            return False
        rows, names = open_rows(file.location, user_table_hints(file.options)), column_candidates(file.options)
        return bool(rows.find(*names["image"], *names["objects"]) or class_columns(rows, file.options))
