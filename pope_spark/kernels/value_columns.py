"""Staged columns that hold the hashes of an image's values, such as its sources or its splits."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.batches import Batches
from pope_spark.arrays.ragged import Array, Ragged, list_lengths, run_starts
from pope_spark.execution import counter_names
from pope_spark.execution.counters import COUNTER_SCHEMA, TaskCounters
from pope_spark.kernels.hashes import U64, combined
from pope_spark.kernels.image_hashes import image_hashes
from pope_spark.kernels.image_ids import image_keys
from pope_spark.kernels.label_codes import EncodedColumn, LabelEncoder
from pope_spark.rules.subsets import MAX_SUBSETS

#: The records' column of the values that divide the images into parts.
PART = pa.field("part", pa.list_(pa.string()))


def add_part(batches: Batches, value: str) -> Iterator[pa.RecordBatch]:
    """Read records, and yield them with this value in `PART`. It qualifies the values that a row has already."""
    for batch in batches:
        if PART.name not in batch.schema.names:
            is_selected = np.ones(len(batch), int)
            if "left_out" in batch.schema.names:
                is_selected -= batch["left_out"].fill_null(False).to_numpy(zero_copy_only=False)
            lists = Ragged.from_lengths(is_selected, np.empty(0)).with_values(pa.repeat(value, is_selected.sum()))
            yield batch.append_column(PART, lists.cast(PART.type))
            continue
        own = batch[PART.name]
        qualified = pc.binary_join_element_wise(value, own.flatten().cast(pa.string()), ": ")
        own = Ragged.from_lengths(list_lengths(own), np.empty(0)).with_values(qualified).cast(PART.type)
        yield batch.set_column(batch.schema.get_field_index(PART.name), PART, own)


def stage_values(
    lists: pa.Array, images: pa.Array, _: LabelEncoder, counters: TaskCounters, reported_as: str | None = None
) -> EncodedColumn:
    """Encode lists of texts, without the blank ones. With `reported_as`, report each hash's text as `values_of` it."""
    encoded = lists.flatten().dictionary_encode()
    texts = image_keys(encoded.dictionary.cast(pa.string()))
    known = np.append(np.where(pc.equal(texts, "").to_numpy(zero_copy_only=False), 0, image_hashes(texts)), 0)
    hashes = Ragged.from_lengths(list_lengths(lists), known[encoded.indices.fill_null(len(texts)).to_numpy()])
    hashes = hashes.where(hashes.values != 0)
    if reported_as:
        named = np.flatnonzero(known)[: MAX_SUBSETS + 1]
        found = dict(zip(known[named].tolist(), texts.take(named).to_pylist(), strict=True))
        counters.add_texts(counter_names.values_of(reported_as), found, MAX_SUBSETS + 1)
    digests = combined(image_hashes(images).view(U64)[hashes.rows], hashes.values.view(U64))
    return EncodedColumn(hashes, digests, len(hashes.values))


def stage_sizes(lists: pa.Array, images: pa.Array, _: LabelEncoder, counters: TaskCounters) -> EncodedColumn:
    """Encode each (width, height) as one number. The two are sorted, since a tool may have turned the image upright."""
    sides = Ragged.from_arrow(lists)
    rows = np.flatnonzero(sides.lengths == 2)
    pixels = np.sort(np.rint(np.nan_to_num(np.stack([sides.nth(rows, 0), sides.nth(rows, 1)]))).clip(0, 2**30), axis=0)
    short, long = pixels.astype(np.int64)
    sizes = Ragged.from_rows(rows, short << 32 | long, len(sides)).where(short > 0)
    return EncodedColumn(sizes, np.zeros(0, U64), len(sizes.values))


def distinct_values(column: pa.Array) -> Ragged:
    """Return a staged column with each row's values sorted, and without repeats."""
    lists = Ragged.from_arrow(column)
    if lists.lengths.max(initial=0) <= 1:
        return lists
    values = lists.values[np.lexsort((lists.values, lists.rows))]
    return Ragged(lists.offsets, values).where(run_starts(values) | run_starts(lists.rows))


def combinations_of(values: Ragged) -> Array:
    """Return a number for each row's set of `distinct_values`."""
    return values.sums(values.values.astype(np.int64))


def count_combinations(batches: Batches, column: str) -> Iterator[pa.RecordBatch]:
    """Read a staged column, and count the images with each of its `COMBINATIONS` of values."""
    counters = TaskCounters()
    for batch in batches:
        values = distinct_values(batch[column])
        found = np.unique(combinations_of(values), return_index=True, return_counts=True)
        keys, firsts, counts = (each[: MAX_SUBSETS + 1] for each in found)
        members = (" ".join(map(str, each)) for each in values.take(firsts).to_arrow(pa.int64()).to_pylist())
        texts = dict(zip(keys.tolist(), members, strict=True))
        counters.add_texts(counter_names.COMBINATIONS, texts, MAX_SUBSETS + 1, counts.tolist())
    yield from counters.batches(COUNTER_SCHEMA)


def find_several_values(batches: Batches, column: str) -> Iterator[pa.RecordBatch]:
    """Read `image` and a staged column, and count the `CONFLICTING_IMAGES`, which have more than one value in it."""
    counters = TaskCounters()
    for batch in batches:
        counters.add_examples(
            counter_names.CONFLICTING_IMAGES, batch["image"].filter(distinct_values(batch[column]).lengths > 1)
        )
    yield from counters.batches(COUNTER_SCHEMA)


class PartIndex:
    """Finds the number of each staged image's part. It is small enough to send to every task."""

    def __init__(self, column: str, numbers: dict[int, int], count: int) -> None:
        """`numbers` has the part of each of the column's `COMBINATIONS`, and `count` is the number of parts."""
        self._column, self.count = column, count
        self._combinations = np.array(sorted(numbers), np.int64)
        self._numbers = np.array([numbers[each] for each in sorted(numbers)] or [0], np.int64)

    def numbers(self, staged: pa.RecordBatch) -> Array:
        if self._column not in staged.schema.names:
            return np.full(len(staged), self._numbers[0])
        found = combinations_of(distinct_values(staged[self._column]))
        return np.asarray(self._numbers.take(np.searchsorted(self._combinations, found), mode="clip"))
