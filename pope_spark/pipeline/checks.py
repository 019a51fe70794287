"""Checks on stored probes, as plain queries whose rows are the faults. They share no code with the sampler."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pope_spark.arrays.spark_bridge import to_arrow, to_frame
from pope_spark.execution.dataset import from_spark
from pope_spark.kernels.claim_checks import WRONG_CLAIMS, find_wrong_claims
from pope_spark.kernels.texts import LABEL_SETS, list_labels
from pope_spark.pipeline.vocabulary import NameCounts
from pope_spark.registry import BOXES, MATCHING
from pope_spark.rules.names import name_key

_EXAMPLES = 5


@dataclass(frozen=True)
class Finding:
    count: int
    examples: list[dict[str, object]]


def wrong_labels(
    probes: DataFrame,
    rows: DataFrame,
    name_counts: NameCounts,
    verified: bool,
    how: str = "left",
    columns: Sequence[str] = (),
) -> DataFrame:
    """Return the probes whose label the staged `rows` do not prove, with these further `columns`.

    Under an inner join, that leaves out those of the images that `rows` lacks or has as bad.
    """
    numbers = name_counts.ids_by_key()
    names = to_arrow(probes.select("object").distinct())["object"].cast(pa.string())
    ids = pa.array([numbers.get(name_key(name), -1) for name in names.to_pylist()], pa.int32())
    columns = ["strategy", "image", "object", "label", *columns]
    asked = probes.select(*columns)
    asked = asked.join(to_frame(probes.sparkSession, pa.table({"object": names, "id": ids})), "object", how="left")
    labels = from_spark(rows).map_batches(list_labels, LABEL_SETS, name_index=name_counts.name_index).to_spark()

    is_there = F.array_contains("askable", F.col("id"))
    is_absent = F.array_contains("absent", F.col("id"))
    if not verified:
        is_absent |= (F.size("barred") > 0) & ~F.array_contains("barred", F.col("id"))
    is_right = F.when(F.col("label") == "yes", is_there).when(F.col("label") == "no", is_absent)
    judged = asked.join(labels, "image", how=how)
    return judged.where(~F.coalesce(is_right, F.lit(False))).select(*columns)


def repeated_questions(probes: DataFrame) -> DataFrame:
    return probes.groupBy("strategy", "image", "object").count().where(F.col("count") > 1)


def broken_pairs(probes: DataFrame) -> DataFrame:
    """Return the pairs that are not one yes and one no. A pair is an image's slot, or a numbered `balanced` pair."""
    is_matched = F.col("strategy").isin(*MATCHING)
    members = probes.select(
        "strategy",
        F.when(is_matched, F.col("object")).otherwise(F.col("image")).alias("of"),
        F.when(is_matched, F.col("pair")).otherwise(F.col("slot")).alias("number"),
        "label",
    )
    sides = [F.count_if(F.col("label") == label).alias(label) for label in ("yes", "no")]
    return members.groupBy("strategy", "of", "number").agg(*sides).where((F.col("yes") != 1) | (F.col("no") != 1))


def wrong_claims(probes: DataFrame, rows: DataFrame, name_counts: NameCounts) -> DataFrame:
    """Return the `count` and `position` probes that the boxes of the staged `rows` do not prove."""
    joined = probes.select(*WRONG_CLAIMS.names).join(rows.select("image", "labels", BOXES, "problem"), "image", "left")
    reading = {"name_index": name_counts.name_index, "objects": name_counts.ids_by_key()}
    return from_spark(joined).map_batches(find_wrong_claims, WRONG_CLAIMS, **reading).to_spark()


def repeated_claims(probes: DataFrame) -> DataFrame:
    return probes.groupBy("strategy", "image", "object", "anchor", "claim").count().where(F.col("count") > 1)


def broken_groups(probes: DataFrame) -> DataFrame:
    """Return the matched groups that are not two images and two claims, each with one yes and one no."""
    is_yes, is_no = (F.col("label") == label for label in ("yes", "no"))
    is_whole = (F.count_if(is_yes) == 2) & (F.count_if(is_no) == 2) & (F.count("*") == 4)
    is_whole &= F.min("anchor").eqNullSafe(F.max("anchor"))
    for name in ("image", "claim"):
        is_whole &= F.min(name) != F.max(name)
        for end in (F.min, F.max):
            is_whole &= end(F.when(is_yes, F.col(name))) == end(F.when(is_no, F.col(name)))
    groups = probes.groupBy("strategy", F.col("object").alias("of"), F.col("pair").alias("number"))
    counted = groups.agg(F.count_if(is_yes).alias("yes"), F.count_if(is_no).alias("no"), is_whole.alias("is_whole"))
    return counted.where(~F.coalesce("is_whole", F.lit(False))).drop("is_whole")


def wrong_descriptions(probes: DataFrame, images: DataFrame, name: str) -> DataFrame:
    """Return the images whose probes do not have the value that `images` gives them in the column `name`."""
    column = F.col("`{}`".format(name.replace("`", "``")))
    stored = probes.select("image", column.alias("stored")).distinct()
    judged = stored.join(images.select("image", column.alias("expected")), "image", how="inner")
    wrong = judged.where(~F.col("stored").eqNullSafe(F.col("expected")))
    texts = (F.col(each).cast("string").alias(each) for each in ("stored", "expected"))
    return wrong.select("image", F.lit(name).alias("column"), *texts)


def groups_across_splits(probes: DataFrame) -> DataFrame:
    """Return the numbered pairs and matched groups that have probes in two splits."""
    groups = probes.groupBy("strategy", F.col("object").alias("of"), F.col("pair").alias("number"))
    ends = groups.agg(F.min("split").alias("split"), F.max("split").alias("other"))
    return ends.where(F.col("split") != F.col("other"))


def finding(faults: Sequence[DataFrame]) -> Finding:
    """Run the queries, and return their number of rows with the first few, in an order that no engine changes."""
    counts = [part.count() for part in faults]
    examples = [
        row.asDict()
        for part, count in zip(faults, counts, strict=True)
        if count
        for row in part.orderBy(*part.columns).limit(_EXAMPLES).collect()
    ]
    return Finding(sum(counts), sorted(examples, key=lambda row: str(tuple(row.values())))[:_EXAMPLES])
