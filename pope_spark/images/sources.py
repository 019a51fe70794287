"""The images that `detect` is given. The driver reads them, so executors need no access of their own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import pyarrow as pa

from pope_spark.engines.apache_spark import escape_globs
from pope_spark.engines.spark_files import is_delta_path, list_files, quote_identifier, relative_path
from pope_spark.errors import InputError
from pope_spark.execution.dataset import from_spark
from pope_spark.files.data_sets import DataSet, Part, packed_images
from pope_spark.files.folders import IMAGE_SUFFIXES, for_each, relative_parts, visible_files
from pope_spark.files.location import Location
from pope_spark.files.rows.memory_rows import is_spark_frame
from pope_spark.files.rows.table import FieldPath, ReadHints
from pope_spark.files.rows.typed_rows import TypedRows
from pope_spark.images.decoding import read_image_bytes
from pope_spark.progress import log
from pope_spark.rules.english import counted

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

#: An id, and the image's bytes if its row or its file has any.
ImageSource = tuple[str, bytes | None]
_AT_ONCE = 32


def images_to_detect(
    given: Any, image_column: str, by_row: bool, spark: SparkSession, should_spark_open: bool
) -> Iterator[ImageSource]:
    """Stream the images of `--images`.

    In a table, an image's id is in `image_column`, or with `by_row` is the number of its row.
    """
    if should_spark_open:
        location = Location.parse(given)
        files = [] if is_delta_path(spark, location) else list_files(spark, location)
        if images := sorted(uri for uri in files if Location.parse(unquote(uri)).suffix in IMAGE_SUFFIXES):
            return _through_spark(spark, {uri: relative_path(location, uri) for uri in images})
        given = spark.read.format("parquet" if files else "delta").load(location.hadoop_path)
    if data_set := _streamed(given) if is_spark_frame(given) else packed_images(given):
        data_set = replace(data_set, image_column=image_column, by_row=by_row)
        return _read(data_set.images(lambda _: True))
    folder = Location.parse(given)
    if not folder.is_dir():
        raise InputError(f"--images {folder} is no folder, and no Parquet or Delta table. Check the path.")
    named = {"/".join(relative_parts(file, folder)): file for file in visible_files(folder)}
    kept = sorted(image for image, file in named.items() if file.suffix in IMAGE_SUFFIXES)
    if others := sorted(named.keys() - set(kept)):
        log.info("Skipping %s without an image's extension, such as %s", counted(len(others), "file"), others[0])
    return _read((image, named[image]) for image in kept)


def _read(images: Iterator[tuple[str, bytes | Location | None]]) -> Iterator[ImageSource]:
    while some := list(islice(images, _AT_ONCE)):
        files = [each for _, each in some if isinstance(each, Location)]
        contents = dict(zip(files, for_each(_content, files), strict=True))
        yield from ((image, contents[each] if isinstance(each, Location) else each) for image, each in some)


def _content(file: Location) -> bytes | None:
    try:
        return read_image_bytes(file)
    except FileNotFoundError:
        return None


def _through_spark(spark: SparkSession, ids: dict[str, str]) -> Iterator[ImageSource]:
    uris = iter(ids)
    while some := {unquote(uri).rpartition(":")[2].lstrip("/"): uri for uri in islice(uris, 4 * _AT_ONCE)}:
        files = spark.read.format("binaryFile").load([escape_globs(unquote(uri)) for uri in some.values()])
        for row in files.select("path", "content").collect():
            yield ids[some[unquote(row["path"]).rpartition(":")[2].lstrip("/")]], bytes(row["content"])


def _streamed(frame: DataFrame) -> DataSet:
    schema, name = from_spark(frame).schema, "the DataFrame"

    def read(paths: list[FieldPath]) -> Iterator[pa.RecordBatch]:
        wanted = pa.schema(map(schema.field, sorted({path[0] for path in paths})))
        rows = frame.select(*map(quote_identifier, wanted.names)).toLocalIterator()
        while some := list(islice(rows, _AT_ONCE)):
            yield pa.RecordBatch.from_pylist([row.asDict(recursive=True) for row in some], wanted)

    return DataSet(name, [Part(TypedRows(name, ReadHints(()), "dataframe", schema, read))])
