"""Convert tables that the engine has opened to records: a caller's DataFrame, a catalog table or a Delta table."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import pyarrow as pa

from pope_spark.annotations.source import Source
from pope_spark.annotations.table_properties import STATS_BY_PROPERTY, with_ingested_properties
from pope_spark.annotations.tables.detections import are_detections, detections_source
from pope_spark.annotations.tables.finishing import finished
from pope_spark.annotations.tables.header import Header
from pope_spark.annotations.tables.row_filter import LEFT_OUT, check_evaluation
from pope_spark.annotations.tables.typed_tables import decoded_rows, input_frame
from pope_spark.annotations.tables.user_tables import UserColumns, user_table_hints
from pope_spark.engines.spark_files import quote_identifier
from pope_spark.errors import InputError
from pope_spark.execution.dataset import from_spark
from pope_spark.files.rows.typed_rows import TypedRows
from pope_spark.options.groups.reading import Reading, ReadOptions

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.types import DataType


@dataclass(frozen=True, repr=False)
class SparkInput:
    """A table that the engine has opened. `name` identifies it in messages."""

    name: str
    format: str
    frame: DataFrame
    properties: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    #: The columns by which its files are partitioned.
    partitions: Collection[str] = ()


def frame_source(table: SparkInput, options: ReadOptions, diagnose_files: Callable[[], None] = lambda: None) -> Source:
    """Open a static DataFrame as a source, under `--where`. `diagnose_files` is as `Source.diagnose`."""
    frame, name, where = table.frame, table.name, options.where
    if frame.isStreaming:
        raise InputError(f"{name} is a stream. Pass a static DataFrame, such as one batch of it.")
    schema = pa.schema((item.name, _arrow_type(item.dataType)) for item in frame.schema)
    if are_detections(schema.names):
        source = detections_source(frame, name, options)
        return replace(source, notes=(*table.notes, *source.notes))
    if "part" in options.wanted and (stats_by := table.properties.get(STATS_BY_PROPERTY, "")) in schema.names:
        options = replace(options.part(Reading), named_columns=tuple({"part": stats_by, **options.named}.items()))
    header = Header(TypedRows(name, user_table_hints(options), table.format, schema, lambda _: ()))
    decoder = UserColumns(header, replace(options, where=None))
    selected = input_frame(frame, decoder, where, name, schema.names, table.partitions)

    def diagnose() -> None:
        diagnose_files()
        check_evaluation(frame, where, name)

    image = ".".join(decoder.fields["image"])
    source = Source(
        name,
        table.format,
        decoded_rows(from_spark(selected), decoder, name, is_marked=LEFT_OUT in selected.columns),
        locate=lambda given: name if given else f"{name}, a row whose {image!r} is null or blank",
        diagnose=diagnose,
        columns=tuple(schema.names),
        notes=table.notes,
    )
    return with_ingested_properties(finished(source, decoder.titles, options), table.properties)


def _arrow_type(data_type: DataType) -> pa.DataType:
    from pyspark.sql.pandas.types import to_arrow_type

    try:
        return to_arrow_type(data_type)
    except (TypeError, NotImplementedError, pa.ArrowException):  # it matters only if the column is read
        return pa.binary()


def catalog_source(spark: SparkSession, table: str, options: ReadOptions) -> Source:
    """Open a catalog table as a source. A Delta table is pinned to its latest version."""
    from pyspark.errors import PySparkException

    name = f"table {table}"
    try:
        frame = spark.read.table(table)
        frame.schema  # noqa: B018 (Spark Connect looks a table up only when asked for something)
    except PySparkException as error:
        raise InputError(
            f"The catalog has no readable table {table!r}.\nCheck the name. A catalog belongs to a Spark cluster or "
            "session: run there with --engine spark, or pass the table's path with --input."
        ) from error
    version, properties = _catalog_metadata(spark, table)
    if version is not None:
        frame = spark.read.option("versionAsOf", version).table(table)
    partitions: list[str] = []
    if options.where is not None:
        with suppress(PySparkException):  # not every catalog says, and the rows are then only marked
            partitions = [each.name for each in spark.catalog.listColumns(table) if each.isPartition]
    notes = () if version is None else (f"Delta version {version}",)
    return frame_source(SparkInput(name, "table", frame, properties, notes, partitions), options)


def _catalog_metadata(spark: SparkSession, table: str) -> tuple[int | None, dict[str, str]]:
    """Return a Delta table's version and properties, or (None, {}) for any other table."""
    from pyspark.errors import PySparkException

    try:
        entry = spark.catalog.getTable(table)
        parts = [entry.catalog, *(entry.namespace or []), entry.name]
        return delta_metadata(spark, ".".join(quote_identifier(part) for part in parts if part))
    except PySparkException:  # a view, or a table in another format
        return None, {}


def delta_metadata(spark: SparkSession, quoted_name: str) -> tuple[int, dict[str, str]]:
    """Return a Delta table's latest version and its properties. The name goes into SQL, so it must be quoted."""
    latest = spark.sql(f"DESCRIBE HISTORY {quoted_name} LIMIT 1").collect()
    properties = spark.sql(f"SHOW TBLPROPERTIES {quoted_name}").collect()
    return latest[0]["version"], {row["key"]: row["value"] for row in properties}
