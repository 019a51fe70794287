"""Kernels for `remove` and `--replace`: they filter stored rows by image, and detect changes to an image's probes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.batches import Batches, batch_of
from pope_spark.arrays.ragged import Array, is_among
from pope_spark.execution import counter_names
from pope_spark.execution.counters import COUNTER_SCHEMA, TaskCounters
from pope_spark.kernels.hashes import combined, text_hashes
from pope_spark.kernels.image_hashes import image_hashes
from pope_spark.kernels.image_ids import image_keys
from pope_spark.kernels.texts import probe_digests

#: The hash of an image id, and a number (its *mark*) whose meaning the kernel defines. An image may have several rows.
MARKS = pa.schema({"hash": pa.int64(), "mark": pa.int64()})


@dataclass(frozen=True)
class ImageSet:
    """A set of images, held as hashes so that it is cheap to send to every task."""

    #: For each `--match-images` mode, the sorted `key_hashes` of the ids that are matched that way.
    hashes: Mapping[str, Array]
    #: Sorted marks from `mark_pairs`. A matched pair or group spans two images, and is removed as a whole.
    pairs: Array = field(default_factory=lambda: np.zeros(0, np.int64))
    #: Sorted marks from `mark_slots`, for single pairs of an image that stays.
    slots: Array = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def of(cls, ids: Iterable[str], match: str) -> ImageSet:
        return cls({match: np.unique(key_hashes(pa.array(list(ids), pa.string()), match))})

    def has(self, images: pa.Array) -> Array:
        """Return which of these image ids are in the set. A null is not."""
        encoded = images.dictionary_encode()
        found = np.zeros(len(encoded.dictionary) + 1, bool)
        for match, hashes in self.hashes.items():
            found[:-1] |= is_among(key_hashes(encoded.dictionary, match), hashes)
        return np.asarray(found[encoded.indices.fill_null(len(found) - 1).to_numpy()])

    def covers(self, rows: pa.RecordBatch) -> Array:
        """Return which rows belong to an image of the set, or to one of its matched groups or slots."""
        is_covered = self.has(rows["image"])
        if len(self.pairs) and "pair" in rows.schema.names and rows["pair"].null_count < len(rows):
            is_covered |= is_among(_pair_marks(rows), self.pairs)
        if len(self.slots):
            is_covered |= is_among(_slot_marks(rows), self.slots)
        return is_covered


def key_hashes(images: pa.Array, match: str) -> Array:
    """Return the signed hash of each id's key under the `--match-images` mode `match`."""
    return image_hashes(image_keys(images, match))


def filter_images(batches: Batches, images: ImageSet, inside: bool) -> Iterator[pa.RecordBatch]:
    """Read rows with a column `image`, and yield those that `images` covers, or if not `inside` the others."""
    for batch in batches:
        yield batch.filter(images.covers(batch) == inside)


def count_rows_of_images(batches: Batches, images: ImageSet) -> Iterator[pa.RecordBatch]:
    """Read rows with a column `image`, and count the `ROWS_OF_IMAGES` in the set."""
    counters = TaskCounters()
    for batch in batches:
        counters.add(counter_names.ROWS_OF_IMAGES, np.count_nonzero(images.has(batch["image"])))
    yield from counters.batches(COUNTER_SCHEMA)


def mark_pairs(batches: Batches, images: ImageSet) -> Iterator[pa.RecordBatch]:
    """Read stored rows, and yield a `MARKS` row for each one that `images` covers.

    The mark is a hash of the probe's `strategy`, `object` and `pair`, which identifies its matched pair or group. It is
    0 for a row without a `pair`.
    """
    for batch in filter(len, filter_images(batches, images, inside=True)):
        has_pairs = "pair" in batch.schema.names and batch["pair"].null_count < len(batch)
        marks = _pair_marks(batch) if has_pairs else np.zeros(len(batch), np.int64)
        yield batch_of(MARKS, {"hash": image_hashes(batch["image"]), "mark": marks})


def mark_slots(batches: Batches) -> Iterator[pa.RecordBatch]:
    """Read probes, and yield a `MARKS` row for each, whose mark is a hash of its image, `strategy` and `slot`."""
    for batch in filter(len, batches):
        yield batch_of(MARKS, {"hash": image_hashes(batch["image"]), "mark": _slot_marks(batch)})


def sample_images(batches: Batches, stride: int) -> Iterator[pa.RecordBatch]:
    """Read rows with a column `image`, and yield `MARKS` rows for about one image in `stride`, by their hash."""
    for batch in filter(len, batches):
        hashes = image_hashes(pc.unique(batch["image"]).cast(pa.string()))
        hashes = hashes[hashes % stride == 0]
        yield batch_of(MARKS, {"hash": hashes, "mark": np.zeros_like(hashes)})


def mark_content(batches: Batches) -> Iterator[pa.RecordBatch]:
    """Read probes, and yield `MARKS` rows. An image's marks add up to the digest of its probes, modulo 2^64."""
    for batch in filter(len, batches):
        hashes = image_hashes(batch["image"])
        starts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1]))
        yield batch_of(
            MARKS, {"hash": hashes[starts], "mark": np.add.reduceat(probe_digests(batch), starts).view(np.int64)}
        )


def count_probes(batches: Batches) -> Iterator[pa.RecordBatch]:
    """Read probes, and count their `PROBE_DIGEST`, and `probes_of` and `fallbacks_of` each strategy."""
    counters = TaskCounters()
    for batch in filter(len, batches):
        counters.add_digests(counter_names.PROBE_DIGEST, probe_digests(batch))
        strategies = batch["strategy"].cast(pa.string())
        for each in pc.value_counts(strategies).to_pylist():
            counters.add(counter_names.probes_of(each["values"]), each["counts"])
        for each in pc.value_counts(strategies.filter(batch["fallback"])).to_pylist():
            counters.add(counter_names.fallbacks_of(each["values"]), each["counts"])
    yield from counters.batches(COUNTER_SCHEMA)


def _pair_marks(rows: pa.RecordBatch) -> Array:
    pairs = rows["pair"].fill_null(-1).to_numpy()
    marks = combined(text_hashes(rows["object"]) + text_hashes(rows["strategy"]), pairs.astype(np.uint64))
    return np.where(pairs < 0, 0, marks.view(np.int64))


def _slot_marks(rows: pa.RecordBatch) -> Array:
    slots = rows["slot"].fill_null(-1).to_numpy().astype(np.uint64)
    return combined(image_hashes(rows["image"]).view(np.uint64) + text_hashes(rows["strategy"]), slots).view(np.int64)
