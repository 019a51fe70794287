"""Open the user's annotation inputs, either on an engine or as Arrow batches on the driver."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.discovery import discover
from pope_spark.annotations.formats.base import USER_TABLE_OPTIONS, DiscoveredInput, all_formats
from pope_spark.annotations.formats.hugging_face import data_set_batches, data_set_sources, needs_this_reader
from pope_spark.annotations.records import RECORD_SCHEMA
from pope_spark.annotations.side_files.class_lists import class_source
from pope_spark.annotations.source import Source
from pope_spark.annotations.tables.dataframes import SparkInput, catalog_source, frame_source
from pope_spark.annotations.tables.decoder import Tables, table_batches
from pope_spark.annotations.tables.detections import DETECTION_OPTIONS, SURE, are_detections
from pope_spark.annotations.tables.image_columns import NAMING_FLAGS, no_such_column, with_same_kept
from pope_spark.annotations.tables.table_source import files_name, table_sources
from pope_spark.annotations.tables.user_tables import user_table_hints, user_tables
from pope_spark.annotations.unused_options import OptionUse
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
    """Open each input as a `Source`, or as several if its files declare different lists of classes.

    An input is a path, a `SparkInput`, a DataFrame, or a table or Hugging Face data set in memory. The order is kept,
    except that the inputs of a format with `joins_inputs` become one source, which comes last. `--input-table` takes
    the place of `inputs`. Raises InputError for a reading option that has no effect on any input.
    """
    if options.input_table is not None:
        source = catalog_source(execution.engine.spark, options.input_table, options)
        _check_options_apply(
            {"dataframe": DETECTION_OPTIONS if source.format == "detections" else USER_TABLE_OPTIONS}, options
        )
        return _with_named_columns([source], options)
    items = _discover_all(inputs, options)
    use = _option_use(items)
    sources = [each for name, item in items for each in use.call(partial(_open_input, execution, name, item), options)]
    return _with_named_columns(sources, options)


def _open_input(execution: ExecutionContext, name: str, item: Any, options: ReadOptions) -> list[Source]:
    if isinstance(item, DiscoveredInput):
        first, *others = item.format.sources(execution, item, options)
        return [replace(first, notes=first.notes + item.notes), *others]
    if isinstance(item, DataSet):
        return data_set_sources(execution, item, options)
    if isinstance(item, SparkInput) or is_spark_frame(item):
        return [frame_source(item if isinstance(item, SparkInput) else SparkInput(name, "dataframe", item), options)]
    return table_sources(execution, name, "dataframe", _memory_tables(item, name, options))


def _with_named_columns(sources: list[Source], options: ReadOptions) -> list[Source]:
    """Check that some input has each column that the user named, and give all sources one type of `kept`."""
    place = files_name([source.name for source in sources])
    columns = list(dict.fromkeys(column for source in sources for column in source.columns))
    if options.named and not columns:  # an input that has columns has refused by itself
        role, name = next(iter(options.named.items()))
        raise no_such_column(place, name, NAMING_FLAGS[role], columns)
    records = with_same_kept([source.records for source in sources], options.kept, place)
    found = [item.name for item in records[0].schema.field("kept").type] if "kept" in records[0].schema.names else []
    for name in options.kept:
        if name not in found:
            raise no_such_column(place, name, "--keep-columns", columns)
    return [replace(source, records=each) for source, each in zip(sources, records, strict=True)]


def record_batches(inputs: Sequence[Any], options: ReadOptions) -> Iterator[pa.RecordBatch]:
    """Read the inputs on the driver, without an engine, as batches of `RECORD_SCHEMA`. Facts are passed over.

    The lists hold names, never class ids, and are otherwise as `Source` describes. A bad row raises InputError.
    """
    return map(_in_record_schema, _driver_batches(inputs, options))


def instances_in(inputs: Sequence[Any], options: FileOptions) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield (image id, instance) for each instance that has a box."""
    for batch in _driver_batches(inputs, reading_options(options, ["instances"])):
        for row in batch.select(["image", "instances"]).to_pylist():
            yield from ((row["image"], each) for each in row["instances"] or () if each["left"] is not None)


def image_sizes_in(inputs: Sequence[Any], options: FileOptions) -> Iterator[tuple[str, list[float]]]:
    """Yield (image id, [width, height]) for each record that has the size of its image in pixels."""
    for batch in _driver_batches(inputs, reading_options(options, ["size"])):
        yield from ((row["image"], row["size"]) for row in batch.select(["image", "size"]).to_pylist() if row["size"])


def _driver_batches(inputs: Sequence[Any], options: ReadOptions) -> Iterator[pa.RecordBatch]:
    items = _discover_all(inputs, options)
    use = _option_use(items)
    for name, item in items:
        yield from use.call(partial(_started_batches, name, item), options)


def _started_batches(name: str, item: Any, options: ReadOptions) -> Iterator[pa.RecordBatch]:
    """Return an input's batches. The first is read at once, so that an error in the options is raised here."""
    if isinstance(item, DiscoveredInput):
        batches = item.format.batches(item, options)
    elif isinstance(item, DataSet):
        batches = data_set_batches(item, options)
    else:
        batches = table_batches(_memory_tables(item, name, options), name)
    return chain(list(islice(batches, 1)), batches)


def _memory_tables(item: Any, name: str, options: ReadOptions) -> list[Tables]:
    return user_tables([open_rows(item, user_table_hints(options), name)], options)


def _option_use(items: Sequence[tuple[str, Any]]) -> OptionUse:
    takers: Counter[str] = Counter()
    for _, item in items:
        format = item.format if isinstance(item, DiscoveredInput) else all_formats().get(_format_of(item) or "")
        # A format that is no table has boxes of its own, and those make `--box-format` harmless.
        takers.update({*(format.options if format else USER_TABLE_OPTIONS), "box_format"})
    return OptionUse(takers)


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
