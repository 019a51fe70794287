"""`--difficulty`: the columns `context_score` and `area`. `kernels/difficulty.py` explains scenes and the steps."""

from math import ceil

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pope_spark.arrays.ragged import Array
from pope_spark.execution.dataset import ArrowDataset, from_spark, union
from pope_spark.kernels import difficulty
from pope_spark.kernels.difficulty import DIFFICULTY, FLOATS, IDS, OBJECT_AREAS, ROUTED, SCORES, Logarithms, TaskPlan
from pope_spark.pipeline.probes import SamplingContext

#: Up to this many pairs of objects, the term of each pair is sent to every task.
MAX_SENT_TERMS = 1_500_000
#: A task holds about this many object ids and counts while it scores.
WORK_PER_TASK = 12_000_000
#: A task holds about this many questions or images while it brings the two together.
ROWS_PER_TASK = 1_000_000


def scored(context: SamplingContext, scenes: ArrowDataset, asked_counts: Array) -> ArrowDataset:
    """Return a checkpoint of the scenes with their `scores`. `asked_counts` has the questions about each object.

    `scenes` may be read twice, so it should be cheap to compute.
    """
    execution, vocabulary = context.execution, context.vocabulary
    size, chunks = len(vocabulary.names), context.cooccurrence.chunks
    frequencies = vocabulary.frequencies * vocabulary.in_statistics
    logarithms = Logarithms.of(vocabulary.images[vocabulary.subset_numbers], frequencies)
    kept = [item for item in scenes.schema if item.name != "present"]
    schema = pa.schema([*kept, ("scores", FLOATS)])
    if size**2 <= MAX_SENT_TERMS:
        terms = difficulty.all_terms(chunks.to_arrow(), logarithms)
        return execution.checkpoint(scenes.map_batches(difficulty.score_scenes, schema, terms=terms))

    per_image = ceil(frequencies.sum() / vocabulary.images.sum()) + 1
    work = np.where(asked_counts > 0, asked_counts * per_image + np.minimum(frequencies * per_image, size), 0)
    plan = TaskPlan(np.append(0, np.cumsum(work)), WORK_PER_TASK)
    routed = [
        scenes.map_batches(difficulty.route_questions, ROUTED, plan=plan),
        chunks.map_batches(difficulty.route_chunks, ROUTED, plan=plan),
    ]
    by_object, _ = execution.repartition(union(routed), "task", ceil(work.sum() / WORK_PER_TASK) or 1)
    scores = by_object.map_batches(difficulty.score_questions, SCORES, logarithms=logarithms)
    both = union([scenes.select(*(item.name for item in kept)), scores])
    by_image, _ = execution.repartition(both, "hash", ceil(asked_counts.sum() / ROWS_PER_TASK) or 1)
    return execution.checkpoint(by_image.map_batches(difficulty.attach_scores, schema, schema=schema, size=size))


def with_difficulty(context: SamplingContext, probes: DataFrame, asked_counts: Array) -> ArrowDataset:
    """Add the columns of `DIFFICULTY` to probes whose `object` is still an id, by a join with their images."""
    execution, vocabulary = context.execution, context.vocabulary
    hashed = from_spark(probes.withColumn("hash", F.xxhash64("image")))
    images = context.rows.map_batches(difficulty.list_object_areas, OBJECT_AREAS, name_index=vocabulary.name_index)
    rows = asked_counts.sum() + context.rows.select("hash").to_spark().count()
    by_image, _ = execution.repartition(union([hashed, images]), "hash", ceil(rows / ROWS_PER_TASK) or 1)
    schema = pa.schema([*hashed.schema, ("present", IDS), ("asked", IDS), DIFFICULTY.field("area")])
    scenes = by_image.map_batches(difficulty.attach_objects, schema, schema=schema, size=len(vocabulary.names))
    output = pa.schema([*from_spark(probes).schema, *DIFFICULTY])
    return scored(context, execution.checkpoint(scenes), asked_counts).map_batches(
        difficulty.write_difficulty, output, schema=output
    )
