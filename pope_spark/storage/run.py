"""Reading the tables of one finished run, whatever has been written since."""

from __future__ import annotations

import html
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, cast

import pyarrow as pa
import pyarrow.parquet as pq

from pope_spark.errors import InputError
from pope_spark.files.delta_tables import open_table
from pope_spark.files.location import Location
from pope_spark.options.kinds import PathLike, TablesLike
from pope_spark.storage import delta_log
from pope_spark.storage.delta_log import DataFile
from pope_spark.storage.run_log import Record, finished_runs, own_version
from pope_spark.storage.stores.store import Store
from pope_spark.storage.tables import DATA_TABLES, Table, chosen_columns, conformed

if TYPE_CHECKING:
    import pandas as pd
    from pyspark.sql import DataFrame, SparkSession

_BATCH_ROWS = 131_072


class Run:
    """A finished run. `record` is its row of `runs`."""

    def __init__(self, folder: Location, record: Record) -> None:
        self.folder = folder
        self.record = record
        self.id: str = record["run_id"]

    def __repr__(self) -> str:
        return f"<run {self.id} of {self.folder}: {', '.join(self.record['table_versions'])}>"

    def _repr_html_(self) -> str:
        counts = self.record["counts"]
        rows = {
            "folder": self.folder,
            "finished": self.record["finished_at"],
            "images": f"{counts['images']:,}",
            "objects": f"{counts['objects']:,}",
        }
        rows |= {f"{strategy} probes": f"{count:,}" for strategy, count in counts.get("probes", {}).items()}
        rows["tables"] = ", ".join(sorted(self.record["table_versions"]))
        cells = "".join(
            f"<tr><th>{html.escape(name)}</th><td>{html.escape(str(value))}</td></tr>" for name, value in rows.items()
        )
        return f"<table><caption>Run {html.escape(self.id)}</caption>{cells}</table>"

    def pandas(self, table: str, columns: Sequence[str] | None = None, strategy: str | None = None) -> pd.DataFrame:
        """A whole table as a pandas frame. It needs no session."""
        return self.arrow(table, columns, strategy).to_pandas()

    def arrow(self, table: str, columns: Sequence[str] | None = None, strategy: str | None = None) -> pa.Table:
        """A whole table in memory. It needs no session."""
        return pa.Table.from_batches(self.batches(table, columns, strategy), self._schema(table, columns))

    def batches(
        self, table: str, columns: Sequence[str] | None = None, strategy: str | None = None
    ) -> Iterator[pa.RecordBatch]:
        """A table, streamed in no fixed order. It needs no session."""
        partition = self._table(table).partition
        schema = self._schema(table, columns)
        if strategy is not None and not partition:
            raise InputError(f"The table {table} has no strategy to filter by.")
        if strategy not in (None, *(built := self.record["counts"].get("probes", ()))):
            raise InputError(f"Run {self.id} has no strategy {strategy!r}. It has {', '.join(built)}.")
        files = [file for file in self._files(table) if strategy in (None, file.partition)]
        return (batch for file in files for batch in _read_file(file, schema, partition))

    def dataframe(self, table: str, spark: SparkSession | None = None) -> DataFrame:
        """A table as a DataFrame of the given session, or of the active one."""
        from pope_spark.engines.choice import active_session, reader_for
        from pope_spark.storage.table_io import files_as_frame

        files = self._files(table)
        spark = spark or active_session()
        if spark is None:
            raise InputError("No Spark session is active. Pass one, or use .arrow(), which needs none.")
        with reader_for(spark) as engine:
            return files_as_frame(engine, self._table(table), files)

    def is_readable(self) -> bool:
        """Whether all its files are still there."""
        return all(self._files_if_whole(table) is not None for table in self.record["table_versions"])

    def _table(self, name: str) -> Table:
        if name not in self.record["table_versions"]:
            raise InputError(
                f"{self.folder}: run {self.id} (`{self.record['command']}`) has no table {name!r}. "
                f"It has {', '.join(self.record['table_versions'])}."
            )
        return DATA_TABLES[name]

    def _schema(self, table: str, columns: Sequence[str] | None) -> pa.Schema:
        return chosen_columns(table, self._table(table).schema, columns)

    def _files(self, table: str) -> list[DataFile]:
        files = self._files_if_whole(self._table(table).name)
        if files is None:
            raise InputError(
                f"{self.folder / table}: the files of run {self.id} are gone, through `vacuum` or a deletion. "
                "Choose another run from `pope-spark runs`, or build again."
            )
        return files

    def _files_if_whole(self, table: str) -> list[DataFile] | None:
        location, version = self.folder / table, own_version(self.folder, self.record, table)
        if version is None:
            return None
        files = delta_log.data_files(location, open_table(location, version))
        return files if {file.location for file in files} <= set(location.walk()) else None


def open_run(tables: TablesLike, run: str | None = None) -> Run:
    """The last finished run in a build's folder, or the one with the id `run`."""
    if isinstance(tables, Run) and run is None:
        return tables
    folder = folder_of(tables)
    records = require_runs(folder)
    chosen = [record for record in records if run in (None, record["run_id"])]
    if not chosen:
        raise InputError(f"{folder} has no run {run!r}. `pope-spark runs` lists them.")
    return Run(folder, chosen[-1])


def folder_of(tables: TablesLike) -> Location:
    return tables.folder if isinstance(tables, Run) else Location.parse(cast(PathLike, tables))


def require_runs(folder: Location) -> list[Record]:
    records = finished_runs(folder)
    if not records:
        cause = "holds no finished run" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {cause}. Give the --output folder of a `pope-spark build`.")
    return records


def _read_file(file: DataFile, schema: pa.Schema, partition: str | None) -> Iterator[pa.RecordBatch]:
    stored = [name for name in schema.names if name != partition]
    with file.location.open() as source:
        for batch in pq.ParquetFile(source).iter_batches(_BATCH_ROWS, columns=stored):
            if partition:
                batch = batch.append_column(partition, pa.repeat(pa.scalar(file.partition), batch.num_rows))
            yield conformed(batch, schema)


def frame_of(run: Run, table: str, store: Store) -> DataFrame:
    """A run's table, for a job."""
    run.batches(table)  # fails at once if the run has none, or its files are gone
    return store.read(run.folder / table, DATA_TABLES[table], run.record["table_versions"][table])
