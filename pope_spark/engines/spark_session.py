"""Running a job on a session of Apache Spark that exists: the caller's own, or one on a Spark Connect server."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from pope_spark.engines import package_zip
from pope_spark.engines.apache_spark import (
    BATCH_BYTES,
    NO_LIMIT,
    ApacheSpark,
    Cluster,
    ignore_if_refused,
    is_connect,
    session_settings,
    setting_of,
)
from pope_spark.engines.cluster_size import UNKNOWN_PARALLELISM, configured_parallelism
from pope_spark.engines.engine import Engine, connect_mode, environment, grpc_settings, stop_connect_session
from pope_spark.errors import InputError, PopeSparkError
from pope_spark.external_errors import cause_of, without_secrets
from pope_spark.progress import log

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


_INPUT_PARTITIONS = "spark.sql.files.minPartitionNum"
#: These are applied to any session for the length of a job.
_JOB_SETTINGS = {
    # With these on, a file that vanishes or is cut short would silently lose its rows.
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.execution.arrow.useLargeVarTypes": "false",
    # This avoids a sort by strategy before the probes are written.
    "spark.sql.maxConcurrentOutputFileWriters": "8",
    # Delta's VACUUM lists a table's folder in this many tasks, by default 10,000.
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "16",
}


def check_version(version: str) -> None:
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < (3, 5):
        raise PopeSparkError(f"pope-spark needs Apache Spark 3.5 or later, and this is {version}. Upgrade Spark.")


@contextmanager
def use_session(
    spark: SparkSession, parallelism: int | None = None, description: str = "in the session that is running"
) -> Iterator[Engine]:
    """Yield an engine on an existing session, send this package to its executors, and restore its settings after."""
    check_version(spark.version)
    log.info("Engine: Apache Spark %s, %s", spark.version, description)
    with environment(connect_mode(is_connect(spark))), session_settings(spark, _JOB_SETTINGS):
        with ignore_if_refused("sending pope-spark to its executors, so it must be installed there"):
            package_zip.ship_package(spark, is_connect(spark))
        engine = _sized_engine(spark, parallelism)
        if not engine.is_local:
            log.info("Planning for up to %d tasks at once (--parallelism)", engine.parallelism)
        settings = {} if setting_of(spark, BATCH_BYTES) else {BATCH_BYTES: NO_LIMIT}
        # Spark too splits its input by the cores that it has so far.
        if parallelism or not (engine.is_local or setting_of(spark, _INPUT_PARTITIONS)):
            settings[_INPUT_PARTITIONS] = str(engine.parallelism)
        with session_settings(spark, settings):
            yield engine


def _sized_engine(spark: SparkSession, parallelism: int | None) -> Engine:
    context = None
    with ignore_if_refused("sparkContext"):
        context = spark.sparkContext
    is_local = context is not None and is_local_master(context.master)
    if parallelism:
        return ApacheSpark(spark, parallelism, is_local)
    if context is None:
        return ApacheSpark(spark, configured_parallelism(partial(setting_of, spark)) or UNKNOWN_PARALLELISM)
    if is_local:
        return ApacheSpark(spark, context.defaultParallelism, is_local)
    return Cluster(spark, configured_parallelism(partial(setting_of, spark)) or 1)


@contextmanager
def connect(remote: str, parallelism: int | None = None) -> Iterator[Engine]:
    """Yield an engine on a new session of the Spark Connect server at `remote`, and close the session afterwards."""
    from pyspark.errors import PySparkException
    from pyspark.sql.connect.session import SparkSession as ConnectSession

    safe_address = without_secrets(remote)
    if not remote.startswith("sc://"):
        raise InputError(f"--remote (or SPARK_REMOTE) is {safe_address!r}. It must be like sc://host:15002.")
    with environment(connect_mode(True) | grpc_settings() | {"no_grpc_proxy": _no_proxy_hosts(), "SPARK_REMOTE": None}):
        # Unlike the builder, this neither replaces the caller's active session nor calls the server yet.
        spark = ConnectSession(remote)
        try:
            # The client's own policy waits over ten minutes for a server that is not there.
            _limit_retries(spark, 4)
            try:
                log.debug("The server runs Spark %s", spark.version)
            except PySparkException as error:
                raise PopeSparkError(f"No Spark Connect server answers at {safe_address}: {cause_of(error)}") from error
            _limit_retries(spark, 6)
            description = f"through Spark Connect at {safe_address}"
            with use_session(cast("SparkSession", spark), parallelism, description) as engine:
                yield engine
        finally:
            _limit_retries(spark, 0)
            stop_connect_session(spark)


def _limit_retries(spark: Any, max_retries: int) -> None:
    if hasattr(spark.client, "set_retry_policies"):
        from pyspark.sql.connect.client.retries import DefaultPolicy

        spark.client.set_retry_policies([DefaultPolicy(max_retries=max_retries)])
    else:  # PySpark 3.5
        spark.client._retry_policy["max_retries"] = max_retries


def is_local_master(master: str | None) -> bool:
    return master is None or master.partition("[")[0] == "local"


def _no_proxy_hosts() -> str:
    given = os.environ.get("no_grpc_proxy") or os.environ.get("no_proxy")  # noqa: SIM112 (gRPC reads lower case)
    return ",".join(filter(None, [given, "127.0.0.1", "localhost"]))
