"""Apache Spark with delta-spark: a session of our own, `spark-submit`'s, a Spark Connect server's or the caller's."""

from __future__ import annotations

import os
import re
import signal
import sys
import tempfile
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

import pyarrow as pa

from pope_spark.engines import jars, jvm, package_zip
from pope_spark.engines.engine import Engine, connect_mode, environment, grpc_settings, parquet_files, usable_cores
from pope_spark.engines.installation import configured_settings
from pope_spark.engines.odd_names import under_a_plain_name
from pope_spark.errors import InputError, PopeSparkError
from pope_spark.failures import NO_DELTA, cause_of, explained_failures, without_secrets
from pope_spark.files.location import Location
from pope_spark.files.schemes import LOCAL, Scheme
from pope_spark.options.kinds import PathLike
from pope_spark.progress import log

if TYPE_CHECKING:
    from pyspark import SparkConf
    from pyspark.sql import DataFrame, SparkSession


_DELTA_EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"
_JAR_SETTINGS = ("spark.jars", "spark.jars.packages")
#: A socket's whole path may have 104 bytes, and Spark's file names take the rest.
_LONGEST_SOCKET_FOLDER = 60
_DELTA_SETTINGS = {
    "spark.sql.extensions": _DELTA_EXTENSION,
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
#: Held for the length of a job, on any session.
_JOB_SETTINGS = {
    # With these on, a file that vanishes or is cut short would silently lose its rows.
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.execution.arrow.useLargeVarTypes": "false",
    # Spares the sort by strategy before the probes are written.
    "spark.sql.maxConcurrentOutputFileWriters": "8",
}
#: A job uses Delta's JARs for certain, only if a cluster's executors cannot reach the output, or not at all.
DeltaNeed = Literal["yes", "on a cluster", "no"]


class ApacheSpark(Engine):
    name = "spark"

    def read_parquet(self, files: Sequence[Location], schema: pa.Schema | None = None) -> DataFrame:
        """A schema spares the job that looks for one."""
        from pyspark.sql.pandas.types import from_arrow_schema

        reader = self.spark.read if schema is None else self.spark.read.schema(from_arrow_schema(schema))
        return reader.parquet(*self.paths_to_read(files))

    def read_delta(self, table: Location, version: int) -> DataFrame | None:
        try:
            frame = self.spark.read.format("delta").option("versionAsOf", version).load(table.hadoop_path)
            frame.schema  # noqa: B018 (Spark Connect looks a table up only when asked for something)
        except Exception as error:
            if not NO_DELTA.search(str(error)):
                raise
            return None
        return frame

    def paths_to_read(self, files: Sequence[Location]) -> list[str]:
        paths = [under_a_plain_name(file, reads_colons=False).hadoop_path for file in files]
        return [re.sub(r"[{}\[\]*?\\]", r"\\\g<0>", path) for path in paths]

    def write_parquet(self, frame: DataFrame, folder: Location) -> list[Location]:
        frame.write.parquet(folder.hadoop_path)
        return parquet_files(folder)


def submitted() -> bool:
    """Whether `spark-submit` started this process, and so a JVM is already up."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def check_version(version: str) -> None:
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < (3, 5):
        raise PopeSparkError(f"pope-spark needs Apache Spark 3.5 or later, and this is {version}. Upgrade Spark.")


@contextmanager
def borrow(spark: SparkSession, description: str = "the caller's session") -> Iterator[Engine]:
    from pyspark.errors import PySparkException

    is_connect = type(spark).__module__.startswith("pyspark.sql.connect")
    check_version(spark.version)
    log.info("Engine: Apache Spark %s, %s", spark.version, description)
    with ExitStack() as stack:
        stack.enter_context(environment(connect_mode(is_connect)))
        for key, value in _JOB_SETTINGS.items():
            try:
                before = spark.conf.get(key)
                spark.conf.set(key, value)
            except PySparkException:
                log.debug("This platform fixes %s", key)
            else:
                stack.callback(spark.conf.set, key, str(before))
        package_zip.ship_package(spark, is_connect)
        # Spark Connect does not tell the size of its cluster.
        cores = usable_cores() if is_connect else spark.sparkContext.defaultParallelism
        yield ApacheSpark(spark, cores, not is_connect and _is_local(spark.sparkContext.master))


@contextmanager
def connect(remote: str) -> Iterator[Engine]:
    from pyspark.errors import PySparkException
    from pyspark.sql.connect.client.retries import DefaultPolicy
    from pyspark.sql.connect.session import SparkSession as ConnectSession

    shown = without_secrets(remote)
    if not remote.startswith("sc://"):
        raise InputError(f"--remote (or SPARK_REMOTE) is {shown!r}. It must be like sc://host:15002.")
    with environment(connect_mode(True) | grpc_settings() | {"no_grpc_proxy": _bypassed_hosts(), "SPARK_REMOTE": None}):
        # Unlike the builder, this neither replaces the caller's active session nor calls the server yet.
        spark = ConnectSession(remote)
        try:
            # The client's own policy waits over ten minutes for a server that is not there.
            spark.client.set_retry_policies([DefaultPolicy(max_retries=4)])
            try:
                log.debug("The server runs Spark %s", spark.version)
            except PySparkException as error:
                raise PopeSparkError(f"No Spark Connect server answers at {shown}: {cause_of(error)}") from error
            spark.client.set_retry_policies([DefaultPolicy(max_retries=6)])
            with borrow(cast("SparkSession", spark), f"through Spark Connect at {shown}") as engine:
                yield engine
        finally:
            spark.client.set_retry_policies([])
            spark.stop()


@contextmanager
def start(
    master: str | None, delta_jars: PathLike | None, schemes: Collection[Scheme], delta: DeltaNeed
) -> Iterator[Engine]:
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    with ExitStack() as stack:
        stack.enter_context(environment(connect_mode(False) | {"SPARK_REMOTE": None}))
        if running := SparkContext._active_spark_context:  # a process has one at most, and this one is not ours to stop
            if master not in (None, running.master):
                raise InputError(f"Spark is already running here on {running.master}. Leave `master` out, or stop it.")
            yield stack.enter_context(borrow(SparkSession.builder.getOrCreate()))
            return
        added, has_delta = stack.enter_context(_prepared_jvm(master, delta_jars, schemes, delta))
        stack.enter_context(explained_failures())  # a Java error can be put into words only while its JVM lives

        conf = SparkConf()
        conf.setMaster(master or conf.get("spark.master") or "local[*]")
        is_local = _is_local(conf.get("spark.master"))
        defaults = (_DELTA_SETTINGS if has_delta else {}) | dict(
            item for scheme in schemes for item in scheme.spark_settings(is_local).items()
        )
        if is_local:
            defaults = defaults | _local_settings() | stack.enter_context(_worker_sockets())
        for key, value in defaults.items():
            conf.setIfMissing(key, value)
        if has_delta and "Delta" not in str(conf.get("spark.sql.extensions")):
            _extend(conf, "spark.sql.extensions", [_DELTA_EXTENSION])
        _extend(conf, "spark.jars", [] if is_local else [jar.as_uri() for jar in added])
        if submitted():
            conf.setIfMissing("spark.log.level", "ERROR")

        with _same_interrupt_handler():
            spark = SparkSession.builder.appName("pope-spark").config(conf=conf).getOrCreate()
        stack.callback(spark.stop)
        yield stack.enter_context(borrow(spark, f"master {conf.get('spark.master')}"))


@contextmanager
def _prepared_jvm(
    master: str | None, delta_jars: PathLike | None, schemes: Collection[Scheme], delta: DeltaNeed
) -> Iterator[tuple[list[Path], bool]]:
    """A JVM with Hadoop's modules for these schemes. Yields the JARs that it was given, and whether it has Delta."""
    from pyspark import SparkConf, __version__

    is_up = jvm.is_running() or submitted()
    if is_up:
        jvm.attach()
    else:
        jvm.check_java()
    configured = dict(SparkConf().getAll()) if is_up else configured_settings()
    is_local = _is_local(master or configured.get("spark.master"))
    # A local path is never a reason to fall back on Delta, but settings that name its classes need them.
    may_fall_back = delta == "on a cluster" and not is_local and any(scheme is not LOCAL for scheme in schemes)
    with_delta = (
        delta == "yes" or may_fall_back or any("delta" in configured.get(key, "").lower() for key in _DELTA_SETTINGS)
    )
    needed = dict(scheme.hadoop_module for scheme in schemes if scheme.hadoop_module)
    needed = {jars.DELTA: _DELTA_EXTENSION} | needed if with_delta else needed
    named = " ".join([os.environ.get("PYSPARK_SUBMIT_ARGS", ""), *(configured.get(key, "") for key in _JAR_SETTINGS)])
    lacking = [
        module for module, java_class in needed.items() if not (jvm.has_class(java_class) if is_up else module in named)
    ]
    folder = delta_jars or os.environ.get("POPE_SPARK_DELTA_JARS")
    added = jars.find_or_fetch(__version__, folder, configured, lacking) if lacking else []
    if is_up:
        jvm.load(added)
        yield added, with_delta
        return
    local = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": os.environ.get("PYSPARK_PYTHON", sys.executable)}
    with environment(local if is_local else {}), jvm.launch(added, configured):
        yield added, with_delta


def _is_local(master: str | None) -> bool:
    return master is None or master.partition("[")[0] == "local"


@contextmanager
def _same_interrupt_handler() -> Iterator[None]:
    """PySpark's own handler calls the JVM in the middle of another call, and outlives its session."""
    before = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        if before is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, before)


def _extend(conf: SparkConf, key: str, values: Sequence[str]) -> None:
    if values:
        conf.set(key, ",".join(filter(None, [conf.get(key), *values])))


def _local_settings() -> dict[str, str]:
    return {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.authenticate": "true",
        "spark.sql.shuffle.partitions": str(4 * usable_cores()),
        "spark.databricks.delta.snapshotPartitions": "1",
    }


@contextmanager
def _worker_sockets() -> Iterator[dict[str, str]]:
    """Unix sockets between the JVM and Python (from Spark 4.1 on): loopback TCP can stall with both directions full.

    Spark does not authenticate on these, so they lie in a folder that only this user can enter.
    """
    with tempfile.TemporaryDirectory(prefix="ps-") as folder:
        is_usable = os.name == "posix" and len(os.fsencode(folder)) <= _LONGEST_SOCKET_FOLDER
        settings = {"enabled": "true", "dir": folder} if is_usable else {}
        yield {f"spark.python.unix.domain.socket.{key}": value for key, value in settings.items()}


def _bypassed_hosts() -> str:
    given = os.environ.get("no_grpc_proxy") or os.environ.get("no_proxy")  # noqa: SIM112 (gRPC reads lower case)
    return ",".join(filter(None, [given, "127.0.0.1", "localhost"]))
