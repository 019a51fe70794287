"""Running kernels on DataFrames."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any, Protocol

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from pope_spark.kernels.tally import TALLY, Totals


class Workbench(Protocol):
    """The little that the pipeline needs from outside."""

    @property
    def parallelism(self) -> int: ...

    @property
    def rows_per_shuffle(self) -> int | None: ...

    def keep(self, frame: DataFrame) -> DataFrame: ...

    def from_arrow(self, table: pa.Table) -> DataFrame: ...


def map_batches(
    frame: DataFrame, kernel: Callable[..., Iterator[Any]], schema: pa.Schema, **arguments: Any
) -> DataFrame:
    return frame.mapInArrow(lambda batches: kernel(batches, **arguments), from_arrow_schema(schema))


def map_groups(
    frame: DataFrame, key: str, kernel: Callable[..., Any], schema: pa.Schema, **arguments: Any
) -> DataFrame:
    """Each group is held whole, so the caller must bound their size."""
    return frame.groupBy(key).applyInArrow(lambda group: kernel(group, **arguments), from_arrow_schema(schema))


def data_rows(frame: DataFrame) -> DataFrame:
    return frame.where(F.col("tally").isNull()).drop(*TALLY.names)


def totals(frame: DataFrame, most: int | None = None) -> Totals:
    tallies = frame.where(F.col("tally").isNotNull())
    sums = tallies.groupBy("tally", "key", "text").agg(F.sum("amount").alias("amount"))
    return Totals((sums if most is None else sums.limit(most)).toArrow().cast(TALLY))


def with_hash(frame: DataFrame) -> DataFrame:
    return frame.withColumn("hash", F.xxhash64("image"))


def union(frames: Iterable[DataFrame]) -> DataFrame:
    return reduce(lambda left, right: left.unionByName(right), frames)


def in_rounds(bench: Workbench, frame: DataFrame, rows: int, key: Column) -> list[DataFrame]:
    """Split by `key` into parts that the engine can shuffle, to be run one after another."""
    rounds = -(-rows // bench.rows_per_shuffle) if bench.rows_per_shuffle else 1
    if rounds <= 1:
        return [frame]
    return [frame.where(F.pmod(key, F.lit(rounds)) == number) for number in range(rounds)]
