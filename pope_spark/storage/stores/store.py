"""What both stores can do: keep intermediate results, and write and read a table.

Intermediates are written, not cached: Sail and serverless Spark have no cache, and a lost cache block would be computed
again from an input that may have changed since.
"""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from pope_spark.engines import Engine
from pope_spark.files.location import Location
from pope_spark.kernels.batches import Batches
from pope_spark.kernels.tally import TALLY, Totals
from pope_spark.storage.stores.task_files import Place
from pope_spark.storage.tables import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_ROWS_PER_GROUP = 65_536
_GROUPS_PER_FILE = 8


class Store(ABC):
    """It is also the pipeline's `Workbench`. `location` is the job's scratch folder."""

    name: str

    def __init__(self, engine: Engine, location: Location) -> None:
        self.engine = engine
        self.location = location
        self.parallelism = engine.parallelism
        self.rows_per_shuffle = engine.rows_per_shuffle
        self.from_arrow = engine.from_arrow
        self._numbers = itertools.count()
        self._marker = location / "seen-by-the-driver"
        self._marker.create().close()

    @abstractmethod
    def keep(self, frame: DataFrame) -> DataFrame: ...

    @abstractmethod
    def keep_counted(self, frame: DataFrame, most: int | None = None) -> tuple[DataFrame, Totals]: ...

    @abstractmethod
    def exchange(self, frames: Sequence[DataFrame], key: str, shares: int) -> tuple[DataFrame, Totals]: ...

    @abstractmethod
    def commit(
        self, location: Location, table: Table, parts: Sequence[DataFrame | pa.Table], mode: str, run_id: str
    ) -> int:
        """Write the rows in one commit that bears the run's id, and return its version. Lacking columns are null."""

    @abstractmethod
    def read(self, location: Location, table: Table, version: int) -> DataFrame: ...

    def offer_files(
        self, frame: DataFrame, files: Sequence[Location], schema: pa.Schema, stored_names: Sequence[str] = ()
    ) -> DataFrame:
        """The frame. Its rows are these columns of these Parquet files, which tasks may read for themselves."""
        return frame

    def each(self, work: Callable[[int], Batches], count: int) -> Totals:
        """The tallies of some work on files, for each number below `count`. The driver does it unless tasks can."""
        return Totals(pa.Table.from_batches((batch for number in range(count) for batch in work(number)), TALLY))

    def place(self, folder: Location) -> Place:
        return Place(folder, self._marker, folder.scheme.object_store_options())

    def new_folder(self) -> Location:
        return self.location / f"step-{next(self._numbers)}"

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
        return self.offer_files(self.engine.read_parquet(files), files, schema)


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
