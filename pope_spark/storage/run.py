"""Reading the tables of one finished run, whatever has been written since."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self, cast

import pyarrow as pa

from pope_spark.arrays.parquet import dictionary_encoded
from pope_spark.arrays.parquet_filter import Where
from pope_spark.engines.choice import active_session, should_spark_open
from pope_spark.errors import InputError
from pope_spark.execution.context import ExecutionContext
from pope_spark.execution.dataset import ArrowDataset
from pope_spark.files.location import Location
from pope_spark.options.groups.engine import EngineOptions
from pope_spark.options.kinds import RUN_FOLDER, BuiltRun, PathLike, TablesLike
from pope_spark.progress import log
from pope_spark.rules.draws import mix
from pope_spark.rules.splits import ALL_SPLITS
from pope_spark.storage.backend import Backend, BackendTable, Commit
from pope_spark.storage.deltars.backend import DeltaRsBackend
from pope_spark.storage.history import History, history_since
from pope_spark.storage.run_log import finished_runs, own_version
from pope_spark.storage.run_record import RunRecord
from pope_spark.storage.spark.backend import spark_backend
from pope_spark.storage.tables import RUNS, Table, chosen_columns

if TYPE_CHECKING:
    import pandas as pd
    from pyspark.sql import DataFrame, SparkSession


class Run:
    """A finished run. Only tables that Spark alone can reach need a session."""

    def __init__(self, backend: Backend, record: RunRecord, is_last: bool = False) -> None:
        self._is_last = is_last
        self._warned_of: set[str] = set()
        self._backend = backend
        self.folder = backend.location
        self.metadata = record
        self.id = record.run_id

    @classmethod
    def of(cls, run: Run) -> Self:
        """Return the same run as an instance of this class."""
        return run if isinstance(run, cls) else cls(run._backend, run.metadata, run._is_last)

    @property
    def record(self) -> dict[str, Any]:
        """The run's row of `runs`."""
        return self.metadata.to_json()

    def __repr__(self) -> str:
        return f"<run {self.id} of {self.folder}: {', '.join(self.metadata.table_versions)}>"

    def pandas(
        self,
        table: str,
        columns: Sequence[str] | None = None,
        strategy: str | None = None,
        *,
        image: str | Iterable[str] | None = None,
        split: str | None = None,
    ) -> pd.DataFrame:
        """Return what `arrow` returns, as a pandas DataFrame."""
        return self.arrow(table, columns, strategy, image=image, split=split).to_pandas()

    def arrow(
        self,
        table: str,
        columns: Sequence[str] | None = None,
        strategy: str | None = None,
        *,
        image: str | Iterable[str] | None = None,
        split: str | None = None,
    ) -> pa.Table:
        """Return a table as Arrow, optionally only some columns, and the rows of a strategy, some images or a split."""
        batches = self.batches(table, columns, strategy, image=image, split=split)
        return pa.Table.from_batches(batches, self._schema(table, columns))

    def batches(
        self,
        table: str,
        columns: Sequence[str] | None = None,
        strategy: str | None = None,
        *,
        image: str | Iterable[str] | None = None,
        split: str | None = None,
    ) -> Iterator[pa.RecordBatch]:
        """Stream what `arrow` returns, as batches in no fixed order."""
        where = {name: [value] for name, value in (("strategy", strategy), ("split", split)) if value is not None}
        if image is not None:
            where["image"] = image_ids(image)
        if split == ALL_SPLITS:
            del where["split"]
        return self._batches(table, self._schema(table, columns), where)

    def dataframe(self, table: str, spark: SparkSession | None = None) -> DataFrame:
        """Return a table as a DataFrame of the given session, or of the active one."""
        version = self._version(table)
        return stored_table(self, table).dataframe(version, spark)

    def is_readable(self) -> bool:
        """Return whether all the run's data files still exist and are complete."""
        return all(readable_version(self, table) is not None for table in self.metadata.table_versions)

    def _batches(self, table: str, schema: pa.Schema, where: Where) -> Iterator[pa.RecordBatch]:
        self._check_filter(table, where)
        return stored_table(self, table).batches(self._version(table), schema, where)

    def _check_filter(self, table: str, where: Where) -> None:
        if unknown := set(where) - set(self._table(table).schema.names):
            raise InputError(f"The table {table} has no {min(unknown)} to filter by.")
        for column, known in (("strategy", self.metadata.probes), ("split", self.metadata.settings.splits)):
            for value in where.get(column, ()):
                if value not in list(known):
                    raise InputError(f"Run {self.id} has no {column} {value!r}. It has {', '.join(known) or 'none'}.")

    def _table(self, name: str) -> Table:
        if name not in self.metadata.table_versions:
            raise InputError(
                f"{self.folder}: run {self.id} (`{self.metadata.command}`) has no table {name!r}. "
                f"It has {', '.join(self.metadata.table_versions)}."
            )
        return self.metadata.table(name)

    def _schema(self, table: str, columns: Sequence[str] | None) -> pa.Schema:
        return chosen_columns(table, self._table(table).schema, columns)

    def _version(self, table: str) -> int:
        self._table(table)
        if self._is_last and table not in self._warned_of and (foreign := history_of(self, table).foreign):
            self._warned_of.add(table)
            change = changed_by(stored_table(self, table), foreign)
            log.warning("%s. This reads run %s as it was before that.", change, self.id)
        return required_version(self, table)


def find_run(tables: TablesLike, run: str | None = None, spark: SparkSession | None = None) -> Run:
    """Open a run without starting an engine. The arguments are those of `pope_spark.open_run`."""
    try:
        tables = RUN_FOLDER.convert(tables)
    except ValueError as error:
        raise InputError(f"`tables` {error}.") from None
    except TypeError:
        raise InputError(f"`tables` must be {RUN_FOLDER.wanted}, not {tables!r:.200}.") from None
    if isinstance(tables, Run):
        return tables if run is None else run_at(tables._backend, run)
    run = run or run_id_of(tables)
    location = folder_of(tables)
    if not should_spark_open(location / RUNS.name, EngineOptions(spark=spark)):
        return run_at(DeltaRsBackend(location), run)
    if (spark := spark or active_session()) is None:
        raise InputError(f"{location} is read through Spark, and no session is active. Pass one as `spark`.")
    return run_at(spark_backend(location, spark), run)


def run_at(backend: Backend, run: str | None = None) -> Run:
    records = require_runs(backend, None if run else 1)
    chosen = [record for record in records if run in (None, record.run_id)]
    if not chosen:
        raise InputError(f"{backend} has no run {run!r}. `pope-spark runs` lists them.")
    return Run(backend, chosen[-1], chosen[-1] is records[-1])


def backend_of(run: Run) -> Backend:
    return run._backend


def stored_table(run: Run, table: str) -> BackendTable:
    return run._backend.table(run.metadata.table(table))


def folder_of(tables: TablesLike) -> Location:
    return tables.folder if isinstance(tables, Run) else Location.parse(cast(PathLike, tables))


def run_id_of(tables: TablesLike) -> str | None:
    """Return the id of the run, if `tables` was the result of a command."""
    return tables.run_id if isinstance(tables, BuiltRun) else None


def image_ids(given: Any) -> list[str]:
    """Return a user's id, or several, as distinct texts. A whole number stands for its digits."""
    if isinstance(given, pa.Array | pa.ChunkedArray):
        given = given.to_pylist()
    ids = list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    for each in ids:
        if not isinstance(each, str | Integral):
            raise InputError(f"`image` must be an image's id or a list of ids, not {each!r:.200}.")
    return list(dict.fromkeys(map(str, ids)))


def require_runs(backend: Backend, newest: int | None = None) -> list[RunRecord]:
    records = finished_runs(backend, newest)
    if not records:
        cause = "holds no finished run" if backend.exists() else "does not exist"
        raise InputError(f"{backend} {cause}. Give the --output folder of a `pope-spark build`.")
    return records


def history_of(run: Run, table: str) -> History:
    version = own_version(stored := stored_table(run, table), run.metadata)
    return History([]) if version is None else history_since(stored, version, run._is_last)


def readable_version(run: Run, table: str, newest: bool = False) -> int | None:
    """Return a version that holds the run's rows, and whose files can still be read.

    It prefers the run's own version. With `newest` it prefers the latest, such as one after an OPTIMIZE.
    """
    if (own := own_version(stored := stored_table(run, table), run.metadata)) is None:
        return None

    def candidates() -> Iterator[int]:
        if not newest:
            yield own
        yield from reversed(history_of(run, table).equivalent_versions)

    return stored.first_readable(candidates())


def required_version(run: Run, table: str, newest: bool = False) -> int:
    """Return `readable_version`, or raise the error that says which files are gone."""
    if (version := readable_version(run, table, newest)) is not None:
        return version
    stored = stored_table(run, table)
    versions = history_of(run, table).equivalent_versions
    missing = stored.missing_file(versions[-1]) if versions else None
    example = f" One is {missing}." if missing else ""
    raise InputError(
        f"{stored}: the files of run {run.id} are gone, through `vacuum` or a deletion.{example} "
        "Choose another run from `pope-spark runs`, or build again."
    )


def changed_by(table: BackendTable, commit: Commit) -> str:
    return f"{table}: someone else's commit {commit.version} ({commit.operation}) changed its rows after the last run"


def rows_where(run: Run, table: str, columns: Sequence[str], where: Where) -> pa.Table:
    """Return some columns of the rows that fit `where`."""
    schema = run._schema(table, columns)
    return pa.Table.from_batches(run._batches(table, schema, where), schema)


def rows_of_a_sample(run: Run, table: str, columns: Sequence[str], where: Where, count: int, seed: int) -> pa.Table:
    """Return what `rows_where` does, for a seeded sample of `count` images, which does not depend on the files."""
    run._check_filter(table, where)
    salt = mix(seed) - 2**63
    return stored_table(run, table).first_images(run._version(table), run._schema(table, columns), where, count, salt)


def probe_batches(run: Run, strategy: str, coded: Collection[str]) -> Iterator[pa.RecordBatch]:
    """Stream one strategy's probes, with the `coded` columns as dictionary arrays, which is how Parquet holds them."""
    schema = dictionary_encoded(run._schema("probes", None), list(coded))
    return run._batches("probes", schema, {"strategy": [strategy]})


def dataset_of(run: Run, table: str, execution: ExecutionContext, strategy: str | None = None) -> ArrowDataset:
    """Return a table of a run, or one strategy's probes, as a dataset for a job."""
    version = run._version(table)
    return stored_table(run, table).read(version, execution, strategy)
