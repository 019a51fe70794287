"""Writes one small text file through Spark, for storage that this process cannot open."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any

from pope_spark.engines import apache_spark, jvm, spark_session, spark_start
from pope_spark.engines.choice import active_session, check_pyspark
from pope_spark.engines.spark_files import list_files, relative_path
from pope_spark.errors import InputError
from pope_spark.external_errors import explained_failures
from pope_spark.files.location import Location
from pope_spark.options.groups.engine import EngineOptions

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_PART_FILE = re.compile(r"part-00000-[^/]*\.txt")


def write_line(file: Location, line: str, options: EngineOptions) -> None:
    """Replace `file` by one line of text.

    Classic Spark does this on the driver, and starts no executor for it. Spark Connect can write only folders, so there
    `file` becomes a folder with one text file.
    """
    check_pyspark()
    spark = None if options.master or options.remote else active_session()
    remote = None if options.master else options.remote or os.environ.get("SPARK_REMOTE")
    with explained_failures():
        if spark is not None and apache_spark.is_connect(spark):
            _write_folder(spark, file, line)
        elif spark is not None:
            _write_file(spark.sparkContext._jsc.hadoopConfiguration(), file, line)
        elif remote:
            with spark_session.connect(remote) as engine:
                _write_folder(engine.spark, file, line)
        else:
            with spark_start.hadoop_settings(file.scheme, options) as settings:
                _write_file(settings, file, line)


def _write_file(hadoop_settings: Any, file: Location, line: str) -> None:
    path = jvm.attach().org.apache.hadoop.fs.Path(file.hadoop_path)
    stream = path.getFileSystem(hadoop_settings).create(path, True)
    try:
        stream.write(f"{line}\n".encode())
    finally:
        stream.close()


def _write_folder(spark: SparkSession, folder: Location, line: str) -> None:
    # Overwriting deletes everything at the path, so it may hold only an earlier result.
    names = [relative_path(folder, uri) for uri in list_files(spark, folder)]
    if len(names) > 1 or any(name and not _PART_FILE.fullmatch(name) for name in names):
        raise InputError(f"{folder} is a folder that holds other files.")
    spark.createDataFrame([(line,)], "value string").coalesce(1).write.mode("overwrite").text(folder.hadoop_path)
