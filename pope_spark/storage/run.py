"""Reading the tables of one finished run, whatever has been written since."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, cast

import pyarrow as pa
import pyarrow.parquet as pq

from pope_spark.errors import InputError
from pope_spark.failures import cause_of
from pope_spark.files.delta_tables import open_table
from pope_spark.files.location import Location
from pope_spark.files.rows.typed_rows import open_parquet
from pope_spark.options.kinds import PathLike, TablesLike
from pope_spark.progress import log
from pope_spark.storage import delta_log
from pope_spark.storage.delta_log import DataFile
from pope_spark.storage.history import Commit, History, history_since
from pope_spark.storage.run_log import Record, finished_runs, own_version
from pope_spark.storage.stores.store import Store
from pope_spark.storage.tables import DATA_TABLES, Table, chosen_columns, conformed

if TYPE_CHECKING:
    import pandas as pd
    from pyspark.sql import DataFrame, SparkSession

_BATCH_ROWS = 131_072


class Run:
    """A finished run. `record` is its row of `runs`."""

    def __init__(self, folder: Location, record: Record, is_last: bool = False) -> None:
        self._is_last = is_last
        self._warned_of: set[str] = set()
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
        """Whether all its files are still there, and whole."""
        return all(whole_version(self, table) is not None for table in self.record["table_versions"])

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
        location = self.folder / self._table(table).name
        if self._is_last and table not in self._warned_of and (foreign := history_of(self, table).foreign):
            self._warned_of.add(table)
            log.warning("%s. This reads run %s as it was before that.", changed_by(location, foreign), self.id)
        return delta_log.data_files(location, open_table(location, required_version(self, table)))


def open_run(tables: TablesLike, run: str | None = None) -> Run:
    """The last finished run in a build's folder, or the one with the id `run`."""
    if isinstance(tables, Run) and run is None:
        return tables
    folder = folder_of(tables)
    records = require_runs(folder, None if run else 1)
    chosen = [record for record in records if run in (None, record["run_id"])]
    if not chosen:
        raise InputError(f"{folder} has no run {run!r}. `pope-spark runs` lists them.")
    return Run(folder, chosen[-1], chosen[-1] is records[-1])


def folder_of(tables: TablesLike) -> Location:
    return tables.folder if isinstance(tables, Run) else Location.parse(cast(PathLike, tables))


def require_runs(folder: Location, newest: int | None = None) -> list[Record]:
    records = finished_runs(folder, newest)
    if not records:
        cause = "holds no finished run" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {cause}. Give the --output folder of a `pope-spark build`.")
    return records


def history_of(run: Run, table: str) -> History:
    version = own_version(run.folder, run.record, table)
    return History([]) if version is None else history_since(run.folder / table, version, run._is_last)


def whole_version(run: Run, table: str, newest: bool = False) -> int | None:
    """A version that holds the run's rows in files that are whole: its own if it can, or the `newest`."""
    location, own = run.folder / table, own_version(run.folder, run.record, table)
    if own is None:
        return None
    sizes = {file: file.size() for file in location.walk() if "/_delta_log/" not in file.path}

    def is_whole(version: int) -> bool:
        files = delta_log.data_files(location, open_table(location, version))
        return all(sizes.get(file.location) == file.size or (file.location in sizes and _opens(file)) for file in files)

    return own if not newest and is_whole(own) else next(filter(is_whole, reversed(history_of(run, table).alike)), None)


def required_version(run: Run, table: str, newest: bool = False) -> int:
    if (version := whole_version(run, table, newest)) is not None:
        return version
    location, history = run.folder / table, history_of(run, table)
    files = [file for each in history.alike[-1:] for file in delta_log.data_files(location, open_table(location, each))]
    for file in files:
        if file.location.exists() and not _opens(file):
            raise _damaged(file, f"it has {file.location.info().size:,} bytes, of {file.size:,}")
    example = next((f" One is {file.location.name}." for file in files if not file.location.exists()), "")
    raise InputError(
        f"{location}: the files of run {run.id} are gone, through `vacuum` or a deletion.{example} "
        "Choose another run from `pope-spark runs`, or build again."
    )


def changed_by(table: Location, commit: Commit) -> str:
    return f"{table}: someone else's commit {commit.version} ({commit.operation}) changed its rows after the last run"


def _opens(file: DataFile) -> bool:
    """A file that was cut short has lost its footer. One that was written anew is for `verify` to judge."""
    try:
        with open_parquet(file.location):
            return True
    except InputError:
        return False


def _damaged(file: DataFile, cause: str) -> InputError:
    return InputError(f"{file.location} is damaged: {cause}. Restore it, or build again without --append.")


@contextmanager
def _naming_damage(file: DataFile) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, OSError) as error:
        if isinstance(error, OSError) and not re.search("thrift|corrupt|page|parquet", str(error), re.IGNORECASE):
            raise
        raise _damaged(file, cause_of(error)) from error


def _read_file(file: DataFile, schema: pa.Schema, partition: str | None) -> Iterator[pa.RecordBatch]:
    stored = [name for name in schema.names if name != partition]
    with file.location.open() as source, _naming_damage(file):
        for batch in pq.ParquetFile(source).iter_batches(_BATCH_ROWS, columns=stored):
            if partition:
                batch = batch.append_column(partition, pa.repeat(pa.scalar(file.partition), batch.num_rows))
            yield conformed(batch, schema)


def frame_of(run: Run, table: str, store: Store) -> DataFrame:
    """A run's table, for a job."""
    run.batches(table)  # fails at once if the run has none, or its files are gone
    return store.read(run.folder / table, DATA_TABLES[table], required_version(run, table))
