"""The interface to stored tables: a `Backend` for one `--output`, and a `BackendTable` for each Delta table in it.

Runs, history and vacuum are written once against these classes. There are two implementations: `deltars/` opens a
folder from this process, and `spark/` reaches a path or a catalog through Spark alone.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import pyarrow as pa

from pope_spark.arrays.parquet_filter import Where
from pope_spark.errors import InputError, PopeSparkError
from pope_spark.execution.context import ExecutionContext
from pope_spark.execution.dataset import ArrowDataset
from pope_spark.files.location import Location
from pope_spark.kernels.revisions import ImageSet
from pope_spark.options.groups.engine import EngineOptions
from pope_spark.storage.tables import DATA_TABLES, FORMAT_VERSION, KIND_PROPERTY, RUNS, Table
from pope_spark.storage.workspace import is_run_id

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

#: The rows of one commit. A dataset is written by tasks, and an Arrow table by the driver.
Parts = Sequence[ArrowDataset | pa.Table]
WriteMode = Literal["append", "overwrite"]
Chosen = TypeVar("Chosen", bound=EngineOptions)


class ConflictError(PopeSparkError):
    """Another job changed the folder in a way that this one cannot build on."""

    def __init__(self, place: object) -> None:
        super().__init__(
            f"{place}: another job is writing here, so this run was not recorded. Run it again when that has ended."
        )


class SweptJobError(PopeSparkError):
    """This job stalled for so long that another took it for dead, and may have deleted its files."""

    def __init__(self, place: object) -> None:
        super().__init__(
            f"{place}: this job stalled until another took it for dead, so its run was not recorded. Run it again."
        )


@dataclass(frozen=True)
class Commit:
    """One entry of a table's Delta log."""

    version: int
    operation: str
    #: The commit's `userMetadata`. Ours start with a run id.
    writer: str
    #: Whether it left the rows as they were, as OPTIMIZE, VACUUM and a new table property do.
    keeps_rows: bool

    @property
    def is_ours(self) -> bool:
        return is_our_writer(self.writer)


def is_our_writer(user_metadata: str) -> bool:
    job = user_metadata.partition("/")[0]
    return job == "vacuum" or is_run_id(job)


@dataclass
class FreedSpace:
    files: int = 0
    bytes: int = 0

    def __add__(self, other: FreedSpace) -> FreedSpace:
        return FreedSpace(self.files + other.files, self.bytes + other.bytes)


@dataclass(frozen=True)
class Retention:
    """What a vacuum of one table must keep."""

    #: Files that a version has needed since this time stay. It was `seconds` ago.
    cutoff: float
    seconds: float
    #: The files of these versions stay. They are costly to find, and so may be an iterator.
    versions: Iterable[int]
    #: The ids of the runs that were recorded, and of the jobs that may still be.
    finished: Collection[str] = ()
    running: Collection[str] = ()
    #: Delete only what finished runs wrote, and write nothing.
    only_finished: bool = False


@dataclass(frozen=True)
class SpareFile:
    """A data file that the last run does not need."""

    #: The job that wrote it, or "" if its path does not say.
    run_id: str
    modified: float


class BackendTable(ABC):
    """One Delta table, which need not exist yet.

    Every commit that we make bears its run's id. A method that cannot finish because another job has committed
    meanwhile raises `ConflictError`.
    """

    def __init__(self, table: Table, name: str) -> None:
        self.table, self._name = table, name

    def __str__(self) -> str:
        return self._name

    # The table as a whole.

    @abstractmethod
    def properties(self) -> Mapping[str, str] | None:
        """Return the Delta table properties, or None if there is no table."""

    def is_ours(self) -> bool:
        return (self.properties() or {}).get(KIND_PROPERTY) == self.table.name

    def is_free(self) -> bool:
        """Return whether we may write here: it is our table, or holds at most what a killed job began."""
        return self._is_empty() if self.properties() is None else self.is_ours()

    @abstractmethod
    def _is_empty(self) -> bool: ...

    def check_writable(self) -> None:
        """Raise InputError if someone has turned on a table feature under which this backend cannot write."""
        if (self.properties() or {}).get("delta.appendOnly", "").lower() == "true":
            raise InputError(
                f"{self} has the Delta table feature appendOnly, but runs replace rows and undo failed commits.\n"
                "Set its property delta.appendOnly to false."
            )

    @abstractmethod
    def ensure(self, run_id: str, properties: Mapping[str, str] | None = None) -> None:
        """Create the table if there is none, or add the columns that an earlier release did not have."""

    def _missing_columns(self, stored: Mapping[str, str], wanted: Mapping[str, str]) -> list[str]:
        """Return the columns to add, given the types of those that the table has and should have.

        A table never loses a column or changes its type, since a run that fails could then not be undone.
        """
        earlier = {name.lower(): (name, kind) for name, kind in stored.items()}
        for name in self.table.kept:
            if (found := earlier.get(name.lower())) and found != (name, wanted[name]):
                raise InputError(
                    f"{self} has the column {found[0]} ({found[1]}), and this input has {name} ({wanted[name]}). "
                    "Give the input's column the same name and type, or choose a new --output."
                )
        return [name for name in wanted if name not in stored]

    @abstractmethod
    def repair_properties(self, run_id: str, also: Mapping[str, str] | None = None) -> None:
        """Set the table properties that an earlier release, or a killed vacuum, left missing, and `also` these."""

    # Reading.

    @abstractmethod
    def read(self, version: int, execution: ExecutionContext, partition: str | None = None) -> ArrowDataset:
        """Return a version, or one partition of it, as a dataset for a job, on the fast path where that is possible."""

    @abstractmethod
    def dataframe(self, version: int, spark: SparkSession | None) -> DataFrame:
        """Return a version as a DataFrame of the given session, or of the active one."""

    @abstractmethod
    def batches(self, version: int, schema: pa.Schema, where: Where) -> Iterator[pa.RecordBatch]:
        """Stream the rows of a version that fit `where` to the driver. The batches have the columns of `schema`."""

    @abstractmethod
    def first_images(self, version: int, schema: pa.Schema, where: Where, count: int, salt: int) -> pa.Table:
        """Of the rows that fit `where`, return those of the `count` images with the lowest `xxhash64(image) ^ salt`."""

    def latest_batches(self) -> Iterator[pa.RecordBatch]:
        """Stream the latest version, which includes what other people have committed."""
        return self.batches(self.latest(), self.table.schema, {})

    # Writing.

    def write(self, parts: Parts, run_id: str, append_to: int | None = None) -> int:
        """Replace the table's rows, or add to those of the version `append_to`, and return the new version."""
        if append_to is not None:
            self.restore(append_to, run_id)  # rolls back what a crashed run left
        self.ensure(run_id)
        version = self.commit(parts, "overwrite" if append_to is None else "append", run_id)
        if append_to is not None and not self.same_content(version - 1, append_to):
            # Files that were merged meanwhile differ, and still hold the same rows.
            between = [commit for commit in self.commits_after(append_to) if commit.version < version]
            if not all(commit.keeps_rows for commit in between):
                raise ConflictError(self)
        return version

    @abstractmethod
    def commit(self, parts: Parts, mode: WriteMode, run_id: str) -> int:
        """Write the rows in one commit on top of the latest version, and return the new version.

        The commit is made even if there are no rows. Columns that a part lacks are null.
        """

    @abstractmethod
    def delete(self, version: int, images: ImageSet, run_id: str, execution: ExecutionContext) -> int:
        """Commit the rows of `version` without those of these images. Only the files that hold any are rewritten."""

    @abstractmethod
    def restore(self, version: int, run_id: str, onto: int | None = None) -> None:
        """Make the latest version hold what `version` held. With `onto`, do so only while that is the latest."""

    # The log.

    @abstractmethod
    def latest(self) -> int: ...

    @abstractmethod
    def commits_after(self, version: int) -> Iterator[Commit]: ...

    @abstractmethod
    def writer_of(self, version: int) -> str | None:
        """Return the `userMetadata` of a commit, which for our commits is the run id."""

    @abstractmethod
    def same_content(self, first: int, second: int) -> bool:
        """Return whether the log shows that two versions hold the same rows."""

    @abstractmethod
    def first_readable(self, versions: Iterable[int]) -> int | None:
        """Return the first of these versions whose data files all exist and are complete."""

    @abstractmethod
    def missing_file(self, version: int) -> str | None:
        """Return the name of a data file that a version has lost. Raise InputError for one that is damaged."""

    # Maintenance.

    @abstractmethod
    def small_files(self, version: int) -> int:
        """Return how many of a version's files are worth merging."""

    @abstractmethod
    def merge_small_files(self, version: int, run_id: str) -> int:
        """Commit the rows of `version` in fewer files, and return the new version."""

    @abstractmethod
    def vacuum(self, retention: Retention) -> FreedSpace:
        """Delete the files that `retention` does not keep."""

    @abstractmethod
    def spare_files(self, needed: Callable[[], int | None]) -> list[SpareFile] | None:
        """Return the data files of neither the latest version nor the `needed` one, or None if they are unknown."""


class Backend(ABC):
    """The tables of one `--output`, and the jobs that are writing there."""

    #: The value of `--writer` that writes through this backend.
    writer: str
    #: Whether its tables can honour `Retention.only_finished`.
    frees_without_writing: bool

    def __init__(self, location: Location) -> None:
        self.location = location

    def __str__(self) -> str:
        return str(self.location)

    def engine_options(self, options: Chosen) -> Chosen:
        """Return the options under which a job reaches these tables in the way that this backend does."""
        return options

    @abstractmethod
    def table(self, table: Table) -> BackendTable: ...

    @abstractmethod
    def only_table(self, table: Table) -> BackendTable:
        """Return the table of a command that writes just one. In a folder, the output itself is then the table."""

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def foreign_entry(self) -> str | None:
        """Return the name of a file or table that we did not write, and that a build would overwrite or mix with."""

    def check_writable(self) -> None:
        """Refuse the whole output, before any table is changed, if one of them cannot be written."""
        for table in (*DATA_TABLES.values(), RUNS):
            self.table(table).check_writable()

    @abstractmethod
    def job_deadlines(self) -> dict[str, float]:
        """Return the run ids of the jobs that may still be writing here, each with the time when it counts as dead."""

    def running_jobs(self) -> list[str]:
        return sorted(self.job_deadlines())

    @abstractmethod
    def sweep(self) -> None:
        """Remove the scratch space of dead jobs."""

    @abstractmethod
    def was_swept(self, run_id: str) -> bool:
        """Return whether another job has taken this process's job for dead."""

    @abstractmethod
    def fence_swept_jobs(self) -> None:
        """Make a job that is about to add its row to `runs` ask `was_swept` again."""

    @abstractmethod
    def job(self) -> AbstractContextManager[str]:
        """Yield a new run id, which `running_jobs` lists until the context closes."""

    @abstractmethod
    def run_rows(self, newest: int | None) -> pa.Table:
        """Return the rows of `runs`, oldest first. With `newest`, it may leave out all but so many of the last."""

    @abstractmethod
    def add_run(self, row_after: Callable[[pa.Table], dict[str, Any] | None]) -> None:
        """Append to `runs` the row, if any, that `row_after` makes of the last rows.

        It is called again if another job has added a row meanwhile.
        """

    @abstractmethod
    def compact_runs(self, settings_of: Callable[[pa.Table], pa.Array]) -> None:
        """Rewrite `runs` into one file, with the `settings` that `settings_of` gives, and delete the earlier files."""


def checked_runs(parts: Sequence[pa.Table], backend: object) -> pa.Table:
    """Return rows of `runs` in order. Refuse them if a later release wrote any in a format that this one lacks."""
    if any(max(each["format_version"].to_pylist(), default=0) > FORMAT_VERSION for each in parts):
        newest = max((row for each in parts for row in each.to_pylist()), key=lambda row: row["format_version"])
        raise InputError(
            f"{backend} has format version {newest['format_version']}, written by pope-spark "
            f"{newest.get('package_version')}. This release reads up to {FORMAT_VERSION}: upgrade pope-spark."
        )
    conformed = (each.select(RUNS.schema.names).cast(RUNS.schema) for each in parts)
    return pa.concat_tables([RUNS.schema.empty_table(), *conformed]).sort_by("number")
