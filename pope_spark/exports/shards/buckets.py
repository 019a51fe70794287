"""The kernels that apply `exports/selection.py` to a sharded export, and route its probes to buckets.

A *bucket* holds questions of one split, and is small enough for one task to shuffle in memory. It has all the classic
questions of its images, and whole pairs and matched groups. Which bucket a probe goes to depends only on the probe, the
options and the run's counts, so it is the same on every engine.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pope_spark.arrays.batches import Batches, batch_of, indices_in, with_schema
from pope_spark.arrays.parquet import dictionary_encoded
from pope_spark.arrays.ragged import Array
from pope_spark.execution.counters import COUNTER_SCHEMA, TaskCounters, counter_batch
from pope_spark.exports.probe_filter import ProbeFilter
from pope_spark.exports.question_counts import count_by_object
from pope_spark.exports.selection import group_hashes, whole_groups, without_repeated_questions
from pope_spark.kernels.hashes import U64, salted
from pope_spark.registry import MATCHING
from pope_spark.storage.tables import PROBES

#: The column by which rows are repartitioned.
BUCKET = "_bucket"
BUCKET_SIZES = "bucket sizes"
#: The columns that `count_questions` reads. Only some runs have the last.
COUNTED_COLUMNS = (BUCKET, "strategy", "object", "pair", "label", "subset")


def questions_of(strategy: str, label: str) -> str:
    """Return the name of the counter that has these questions by the split's number (`key`) and by object (`text`)."""
    return f"questions {strategy} {label}"


def shuffled_schema(probes: pa.Schema) -> pa.Schema:
    """Return the columns of the rows in a shuffle. Our own text repeats, but for the image id, and so stays encoded."""
    repetitive = [item.name for item in probes if item.type == pa.string() and item.name in PROBES.schema.names]
    return dictionary_encoded(probes, [name for name in repetitive if name != "image"]).append(
        pa.field(BUCKET, pa.int64())
    )


@dataclass(frozen=True)
class Buckets:
    """The buckets of all splits, numbered from 0."""

    splits: Sequence[str]
    #: How many each split has.
    counts: Sequence[int]
    seed: int

    def __len__(self) -> int:
        return sum(self.counts)

    def of_split(self, split: str) -> range:
        number = self.splits.index(split)
        return range(sum(self.counts[:number]), sum(self.counts[: number + 1]))

    def split_number(self, bucket: int) -> int:
        return int(np.searchsorted(np.cumsum(self.counts), bucket, "right"))

    def of(self, probes: pa.RecordBatch) -> Array:
        """Return each probe's bucket, which is drawn by its group if it has one, and otherwise by its image."""
        hashes = _image_hashes(probes["image"], self.seed)
        is_grouped = indices_in(probes["strategy"], MATCHING) >= 0
        if is_grouped.any():
            groups = salted(group_hashes(probes), f"bucket {self.seed}")
            hashes = np.where(is_grouped, (groups >> U64(1)).astype(np.int64), hashes)
        if len(self.splits) == 1:
            return hashes % len(self)
        splits, counts = indices_in(probes["split"], self.splits), np.array(self.counts)
        return np.asarray((np.cumsum(counts) - counts)[splits] + hashes % counts[splits])


def choose_probes(
    batches: Batches, chosen: ProbeFilter, buckets: Buckets | None, schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    """Yield the chosen probes with their bucket. Without `buckets`, that column holds a hash of the image instead."""
    counters = TaskCounters()
    for batch in batches:
        if len(probes := chosen.apply(batch, counters)):
            keys = _image_hashes(probes["image"], chosen.seed) if buckets is None else buckets.of(probes)
            yield with_schema(probes.append_column(BUCKET, pa.array(keys)), schema)
    yield from counters.batches(schema)


def drop_repeats(batches: Batches, buckets: Buckets, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Read all the probes of some images, and route those that repeat no question."""
    read = gathered(batches)
    if read is None:
        return
    probes = without_repeated_questions(read)
    columns = dict(zip(probes.schema.names, probes.columns, strict=True))
    yield batch_of(schema, columns | {BUCKET: buckets.of(probes)})
    counters = TaskCounters()
    counters.add("repeated_question", len(read) - len(probes))
    yield from counters.batches(schema)


def count_questions(batches: Batches, buckets: Buckets) -> Iterator[pa.RecordBatch]:
    """Read one bucket, and count the questions that it will write."""
    probes = gathered(batches)
    if probes is None:
        return
    questions, bucket = whole_groups(probes), probes[BUCKET][0].as_py()
    cells = count_by_object(pa.table(questions), "strategy").to_pydict()
    names = list(map(questions_of, cells["strategy"], cells["label"]))
    splits = [buckets.split_number(bucket)] * len(names)
    yield batch_of(
        COUNTER_SCHEMA, {"counter": names, "key": splits, "text": cells["object"], "amount": cells["amount"]}
    )
    yield counter_batch(COUNTER_SCHEMA, BUCKET_SIZES, np.array([bucket]), pa.array([""]), np.array([len(questions)]))
    counters = TaskCounters()
    counters.add("incomplete_group", len(probes) - len(questions))
    yield from counters.batches(COUNTER_SCHEMA)


def gathered(batches: Batches) -> pa.RecordBatch | None:
    """Return a partition's rows as one batch with one dictionary for each column, or None if it has no rows."""
    parts = list(batches)
    return pa.concat_batches(parts) if parts else None


def _image_hashes(images: pa.Array, seed: int) -> Array:
    """Return a non-negative hash of each id. A checksum spreads them well enough, and is fast."""
    encoded = images.dictionary_encode()
    checksums = np.fromiter(map(zlib.crc32, encoded.dictionary.cast(pa.binary()).to_pylist()), U64)
    return np.asarray((salted(checksums, f"bucket {seed}") >> U64(1)).astype(np.int64)[encoded.indices.to_numpy()])
