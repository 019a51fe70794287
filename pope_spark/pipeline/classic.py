"""The strategies `random`, `popular` and `adversarial`, which probe each image on its own. See `rules/classic.py`."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pope_spark.arrays.ragged import Ragged
from pope_spark.execution import counter_names
from pope_spark.execution.counters import Counters
from pope_spark.execution.dataset import ArrowDataset, from_spark, union
from pope_spark.kernels.classic import (
    PENDING,
    QUESTIONS,
    RANK_RANGE,
    SCENES,
    Sampler,
    list_scenes,
    list_skipped,
    pick_objects,
    write_questions,
)
from pope_spark.kernels.classic_slots import Order, Rankings
from pope_spark.kernels.difficulty import DIFFICULTY
from pope_spark.kernels.hashes import column_hashes, hash_texts
from pope_spark.kernels.image_columns import DESCRIPTION
from pope_spark.kernels.staged_columns import KEPT, STAGED_COLUMNS, optional_fields
from pope_spark.kernels.texts import SKIPPED_IMAGES
from pope_spark.pipeline.difficulty import scored
from pope_spark.pipeline.pairs import Cooccurrence, top_rankings
from pope_spark.pipeline.probes import ProbeCounts, Sample, SamplingContext
from pope_spark.pipeline.staging import ImageError
from pope_spark.rules.english import counted
from pope_spark.rules.image_selection import BAD_ROW, TOO_FEW_NEGATIVES, TOO_FEW_OBJECTS


def sample(context: SamplingContext) -> Sample:
    """Pick every slot's objects as ids. Turning those into questions is left to the write, and cannot fail."""
    settings, vocabulary = context.settings, context.vocabulary
    picks, counters = _pick_objects(context)

    size = len(vocabulary.names)
    yeses = counters.by_id(counter_names.YES_PROBES, size)
    probe_counts = {
        strategy: ProbeCounts(
            count=2 * int(yeses.sum()),
            fallbacks=counters.count(counter_names.FALLBACKS) if strategy == "adversarial" else 0,
            guessable=int(np.maximum(*map(vocabulary.by_name, (yeses, counters.by_id(strategy, size)))).sum()),
        )
        for strategy in settings.classic
    }
    texts = {"names": vocabulary.name_array(), "questions": pa.array(context.questions, pa.string())}
    columns = ["image", "reason", "positives", *settings.classic, "fallback"]
    columns += ["present", "areas"] if settings.difficulty else []
    described = [item for item in picks[0].schema if item.name == DESCRIPTION]
    columns += [item.name for item in described]
    schema = pa.schema([*QUESTIONS, *context.image_columns.fields])
    filled = [part.select(*columns) for part in picks]
    digest: int | None = counters.digest(counter_names.PROBE_DIGEST)
    if settings.difficulty:
        listed = pa.schema([*SCENES, *described])
        scenes = union(
            part.map_batches(list_scenes, listed, strategies=settings.classic, schema=listed) for part in filled
        )
        asked_counts = sum((counters.by_id(strategy, size) for strategy in settings.classic), yeses)
        schema, filled, digest = pa.schema([*schema, *DIFFICULTY]), [scored(context, scenes, asked_counts)], None
    probes = [
        part.map_batches(write_questions, schema, strategies=settings.classic, schema=schema, **texts)
        for part in filled
    ]
    reasons = {reason: counters.count(reason) for reason in (TOO_FEW_OBJECTS, TOO_FEW_NEGATIVES, BAD_ROW)}
    skipped = []
    if any(reasons.values()):
        skipped = [part.select(*SKIPPED_IMAGES.names).map_batches(list_skipped, SKIPPED_IMAGES) for part in picks]
    counts = {"images_probed": counters.count(counter_names.PROBED_IMAGES), "skipped": reasons}
    return Sample(probes, probe_counts, digest, counts, skipped)


def _pick_objects(context: SamplingContext) -> tuple[list[ArrowDataset], Counters]:
    """Run the per-image mapper, and return its checkpoints.

    Every task is sent the top of each co-occurrence ranking, which is enough for nearly all images. The rest are
    marked as pending, and get the deeper part that they need through a join in a second pass.
    """
    settings, vocabulary, cooccurrence = context.settings, context.vocabulary, context.cooccurrence
    size = len(vocabulary.names)
    no_rankings = Rankings(Ragged.from_lengths(np.zeros(size, int), np.zeros(0, int), size), cooccurrence.is_truncated)
    by_frequency, subsets = vocabulary.by_frequency, vocabulary.subset_array()
    order = partial(Order.of, subsets=vocabulary.subset_numbers, subset_count=len(vocabulary.subsets))
    asked_hashes = hash_texts(vocabulary.names, "object") + hash_texts(context.questions, "question")
    # A combination of values is often tiny, and names that were withheld are no fault of the options.
    is_excused = np.array([subset.is_combination for subset in vocabulary.subsets])
    is_excused[vocabulary.subset_numbers[vocabulary.is_withheld]] = True
    sampler = Sampler(
        vocabulary.name_index,
        context.selection,
        settings.classic,
        order(np.flatnonzero(vocabulary.may_be_negative)),
        order(by_frequency[~vocabulary.is_withheld[by_frequency]]),
        top_rankings(cooccurrence, size) if "adversarial" in settings.classic else no_rankings,
        asked_hashes if subsets is None else asked_hashes + column_hashes(subsets, "subset"),
        hash_texts(vocabulary.names, "anchor"),
        settings.difficulty,
        optional_fields(context.rows.schema),
        context.image_columns,
        is_excused,
    )
    picks, counters = _run_sampler(context, context.rows, sampler)
    exhausted = counters.count(counter_names.EXHAUSTED_IMAGES)
    if exhausted and settings.on_exhausted == "fail" and not settings.verified:
        names = f"{len(sampler.by_name.objects):,} names" if subsets is None else "names of its subset"
        raise ImageError(
            context.rows,
            counters.example(counter_names.EXHAUSTED_IMAGES),
            f"leaves too few of the {names} to be its negatives ({counted(exhausted, 'image')} in all).\n"
            "Lower --pairs-per-image, or use --on-exhausted skip to leave such images out.",
        )
    if not counters.count(counter_names.PENDING_IMAGES):
        return [picks], counters

    pending = picks.to_spark().where(F.col("reason").eqNullSafe(PENDING))
    deeper = from_spark(_with_partners(pending, cooccurrence, size, settings.verified))
    late_picks, late_counters = _run_sampler(context, deeper, replace(sampler, rankings=no_rankings))
    if late_counters.count(counter_names.PENDING_IMAGES):
        raise ImageError(
            context.rows,
            late_counters.example(counter_names.PENDING_IMAGES),
            "needs a ranking beyond where --max-rank cut the stored statistics.\n"
            "Compute the statistics again with a higher --max-rank, or none.",
        )
    return [picks, late_picks], counters + late_counters


def _run_sampler(context: SamplingContext, rows: ArrowDataset, sampler: Sampler) -> tuple[ArrowDataset, Counters]:
    return context.execution.checkpoint_with_counters(rows.map_batches(pick_objects, sampler.schema, sampler=sampler))


def _with_partners(pending: DataFrame, cooccurrence: Cooccurrence, size: int, verified: bool) -> DataFrame:
    """Return the pending images as staged rows, with the part of their anchors' rankings that each can use."""
    slots = pending.select("image", "absences", "depth", F.posexplode("positives").alias("slot", "anchor"))
    most_ranks = size + cooccurrence.max_skipped_ranks
    if verified:
        wanted = slots.select("image", "slot", "anchor", F.explode("absences").alias("object"))
        found = wanted.join(cooccurrence.top_k(most_ranks).to_spark(), ["anchor", "object"], how="inner")
    else:
        deepest = pending.agg(F.max("depth")).collect()[0][0] + cooccurrence.max_skipped_ranks
        found = slots.drop("absences").join(cooccurrence.top_k(deepest).to_spark(), "anchor", how="inner")
        found = found.where(
            (F.col("rank") <= F.col("depth") + cooccurrence.max_skipped_ranks) & F.col("object").isNotNull()
        )
    packed = (F.col("slot").cast("long") * RANK_RANGE + F.col("rank")) * size + F.col("object")
    partners = found.groupBy("image").agg(F.collect_list(packed).alias("partners"))
    carried = [name for name in ("image", "labels", *STAGED_COLUMNS, KEPT) if name in pending.columns]
    staged = pending.select(*carried, F.lit(None).cast("string").alias("problem"))
    return staged.join(partners, "image", how="left").withColumn("hash", F.xxhash64("image"))
