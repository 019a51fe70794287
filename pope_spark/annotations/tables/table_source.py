"""Load a table's records into the engine: in parallel for large line-based files, and otherwise from the driver."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from pope_spark.annotations.records import OPTIONAL_COLUMNS, track_used_columns
from pope_spark.annotations.source import Source
from pope_spark.annotations.tables.decoder import Tables
from pope_spark.annotations.tables.row_filter import apply_where, check_evaluation
from pope_spark.execution.dataset import ArrowDataset, from_spark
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


def table_source(execution: ExecutionContext, name: str, format: str, tables: Tables) -> Source:
    """Decode the tables into a source, filtered by `--where`. `name` identifies it in messages."""
    from pyspark.sql import functions as F

    decoder = tables.decoder
    rows, used = _in_parallel(execution, tables, name) or _on_driver(execution, tables)
    columns = ["image", "objects", *used]
    where = decoder.options.where
    records = rows.select(*columns)
    diagnose: Callable[[], None] = Source.diagnose
    if where is not None:
        # The condition sees the input's own columns, which may have the same names as the records'.
        filter_columns = [F.col(f"filter_{index}").alias(column) for index, column in enumerate(decoder.where_types)]
        frame = rows.to_spark().select(
            *(F.col(column).alias(f"_record_{column}") for column in columns), *filter_columns
        )
        matching = apply_where(frame, where, name, decoder.available)
        records = from_spark(matching.select(*(F.col(f"_record_{column}").alias(column) for column in columns)))
        diagnose = partial(check_evaluation, frame, where, name)
    return Source(
        name,
        format,
        records,
        tables.locate,
        diagnose,
        decoder.negatives,
        notes=decoder.notes,
    )


def _on_driver(execution: ExecutionContext, tables: Tables) -> tuple[ArrowDataset, list[str]]:
    """Read on the driver. Returns the rows, and the optional columns that hold a value."""
    used: set[str] = set()
    rows = execution.from_batches(track_used_columns(tables.batches(), used), tables.decoder.schema)
    return rows, sorted(used)


def _in_parallel(execution: ExecutionContext, tables: Tables, name: str) -> tuple[ArrowDataset, list[str]] | None:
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

    def kernel(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return decoder.decode_lines(parser, batches)

    try:
        lines = execution.engine.read_text(files)
        with execution.engine.sending_large_rows():
            rows = execution.checkpoint(from_spark(lines).map_batches(kernel, decoder.schema))
    except Exception as error:
        if not is_external(error):
            raise
        log.info("The engine could not read every line of %s, so the driver reads it alone.", name)
        log.debug("The engine said: %s", cause_of(error))
        return None
    optional = [column for column in OPTIONAL_COLUMNS if column in decoder.schema.names]
    counts = rows.select(*optional).to_spark().agg(*map(F.count, optional)).collect()[0]
    return rows, [column for column, count in zip(optional, counts, strict=True) if count]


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
