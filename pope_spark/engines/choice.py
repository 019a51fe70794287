"""Which engine a command gets."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec
from typing import TYPE_CHECKING

from pope_spark.engines import apache_spark, sail
from pope_spark.engines.engine import Engine
from pope_spark.errors import InputError, PopeSparkError
from pope_spark.failures import explained_failures
from pope_spark.files.location import PathLike

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

ENGINES = ("auto", "spark", "sail")
_LOCAL_MASTER = re.compile(r"local(\[(\*|\d+)(\s*,\s*\d+)?\])?")


@contextmanager
def start_engine(
    engine: str | None = None,
    master: str | None = None,
    remote: str | None = None,
    delta_jars: PathLike | None = None,
    spark: SparkSession | None = None,
    uses_s3: bool = False,
) -> Iterator[Engine]:
    """Start an engine and stop it afterwards. A session that the caller owns is borrowed, and left as it was."""
    with explained_failures(), _choose(engine, master, remote, delta_jars, spark, uses_s3) as started:
        yield started


def _choose(
    engine: str | None,
    master: str | None,
    remote: str | None,
    delta_jars: PathLike | None,
    spark: SparkSession | None,
    uses_s3: bool,
) -> AbstractContextManager[Engine]:
    name = engine or os.environ.get("POPE_SPARK_ENGINE") or "auto"
    if name not in ENGINES:
        raise InputError(f"--engine (or POPE_SPARK_ENGINE) is {name!r}. Choose from {', '.join(ENGINES)}.")
    # Spark's own complaint about this is one about a missing secret key.
    if master and re.match(r"local(?!-cluster)", master) and not _LOCAL_MASTER.fullmatch(master):
        raise InputError(f"--master is {master!r}. A local one is like local[4] or local[*].")
    if master and remote:
        raise InputError("Give --master or --remote, not both.")
    if engine == "sail" and (master or remote):
        raise InputError("--engine sail runs inside this process, so it takes no --master or --remote.")
    _check_pyspark()

    if spark is None and name != "sail" and not (master or remote):
        spark = active_session()
        remote = os.environ.get("SPARK_REMOTE")
    if spark is not None:
        if engine == "sail" and not sail.serves(spark):
            raise InputError("engine='sail' cannot use a Spark session or its DataFrames. Leave `engine` out.")
        return sail.borrow(spark) if sail.serves(spark) else apache_spark.borrow(spark)
    if remote:
        return apache_spark.connect(remote)
    if not master and (name == "sail" or (name == "auto" and find_spec("pysail") and not apache_spark.submitted())):
        return sail.start()
    return apache_spark.start(master, delta_jars, uses_s3)


def reader_for(spark: SparkSession) -> AbstractContextManager[Engine]:
    """The caller's session, only to read tables: nothing is shipped to it or set on it."""
    return sail.borrow(spark) if sail.serves(spark) else nullcontext(apache_spark.ApacheSpark(spark, 1))


def active_session() -> SparkSession | None:
    if "pyspark.sql" not in sys.modules:
        return None
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession

    try:
        return SparkSession.active()
    except PySparkException:
        return None


def _check_pyspark() -> None:
    if not find_spec("pyspark"):
        raise PopeSparkError(
            "This command needs an engine, and PySpark is not installed. "
            "Install pope-spark with the extra [local] for one machine, or [spark] for Apache Spark alone."
        )
    import pyspark

    apache_spark.check_version(pyspark.__version__)
