"""From what the user passed as `--input` to records: on an engine, or as Arrow batches without one."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.discovery import Found, detect
from pope_spark.annotations.documents import document_source, parse_documents
from pope_spark.annotations.formats.csv_tables import CsvTable
from pope_spark.annotations.formats.json_tables import JsonArray, JsonLines
from pope_spark.annotations.formats.parquet import ParquetInput
from pope_spark.annotations.frames import catalog_source, delta_records, delta_source, frame_source
from pope_spark.annotations.open_images_source import open_images_records, open_images_source
from pope_spark.annotations.records import RECORD_SCHEMA, to_batches
from pope_spark.annotations.source import DOCUMENT_FORMATS, TABLE_FORMATS, ReadOptions, Source
from pope_spark.annotations.text_sources import text_source
from pope_spark.annotations.text_tables import Decoder, driver_batches
from pope_spark.errors import InputError
from pope_spark.files.location import Location, PathLike

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from pope_spark.storage.scratch import Scratch

_DECODERS: dict[str, Callable[[Sequence[Location], ReadOptions], Decoder]] = {
    "jsonl": JsonLines,
    "json": JsonArray,
    "csv": CsvTable,
    "tsv": CsvTable,
}
_OWN_COLUMNS = ("table", "dataframe", "parquet", "delta", *_DECODERS)
#: The formats in which an option has an effect. One that has none on any input is a mistake.
_APPLIES_TO = {
    "image_column": _OWN_COLUMNS,
    "objects_column": _OWN_COLUMNS,
    "absent_column": _OWN_COLUMNS,
    "min_area": (*DOCUMENT_FORMATS, "open-images"),
    "min_score": ("coco-results", "open-images"),
    "keep_difficult": ("voc",),
}


def open_sources(scratch: Scratch, inputs: Sequence[PathLike | DataFrame], options: ReadOptions) -> list[Source]:
    """A source for each input, in their order. All Open Images files make one, which comes last."""
    options.check()
    if bool(len(inputs)) == (options.input_table is not None):
        raise InputError("Give the annotations with either --input or --input-table.")
    if options.input_table is not None:
        _check_options_apply(["table"], options)
        return [catalog_source(scratch.engine.spark, options.input_table, options)]
    opened = [_found_or_frame(given, options) for given in inputs]
    _check_options_apply([item.format if isinstance(item, Found) else "dataframe" for item in opened], options)
    sources = []
    for number, item in enumerate(opened, start=1):
        if not isinstance(item, Found):
            name = "the DataFrame" if len(opened) == 1 else f"the DataFrame (input {number})"
            sources.append(frame_source(item, name, "dataframe", options))
        elif item.format != "open-images":
            source = _path_source(scratch, item, options)
            sources.append(replace(source, notes=source.notes + item.notes))
    if together := [item for item in opened if isinstance(item, Found) and item.format == "open-images"]:
        source = open_images_source(scratch, _open_images_files(together), options)
        sources.append(replace(source, notes=source.notes + tuple(note for item in together for note in item.notes)))
    return sources


def record_batches(paths: Sequence[PathLike | Location], options: ReadOptions) -> Iterator[pa.RecordBatch]:
    """The annotations in `RECORD_SCHEMA`, by name, without an engine. Ids and names are as `Source` describes."""
    options.check()
    if options.where is not None or options.input_table is not None:
        raise InputError("--where and --input-table need an engine. Run `ingest` first, and pass its table.")
    inputs = [detect(Location.parse(path), options) for path in paths]
    _check_options_apply([found.format for found in inputs], options)
    streams = [_path_batches(found, options) for found in inputs if found.format != "open-images"]
    if files := _open_images_files(inputs):
        streams.append(open_images_records(files, options))
    return map(_in_record_schema, chain.from_iterable(streams))


def _found_or_frame(given: PathLike | DataFrame, options: ReadOptions) -> Found | DataFrame:
    if isinstance(given, str | os.PathLike | Location):
        return detect(Location.parse(given), options)
    if not hasattr(given, "sparkSession"):
        raise InputError(f"An input is a path or a Spark DataFrame, not a {type(given).__name__}.")
    return given


def _open_images_files(inputs: Sequence[Found]) -> list[Location]:
    return [file for found in inputs if found.format == "open-images" for file in found.files]


def _check_options_apply(formats: Sequence[str], options: ReadOptions) -> None:
    for option, applies_to in _APPLIES_TO.items():
        if getattr(options, option) != getattr(ReadOptions, option) and not set(formats) & set(applies_to):
            flag = "--" + option.replace("_", "-")
            raise InputError(f"{flag} has no effect on {formats[0]} input. It is for: {', '.join(applies_to)}.")
    for format in formats:
        if options.where is not None and format not in (*TABLE_FORMATS, *_OWN_COLUMNS):
            raise InputError(f"--where filters a table's rows, and {format} has none. Run `ingest`, then filter that.")


def _path_source(scratch: Scratch, found: Found, options: ReadOptions) -> Source:
    if found.format == "parquet":
        return ParquetInput(found.location, found.files, options).source(scratch)
    if found.format == "delta":
        return delta_source(scratch, found.location, options)
    if found.format in _DECODERS:
        return text_source(scratch, str(found.location), found.format, *_decoder(found, options))
    return document_source(scratch, found, options)


def _path_batches(found: Found, options: ReadOptions) -> Iterator[pa.RecordBatch]:
    if found.format == "parquet":
        yield from ParquetInput(found.location, found.files, options).batches()
    elif found.format == "delta":
        yield from delta_records(found.location, options)
    elif found.format in _DECODERS:
        yield from driver_batches(*_decoder(found, options))
    else:
        for parsed in parse_documents(found, options):
            yield from to_batches(parsed.records, str(found.location))


def _decoder(found: Found, options: ReadOptions) -> tuple[Decoder, Sequence[Location]]:
    files = [file for file in found.files if file.size()] or found.files  # writers leave empty parts
    return _DECODERS[found.format](files, options), files


def _in_record_schema(batch: pa.RecordBatch) -> pa.RecordBatch:
    names = batch.schema.names
    if "problem" in names and batch.column("problem").null_count < len(batch):
        row = batch.filter(pc.is_valid(batch.column("problem"))).slice(0, 1).to_pylist()[0]
        raise InputError(f"Image {row['image']}: {row['problem']}.")
    columns = [
        batch.column(item.name) if item.name in names else pa.nulls(len(batch), item.type) for item in RECORD_SCHEMA
    ]
    return pa.record_batch(columns, schema=RECORD_SCHEMA)
