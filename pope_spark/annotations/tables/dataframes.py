"""Convert tables that the engine has opened to records: a caller's DataFrame, a catalog table or a Delta table."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from pope_spark.annotations.records import record_type, wants_instances
from pope_spark.annotations.source import Source
from pope_spark.annotations.table_properties import with_ingested_properties
from pope_spark.annotations.tables.box_columns import BoxColumns, add_instances, box_columns, holds_instances
from pope_spark.annotations.tables.columns import LARGEST_EXACT_FLOAT, NOT_WHOLE, Columns, choose_columns, column_kind
from pope_spark.annotations.tables.detections import are_detections, detections_source
from pope_spark.annotations.tables.nested_columns import with_nested_columns
from pope_spark.annotations.tables.row_filter import apply_where, check_evaluation, column
from pope_spark.engines.spark_files import quote_identifier
from pope_spark.errors import InputError
from pope_spark.execution.dataset import ArrowDataset, from_spark
from pope_spark.kernels.boxes import INSTANCES
from pope_spark.options.groups.reading import ReadOptions

if TYPE_CHECKING:
    from pyspark.sql import Column, DataFrame, SparkSession


def project(frame: DataFrame, columns: Columns, kinds: Mapping[str, str], boxes: BoxColumns | None = None) -> DataFrame:
    """Select the records' columns, using only built-in functions. A role that `kinds` lacks becomes null."""
    from pyspark.sql import functions as F

    selected = {}
    for role, name in columns.items():
        values, kind = column(name), kinds.get(role, "null")
        if kind == "null":
            selected[role] = _nulls(role)
        elif kind == "list":
            selected[role] = values.cast("array<string>")
        elif kind == "float":
            values = F.when(~F.isnan(values), values)  # pandas writes a missing number as NaN
            small = F.when(F.abs(values) <= LARGEST_EXACT_FLOAT, values).cast("long")
            whole = F.when(small == values, small.cast("string"))
            selected[role] = F.coalesce(whole, values.cast("string"))
            selected["problem"] = F.when(values.isNotNull() & whole.isNull(), F.lit(NOT_WHOLE.rstrip(".")))
        else:
            selected[role] = values.cast("string") if role == "image" else F.array(values.cast("string"))
    selected |= {f"box_{role}": column(name) for role, name in (boxes.columns if boxes else {}).items()}
    return frame.select(*(values.alias(role) for role, values in selected.items()))


def with_instances(projected: ArrowDataset, boxes: BoxColumns | None) -> ArrowDataset:
    """Decode the `box_<role>` columns that `project` selected into `instances`."""
    if boxes is None:
        return projected
    fields = [(name, record_type(name)) for name in projected.schema.names if not name.startswith(("box_", "problem"))]
    schema = pa.schema([*fields, ("problem", pa.string()), ("instances", INSTANCES)])
    return projected.map_batches(add_instances, schema, boxes=boxes, schema=schema)


def _nulls(role: str) -> Column:
    from pyspark.sql import functions as F
    from pyspark.sql.pandas.types import from_arrow_type

    return F.lit(None).cast(from_arrow_type(record_type(role)))


def frame_source(frame: DataFrame, name: str, format: str, options: ReadOptions) -> Source:
    """Open a static DataFrame as a source, filtered by `--where`. `name` identifies it in messages."""
    from pyspark.sql.pandas.types import to_arrow_type

    if frame.isStreaming:
        raise InputError(f"{name} is a stream. Pass a static DataFrame, such as one batch of it.")
    schema = frame.schema
    if are_detections(schema.names):
        return detections_source(frame, name, options)
    matching = with_nested_columns(apply_where(frame, options.where, name, schema.names), options, name)
    schema = matching.schema
    columns = choose_columns(schema.names, options, name)
    kinds = {
        role: column_kind(role, column_name, to_arrow_type(schema[column_name].dataType), name)
        for role, column_name in columns.items()
    }
    fields = [item for item in schema if item.name == "instances" and wants_instances(options)]
    has_instances = holds_instances(pa.schema((item.name, to_arrow_type(item.dataType)) for item in fields))
    boxes = box_columns(schema.names, has_instances, options, name)
    return Source(
        name,
        format,
        with_instances(from_spark(project(matching, columns, kinds, boxes)), boxes),
        locate=lambda image: name if image else f"{name}, a row whose {columns['image']!r} is null or blank",
        diagnose=lambda: check_evaluation(frame, options.where, name),
    )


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
    if version is None:
        return with_ingested_properties(frame_source(frame, name, "table", options), properties)
    source = frame_source(spark.read.option("versionAsOf", version).table(table), name, "table", options)
    return replace(with_ingested_properties(source, properties), notes=(f"Delta version {version}", *source.notes))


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
