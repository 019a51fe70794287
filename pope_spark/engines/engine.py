"""The interface between an engine and the rest of the package, and the helpers that both engines use."""

from __future__ import annotations

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, cast

import pyarrow as pa

from pope_spark.arrays.spark_bridge import to_frame
from pope_spark.files.location import Location

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.connect.session import SparkSession as ConnectSession


class Engine(ABC):
    """A running SparkSession, on Apache Spark or on Sail, with methods for what the two do differently.

    Get one from `start_engine`, and use it only inside that `with` block. Transforms are ordinary DataFrame code on
    `spark`. Read files through the methods here and not through `spark.read`, because both engines silently skip files
    with some names and treat others as glob patterns.

    Attributes:
        name: "spark" or "sail", as recorded in the `runs` table.
        spark: The session. It may be a Spark Connect session, which has no `sparkContext`, RDDs or broadcast
            variables; Sail's always is. It may also be the user's own, so do not stop it or leave it changed.
        is_local: True if tasks are known to run on this machine, and so see its files. False also means unknown.
        max_shuffle_rows: The most rows to group in one query, if the engine holds a shuffle in memory. Otherwise None.
        max_tasks: The most partitions to give a job, if the engine starts all of its tasks at once. Otherwise None.
    """

    name: str
    max_shuffle_rows: int | None = None
    max_tasks: int | None = None

    def __init__(self, spark: SparkSession, parallelism: int, is_local: bool = False) -> None:
        self.is_local = is_local
        self.spark = spark
        self._parallelism = parallelism
        self._thread_state = threading.local()

    @property
    def parallelism(self) -> int:
        """Return how many tasks to plan for running at once: `--parallelism`, or else the cluster's upper limit.

        It may be far more than small data is worth, and may grow during a job. No result may depend on it.
        """
        return self._parallelism

    def slots_now(self) -> int:
        """Return how many tasks can run at this moment, from 1 to `parallelism`. A cluster is asked on each call."""
        return self.parallelism

    def set_job_description(self, text: str | None) -> None:
        """Set what Spark's UI shows for the jobs that this thread starts from now on. None clears it.

        Spark Connect has no job descriptions, so there the text becomes a tag of the operations. Sail has no UI, and
        only remembers it. The session may be the user's: restore what `job_description` returned before.
        """
        self._thread_state.job_description = text

    def job_description(self) -> str | None:
        """Return this thread's job description. On classic Spark that includes one that the user has set."""
        return getattr(self._thread_state, "job_description", None)

    def sending_large_rows(self) -> AbstractContextManager[None]:
        """Return a context for jobs that send Python rows of any size, such as images or a user's lines of text.

        Outside it, the engine may limit a batch by its number of rows alone.
        """
        return nullcontext()

    def read_parquet(self, files: Sequence[Location], schema: pa.Schema | None = None) -> DataFrame:
        """Return a DataFrame of exactly these Parquet files.

        Args:
            files: One or more files that exist. Do not pass a folder or a glob pattern: each engine would silently
                skip or add files.
            schema: The columns that the caller needs. One that the files lack is filled with nulls. The result may
                have other columns too, or another order, so select by name.
        """
        from pyspark.sql import functions as F
        from pyspark.sql.pandas.types import from_arrow_type

        frame = self.spark.read.parquet(*self.reader_paths(files))
        missing = [item for item in schema or () if item.name not in frame.columns]
        nulls = {item.name: F.lit(None).cast(from_arrow_type(item.type)) for item in missing}
        return frame.withColumns(nulls) if nulls else frame

    def read_delta(self, table: Location, version: int) -> DataFrame | None:
        """Return one version of a Delta table, read by the engine's own Delta support.

        The result is None on Sail, whose Delta code is not safe to use, and on a Spark session without Delta. The
        caller must then read the table's data files itself.
        """
        return None

    def read_text(self, files: Sequence[Location]) -> DataFrame:
        """Return the lines of these plain or gzipped text files, in the column `value`.

        The order of the rows is undefined, and blank lines may be added or lost, so do not count lines by rows.
        """
        return self.spark.read.text(self.reader_paths(files))

    def from_arrow(self, table: pa.Table) -> DataFrame:
        """Return a DataFrame of an Arrow table that the driver holds in memory."""
        return cast("DataFrame", to_frame(self.spark, table))

    @abstractmethod
    def reader_paths(self, files: Sequence[Location]) -> list[str]:
        """Return the paths that make `spark.read` read exactly these files, for a caller that sets up its own reader.

        A local file whose name the engine would skip is read through a temporary link. A remote one raises
        `InputError`.
        """


def usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def environment(values: Mapping[str, str | None]) -> Iterator[None]:
    """Set environment variables for the length of a `with` block. A value of None unsets the variable."""

    def apply(wanted: Mapping[str, str | None]) -> None:
        for name, value in wanted.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in values}
    apply(values)
    try:
        yield
    finally:
        apply(before)


def connect_mode(enabled: bool) -> dict[str, str | None]:
    """Return the environment that makes `pyspark.sql.functions` build Spark Connect columns, or JVM columns.

    PySpark decides this by the variable alone, whatever kind of session is in use.
    """
    return {"SPARK_CONNECT_MODE_ENABLED": "1" if enabled else None}


def stop_connect_session(spark: ConnectSession) -> None:
    """Stop a Spark Connect session for good, so that collecting it later does nothing.

    PySpark's finalizer closes the client again, which waits for a thread pool that all sessions share. The garbage
    collector can run it in the middle of another session's request, and the process then hangs.
    """
    spark.stop()
    spark.client.close = lambda: None  # type: ignore[method-assign]


def grpc_settings() -> dict[str, str | None]:
    """Return the environment that turns off gRPC's fork handlers, unless the user has set it.

    The handlers can abort a child process, such as Spark's JVM. gRPC reads the variable when it opens its first
    channel.
    """
    return {"GRPC_ENABLE_FORK_SUPPORT": os.environ.get("GRPC_ENABLE_FORK_SUPPORT", "0")}
