"""A Delta table, read at one version."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from pope_spark.annotations.formats.base import USER_TABLE_OPTIONS, Candidate, DiscoveredInput, Format
from pope_spark.annotations.source import Source
from pope_spark.annotations.table_properties import with_ingested_properties
from pope_spark.annotations.tables.dataframes import frame_source
from pope_spark.annotations.tables.user_tables import user_tables
from pope_spark.files.folders import is_delta_table
from pope_spark.options.groups.reading import ReadOptions

if TYPE_CHECKING:
    from pope_spark.execution.context import ExecutionContext
    from pope_spark.files.location import Location


class Delta(Format):
    options: tuple[str, ...] = USER_TABLE_OPTIONS

    def matches(self, file: Candidate) -> bool:
        return False

    def matches_folder(self, folder: Location) -> bool:
        return is_delta_table(folder)

    def source(self, execution: ExecutionContext, discovered: DiscoveredInput, options: ReadOptions) -> Source:
        from pope_spark.files.delta_tables import open_user_table
        from pope_spark.storage.user_tables import read_user_table

        snapshot = open_user_table(discovered.location)
        source = frame_source(
            read_user_table(execution, discovered.location, snapshot), str(discovered.location), self.name, options
        )

        def diagnose() -> None:
            deque(self.batches(discovered, replace(options, where=None)), maxlen=0)
            source.diagnose()

        notes = (f"Delta version {snapshot.version()}", *source.notes)
        return replace(
            with_ingested_properties(source, snapshot.metadata().configuration), diagnose=diagnose, notes=notes
        )

    def batches(self, discovered: DiscoveredInput, options: ReadOptions) -> Iterator[pa.RecordBatch]:
        return user_tables([discovered.location], options).batches()
