"""The queries of `curate` before and after its choice: where `--hardest` cuts, and what the chosen set holds."""

from collections.abc import Iterable, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pope_spark.arrays.batches import with_schema
from pope_spark.arrays.spark_bridge import to_arrow
from pope_spark.execution.counters import COUNTER_SCHEMA, Counters
from pope_spark.execution.dataset import ArrowDataset, union
from pope_spark.kernels.curation import BENCHMARK_IMAGES, report_images
from pope_spark.kernels.revisions import ImageSet
from pope_spark.rules.curation import hardest_count
from pope_spark.rules.curation_request import WHOLE, CurationCounts, Stratum

#: The bins of the histogram for each unit of `context_score`. A power of two keeps the product exact.
_BINS_PER_UNIT = 256


def images_among(probes: Iterable[ArrowDataset], sets: Sequence[ImageSet], finds_benchmark: bool) -> list[list[str]]:
    """Return the ids of the probes' images that are in each set, and last those that are of the POPE benchmark."""
    named = {str(number): images for number, images in enumerate(sets) if images.hashes}
    counters = Counters.empty()
    if named or finds_benchmark:
        images = union(each.select("image") for each in probes)
        found = images.map_batches(report_images, COUNTER_SCHEMA, sets=named, finds_benchmark=finds_benchmark)
        counters = found.sum_counters()
    return [counters.rows(name)["text"].to_pylist() for name in (*map(str, range(len(sets))), BENCHMARK_IMAGES)]


def highest_easy_score(probes: DataFrame, strategy: str, pairs: int, fraction: float) -> float | None:
    """Return the highest `context_score` of a "no" that is not in the top `fraction`, or None if all are in it.

    A histogram finds the bin, and then that bin's values the score. That is exact, and needs no sort.
    """
    negatives = probes.where((F.col("strategy") == strategy) & (F.col("label") == "no"))
    scores = negatives.select("context_score", F.floor(F.col("context_score") * _BINS_PER_UNIT).alias("bin"))
    found_bin, room = _first_overflow(_descending_counts(scores, "bin"), hardest_count(pairs, fraction))
    if found_bin is None:
        return None
    return _first_overflow(_descending_counts(scores.where(F.col("bin") == found_bin), "context_score"), room)[0]


def question_counts(probes: DataFrame) -> pa.Table:
    """Count the `questions` that each distinct row stands for."""
    return to_arrow(probes.groupBy(*probes.columns).agg(F.count("*").alias("questions")))


def label_counts(probes: ArrowDataset) -> pa.Table:
    """Count the `questions` that each (strategy, split, subset, object, label) has. A missing column is null."""
    columns = ["strategy", "split", "subset", "object", "label"]
    counts = question_counts(probes.select(*filter(probes.schema.names.__contains__, columns)).to_spark())
    return with_schema(counts, pa.schema(dict.fromkeys(columns, pa.string()) | {"questions": pa.int64()}))


def curation_counts(counts: pa.Table) -> CurationCounts:
    """Add up the table of `label_counts` by stratum and by name."""
    totals = CurationCounts()
    for strategy, split, subset, name, label, questions in zip(*counts.to_pydict().values(), strict=True):
        totals.add(Stratum(strategy, split or WHOLE, subset or WHOLE), name, label, questions)
    return totals


def existence_questions(probes: DataFrame) -> list[tuple[str, str | None]]:
    """Return each distinct (object, existence question). The question is None if a curation has reworded it."""
    as_built = F.when(F.col("template").isNull(), F.col("question")).alias("question")
    rows = to_arrow(probes.where(F.col("claim").isNull()).select("object", as_built).distinct())
    return list(zip(rows["object"].to_pylist(), rows["question"].to_pylist(), strict=True))


def _descending_counts(frame: DataFrame, column: str) -> list[tuple[float, int]]:
    counts = to_arrow(frame.groupBy(column).agg(F.count("*").alias("rows")))
    return sorted(zip(counts[column].to_pylist(), counts["rows"].to_pylist(), strict=True), reverse=True)


def _first_overflow(counts: Iterable[tuple[float, int]], room: int) -> tuple[float | None, int]:
    """Return the first value whose rows no longer fit into `room`, and the room that was left for them."""
    for value, rows in counts:
        if rows > room:
            return value, room
        room -= rows
    return None, room
