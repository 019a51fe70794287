"""Sail as an engine: a Spark Connect server, written in Rust, that runs inside this process and needs no Java.

Sail is only given plain files to read and write. Its own Delta code writes to the wrong folder when a path has special
characters, and lets two racing commits both succeed.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, cast

from pope_spark.engines import jvm
from pope_spark.engines.engine import (
    Engine,
    connect_mode,
    environment,
    grpc_settings,
    stop_connect_session,
    usable_cores,
)
from pope_spark.engines.file_names import with_readable_name
from pope_spark.engines.port_guard import close_listener
from pope_spark.errors import InputError, PopeSparkError
from pope_spark.extras import install_hint
from pope_spark.files.location import Location
from pope_spark.files.schemes import SCHEMES
from pope_spark.progress import log

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


OPEN_PORT = (
    "On this system Sail's port cannot be closed, so any user of the machine could run code as you. "
    "Use --engine spark, which needs Java, or give --engine sail if the machine is yours alone."
)
_ENGINE_MARKER = "pope_spark.engine"
#: Sail ends a session that has been idle for this long. Its default is shorter than the driver may work alone.
_IDLE_SECONDS = 365 * 86_400


class Sail(Engine):
    name = "sail"
    max_shuffle_rows = 4_000_000

    def __init__(self, spark: SparkSession, is_local: bool, parallelism: int | None = None) -> None:
        super().__init__(spark, parallelism or usable_cores(), is_local)
        self.max_tasks = min(self.parallelism, usable_cores())

    def read_text(self, files: Sequence[Location]) -> DataFrame:
        # Sail assumes that all the files of one read have the same compression.
        gzipped = [file for file in files if file.has_gzip_name]
        if gzipped and len(gzipped) < len(files):
            plain = [file for file in files if not file.has_gzip_name]
            return super().read_text(plain).unionByName(super().read_text(gzipped))
        return super().read_text(files)

    def reader_paths(self, files: Sequence[Location]) -> list[str]:
        for file in files:
            # Sail reads a missing file as an empty one.
            if file.listed_size is None and not file.exists():
                raise InputError(f"{file}: no such file.")
        return [with_readable_name(file, allow_colons=True).uri for file in files]


@contextmanager
def start(parallelism: int | None, was_asked_for: bool) -> Iterator[Engine]:
    """Start a Sail server on loopback, yield an engine on it, and stop it afterwards.

    Where its port cannot be closed to other processes, the job goes on only if Sail `was_asked_for` by name.
    """
    try:
        from pysail.spark import SparkConnectServer
    except ImportError as error:
        # The extra `sail` would put `pyspark-client` over a whole PySpark.
        hint = install_hint("sail" if jvm.is_client_only() else "local")
        raise PopeSparkError(f"Sail is not installed. {hint}") from error
    from pyspark.sql.connect.client import DefaultChannelBuilder
    from pyspark.sql.connect.session import SparkSession as ConnectSession

    with environment(_server_environment() | grpc_settings() | connect_mode(True)), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pyspark")
        # Sail has no authentication, so it listens on loopback alone, and only until this client has connected.
        server = SparkConnectServer("127.0.0.1", 0)
        server.start()
        try:
            port = server.listening_address[1]
            channel = DefaultChannelBuilder(f"sc://127.0.0.1:{port}")
            channel.setChannelOption("grpc.enable_http_proxy", 0)  # a proxy in the environment would hang the client
            channel.setChannelOption("grpc.client_idle_timeout_ms", 2**31 - 1)  # it could not reconnect
            session = ConnectSession(channel)
            session.client.set_retry_policies([])  # Sail stops on Ctrl-C, and the client would wait ten minutes for it
            spark = cast("SparkSession", session)
            try:
                spark.conf.set(_ENGINE_MARKER, "sail")
                if close_listener(("127.0.0.1", port)):
                    log.info("Engine: Sail, inside this process")
                elif was_asked_for:
                    log.warning("Until this job ends, any user of this machine can run code as you on port %d.", port)
                else:
                    raise InputError(OPEN_PORT)
                yield Sail(spark, is_local=True, parallelism=parallelism)
            finally:
                stop_connect_session(session)
        finally:
            server.stop()


@contextmanager
def use_session(spark: SparkSession, parallelism: int | None = None) -> Iterator[Engine]:
    """Yield an engine on an existing Sail session. It counts as local only if `start` created the session."""
    with environment(connect_mode(True)):
        yield Sail(spark, is_local=spark.conf.get(_ENGINE_MARKER, None) == "sail", parallelism=parallelism)


def is_sail_session(spark: SparkSession) -> bool:
    """Return whether the server behind a session is Sail.

    A session from `start` carries a marker. Any other is recognised by the operator names in a query plan.
    """
    if not type(spark).__module__.startswith("pyspark.sql.connect"):
        return False
    if spark.conf.get(_ENGINE_MARKER, None) == "sail":
        return True
    plan = spark.range(1)._explain_string()  # type: ignore[operator]
    return "Exec:" in plan


def _server_environment() -> dict[str, str | None]:
    defaults = {
        "RUST_LOG": "off",
        "GRPC_VERBOSITY": "NONE",
        "SAIL_EXECUTION__DEFAULT_PARALLELISM": str(usable_cores()),
        "SAIL_EXECUTION__BATCH_SIZE": "32768",
        "SAIL_SPARK__SESSION_TIMEOUT_SECS": str(_IDLE_SECONDS),
    }
    for scheme in SCHEMES:
        defaults |= scheme.object_store_options()
    return {name: os.environ.get(name, value) for name, value in defaults.items()}
