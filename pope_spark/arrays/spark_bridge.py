"""Converting between Arrow tables and DataFrames on every supported PySpark. Version 3.5 has no public way."""

from typing import Any

import pyarrow as pa


def to_arrow(frame: Any) -> pa.Table:
    if hasattr(type(frame), "toArrow"):
        return frame.toArrow()
    from pyspark.sql.pandas.types import to_arrow_schema

    if hasattr(type(frame), "_to_table"):  # Spark Connect
        return frame._to_table()[0]
    batches = frame._collect_as_arrow()
    return pa.Table.from_batches(batches) if batches else to_arrow_schema(frame.schema).empty_table()


def to_frame(spark: Any, table: pa.Table) -> Any:
    from pyspark import __version__
    from pyspark.sql.pandas.types import from_arrow_schema

    # Databricks' 15.4 client has `toArrow`, and still takes no Arrow table.
    if not __version__.startswith("3."):
        return spark.createDataFrame(table)
    return spark.createDataFrame(table.to_pylist(maps_as_pydicts="strict"), from_arrow_schema(table.schema))
