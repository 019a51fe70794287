"""Counting a large set of probes for the audit."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F


def repeats(probes: DataFrame, part: int = 0, parts: int = 1) -> DataFrame:
    """Return one row: how many of a strategy's probes repeat an (image, object), in one of `parts` hash partitions.

    It groups 64-bit hashes, which take a fraction of the text's memory.
    """
    asked = probes.select(F.xxhash64("image", "object").alias("asked")).where(F.pmod("asked", F.lit(parts)) == part)
    times_asked = asked.groupBy("asked").agg(F.count("*").alias("times"))
    return times_asked.agg(F.coalesce(F.sum(F.col("times") - 1), F.lit(0)).alias("repeats"))
