"""Writes `--result-file` where Arrow cannot be imported, as after an install that has broken a platform's packages."""

import os
import re
from pathlib import Path
from typing import Any

from pope_spark.errors import InputError


def has_arrow() -> bool:
    try:
        import pyarrow.fs  # noqa: F401
    except Exception:  # a library that was built for another NumPy fails in many ways
        return False
    return True


def write_text(path: str, text: str) -> None:
    """Write to a local path, or under `spark-submit` to any URL that Hadoop can open."""
    if not re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", path):
        file = Path(path).expanduser()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
        return
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        raise InputError("it takes pyarrow or spark-submit.")
    from pyspark import SparkConf, SparkContext

    SparkContext._ensure_initialized()
    apache: Any = SparkContext._jvm.org.apache  # type: ignore[union-attr]
    settings = apache.spark.deploy.SparkHadoopUtil.get().newConfiguration(SparkConf()._jconf)
    hadoop_path = apache.hadoop.fs.Path(re.sub(r"^s3:", "s3a:", path))
    stream = hadoop_path.getFileSystem(settings).create(hadoop_path, True)
    try:
        stream.write(text.encode())
    finally:
        stream.close()
