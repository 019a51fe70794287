"""Counting a large set of probes for the audit."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F


def label_counts(probes: DataFrame) -> DataFrame:
    """How many `questions` each (strategy, object, label) has."""
    return probes.groupBy("strategy", "object", "label").agg(F.count("*").alias("questions"))


def repeats(probes: DataFrame, share: int = 0, shares: int = 1) -> DataFrame:
    """One row: how many of one strategy's probes ask an (image, object) again, within one share of the questions.

    It groups 64-bit hashes, which take a fraction of the text's memory.
    """
    asked = probes.select(F.xxhash64("image", "object").alias("asked")).where(F.pmod("asked", F.lit(shares)) == share)
    times_asked = asked.groupBy("asked").agg(F.count("*").alias("times"))
    return times_asked.agg(F.coalesce(F.sum(F.col("times") - 1), F.lit(0)).alias("repeats"))
