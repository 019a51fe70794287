"""For `--append`: the new images, the stored pairs that a batch contradicts, and the earlier rows of `skipped`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pope_spark.arrays.spark_bridge import to_frame
from pope_spark.execution import counter_names
from pope_spark.execution.context import ExecutionContext
from pope_spark.execution.dataset import ArrowDataset, from_spark
from pope_spark.kernels.revisions import MARKS, ImageSet, mark_slots, sample_images
from pope_spark.pipeline import checks
from pope_spark.pipeline.pairs import stored_names
from pope_spark.pipeline.revisions import count_rows
from pope_spark.pipeline.vocabulary import NameCounts, Vocabulary
from pope_spark.rules.image_selection import BAD_ROW

#: Up to so many new images, every task is sent their hashes.
MAX_BROADCAST_IMAGES = 2_000_000
_SAMPLED_IMAGES = 100_000


@dataclass(frozen=True)
class Increment:
    new_rows: ArrowDataset
    already_probed: int
    #: Images that are already probed, and whose annotations now contradict a stored label.
    contradicted: checks.Finding
    #: The pairs with such a label.
    stale: ImageSet | None = None


def may_overlap(rows: ArrowDataset, name_counts: NameCounts, stored: ArrowDataset) -> bool:
    """Return False only if none of the staged images in `rows` has a row in `stored`.

    That is the usual night. One scan of the stored ids shows it, where the joins below would shuffle all of them.
    """
    if not stored.is_direct or name_counts.counters.count(counter_names.IMAGES) > MAX_BROADCAST_IMAGES:
        return True
    images = ImageSet({"exact": np.sort(rows.select("hash").to_arrow()["hash"].drop_null().to_numpy())})
    return count_rows(stored, images) > 0


def find_new_images(
    execution: ExecutionContext,
    rows: ArrowDataset,
    stored: ArrowDataset,
    probed_images: DataFrame,
    name_counts: NameCounts,
    vocabulary: Vocabulary,
    verified: bool,
) -> Increment:
    """Divide the staged `rows` into the `probed_images`, which have `stored` probes, and those that have none."""
    images, probes = rows.to_spark(), stored.to_spark()
    probed = images.select("image").join(probed_images, "image", how="left_semi")
    probed = execution.checkpoint(from_spark(probed)).to_spark()
    already_probed = probed.count()
    if not already_probed:
        return Increment(rows, 0, checks.Finding(0, []))

    known_images, known_probes = (frame.join(probed, "image", how="left_semi") for frame in (images, probes))
    wrong = checks.wrong_labels(known_probes, known_images, name_counts, verified, "inner", ["slot", "subset"])
    if vocabulary.is_withheld.any():  # the batch says nothing about a name that it has lost
        lost = pa.table({"name": stored_names(vocabulary).filter(vocabulary.is_withheld)})
        named = wrong.withColumn("name", F.concat_ws("\n", "subset", "object"))
        wrong = named.join(to_frame(wrong.sparkSession, lost), "name", how="left_anti")
    wrong_probes = execution.checkpoint(from_spark(wrong.select("image", "strategy", "slot", "object")))
    examples = wrong_probes.to_spark().groupBy("image").agg(F.min("object").alias("object"))
    slots = np.unique(wrong_probes.map_batches(mark_slots, MARKS).to_arrow()["mark"].to_numpy())
    new_rows = execution.checkpoint(from_spark(images.join(probed, "image", how="left_anti")))
    stale = ImageSet({}, slots=slots) if len(slots) else None
    return Increment(new_rows, already_probed, checks.finding([examples]), stale)


def images_with_probes(probes: ArrowDataset, whole_strategy: str | None) -> DataFrame:
    """Return the `image` of each probed image, once. Every image has all its slots of `whole_strategy`, if given."""
    if whole_strategy is None:
        return probes.select("image").to_spark().distinct()
    is_first = (F.col("strategy") == whole_strategy) & (F.col("slot") == 0) & (F.col("label") == "yes")
    return probes.to_spark().where(is_first).select("image")


def fraction_missing(stored: ArrowDataset, stored_images: int, rows: ArrowDataset) -> float:
    """Return the fraction of the `stored` images that the staged `rows` lack. A large input is judged by a sample.

    `stored_images` need only be roughly right.
    """
    stride = 1 + stored_images // _SAMPLED_IMAGES
    before = np.unique(stored.select("image").map_batches(sample_images, MARKS, stride=stride).to_arrow()["hash"])
    if not len(before):
        return 0.0
    return 1 - count_rows(rows, ImageSet({"exact": before})) / len(before)


def split_skipped(earlier: ArrowDataset, new_rows: ArrowDataset) -> tuple[ArrowDataset, int]:
    """Return the earlier rows of `skipped` that stay, and how many go because their image has come again."""
    skipped, images = earlier.to_spark(), new_rows.select("image").to_spark()
    staying = skipped.join(images, "image", how="left_anti")
    return from_spark(staying), skipped.join(images, "image", how="left_semi").count()


def count_skipped_images(skipped: ArrowDataset) -> int:
    """Count the images that were skipped although their rows were good."""
    return skipped.to_spark().where(F.col("reason") != BAD_ROW).count()
