"""Counting a large set of probes for the audit."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F


def label_counts(probes: DataFrame) -> DataFrame:
    """One row for each (strategy, object): its `yes` and `no` questions, and the `duplicates` among them."""
    is_yes = F.col("label") == "yes"
    asked = probes.groupBy("strategy", "object", "image").agg(
        F.sum(is_yes.cast("long")).alias("yes"), F.count("*").alias("questions")
    )
    return asked.groupBy("strategy", "object").agg(
        F.sum("yes").alias("yes"),
        F.sum(F.col("questions") - F.col("yes")).alias("no"),
        F.sum(F.col("questions") - 1).alias("duplicates"),
    )
