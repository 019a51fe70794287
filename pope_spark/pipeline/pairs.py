"""Frequencies and co-occurrence rankings: computing them, and reading them back for the sampler."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from math import ceil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from pope_spark.arrays.ragged import Array, Ragged
from pope_spark.arrays.spark_bridge import to_arrow
from pope_spark.execution.context import ExecutionContext
from pope_spark.execution.dataset import ArrowDataset, from_spark
from pope_spark.kernels import pairs
from pope_spark.kernels.classic_slots import Rankings
from pope_spark.pipeline.vocabulary import Vocabulary

#: The tops of all rankings together are sent to every task, so their size is fixed, whatever the images hold.
TOP_ENTRIES = 1_500_000
LEAST_DEPTH = 16
#: Fewer pairs are not worth a task, and more would not fit in one.
LEAST_PAIRS_PER_TASK, _MOST_PAIRS_PER_TASK = 100_000, 16_000_000
#: Every task is sent all the labels if it can hold them, and if each label that is sent saves so many partial counts.
MAX_COPIED_LABELS, PAIRS_PER_COPIED_LABEL = 25_000_000, 4


@dataclass(frozen=True)
class Cooccurrence:
    """For each anchor object, the other objects ranked by how many images they have in common with it."""

    #: Returns the rows of (anchor, object, rank), as ids, down to a rank.
    top_k: Callable[[int], ArrowDataset]
    #: All the counts, as rows of `kernels.pairs.CHUNKS`.
    chunks: ArrowDataset
    #: Marks the anchors whose ranking `--max-rank` cut before it was stored.
    is_truncated: Array
    #: The most ranks that a ranking can skip, because this run trims or withholds some of the stored names.
    max_skipped_ranks: int = 0


def frequency_table(vocabulary: Vocabulary) -> pa.Table:
    order = vocabulary.by_frequency
    own_subsets = vocabulary.subset_numbers[order]
    ranks = (np.arange(1, len(order) + 1) - np.searchsorted(own_subsets, own_subsets)).astype(np.int32)
    columns = {
        "object": vocabulary.name_array().take(order),
        "image_count": vocabulary.frequencies[order],
        "rank": ranks,
    }
    if (subsets := vocabulary.subset_array()) is not None:
        columns["subset"] = subsets.take(order).dictionary_decode()
    return pa.table(columns)


def stored_names(vocabulary: Vocabulary) -> pa.Array:
    """Return the text by which each object is found in stored statistics."""
    names, subsets = vocabulary.name_array(), vocabulary.subset_array()
    return names if subsets is None else pairs.qualified(subsets.dictionary_decode(), names)


def ranked_chunks(
    execution: ExecutionContext, rows: ArrowDataset, vocabulary: Vocabulary, read: pairs.ImageReader
) -> ArrowDataset:
    """Count and rank the pairs, with one shuffle: of each partition's counts, or of the labels if that is far less.

    A row of the result is a chunk of one anchor's ranking. `read` chooses the images that count.
    """
    size, labels = len(vocabulary.names), int(vocabulary.frequencies.sum())
    most_pairs = min(vocabulary.squared_object_counts, size**2)
    tasks = max(1, min(execution.engine.parallelism, ceil(most_pairs / LEAST_PAIRS_PER_TASK)))
    reading = {"name_index": vocabulary.name_index, "read": read}

    # Only the shuffle through files is sure to give each task number a partition of its own.
    if rows.is_direct and labels <= MAX_COPIED_LABELS and labels * tasks * PAIRS_PER_COPIED_LABEL <= most_pairs:
        copies = rows.map_batches(pairs.copy_images, pairs.IMAGE_COPIES, tasks=tasks, **reading)
        by_task, _ = execution.repartition(copies, "task", tasks)
        return by_task.map_batches(pairs.count_and_rank_pairs, pairs.CHUNKS, size=size, tasks=tasks)

    partial = rows.map_batches(pairs.count_pairs, pairs.PARTIAL_CHUNKS, **reading)
    by_anchor, _ = execution.repartition(partial, "anchor", max(tasks, ceil(most_pairs / _MOST_PAIRS_PER_TASK)))
    return by_anchor.map_batches(pairs.rank_pairs, pairs.CHUNKS, size=size)


def cooccurrence_table(chunks: ArrowDataset, vocabulary: Vocabulary, max_rank: int | None) -> ArrowDataset:
    subsets = vocabulary.subset_array()
    schema = pairs.NAMED_PAIRS if subsets is None else pairs.NAMED_PAIRS.append(pa.field("subset", pa.string()))
    return chunks.map_batches(
        pairs.name_pairs, schema, names=vocabulary.name_array(), subsets=subsets, max_rank=max_rank
    )


def anchors_with_exactly(chunks: ArrowDataset, vocabulary: Vocabulary, partners: int) -> list[str]:
    """Return the anchors with exactly so many partners. In a table cut at that rank they would look incomplete."""
    lengths = chunks.to_spark().groupBy("anchor").agg(F.sum(F.size("objects")).alias("length"))
    anchors = to_arrow(lengths.where(F.col("length") == partners))["anchor"].to_pylist()
    return sorted(stored_names(vocabulary).take(pa.array(anchors, pa.int64())).to_pylist())


def from_chunks(chunks: ArrowDataset, vocabulary: Vocabulary) -> Cooccurrence:
    """Read the rankings from the result of `ranked_chunks`."""

    def top_k(depth: int) -> ArrowDataset:
        return chunks.map_batches(pairs.top_entries, pairs.RANKED_IDS, depth=depth)

    return Cooccurrence(top_k, chunks, np.zeros(len(vocabulary.names), bool))


def from_table(
    stored: ArrowDataset, vocabulary: Vocabulary, max_rank: int | None, complete_anchors: Collection[str]
) -> Cooccurrence:
    """Read the rankings from a stored `cooccurrence` table.

    `max_rank` is where that table was cut, and `complete_anchors` names the anchors that have exactly so many partners.
    """
    names, table = stored_names(vocabulary), stored.to_spark()
    negatives = pc.if_else(vocabulary.is_withheld, None, names)

    def top_k(depth: int) -> ArrowDataset:
        top = from_spark(table.where(F.col("rank") <= depth).select("subset", *pairs.RANKED_IDS.names))
        return top.map_batches(pairs.rank_named_pairs, pairs.RANKED_IDS, anchors=names, objects=negatives)

    is_truncated = np.zeros(len(names), bool)
    if max_rank is not None:
        for batch in to_arrow(table.where(F.col("rank") == max_rank)).to_batches():
            is_truncated[pairs.stored_ids(batch, "anchor", names).drop_null().to_numpy()] = True
        is_truncated &= ~pc.is_in(names, pa.array(complete_anchors, pa.string())).to_numpy(zero_copy_only=False)
    chunks = stored.map_batches(pairs.chunk_named_pairs, pairs.CHUNKS, names=names)
    return Cooccurrence(top_k, chunks, is_truncated, vocabulary.names_trimmed + int(vocabulary.is_withheld.sum()))


def top_rankings(cooccurrence: Cooccurrence, size: int) -> Rankings:
    """Collect the top of every ranking, within a fixed budget of entries, to be sent to each task."""
    depth = max(LEAST_DEPTH, TOP_ENTRIES // max(size, 1))
    entries = cooccurrence.top_k(depth + 1).to_arrow()
    entries = entries.filter(entries["anchor"].is_valid())
    anchors, ranks = entries["anchor"].to_numpy(), entries["rank"].to_numpy()
    objects = entries["object"].fill_null(-1).to_numpy()
    is_truncated = cooccurrence.is_truncated.copy()
    is_truncated[anchors[ranks > depth]] = True
    wanted = np.flatnonzero((ranks <= depth) & (objects >= 0))
    order = wanted[np.argsort(anchors[wanted].astype(np.int64) * (depth + 1) + ranks[wanted])]
    return Rankings(Ragged.from_rows(anchors[order], objects[order], size, size), is_truncated)
