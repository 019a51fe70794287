"""Intermediate results, as Parquet files that every executor can reach.

They are written, not cached: Sail and serverless Spark have no cache, and a lost cache block would be computed
again from an input that may have changed since.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from pope_spark.engines import Engine
from pope_spark.files.location import Location

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_ROWS_PER_GROUP = 65_536
_GROUPS_PER_FILE = 8


class Scratch:
    """It is also the pipeline's `Workbench`."""

    def __init__(self, engine: Engine, location: Location) -> None:
        self.engine = engine
        self.location = location
        self.parallelism = engine.parallelism
        self.rows_per_shuffle = engine.rows_per_shuffle
        self.from_arrow = engine.from_arrow
        self._numbers = itertools.count()

    def new_folder(self) -> Location:
        return self.location / f"step-{next(self._numbers)}"

    def keep(self, frame: DataFrame) -> DataFrame:
        """Compute a frame once, and return one that reads the result."""
        files = self.engine.write_parquet(frame, self.new_folder())
        return self.engine.read_parquet(files) if files else self.engine.spark.createDataFrame([], frame.schema)

    def spool(self, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> DataFrame:
        """Hand rows from the driver to the engine, holding one row group at a time."""
        folder = self.new_folder()
        groups = _row_groups(batches, schema)
        files: list[Location] = []
        for first in groups:
            files.append(folder / f"part-{len(files):05d}.parquet")
            with files[-1].create() as sink, pq.ParquetWriter(sink, schema) as writer:
                for group in itertools.chain([first], itertools.islice(groups, _GROUPS_PER_FILE - 1)):
                    writer.write_table(group)
        return self.engine.read_parquet(files)


def _row_groups(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterable[pa.Table]:
    """At least one table, so that an empty input still has a file with its schema."""
    held: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        if rows >= _ROWS_PER_GROUP:
            yield pa.Table.from_batches(held, schema)
            held, rows = [], 0
        held.append(batch)
        rows += batch.num_rows
    yield pa.Table.from_batches(held, schema)
