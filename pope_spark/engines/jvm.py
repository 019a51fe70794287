"""Checks Java, launches and stops Spark's JVM, and adds JARs to one that is already running."""

import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from pope_spark.errors import PopeSparkError
from pope_spark.extras import install_hint
from pope_spark.progress import log

_REMEDY = "Install Java 17 or 21 and point JAVA_HOME at it, or use --engine sail, which needs no Java."
#: Where the caller opened a gRPC channel before we could turn its fork handlers off, they abort one launch in ten.
_LAUNCH_ATTEMPTS = 4


def is_client_only() -> bool:
    """Return whether PySpark is the package `pyspark-client`, which can reach a server and cannot start Spark."""
    import pyspark

    return not hasattr(pyspark, "SparkContext")


def check_classic_spark() -> None:
    if is_client_only():
        raise PopeSparkError(f"This needs Apache Spark, and only its client is installed. {install_hint('local')}")


def java_command() -> str:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(str(Path(home, "bin", "java")) if home else "java")
    if not java:
        place = f"JAVA_HOME ({home}) holds none" if home else "there is none on PATH"
        raise PopeSparkError(f"Apache Spark needs Java, and {place}.\n{_REMEDY}")
    return java


def check_java() -> None:
    """Raise `PopeSparkError` unless a Java is installed that this version of Spark runs on."""
    import pyspark

    java = java_command()
    output = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
    found = re.search(r'version "(?:1\.)?(\d+)', output)
    if not found:
        raise PopeSparkError(f"{java} does not run: {output.strip()[:200]}\n{_REMEDY}")
    # Before 4.2, Spark's Hadoop calls a security API that Java 23 turned off.
    newest = 22 if pyspark.__version__.startswith(("3.", "4.0.", "4.1.")) else 25
    oldest = 8 if pyspark.__version__.startswith("3.") else 17
    if not oldest <= int(found[1]) <= newest:
        raise PopeSparkError(f"Spark {pyspark.__version__} does not run on Java {found[1]} ({java}).\n{_REMEDY}")


def is_running() -> bool:
    from pyspark import SparkContext

    return SparkContext._gateway is not None


@contextmanager
def launch(jars: Sequence[Path], configured: Mapping[str, str]) -> Iterator[None]:
    """Run a JVM with `jars` on its class path for the length of a `with` block.

    `configured` holds the user's Spark settings. The JVM's output goes to a temporary file, unless logging is at DEBUG.
    """
    from pyspark import SparkConf, SparkContext

    conf = SparkConf(loadDefaults=False).set("spark.ui.showConsoleProgress", "false")
    if jars:
        class_path = filter(None, [configured.get("spark.driver.extraClassPath"), *map(str, jars)])
        conf.set("spark.driver.extraClassPath", os.pathsep.join(class_path))
    if "SPARK_DRIVER_MEMORY" not in os.environ and "spark.driver.memory" not in configured:
        conf.set("spark.driver.memory", f"{_driver_gibibytes()}g")
    with tempfile.TemporaryFile() as jvm_output:
        _start_gateway(conf, jvm_output)
        gateway: Any = SparkContext._gateway
        try:
            yield
        finally:
            gateway.shutdown()
            SparkContext._gateway = SparkContext._jvm = None
            gateway.proc.stdin.close()  # the JVM's signal to exit
            try:
                gateway.proc.wait(timeout=10)
            except subprocess.TimeoutExpired:
                gateway.proc.kill()


def _start_gateway(conf: Any, jvm_output: IO[bytes]) -> None:
    from pyspark import SparkContext
    from pyspark.errors import PySparkRuntimeError

    for attempts_left in reversed(range(_LAUNCH_ATTEMPTS)):
        try:
            with _redirect_output(jvm_output):
                SparkContext._ensure_initialized(conf=conf)
            return
        except PySparkRuntimeError as error:
            if not attempts_left:
                raise PopeSparkError(f"Spark's JVM did not start. {_output_tail(jvm_output)}\n{_REMEDY}") from error
            jvm_output.seek(0)
            jvm_output.truncate()


def _output_tail(jvm_output: IO[bytes]) -> str:
    jvm_output.seek(0)
    lines = [line[:300] for line in jvm_output.read().decode(errors="replace").splitlines() if line[:1].strip()]
    return "\n  ".join(["Its output ended with:", *lines[-8:]]) if lines else "No output was captured."


def has_class(name: str) -> bool:
    """Return whether the running JVM can load a class."""
    return bool(_loader().getResource(name.replace(".", "/") + ".class"))


def load(jars: Sequence[Path]) -> None:
    """Add JARs to the running JVM's class loader, as `spark-submit --jars` would have.

    Under `spark-submit` the JVM starts before this package is imported. Setting `spark.jars.packages` or `spark.jars`
    after that adds nothing to the driver's class path, so only `addURL` can.
    """
    for jar in jars:
        _loader().addURL(attach().java.net.URL(jar.as_uri()))


def _loader() -> Any:
    return attach().java.lang.Thread.currentThread().getContextClassLoader()


def attach() -> Any:
    """Connect to the running JVM, and return Py4J's view of it."""
    from pyspark import SparkContext

    SparkContext._ensure_initialized()
    return SparkContext._jvm


@contextmanager
def _redirect_output(file: IO[bytes]) -> Iterator[None]:
    """Send standard output and error to `file`, so that a child process started in the block inherits it."""
    if log.isEnabledFor(logging.DEBUG):
        yield
        return
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        for stream in saved:
            os.dup2(file.fileno(), stream)
        yield
    finally:
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)


def _driver_gibibytes() -> int:
    """Choose the driver's heap size. Spark's default of 1 GiB is too little when it is also the only executor."""
    if not hasattr(os, "sysconf"):
        return 2
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2**30
    return max(2, min(machine // 4, 1 + (os.cpu_count() or 1)))
