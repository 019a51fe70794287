"""The splits of `rules/splits.py` for a batch of images."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.batches import Batches
from pope_spark.arrays.ragged import Array, Ragged
from pope_spark.execution import counter_names
from pope_spark.execution.counters import COUNTER_SCHEMA, TaskCounters
from pope_spark.kernels.hashes import U64, draws, unsigned
from pope_spark.kernels.image_hashes import image_hashes
from pope_spark.kernels.value_columns import PartIndex
from pope_spark.registry import SPLIT_KEYS
from pope_spark.rules.draws import Purpose
from pope_spark.rules.splits import COPY_PATTERN, SPLIT_SEED, split_bounds


@dataclass(frozen=True)
class Splitter:
    """Finds each staged image's split, as `rules.splits.split_of_image` does."""

    fractions: Mapping[str, float]
    joins_copies: bool = False
    #: The input's own splits, if they are used.
    own: PartIndex | None = None

    @property
    def names(self) -> list[str]:
        return sorted(self.fractions)

    def numbers(self, staged: pa.RecordBatch) -> Array:
        """Return each image's split as an index into `names`."""
        if self.own:
            return self.own.numbers(staged)
        keys = unsigned(staged["hash"])
        if self.joins_copies:
            keys = image_hashes(pc.replace_substring_regex(staged["image"], COPY_PATTERN, r"\1")).view(U64)
        if SPLIT_KEYS in staged.schema.names:
            values = Ragged.from_arrow(staged[SPLIT_KEYS])
            keys, rows = keys.copy(), np.flatnonzero(values.lengths)
            keys[rows] = values.nth(rows, 0).view(U64)
        bounds = np.array(split_bounds(self.fractions), U64)
        return np.searchsorted(bounds, draws(SPLIT_SEED, keys, Purpose.SPLIT), "right")


def count_copies(batches: Batches) -> Iterator[pa.RecordBatch]:
    """Read the column `image`, and count the `COPIES`."""
    counters = TaskCounters()
    for batch in batches:
        counters.add(counter_names.COPIES, pc.match_substring(batch["image"], ".rf.").true_count)
    yield from counters.batches(COUNTER_SCHEMA)


def count_by_split(probes: pa.RecordBatch, counters: TaskCounters) -> None:
    """Count the probes under `probes_in` each split."""
    encoded = probes["split"].dictionary_encode()
    counts = np.bincount(encoded.indices.to_numpy(), minlength=len(encoded.dictionary))
    for name, count in zip(encoded.dictionary.to_pylist(), counts, strict=True):
        counters.add(counter_names.probes_in(name), count)


def continue_numbers(batches: Batches, starts: Array) -> Iterator[pa.RecordBatch]:
    """Add to each row's `pair` the number at which its `object`, an id, starts in this split and subset."""
    for batch in batches:
        numbers = batch["pair"].to_numpy() + starts[batch["object"].to_numpy()]
        yield batch.set_column(batch.schema.get_field_index("pair"), "pair", pa.array(numbers, batch["pair"].type))
