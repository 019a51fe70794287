"""Getting a text table's records to the engine: in parallel where that is possible and pays, else from the driver."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from pope_spark.annotations.records import OPTIONAL_COLUMNS, noting_used
from pope_spark.annotations.row_filter import apply_where, check_evaluation
from pope_spark.annotations.source import Source
from pope_spark.annotations.text_tables import Decoder, driver_batches, engine_batches, locate
from pope_spark.files.folders import for_each, is_hidden_from_engines
from pope_spark.files.location import Location
from pope_spark.files.text import GZIP_MAGIC, open_binary, read_start, wide_encoding
from pope_spark.progress import log

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from pope_spark.storage.scratch import Scratch


#: Below this, the driver has parsed the input before a job would have started.
PARALLEL_BYTES = 32 << 20


def text_source(scratch: Scratch, name: str, format: str, decoder: Decoder, files: Sequence[Location]) -> Source:
    from pyspark.sql import functions as F

    rows, used = _in_parallel(scratch, decoder, files, name) or _on_driver(scratch, decoder, files)
    columns = ["image", "objects", *used]
    where = decoder.options.where
    if where is not None:
        # The condition sees the input's own columns, which may have the same names as the records'.
        own = [F.col(f"own_{index}").alias(column) for index, column in enumerate(decoder.where_types)]
        rows = rows.select(*(F.col(column).alias(f"_record_{column}") for column in columns), *own)
        matching = apply_where(rows, where, name, decoder.available)
        records = matching.select(*(F.col(f"_record_{column}").alias(column) for column in columns))
    else:
        records = rows.select(*columns)
    return Source(
        name,
        format,
        records,
        locate=lambda image: locate(decoder, files, image) or name,
        diagnose=lambda: check_evaluation(rows, where, name),
    )


def _on_driver(scratch: Scratch, decoder: Decoder, files: Sequence[Location]) -> tuple[DataFrame, list[str]]:
    """The rows, and the optional columns that hold anything."""
    used: set[str] = set()
    rows = scratch.spool(noting_used(driver_batches(decoder, files), used), decoder.schema)
    return rows, sorted(used)


def _in_parallel(
    scratch: Scratch, decoder: Decoder, files: Sequence[Location], name: str
) -> tuple[DataFrame, list[str]] | None:
    """None if the engine cannot. It cannot say where a line stands, so the driver then reads or refuses the input."""
    if sum(file.size() for file in files) < PARALLEL_BYTES:
        return None
    files = [file for file in files if file.size()]
    if not all(for_each(partial(_engine_can_read, decoder), files)):
        log.info("The engine cannot split %s into lines, so the driver reads it alone.", name)
        return None
    from pyspark.sql import functions as F
    from pyspark.sql.pandas.types import from_arrow_schema

    from pope_spark.failures import cause_of, is_foreign

    def kernel(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return engine_batches(decoder, batches)

    try:
        lines = scratch.engine.read_text(files)
        rows = scratch.keep(lines.mapInArrow(kernel, from_arrow_schema(decoder.schema)))
    except Exception as error:
        if not is_foreign(error):
            raise
        log.info("The engine could not read every line of %s, so the driver reads it alone.", name)
        log.debug("The engine said: %s", cause_of(error))
        return None
    counts = rows.agg(*map(F.count, OPTIONAL_COLUMNS)).collect()[0]
    return rows, [column for column, count in zip(OPTIONAL_COLUMNS, counts, strict=True) if count]


def _engine_can_read(decoder: Decoder, file: Location) -> bool:
    """Engines know gzip only by the file's name, and neither wide encodings nor lines that end in CR alone."""
    if is_hidden_from_engines(file) or not decoder.starts_as_usual(read_start(file).partition("\n")[0]):
        return False
    with open_binary(file) as binary:
        start = binary.read(1 << 16)
    if start.startswith(GZIP_MAGIC) or file.name.endswith(".gz"):
        return start.startswith(GZIP_MAGIC) and file.name.endswith(".gz")
    return wide_encoding(start) is None and (b"\n" in start or b"\r" not in start)
