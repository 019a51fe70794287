"""The `balanced` strategy: for each object, pair images that have it with similar images that do not.

`rules/balanced.py` states the rule.
"""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from pope_spark.arrays.ragged import Array
from pope_spark.arrays.spark_bridge import to_arrow
from pope_spark.execution import counter_names
from pope_spark.execution.counters import COUNTER_SCHEMA
from pope_spark.execution.dataset import ArrowDataset, from_spark, union
from pope_spark.kernels.balanced import (
    MATCHES,
    SHARD_CANDIDATES,
    Matcher,
    count_candidates,
    match_shards,
    route_images,
    sample_candidates,
    sum_clue_strengths,
)
from pope_spark.kernels.difficulty import DIFFICULTY
from pope_spark.kernels.hashes import hash_texts
from pope_spark.kernels.splits import continue_numbers
from pope_spark.kernels.texts import translate
from pope_spark.pipeline.difficulty import with_difficulty
from pope_spark.pipeline.pairs import ranked_chunks
from pope_spark.pipeline.probes import ProbeCounts, Sample, SamplingContext
from pope_spark.pipeline.vocabulary import Vocabulary
from pope_spark.registry import BALANCED
from pope_spark.rules.balanced import rarity, sample_stride, shard_count, yes_priority_threshold

#: The most pairs of one object that one task numbers.
PAIRS_PER_BIN = 200_000
_SHORT_OBJECTS_LISTED = 1_000
_ROWS = pa.schema(
    dict.fromkeys(("image", "object", "label", "question", "context"), pa.string())
    | {"fallback": pa.bool_(), "pair": pa.int64()}
)


def sample(context: SamplingContext) -> Sample:
    settings, vocabulary = context.settings, context.vocabulary
    pairs, per_object, fallbacks = _pairs_of_all_splits(context)

    yes, no = (pairs.withColumns({"image": F.col(label), "label": F.lit(label)}) for label in ("yes", "no"))
    names = vocabulary.name_array()
    texts = {
        "object": ("object", names),
        "context": ("context", names),
        "question": ("object", pa.array(context.questions)),
    }
    both_sides = yes.unionByName(no).drop("yes", "no")
    if settings.difficulty:
        schema, with_ids = pa.schema([*_ROWS, *DIFFICULTY]), with_difficulty(context, both_sides, 2 * per_object)
    else:
        schema, with_ids = _ROWS, from_spark(both_sides)
    worded = with_ids.map_batches(translate, schema, output=schema, tables=texts).to_spark()
    constants = {
        "slot": F.lit(None).cast("int"),
        "anchor": F.lit(None).cast("string"),
        "strategy": F.lit(BALANCED.name),
    }
    probes = from_spark(worded.withColumns(constants))

    total = int(per_object.sum())
    return Sample(
        [probes],
        {BALANCED.name: ProbeCounts(2 * total, 2 * fallbacks, guessable=total)},
        None,
        {BALANCED.name: _coverage(per_object, vocabulary, settings.pairs_per_object)},
    )


def _pairs_of_all_splits(context: SamplingContext) -> tuple[DataFrame, Array, int]:
    """Return the rows of `_matched_pairs`, their number for each object, and how many of them are fallbacks."""
    vocabulary = context.vocabulary
    parts, per_object, fallbacks = [], np.zeros(len(vocabulary.names), np.int64), 0
    for split in context.by_split():
        pairs = union(map(_matched_pairs, split.by_subset()))
        by_object = pairs.to_spark().groupBy("object")
        summary = to_arrow(by_object.agg(F.count("*").alias("pairs"), F.count_if("fallback").alias("fallbacks")))
        counts = np.zeros_like(per_object)
        counts[summary["object"].to_numpy()] = summary["pairs"].to_numpy()
        if (starts := vocabulary.first_numbers(counts, per_object)).any():
            pairs = pairs.map_batches(continue_numbers, pairs.schema, starts=starts)
        parts.append(pairs)
        per_object += counts
        fallbacks += sum(summary["fallbacks"].to_pylist())
    return union(parts).to_spark(), per_object, fallbacks


def _matched_pairs(context: SamplingContext) -> ArrowDataset:
    """Return a checkpoint with one row for each pair: its object, its number, and its `yes` and `no` images."""
    execution, settings, vocabulary = context.execution, context.settings, context.vocabulary
    reading = {"name_index": vocabulary.name_index, "selection": context.selection}
    counters = context.rows.map_batches(count_candidates, COUNTER_SCHEMA, **reading).sum_counters()
    images, counts = counters.count(counter_names.IMAGES), counters.by_id(counter_names.PRESENT, len(vocabulary.names))
    strengths = _clue_strengths(context, images, counts)
    thresholds = np.array([yes_priority_threshold(count, settings) for count in counts.tolist()], np.int64)
    matcher = Matcher(
        seed=settings.seed,
        verified=settings.verified,
        shards=max(shard_count(images), 1),
        name_hashes=hash_texts(vocabulary.names),
        clue_ranks=np.argsort(np.lexsort((counts, -strengths))),
        parts=np.array([shard_count(2 * count) for count in counts.tolist()], np.int64),
        thresholds=np.where(vocabulary.may_be_negative, thresholds, -1),
    )
    roles = context.rows.map_batches(route_images, SHARD_CANDIDATES, matcher=matcher, **reading)
    by_shard, _ = execution.repartition(roles, "shard", matcher.shards)
    matches = execution.checkpoint(by_shard.map_batches(match_shards, MATCHES, matcher=matcher))

    numbered = _numbered(matches.to_spark(), most=int((counts * (thresholds / 2**63)).max(initial=0)))
    if settings.pairs_per_object is not None:
        numbered = numbered.where(F.col("pair") < settings.pairs_per_object)
    pairs = numbered.select("object", "yes", "no", "context", "pair", (F.col("level") > 0).alias("fallback"))
    return execution.checkpoint(from_spark(pairs))


def _clue_strengths(context: SamplingContext, images: int, counts: Array) -> Array:
    """Return how much each object says about a scene.

    Pairs are counted again on a sample of the images, since the run's statistics may be another run's, or cut short.
    """
    stride = sample_stride(images)
    read_sample = partial(sample_candidates, selection=context.selection, stride=stride)
    chunks = ranked_chunks(context.execution, context.rows, context.vocabulary, read_sample)
    rarities = np.array([rarity(count, images) for count in counts.tolist()], np.int64)
    weighed = chunks.map_batches(sum_clue_strengths, COUNTER_SCHEMA, counts=counts // stride, rarities=rarities)
    return weighed.sum_counters().by_id(counter_names.CLUE_STRENGTHS, len(counts))


def _numbered(matches: DataFrame, most: int) -> DataFrame:
    """Number each object's matches from 0, best first. `most` is about the most that one object has."""
    best_first = "level", "priority", "yes"
    if most <= PAIRS_PER_BIN:
        return matches.withColumn("pair", F.row_number().over(Window.partitionBy("object").orderBy(*best_first)) - 1)

    # Priorities are uniform, so their top bits cut a common object into even bins, which are numbered apart.
    bits = (most // PAIRS_PER_BIN).bit_length()
    binned = matches.withColumn("bin", F.col("level").cast("long") * 2**bits + F.shiftright("priority", 63 - bits))
    up_to_here = Window.partitionBy("object").orderBy("bin").rowsBetween(Window.unboundedPreceding, Window.currentRow)
    starts = binned.groupBy("object", "bin").count()
    starts = starts.select("object", "bin", (F.sum("count").over(up_to_here) - F.col("count")).alias("start"))
    in_bin = F.row_number().over(Window.partitionBy("object", "bin").orderBy(*best_first))
    return starts.join(binned, ["object", "bin"], how="inner").withColumn("pair", F.col("start") + in_bin - 1)


def _coverage(per_object: Array, vocabulary: Vocabulary, wanted: int | None) -> dict[str, Any]:
    pairs: Counter[str] = Counter()
    for number in vocabulary.by_frequency:
        pairs[vocabulary.names[number]] += int(per_object[number])
    short = {name: count for name, count in pairs.items() if count < (wanted or 1)}
    without = sum(not count for count in short.values())
    return {
        "objects_covered": len(pairs) - without,
        "objects_with_fewer_pairs": len(short) - without,
        "objects_without_pairs": without,
        "short": dict(list(short.items())[:_SHORT_OBJECTS_LISTED]),
    }
