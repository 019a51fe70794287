"""Load a table's records into the engine: in parallel for large line-based files, and otherwise from the driver."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from pope_spark.annotations.records import optional_columns, track_unused_columns
from pope_spark.annotations.source import Source
from pope_spark.annotations.tables.decoder import Tables
from pope_spark.annotations.tables.finishing import finished
from pope_spark.annotations.tables.row_filter import LEFT_OUT, apply_where, check_evaluation
from pope_spark.execution.dataset import ArrowDataset, from_spark, union
from pope_spark.external_errors import cause_of, is_external
from pope_spark.files.encoding import requested_encoding
from pope_spark.files.folders import for_each, is_hidden_from_engines
from pope_spark.files.location import Location
from pope_spark.files.rows.table import LineParser
from pope_spark.files.text import read_start
from pope_spark.progress import log

if TYPE_CHECKING:
    from pope_spark.execution.context import ExecutionContext


#: Below this, the driver has parsed the input before a job would have started.
PARALLEL_BYTES = 32 << 20


def table_sources(execution: ExecutionContext, name: str, format: str, tables: Sequence[Tables]) -> list[Source]:
    """Open each of an input's `user_tables` as a source. `name` identifies the input in messages."""
    sources = []
    for each in tables:
        source = decoded_source(execution, name if len(tables) == 1 else files_name(each.files), format, each)
        sources.append(finished(source, each.decoder.titles, each.decoder.options))
    return sources


def files_name(files: Sequence[object]) -> str:
    """Return what messages call a source that is only some of an input's files."""
    return f"{files[0]} and {len(files) - 1:,} more" if len(files) > 1 else str(files[0])


def decoded_source(execution: ExecutionContext, name: str, format: str, tables: Tables) -> Source:
    """Decode the tables, and apply `--where`. The result is still to be `finished`."""
    from pyspark.sql import functions as F

    decoder, where = tables.decoder, tables.decoder.options.where
    rows = _in_parallel(execution, tables, name) or _on_driver(execution, tables)
    diagnose: Callable[[], None] = Source.diagnose
    if where is not None:
        # The condition sees the input's own columns, which may have the same names as the records'.
        columns = [column for column in rows.schema.names if not column.startswith("filter_")]
        filter_columns = [F.col(f"filter_{index}").alias(column) for index, column in enumerate(decoder.where_types)]
        frame = rows.to_spark().select(
            *(F.col(column).alias(f"_record_{column}") for column in columns), *filter_columns
        )
        matching = apply_where(
            frame, where, name, decoder.available, decoder.filtering_columns(decoder.partitions.types)
        )
        marks = [F.col(LEFT_OUT).alias("left_out")] if LEFT_OUT in matching.columns else []
        rows = from_spark(matching.select(*(F.col(f"_record_{column}").alias(column) for column in columns), *marks))
        diagnose = partial(check_evaluation, frame, where, name)
    source = Source(name, format, rows, tables.locate, diagnose, decoder.negatives)
    return replace(source, classes=decoder.classes, columns=tuple(decoder.available), notes=decoder.notes)


def from_driver(execution: ExecutionContext, batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> ArrowDataset:
    """Hand the batches to the engine, without the optional columns that hold no value."""
    unused = set(optional_columns(schema))
    rows = execution.from_batches(track_unused_columns(batches, unused), schema)
    return rows.select(*(name for name in schema.names if name not in unused))


def _on_driver(execution: ExecutionContext, tables: Tables) -> ArrowDataset:
    return from_driver(execution, tables.batches(), tables.decoder.schema)


def _in_parallel(execution: ExecutionContext, tables: Tables, name: str) -> ArrowDataset | None:
    """Read on the executors, with the same result as `_on_driver`. Returns None if that fails or would not pay.

    The engine knows no line numbers, so after a failure the driver reads the input again, and names any bad line.
    """
    decoder, files, parser = tables.decoder, tables.files, tables.line_parser
    if not files or sum(file.size() for file in files) < PARALLEL_BYTES:
        return None
    if not parser or not all(for_each(partial(_engine_can_read, parser), files)):
        log.info("The engine cannot split %s into lines, so the driver reads it alone.", name)
        return None
    from pyspark.sql import functions as F

    by_partition = defaultdict(list)
    for file in files:
        by_partition[tuple(decoder.partition_of(file).items())].append(file)
    try:
        decoded = union(
            from_spark(execution.engine.read_text(group)).map_batches(
                decoder.decode_lines, decoder.schema, parser=parser, partition=dict(partition)
            )
            for partition, group in by_partition.items()
        )
        with execution.engine.sending_large_rows():
            rows = execution.checkpoint(decoded)
    except Exception as error:
        if not is_external(error):
            raise
        log.info("The engine could not read every line of %s, so the driver reads it alone.", name)
        log.debug("The engine said: %s", cause_of(error))
        return None
    optional = optional_columns(decoder.schema)
    counts = rows.select(*optional).to_spark().agg(*map(F.count, optional)).collect()[0]
    unused = {column for column, count in zip(optional, counts, strict=True) if not count}
    return rows.select(*(column for column in decoder.schema.names if column not in unused))


def _engine_can_read(parser: LineParser, file: Location) -> bool:
    """Return whether an engine sees the same text. It assumes UTF-8 and line feeds, and detects gzip by name only."""
    first_line = read_start(file).partition("\n")[0]
    if requested_encoding() != "utf-8" or is_hidden_from_engines(file) or not parser.accepts(first_line):
        return False
    try:
        with pa.input_stream(file.open_input(), "gzip" if file.has_gzip_name else None) as stream:
            as_engines_see_it = stream.read(1 << 18).decode("utf-8-sig", errors="replace").partition("\n")[0]
    except OSError:
        return False
    return bool(as_engines_see_it.removesuffix("\r")[: len(first_line) + 1] == first_line or len(first_line) == 1 << 16)
