"""Apache Spark with delta-spark: a session of our own, `spark-submit`'s, a Spark Connect server's or the caller's."""

from __future__ import annotations

import logging
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pope_spark.engines import jars, jvm, shipping
from pope_spark.engines.base import Engine, connect_mode, environment, parquet_files, usable_cores
from pope_spark.engines.failures import without_secrets
from pope_spark.errors import PopeSparkError
from pope_spark.files.location import Location, PathLike, s3_endpoint, s3_region

if TYPE_CHECKING:
    from pyspark import SparkConf
    from pyspark.sql import DataFrame, SparkSession

log = logging.getLogger(__name__)

_DELTA_EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"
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


class ApacheSpark(Engine):
    name = "spark"

    @cached_property
    def _links(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="pope-spark-")

    def paths_to_read(self, files: Sequence[Location]) -> list[str]:
        return [re.sub(r"[{}\[\]*?\\]", r"\\\g<0>", hadoop_path(self._visible(file))) for file in files]

    def write_parquet(self, frame: DataFrame, folder: Location) -> list[Location]:
        frame.write.parquet(hadoop_path(folder))
        return parquet_files(folder)

    def _visible(self, file: Location) -> Location:
        """Spark silently skips names that start with `_` or `.`, and Hadoop fails on a colon."""
        if not re.search(r"^[_.]|:", file.name):
            return file
        if not file.is_local:
            raise PopeSparkError(f"{file}: Spark cannot read a file with this name. Rename it.")
        link = Path(tempfile.mkdtemp(dir=self._links.name), "input" + file.name.replace(":", "-"))
        link.symlink_to(file.path)
        return Location.parse(link)


def hadoop_path(location: Location) -> str:
    return re.sub(r"^s3:", "s3a:", location.root or "file://") + location.path


def submitted() -> bool:
    """Whether `spark-submit` started this process, and so a JVM is already up."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def check_version(version: str) -> None:
    if int(version.partition(".")[0]) < 4:
        raise PopeSparkError(f"pope-spark needs Apache Spark 4.0 or later, and this is {version}. Upgrade Spark.")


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
        shipping.ship_package(spark, is_connect)
        # Spark Connect does not tell the size of its cluster.
        cores = usable_cores() if is_connect else spark.sparkContext.defaultParallelism
        yield ApacheSpark(spark, cores)


@contextmanager
def connect(remote: str) -> Iterator[Engine]:
    from pyspark.sql import SparkSession

    with environment(connect_mode(True) | {"no_grpc_proxy": _bypassed_hosts()}):
        spark = SparkSession.builder.remote(remote).create()
        try:
            # The client's own policy waits over ten minutes for a server that is not there.
            from pyspark.sql.connect.client.retries import DefaultPolicy

            spark.client.set_retry_policies([DefaultPolicy(max_retries=6)])
            with borrow(spark, f"through Spark Connect at {without_secrets(remote)}") as engine:
                yield engine
        finally:
            spark.stop()


@contextmanager
def start(master: str | None, delta_jars: PathLike | None, uses_s3: bool) -> Iterator[Engine]:
    import pyspark
    from pyspark import SparkConf
    from pyspark.sql import SparkSession

    def needed_jars(s3: bool) -> list[Path]:
        return jars.find_or_fetch(pyspark.__version__, delta_jars or os.environ.get("POPE_SPARK_DELTA_JARS"), s3)

    with ExitStack() as stack:
        stack.enter_context(environment(connect_mode(False) | {"SPARK_REMOTE": None}))
        is_local = master is None or master.startswith("local")
        if is_local and not submitted():
            python = os.environ.get("PYSPARK_PYTHON", sys.executable)
            stack.enter_context(environment({"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": python}))
        if jvm.is_running() or submitted():
            added = jvm.join(lambda: needed_jars(uses_s3))
        else:
            jvm.check_java()
            added = needed_jars(uses_s3)
            stack.enter_context(jvm.launch(added))

        conf = SparkConf()
        conf.setMaster(master or conf.get("spark.master") or "local[*]")
        is_local = str(conf.get("spark.master")).startswith("local")
        defaults = _DELTA_SETTINGS | _s3_settings() | (_local_settings() if is_local else {})
        for key, value in defaults.items():
            conf.setIfMissing(key, value)
        _extend(
            conf, "spark.sql.extensions", [] if "Delta" in str(conf.get("spark.sql.extensions")) else [_DELTA_EXTENSION]
        )
        _extend(conf, "spark.jars", [] if is_local else [jar.as_uri() for jar in added])

        spark = SparkSession.builder.appName("pope-spark").config(conf=conf).getOrCreate()
        stack.callback(spark.stop)
        if submitted():
            spark.sparkContext.setLogLevel(conf.get("spark.log.level") or "ERROR")
        yield stack.enter_context(borrow(spark, f"master {conf.get('spark.master')}"))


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


def _s3_settings() -> dict[str, str]:
    """Hadoop does not read the endpoint variables. Credentials stay out of Spark's settings, which are logged."""
    settings = {"aws.credentials.provider": "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"}
    if region := s3_region():
        settings["endpoint.region"] = region
    if endpoint := s3_endpoint():
        settings |= {"endpoint": endpoint, "path.style.access": "true", "endpoint.region": region or "us-east-1"}
    # Hadoop's defaults retry a dead store for many minutes.
    settings |= {"retry.limit": "3", "attempts.maximum": "3"}
    return {f"spark.hadoop.fs.s3a.{key}": value for key, value in settings.items()}


def _bypassed_hosts() -> str:
    given = os.environ.get("no_grpc_proxy") or os.environ.get("no_proxy")  # noqa: SIM112 (gRPC reads lower case)
    return ",".join(filter(None, [given, "127.0.0.1", "localhost"]))
