"""Chooses the engine for a command, from its options, the environment and any active session."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec
from typing import TYPE_CHECKING

from pope_spark.engines import apache_spark, jvm, sail, spark_session, spark_start
from pope_spark.engines.engine import Engine
from pope_spark.engines.port_guard import can_close_ports
from pope_spark.engines.spark_start import DeltaNeed
from pope_spark.errors import InputError, PopeSparkError
from pope_spark.external_errors import explained_failures
from pope_spark.extras import install_hint
from pope_spark.files.location import Location
from pope_spark.files.schemes import CATALOG, Scheme
from pope_spark.options.groups.engine import ENGINES, EngineOptions

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@contextmanager
def start_engine(options: EngineOptions, places: Iterable[Location] = (), delta: DeltaNeed = "yes") -> Iterator[Engine]:
    """Yield an engine, and stop it afterwards. A session that the caller owns keeps running, with its settings
    restored.

    An error that the engine raises inside the block is turned into a short `PopeSparkError`.

    Args:
        options: The user's choice of engine, master, Spark Connect server or session.
        places: Where the job reads and writes. Their URI schemes decide which JARs and settings Spark gets.
        delta: Whether the job needs Delta's JARs; see `DeltaNeed`.
    """
    schemes = {place.scheme for place in places}
    if options.needs_catalog:
        schemes, delta = schemes | {CATALOG}, "spark"
    with explained_failures(), _choose(options, schemes, delta) as started:
        yield started


def _choose(options: EngineOptions, schemes: Collection[Scheme], delta: DeltaNeed) -> AbstractContextManager[Engine]:
    engine, master, remote, spark = options.engine, options.master, options.remote, options.spark
    name = _engine_name(options)
    if name not in ENGINES:
        raise InputError(f"POPE_SPARK_ENGINE is {name!r}. Choose from {', '.join(ENGINES)}.")
    check_pyspark()

    if spark is None and name != "sail" and not (master or remote):
        spark = active_session()
        remote = os.environ.get("SPARK_REMOTE")
    if spark is not None:
        if engine == "sail" and not sail.is_sail_session(spark):
            raise InputError("--engine sail cannot use a Spark session or its DataFrames. Leave it out.")
        use_session = sail.use_session if sail.is_sail_session(spark) else spark_session.use_session
        return use_session(spark, options.parallelism)
    if remote:
        return spark_session.connect(remote, options.parallelism)
    if not master and (name == "sail" or (name == "auto" and _auto_takes_sail(delta))):
        return sail.start(options.parallelism, was_asked_for=name == "sail")
    return spark_start.start(options, schemes, delta)


def _auto_takes_sail(delta: DeltaNeed) -> bool:
    if delta == "spark" or not find_spec("pysail") or spark_start.is_spark_submit():
        return False
    if can_close_ports():
        return True
    try:
        jvm.check_classic_spark()
        jvm.check_java()
    except PopeSparkError as error:
        raise InputError(sail.OPEN_PORT) from error
    return False


def _engine_name(options: EngineOptions) -> str:
    return options.engine or os.environ.get("POPE_SPARK_ENGINE") or "auto"


def should_spark_open(location: Location, options: EngineOptions) -> bool:
    """Return whether Spark should open this location, and not this process.

    Spark may see other storage, and hold other credentials, than this process does.
    """
    name = _engine_name(options)
    spark = options.spark
    if spark is None and name != "sail" and not options.master:
        spark = active_session()
    if spark is not None:
        is_sail = sail.is_sail_session(spark)
        is_remote = apache_spark.is_connect(spark)
    else:
        is_sail = name == "sail" and not (options.master or options.remote)
        is_remote = bool(options.remote or os.environ.get("SPARK_REMOTE"))

    if is_sail:
        return location.scheme is CATALOG
    if location.scheme.needs_spark:
        return True
    if location.is_local and not is_remote:
        return False
    try:
        exists_here = location.exists()
    except (OSError, InputError):
        # This process cannot reach the storage. Spark may be able to.
        return is_spark_chosen(options)
    return is_remote and not exists_here


def is_spark_chosen(options: EngineOptions) -> bool:
    """Return whether the user has chosen Apache Spark in any way."""
    name = _engine_name(options)
    if options.master or options.remote:
        return True
    if spark := options.spark or (None if name == "sail" else active_session()):
        return not sail.is_sail_session(spark)
    return name == "spark" or (name != "sail" and ("SPARK_REMOTE" in os.environ or spark_start.is_spark_submit()))


def read_only_engine(spark: SparkSession) -> AbstractContextManager[Engine]:
    """Wrap the caller's session in an engine that only reads tables. Nothing is sent to the session or set on it."""
    return sail.use_session(spark) if sail.is_sail_session(spark) else nullcontext(apache_spark.ApacheSpark(spark, 1))


def active_session() -> SparkSession | None:
    """Return the caller's active session, or None. This does not import PySpark, which is slow to load."""
    if "pyspark.sql" not in sys.modules:
        return None
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession

    try:
        return SparkSession.active()
    except PySparkException:
        return None


def check_pyspark() -> None:
    if not find_spec("pyspark"):
        raise PopeSparkError(
            f"This command needs an engine, and PySpark is not installed. {install_hint('sail')}\n"
            "For Apache Spark, which needs Java, take the extra `local` in its place."
        )
    import pyspark

    spark_session.check_version(pyspark.__version__)
