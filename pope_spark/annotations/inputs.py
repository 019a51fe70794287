"""Open the user's annotation inputs, either on an engine or as Arrow batches on the driver."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.discovery import discover
from pope_spark.annotations.formats.base import USER_TABLE_OPTIONS, DiscoveredInput, all_formats
from pope_spark.annotations.formats.hugging_face import data_set_batches, data_set_source, needs_this_reader
from pope_spark.annotations.records import RECORD_SCHEMA
from pope_spark.annotations.side_files.class_lists import class_source
from pope_spark.annotations.source import Source
from pope_spark.annotations.table_properties import with_ingested_properties
from pope_spark.annotations.tables.box_columns import NoBoxColumnsError
from pope_spark.annotations.tables.dataframes import catalog_source, frame_source
from pope_spark.annotations.tables.decoder import Tables
from pope_spark.annotations.tables.detections import DETECTION_OPTIONS, SURE, are_detections
from pope_spark.annotations.tables.separators import split_names, split_names_in_batch
from pope_spark.annotations.tables.spark_paths import SparkInput
from pope_spark.annotations.tables.table_source import table_source
from pope_spark.annotations.tables.user_tables import user_table_hints, user_tables
from pope_spark.errors import InputError
from pope_spark.files.data_sets import DataSet, data_set_in_memory
from pope_spark.files.location import Location, is_path
from pope_spark.files.rows.memory_rows import is_hugging_face, is_spark_frame
from pope_spark.files.rows.sources import open_rows
from pope_spark.options.declaration import flag
from pope_spark.options.groups.reading import FileOptions, Reading, ReadOptions

if TYPE_CHECKING:
    from pope_spark.execution.context import ExecutionContext


def reading_options(
    options: FileOptions, wanted: Collection[str] = (), named: Mapping[str, str] | None = None, kept: Sequence[str] = ()
) -> ReadOptions:
    """Extract and validate the reading options, in a form that can be stored and reused from another folder.

    `wanted` names the `EXTRA_FIELDS` that the readers are to add to their records. `named` maps `part` or `split_key`
    to the input's column that supplies it, which makes it wanted. `kept` names the input's columns to carry along.
    """
    read = replace(
        options.part(Reading),
        extra_columns=frozenset([*wanted, *(named or ())]),
        named_columns=tuple(sorted((named or {}).items())),
        kept_columns=tuple(dict.fromkeys(kept)),
    )
    if read.unsure_score is not None and read.unsure_score > (SURE if read.min_score is None else read.min_score):
        raise InputError(f"--unsure-score is {read.unsure_score}, but it must lie between 0 and --min-score.")
    categories = class_source(read.categories)
    return replace(read, categories=str(categories) if isinstance(categories, Location) else categories)


def open_sources(execution: ExecutionContext, inputs: Sequence[Any], options: ReadOptions) -> list[Source]:
    """Open each input as a `Source`.

    An input is a path, a `SparkInput`, a DataFrame, or a table or Hugging Face data set in memory. The order is kept,
    except that the inputs of a format with `joins_inputs` become one source, which comes last. `--input-table` takes
    the place of `inputs`. Raises InputError for a reading option that has no effect on any input.
    """
    if options.input_table is not None:
        source = catalog_source(execution.engine.spark, options.input_table, options)
        _check_options_apply(
            {"dataframe": DETECTION_OPTIONS if source.format == "detections" else USER_TABLE_OPTIONS}, options
        )
        return [_split_names(source, options)]
    items = _discover_all(inputs, options)
    sources, without_boxes = [], []
    for name, item in items:
        try:
            sources.append(_open_source(execution, name, item, options))
        except NoBoxColumnsError as error:
            # One `--box-format` serves all inputs, so it is a mistake only if none of them has boxes.
            without_boxes.append(error)
            source = _open_source(execution, name, item, replace(options, box_format=None))
            sources.append(replace(source, notes=(*source.notes, "it has no columns for --box-format")))
    if without_boxes and not any("instances" in source.records.schema.names for source in sources):
        raise without_boxes[0]
    return [
        _split_names(each, options) if _is_table(item) else each for each, (_, item) in zip(sources, items, strict=True)
    ]


def _open_source(execution: ExecutionContext, name: str, item: Any, options: ReadOptions) -> Source:
    if isinstance(item, DiscoveredInput):
        source = item.format.source(execution, item, options)
        return replace(source, notes=source.notes + item.notes)
    if isinstance(item, SparkInput):
        source = with_ingested_properties(frame_source(item.frame, item.name, item.format, options), item.properties)
        return replace(source, notes=item.notes + source.notes)
    if isinstance(item, DataSet):
        return data_set_source(execution, item, options)
    if is_spark_frame(item):
        return frame_source(item, name, "dataframe", options)
    return table_source(execution, name, "dataframe", _memory_tables(item, name, options))


def record_batches(inputs: Sequence[Any], options: ReadOptions) -> Iterator[pa.RecordBatch]:
    """Read the inputs on the driver, without an engine, as batches of `RECORD_SCHEMA`.

    The lists hold names, never class ids, and are otherwise as `Source` describes. A bad row raises InputError.
    """
    for batch, is_table in _driver_batches(inputs, options):
        yield split_names_in_batch(_in_record_schema(batch), options.separator if is_table else None)


def instances_in(inputs: Sequence[Any], options: FileOptions) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield (image id, instance) for each instance that has a box."""
    for batch, _ in _driver_batches(inputs, reading_options(options, ["instances"])):
        for row in batch.select(["image", "instances"]).to_pylist():
            yield from ((row["image"], each) for each in row["instances"] or () if each["left"] is not None)


def image_sizes_in(inputs: Sequence[Any], options: FileOptions) -> Iterator[tuple[str, list[float]]]:
    """Yield (image id, [width, height]) for each record whose boxes come with the size of their image in pixels."""
    for batch, _ in _driver_batches(inputs, reading_options(options, ["instances", "size"])):
        if "size" in batch.schema.names:
            rows = batch.select(["image", "size"]).to_pylist()
            yield from ((row["image"], row["size"]) for row in rows if row["size"] and min(row["size"]) > 0)


def _driver_batches(inputs: Sequence[Any], options: ReadOptions) -> Iterator[tuple[pa.RecordBatch, bool]]:
    """Yield each batch, and whether it comes from a user table, to which `--separator` applies."""
    for name, item in _discover_all(inputs, options):
        if isinstance(item, DiscoveredInput):
            batches = item.format.batches(item, options)
        elif isinstance(item, DataSet):
            batches = data_set_batches(item, options)
        else:
            batches = _memory_tables(item, name, options).batches()
        yield from ((batch, _is_table(item)) for batch in batches)


def _is_table(item: Any) -> bool:
    return not isinstance(item, DiscoveredInput) or "separator" in item.format.options


def _split_names(source: Source, options: ReadOptions) -> Source:
    return replace(source, records=split_names(source.records, options.separator))


def _memory_tables(item: Any, name: str, options: ReadOptions) -> Tables:
    return user_tables([open_rows(item, user_table_hints(options), name)], options)


def _discover_all(inputs: Sequence[Any], options: ReadOptions) -> list[tuple[str, Any]]:
    """Return (name for messages, input) pairs, with paths resolved to a `DiscoveredInput`.

    The inputs of a format with `joins_inputs` are merged into one, which comes last.
    """
    items = [
        discover(Location.parse(given), options) if is_path(given) else _wrap_in_memory(given, options)
        for given in inputs
    ]
    discovered = [item for item in items if isinstance(item, DiscoveredInput)]
    formats = [item.format for item in discovered] + [
        all_formats()[name] for item in items if (name := _format_of(item))
    ]
    has_frames = len(formats) < len(items) or not items
    options_by_format = {format.name: format.options for format in formats}
    _check_options_apply(options_by_format | ({"dataframe": USER_TABLE_OPTIONS} if has_frames else {}), options)
    for format in dict.fromkeys(item.format for item in discovered if item.format.joins_inputs):
        parts = [item for item in discovered if item.format is format]
        files, notes = [file for part in parts for file in part.files], [note for part in parts for note in part.notes]
        items = [item for item in items if all(item is not part for part in parts)]
        items.append(DiscoveredInput(format, parts[0].location, files, tuple(notes)))
    if len(inputs) > 1:
        return [(f"the DataFrame (input {number})", item) for number, item in enumerate(items, start=1)]
    return [("the DataFrame", item) for item in items]


def _wrap_in_memory(given: Any, options: ReadOptions) -> Any:
    """Wrap a Hugging Face data set that is not a plain table in a `DataSet`. Return anything else unchanged."""
    if not is_hugging_face(given):
        return given
    data_set = data_set_in_memory(given, "the data set", user_table_hints(options))
    return data_set if isinstance(given, Mapping) or needs_this_reader(data_set.parts[0].rows, options) else given


def _format_of(item: Any) -> str | None:
    """Return the format of an input that is not a path, or None if it is a plain user table."""
    frame = item.frame if isinstance(item, SparkInput) else item
    if is_spark_frame(frame) and are_detections(frame.columns):
        return "detections"
    return "huggingface" if isinstance(item, DataSet) else None


def _check_options_apply(options_by_format: Mapping[str, Collection[str]], options: ReadOptions) -> None:
    for name in options.changed(ReadOptions):
        supporting = [format.name for format in all_formats().values() if name in format.options]
        ignoring = [format for format, supported in options_by_format.items() if name not in supported]
        if name == "where" and ignoring:
            raise InputError(
                f"--where filters a table's rows, and {ignoring[0]} has none. Run `ingest`, then filter that."
            )
        if supporting and len(ignoring) == len(options_by_format):
            raise InputError(f"{flag(name)} has no effect on {ignoring[0]} input. It is for: {', '.join(supporting)}.")


def _in_record_schema(batch: pa.RecordBatch) -> pa.RecordBatch:
    names = batch.schema.names
    if "problem" in names and batch.column("problem").null_count < len(batch):
        row = batch.filter(pc.is_valid(batch.column("problem"))).slice(0, 1).to_pylist()[0]
        raise InputError(f"Image {row['image']} {row['problem']}.")
    columns = [
        batch.column(item.name) if item.name in names else pa.nulls(len(batch), item.type) for item in RECORD_SCHEMA
    ]
    return pa.record_batch(columns, schema=RECORD_SCHEMA)
