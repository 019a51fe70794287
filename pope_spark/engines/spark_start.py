"""Starting classic Spark: its JVM, JARs and settings, on its own or under `spark-submit`."""

from __future__ import annotations

import os
import signal
import sys
import tempfile
import threading
import weakref
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pope_spark.engines import jars, jvm
from pope_spark.engines.engine import Engine, connect_mode, environment, usable_cores
from pope_spark.engines.installation import configured_settings
from pope_spark.engines.spark_session import is_local_master, use_session
from pope_spark.errors import InputError, PopeSparkError
from pope_spark.external_errors import explained_failures
from pope_spark.files.schemes import LOCAL, Scheme
from pope_spark.options.groups.engine import EngineOptions
from pope_spark.progress import log

if TYPE_CHECKING:
    from pyspark import SparkConf, SparkContext


_DELTA_EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"
_QUIET = {"spark.log.level": "ERROR"}
#: How long a job waits for JARs that it may not need. A firewall can leave a download hanging for many minutes.
_SPARE_JARS_SECONDS = 60
_JAR_SETTINGS = ("spark.jars", "spark.jars.packages")
#: A socket's whole path may have 104 bytes, and Spark's file names take the rest.
_MAX_SOCKET_FOLDER_BYTES = 60
_DELTA_SETTINGS = {
    "spark.sql.extensions": _DELTA_EXTENSION,
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
#: Whether a job needs Delta's JARs:
#: - "spark": it does, so the engine `auto` means Apache Spark.
#: - "yes": it does if its engine is Apache Spark.
#: - "on a cluster": only as a fallback, in case Python on a cluster's executors cannot reach the output. The job
#:   goes on without them if they cannot be had.
#: - "no": it does not.
DeltaNeed = Literal["spark", "yes", "on a cluster", "no"]

#: The context that `yarn_application` holds, until `start` has configured it.
_unconfigured_contexts: weakref.WeakSet[SparkContext] = weakref.WeakSet()


def is_spark_submit() -> bool:
    """Return whether `spark-submit` started this process, in which case a JVM is already running."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


@contextmanager
def start(options: EngineOptions, schemes: Collection[Scheme], delta: DeltaNeed) -> Iterator[Engine]:
    """Start classic Spark with the JARs that `schemes` and `delta` call for, and stop it afterwards.

    The user's Spark settings win over the defaults here. If the caller has a SparkContext, it is used as it is.
    """
    jvm.check_classic_spark()
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    master = options.master
    with ExitStack() as stack:
        stack.enter_context(environment(connect_mode(False) | {"SPARK_REMOTE": None}))
        # A process has at most one SparkContext. Whoever started it also stops it.
        running = SparkContext._active_spark_context
        if running and master not in (None, running.master):
            raise InputError(f"Spark is already running here on {running.master}. Leave `master` out, or stop it.")
        if running and running not in _unconfigured_contexts:
            yield stack.enter_context(use_session(SparkSession.builder.getOrCreate(), options.parallelism))
            return
        added, has_delta = stack.enter_context(_prepared_jvm(options, schemes, delta))
        stack.enter_context(explained_failures())  # a Java error can be read only while its JVM is running

        # `_conf` is the context's own and not a copy. A session takes its extensions and its catalog only from there.
        conf = running._conf if running else SparkConf()
        conf.setMaster(master or conf.get("spark.master") or "local[*]")
        is_local = is_local_master(conf.get("spark.master"))
        defaults = dict(_DELTA_SETTINGS) if has_delta else {}
        for scheme in schemes:
            defaults |= scheme.spark_settings(is_local)
        if is_local:
            defaults |= _local_settings()
            defaults |= stack.enter_context(_worker_sockets())
        if is_spark_submit():
            defaults |= _QUIET
        for key, value in defaults.items():
            conf.setIfMissing(key, value)
        if not has_delta:
            _remove_delta_settings(conf)
        elif "Delta" not in str(conf.get("spark.sql.extensions")):
            _append_to_setting(conf, "spark.sql.extensions", [_DELTA_EXTENSION])
        if running:
            _update_context(running, added)
        elif not is_local:
            _append_to_setting(conf, "spark.jars", [jar.as_uri() for jar in added])

        with _preserve_interrupt_handler():
            spark = SparkSession.builder.appName("pope-spark").config(conf=conf).getOrCreate()
        if not running:
            stack.callback(spark.stop)
        yield stack.enter_context(use_session(spark, options.parallelism, f"on {conf.get('spark.master')}"))


@contextmanager
def yarn_application() -> Iterator[None]:
    """Under YARN's cluster deploy mode, hold one SparkContext for the whole block. Anywhere else, do nothing.

    YARN fails a driver that has not started a context within 100 seconds, or that ends without one, even if its work
    needs no executor. What a command needs of Spark is not known yet, so `start` configures the context later.
    """
    from pyspark import SparkConf, SparkContext

    if is_spark_submit():
        jvm.attach()
    conf = SparkConf()
    is_cluster_mode = (conf.get("spark.master"), conf.get("spark.submit.deployMode")) == ("yarn", "cluster")
    if not is_cluster_mode or SparkContext._active_spark_context:
        yield
        return
    for key, value in _QUIET.items():
        conf.setIfMissing(key, value)
    with explained_failures(), _preserve_interrupt_handler():
        context = SparkContext(appName="pope-spark", conf=conf)
    _unconfigured_contexts.add(context)
    try:
        yield
    finally:
        context.stop()


def _update_context(context: Any, added: Sequence[Path]) -> None:
    """Give a running context the JARs and the Hadoop settings that it would have taken at its start."""
    _unconfigured_contexts.remove(context)
    for jar in added:
        context._jsc.addJar(jar.as_uri())
    for key, value in context._conf.getAll():
        if key.startswith("spark.hadoop."):
            context._jsc.hadoopConfiguration().set(key.removeprefix("spark.hadoop."), value)


@contextmanager
def hadoop_settings(scheme: Scheme, options: EngineOptions) -> Iterator[Any]:
    """Yield the Hadoop `Configuration` that a job would open this kind of storage with. No SparkContext is started."""
    jvm.check_classic_spark()
    from pyspark import SparkConf

    with _prepared_jvm(options, [scheme], "no"), explained_failures():
        conf = SparkConf()
        for key, value in scheme.spark_settings(is_local_master(options.master or conf.get("spark.master"))).items():
            conf.setIfMissing(key, value)
        yield jvm.attach().org.apache.spark.deploy.SparkHadoopUtil.get().newConfiguration(conf._jconf)


@contextmanager
def _prepared_jvm(
    options: EngineOptions, schemes: Collection[Scheme], delta: DeltaNeed
) -> Iterator[tuple[list[Path], bool]]:
    """Launch a JVM, or attach to the running one, with Delta if needed and Hadoop's modules for `schemes`.

    Yields the JARs that were added, and whether the JVM has Delta.
    """
    from pyspark import SparkConf, __version__

    is_jvm_running = jvm.is_running() or is_spark_submit()
    if is_jvm_running:
        jvm.attach()
    else:
        jvm.check_java()
    configured = dict(SparkConf().getAll()) if is_jvm_running else configured_settings()
    is_local = is_local_master(options.master or configured.get("spark.master"))
    folder = options.delta_jars or os.environ.get("POPE_SPARK_DELTA_JARS")

    def jars_for(module: str, java_class: str, seconds: float | None = None) -> list[Path]:
        if is_jvm_running:
            is_there = jvm.has_class(java_class)
        else:
            jar_settings = [configured.get(key, "") for key in _JAR_SETTINGS]
            is_there = module in " ".join([os.environ.get("PYSPARK_SUBMIT_ARGS", ""), *jar_settings])
        return [] if is_there else jars.find_or_fetch(__version__, folder, configured, [module], seconds)

    added = [jar for scheme in schemes if scheme.hadoop_module for jar in jars_for(*scheme.hadoop_module)]
    # Falling back to delta-spark cannot help with a local path, which the executors' JVMs cannot reach either.
    may_fall_back = delta == "on a cluster" and not is_local and any(scheme is not LOCAL for scheme in schemes)
    with_delta = delta in ("spark", "yes")
    if with_delta:
        added += jars_for(jars.DELTA, _DELTA_EXTENSION)
    elif may_fall_back or any("delta" in configured.get(key, "").lower() for key in _DELTA_SETTINGS):
        try:
            added += jars_for(jars.DELTA, _DELTA_EXTENSION, _SPARE_JARS_SECONDS if may_fall_back else 0)
            with_delta = True
        except PopeSparkError as error:
            if may_fall_back:
                log.warning("Delta's JARs could not be fetched. The job goes on, and may not need them. %s", error)
    added = list(dict.fromkeys(added))

    if is_jvm_running:
        jvm.load(added)
        yield added, with_delta
        return
    local = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": os.environ.get("PYSPARK_PYTHON", sys.executable)}
    with environment(local if is_local else {}), jvm.launch(added, configured):
        yield added, with_delta


def _remove_delta_settings(conf: SparkConf) -> None:
    """Take Delta's classes out of the user's settings, since a session cannot start with them if it lacks the JARs."""
    for key, delta_class in _DELTA_SETTINGS.items():
        classes = [name.strip() for name in (conf.get(key) or "").split(",")]
        if delta_class in classes and not jvm.has_class(delta_class):
            conf._jconf.remove(key)  # type: ignore[union-attr]
            jvm.attach().java.lang.System.clearProperty(key)  # every new SparkConf is filled from these
            _append_to_setting(conf, key, [name for name in classes if name != delta_class])


@contextmanager
def _preserve_interrupt_handler() -> Iterator[None]:
    """Restore the Ctrl-C handler, which PySpark replaces when it starts a SparkContext.

    PySpark's handler calls the JVM in the middle of another call, and stays installed after its session has stopped.
    """
    before = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        if before is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, before)


def _append_to_setting(conf: SparkConf, key: str, values: Sequence[str]) -> None:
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
    """Yield the settings that connect the JVM to Python's workers by Unix sockets (from Spark 4.1 on).

    Loopback TCP can stall when both directions are full. Spark does not authenticate on Unix sockets, so they are in a
    folder that only this user can enter.
    """
    with tempfile.TemporaryDirectory(prefix="ps-") as folder:
        is_usable = os.name == "posix" and len(os.fsencode(folder)) <= _MAX_SOCKET_FOLDER_BYTES
        if is_usable:
            yield {"spark.python.unix.domain.socket.enabled": "true", "spark.python.unix.domain.socket.dir": folder}
        else:
            yield {}
