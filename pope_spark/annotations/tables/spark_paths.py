"""Annotations at a path that only Spark can open."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pope_spark.annotations.tables.dataframes import SparkInput, delta_metadata
from pope_spark.engines.apache_spark import escape_globs
from pope_spark.engines.spark_files import files_frame, is_delta_path, list_files, quote_identifier, relative_path
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.rows.typed_rows import PARQUET_SUFFIXES
from pope_spark.files.schemes import CATALOG

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

#: Files other than Parquet come to the driver whole, each in one message.
_MAX_FILE_BYTES = 100 << 20


def through_spark(spark: SparkSession, location: Location, copies: Location) -> SparkInput | Location:
    """Open Delta or Parquet in place. Copy other files into the local folder `copies`, and return the copy's path."""
    if location.scheme is CATALOG:
        location.exists()  # raises an error that says what to pass instead
    if is_delta_path(spark, location):
        quoted_name = f"delta.{quote_identifier(location.hadoop_path)}"
        version, properties = delta_metadata(spark, quoted_name)
        partitions = spark.sql(f"DESCRIBE DETAIL {quoted_name}").collect()[0]["partitionColumns"]
        frame = spark.read.format("delta").option("versionAsOf", version).load(location.hadoop_path)
        return SparkInput(str(location), "delta", frame, properties, (f"Delta version {version}",), partitions)
    if not (files := list_files(spark, location)):
        raise InputError(f"{location}: Spark finds no file there. Check the path.")
    if not all(file.endswith(PARQUET_SUFFIXES) for file in files):
        return _copied(spark, location, copies)
    if len(files) > 1 and list_files(spark, location / ".hoodie"):
        raise InputError(f"{location} is a Hudi table. Pass it as a DataFrame, or name it with --input-table.")
    reader, path = spark.read.option("mergeSchema", True), escape_globs(location.hadoop_path)
    # Spark reads subfolders only if they are partitions, or under `recursiveFileLookup`, which ignores partitions.
    folders = {part for file in files for part in relative_path(location, file).split("/")[:-1]}
    is_nested = any("=" not in folder for folder in folders)
    frame = reader.option("recursiveFileLookup", is_nested).parquet(path)
    keys = () if is_nested else {folder.partition("=")[0] for folder in folders}
    return SparkInput(str(location), "parquet", frame, partitions=keys)


def _copied(spark: SparkSession, location: Location, copies: Location) -> Location:
    files, copy = files_frame(spark, location), copies / location.path.lstrip("/")
    for row in files.where(f"length > {_MAX_FILE_BYTES}").select("path").take(1):
        raise InputError(
            f"{row['path']} has over {_MAX_FILE_BYTES >> 20} MiB, and only Spark can open it.\n"
            "Store such annotations as Parquet or Delta, or read them with Spark and pass the DataFrame."
        )
    for row in files.select("path", "content").toLocalIterator():
        with (copy / relative_path(location, row["path"])).create() as file:
            file.write(row["content"])
    return copy
