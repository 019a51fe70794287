"""A Delta table, read at one version."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from pope_spark.annotations.formats.base import USER_TABLE_OPTIONS, Candidate, DiscoveredInput, Format
from pope_spark.annotations.source import Source
from pope_spark.annotations.tables.dataframes import SparkInput, frame_source
from pope_spark.annotations.tables.decoder import table_batches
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

    def sources(self, execution: ExecutionContext, discovered: DiscoveredInput, options: ReadOptions) -> list[Source]:
        from pope_spark.files.delta_tables import open_user_table
        from pope_spark.storage.user_tables import read_user_table

        snapshot = open_user_table(discovered.location)
        table = SparkInput(
            str(discovered.location),
            self.name,
            read_user_table(execution, discovered.location, snapshot),
            snapshot.metadata().configuration,
            (f"Delta version {snapshot.version()}",),
            snapshot.metadata().partition_columns,
        )

        def diagnose() -> None:
            for tables in user_tables([discovered.location], replace(options, where=None)):
                deque(tables.batches(), maxlen=0)

        return [frame_source(table, options, diagnose)]

    def batches(self, discovered: DiscoveredInput, options: ReadOptions) -> Iterator[pa.RecordBatch]:
        return table_batches(user_tables([discovered.location], options), str(discovered.location))
