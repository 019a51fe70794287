"""Lists, reads and removes files through Spark, for storage that this process cannot open."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa

from pope_spark.arrays.spark_bridge import to_arrow
from pope_spark.engines.apache_spark import escape_globs, ignore_if_refused
from pope_spark.errors import InputError
from pope_spark.external_errors import NO_DELTA, is_external
from pope_spark.files.location import Location

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

NO_TABLE = re.compile(r"PATH_NOT_FOUND|DELTA_\w*(NOT_FOUND|NOT_EXIST|MISSING|SCHEMA_NOT_SET)|is not a Delta table")
#: The driver holds about this many rows of a stream at a time.
_ROWS_PER_PART = 2_000_000


def quote_identifier(name: str) -> str:
    """Quote one part of a SQL identifier."""
    if "${" in name:  # Spark replaces variables before it looks at quotes
        raise InputError(f"Spark would take the ${{...}} in {name!r} for a variable. Choose another name.")
    return "`{}`".format(name.replace("`", "``"))


def quote_literal(text: str) -> str:
    """Quote a string for SQL, in such a way that Spark takes no `${...}` in it for a variable."""
    return "'{}'".format(re.sub(r"['\\]|(?<=\$)\{", r"\\\g<0>", text))


def files_frame(spark: SparkSession, location: Location) -> DataFrame:
    """Return a `binaryFile` DataFrame with a row for each file at or below `location`.

    Spark skips files and subfolders whose names start with `_` or `.`.
    """
    reader = spark.read.format("binaryFile").option("recursiveFileLookup", True)
    return reader.load(escape_globs(location.hadoop_path))


def list_files(spark: SparkSession, location: Location) -> list[str]:
    """Return the URIs of the files that `files_frame` finds, or an empty list if the location does not exist."""
    try:
        return files_frame(spark, location).inputFiles()
    except Exception as error:
        if not (is_external(error) and "PATH_NOT_FOUND" in str(error)):
            raise
        return []


def relative_path(location: Location, uri: str) -> str:
    """Return the path of `uri` relative to `location`."""
    return unquote(uri).partition(location.path)[2].strip("/")


def is_delta_path(spark: SparkSession, location: Location) -> bool:
    """Return whether Spark finds a Delta table at `location`. A session without Delta raises."""
    try:
        return bool(spark.read.format("delta").load(location.hadoop_path).columns)
    except Exception as error:
        if NO_DELTA.search(str(error)) or not NO_TABLE.search(str(error)):
            raise
        return False


def remove_folder(spark: SparkSession, folder: Location) -> None:
    """Delete a folder, and its parent if that is then empty.

    Spark Connect has no access to Hadoop's file system, so there the folder is only emptied, by overwriting it with no
    rows.
    """
    with ignore_if_refused("Hadoop's file system"):
        context = spark.sparkContext
        path = context._jvm.org.apache.hadoop.fs.Path(folder.hadoop_path)  # type: ignore[union-attr]
        system = path.getFileSystem(context._jsc.hadoopConfiguration())
        system.delete(path, True)
        if not len(system.listStatus(path.getParent())):
            system.delete(path.getParent(), False)
        return
    empty_writer = spark.range(0).selectExpr("id", "id AS part").write.partitionBy("part").mode("overwrite")
    options = {"partitionOverwriteMode": "static", "mapreduce.fileoutputcommitter.marksuccessfuljobs": "false"}
    empty_writer.options(**options).parquet(folder.hadoop_path)


def stream_batches(frame: DataFrame) -> Iterator[pa.RecordBatch]:
    """Yield a DataFrame's rows as Arrow batches, holding one partition at a time in the driver.

    PySpark's `toLocalIterator` yields single rows, which is slow, so the executors pack many batches into each row. The
    order of the rows is not kept.
    """

    # A nested function is pickled by value, so the executors do not need this package.
    def to_ipc_blobs(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        from itertools import islice

        batches, options = iter(batches), pa.ipc.IpcWriteOptions(compression="zstd")
        while chunk := list(islice(batches, 12)):
            rows, sink = pa.Table.from_batches(chunk).combine_chunks(), pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, rows.schema, options=options) as writer:
                writer.write_table(rows)
            yield pa.record_batch([pa.array([sink.getvalue().to_pybytes()])], ["rows"])

    parts = frame.count() // _ROWS_PER_PART
    if parts == 0:
        yield from to_arrow(frame).combine_chunks().to_batches(131_072)
        return
    blobs = frame.mapInArrow(to_ipc_blobs, "rows binary")  # type: ignore[arg-type]
    for row in blobs.repartition(parts + 1).toLocalIterator():
        yield from pa.ipc.open_stream(pa.py_buffer(row[0]))
