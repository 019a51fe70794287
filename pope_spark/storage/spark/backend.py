"""The backends for a path and for a catalog's schema that only Spark opens. Python touches none of their files."""

from __future__ import annotations

import re
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa

from pope_spark.arrays.spark_bridge import to_arrow, to_frame
from pope_spark.engines import sail
from pope_spark.engines.apache_spark import escape_globs
from pope_spark.engines.spark_files import list_files, quote_identifier, remove_folder
from pope_spark.errors import InputError
from pope_spark.external_errors import cause_of
from pope_spark.files.location import Location
from pope_spark.files.schemes import CATALOG
from pope_spark.progress import log
from pope_spark.storage import workspace
from pope_spark.storage.backend import Backend, Chosen, ConflictError, Retention, checked_runs
from pope_spark.storage.spark.table import SparkTable
from pope_spark.storage.tables import DATA_TABLES, RUNS, Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

_RUN_ATTEMPTS = 5
_TASKS_TRIED = 8
_NAME_PART = r"`(?:[^`]|``)+`|[^.`]+"
_SCRATCH_TABLE = re.compile(r"pope_work_([0-9]{8})t([0-9]{6})_([0-9a-f]{8})_(on_[0-9a-f]{8}_[0-9]+)_[0-9]+")
_SCRATCH_FILE = re.compile(rf"/{workspace.WORK_FOLDER}/([^/]+)/(on_[0-9a-f]{{8}}_[0-9]+)")


class SparkBackend(Backend):
    """A job shows that it is running by its scratch space, whose names say which process it is."""

    writer = "delta-spark"
    frees_without_writing = False

    def __init__(self, location: Location, spark: SparkSession) -> None:
        super().__init__(location)
        self.spark = spark
        self._tables: dict[Table, SparkTable] = {}

    def engine_options(self, options: Chosen) -> Chosen:
        chosen = copy(options)  # `dataclasses.replace` would forget which options were given
        object.__setattr__(chosen, "spark", self.spark)
        if getattr(options, "writer", None) == "auto":
            object.__setattr__(chosen, "writer", self.writer)
        return chosen

    @abstractmethod
    def _open(self, table: Table) -> SparkTable: ...

    @abstractmethod
    def _jobs(self) -> dict[str, str]:
        """Return the owner of each run that has scratch space."""

    @abstractmethod
    def _remove_scratch(self, run_id: str) -> None: ...

    @abstractmethod
    def add_scratch(self, run_id: str, step: int, rows: DataFrame) -> DataFrame:
        """Append rows to the scratch table of one step of a run, and return that whole table."""

    @abstractmethod
    def only_table(self, table: Table) -> SparkTable: ...

    def table(self, table: Table) -> SparkTable:
        return self._tables.setdefault(table, self._open(table))

    def foreign_entry(self) -> str | None:
        return next((table.name for table in (*DATA_TABLES.values(), RUNS) if not self.table(table).is_free()), None)

    def job_deadlines(self) -> dict[str, float]:
        return {run_id: deadline for run_id, deadline in self._deadlines().items() if deadline > time.time()}

    def sweep(self) -> None:
        for run_id, deadline in self._deadlines().items():
            if deadline <= time.time():
                self._try_to_remove_scratch(run_id)

    def _deadlines(self) -> dict[str, float]:
        return {run_id: workspace.deadline_without_heartbeat(run_id, owner) for run_id, owner in self._jobs().items()}

    def was_swept(self, run_id: str) -> bool:
        return run_id not in self._jobs()

    def fence_swept_jobs(self) -> None:
        """Spark moves an append past other commits by itself, so the check just before it is all that there is."""

    @contextmanager
    def job(self, sweeps: bool = True) -> Iterator[str]:
        run_id = workspace.new_run_id()
        if sweeps:
            self.sweep()
        try:
            self._announce(run_id)
            yield run_id
        except Exception:  # on Ctrl-C there is no time, and the next job sweeps
            self._try_to_remove_scratch(run_id)
            raise
        self._try_to_remove_scratch(run_id)

    def _announce(self, run_id: str) -> None:
        self.add_scratch(run_id, 0, self.spark.range(0, 1, 1, 1))

    def _try_to_remove_scratch(self, run_id: str) -> None:
        try:
            self._remove_scratch(run_id)
        except Exception as error:
            log.warning(
                "The temporary data of run %s stays in %s until the next job: %s", run_id, self, cause_of(error)
            )

    def run_rows(self, newest: int | None) -> pa.Table:
        if not (runs := self.table(RUNS)).is_ours():
            return RUNS.schema.empty_table()
        rows = runs.dataframe(None, None)
        return checked_runs([to_arrow(rows.orderBy(rows["number"].desc()).limit(newest) if newest else rows)], self)

    def add_run(self, row_after: Callable[[pa.Table], dict[str, Any] | None]) -> None:
        runs = self.table(RUNS)
        runs.ensure("")
        for _ in range(_RUN_ATTEMPTS):
            if (row := row_after(self.run_rows(1))) is None:
                return
            with suppress(ConflictError):
                rows = to_frame(self.spark, pa.Table.from_pylist([row], RUNS.schema))
                runs.commit_frame(rows.coalesce(1), "append", row["run_id"], row["number"])
                return
        raise ConflictError(self)

    def compact_runs(self, settings_of: Callable[[pa.Table], pa.Array]) -> None:
        runs, rows = self.table(RUNS), self.run_rows(None)
        if (settings := settings_of(rows)).to_pylist() != rows["settings"].to_pylist():
            # Rows that another job adds meanwhile stay.
            rows, last = rows.drop_columns("settings").append_column("settings", settings), rows["number"][-1].as_py()
            runs.commit_frame(to_frame(self.spark, rows), "overwrite", "vacuum", 0, replaceWhere=f"number <= {last:d}")
        runs.optimize()
        if not self.running_jobs():
            runs.vacuum(Retention(time.time(), 0, ()))


class SparkPathBackend(SparkBackend):
    def _open(self, table: Table) -> SparkTable:
        return SparkTable(self.spark, table, self.location / table.name, str(self.location / table.name))

    def only_table(self, table: Table) -> SparkTable:
        return SparkTable(self.spark, table, self.location, str(self.location), holds_scratch=True)

    def exists(self) -> bool:
        return bool(list_files(self.spark, self.location))

    def foreign_entry(self) -> str | None:
        """Users may keep other files beside the tables of a run."""
        if (found := super().foreign_entry()) or any(each.is_ours() for each in self._tables.values()):
            return found
        return next((unquote(uri.rpartition("/")[2]) for uri in list_files(self.spark, self.location)), None)

    def add_scratch(self, run_id: str, step: int, rows: DataFrame) -> DataFrame:
        path = (self._scratch(run_id) / workspace.owner() / f"step-{step}").hadoop_path
        rows.write.mode("append").parquet(path)
        return self.spark.read.schema(rows.schema).parquet(escape_globs(path))

    def _announce(self, run_id: str) -> None:
        """Spark writes a local path to each executor's own disk, without complaint."""
        tasks = _TASKS_TRIED if self.location.is_local else 1
        if self.add_scratch(run_id, 0, self.spark.range(0, tasks, 1, tasks)).count() != tasks:
            raise InputError(
                f"The executors and Spark's driver do not see one disk under {self}.\n"
                "Choose an --output that all of them reach by the same path."
            )

    def _jobs(self) -> dict[str, str]:
        found = map(_SCRATCH_FILE.search, list_files(self.spark, self.location / workspace.WORK_FOLDER))
        return {each[1]: each[2] for each in found if each and workspace.is_run_id(each[1])}

    def _remove_scratch(self, run_id: str) -> None:
        remove_folder(self.spark, self._scratch(run_id))

    def _scratch(self, run_id: str) -> Location:
        return self.location / workspace.WORK_FOLDER / run_id


class SparkCatalogBackend(SparkBackend):
    def __init__(self, location: Location, spark: SparkSession) -> None:
        super().__init__(location, spark)
        self._schema = schema_name(location)

    def _open(self, table: Table) -> SparkTable:
        name = f"{self._schema}.{quote_identifier(table.name)}"
        return SparkTable(self.spark, table, name, f"{self.location.path}.{table.name}")

    def only_table(self, table: Table) -> SparkTable:
        return self.table(table)

    def exists(self) -> bool:
        return self.spark.catalog.databaseExists(self._schema)

    def add_scratch(self, run_id: str, step: int, rows: DataFrame) -> DataFrame:
        name = f"{self._schema}.pope_work_{run_id.lower().replace('-', '_')}_{workspace.owner()}_{step:d}"
        rows.write.format("delta").mode("append").saveAsTable(name)
        return self.spark.read.table(name)

    def _announce(self, run_id: str) -> None:
        create_schema(self.spark, self.location)
        super()._announce(run_id)

    def _scratch_tables(self) -> list[tuple[str, str, str]]:
        """Return the name, the run id and the owner of each scratch table."""
        rows = self.spark.sql(f"SHOW TABLES IN {self._schema} LIKE 'pope_work_*'").collect() if self.exists() else []
        found = filter(None, (_SCRATCH_TABLE.fullmatch(row["tableName"]) for row in rows))
        return [(each[0], f"{each[1]}T{each[2]}-{each[3]}", each[4]) for each in found]

    def _jobs(self) -> dict[str, str]:
        return {run_id: owner for _, run_id, owner in self._scratch_tables()}

    def _remove_scratch(self, run_id: str) -> None:
        for name, _, _ in filter(lambda each: each[1] == run_id, self._scratch_tables()):
            self.spark.sql(f"DROP TABLE IF EXISTS {self._schema}.{name}")


def schema_name(location: Location) -> str:
    """Return the schema of a `catalog:` location, quoted for SQL. Dots separate its parts, except in backticks."""
    if not re.fullmatch(rf"(?:{_NAME_PART})(?:\.(?:{_NAME_PART}))*", location.path):
        raise InputError(f"{location} names no schema. Write it as catalog:SCHEMA or catalog:CATALOG.SCHEMA.")
    parts = re.findall(_NAME_PART, location.path)
    return ".".join(quote_identifier(part[1:-1].replace("``", "`") if part[0] == "`" else part) for part in parts)


def create_schema(spark: SparkSession, location: Location) -> None:
    """Create the schema of a `catalog:` location, unless it exists."""
    # This is asked first, since using a schema takes fewer rights than creating one.
    if not spark.catalog.databaseExists(schema_name(location)):
        spark.sql(f"CREATE SCHEMA IF NOT EXISTS {schema_name(location)}")
        log.info("Created the schema %s, at the catalog's default location", location.path)


def spark_backend(location: Location, spark: SparkSession) -> SparkBackend:
    if sail.is_sail_session(spark):
        raise InputError(f"Sail cannot keep the tables of {location}. That takes --engine spark.")
    return (SparkCatalogBackend if location.scheme is CATALOG else SparkPathBackend)(location, spark)
