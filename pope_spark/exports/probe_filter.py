"""The first step of an export's selection, which needs only one probe at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.batches import indices_in
from pope_spark.arrays.ragged import Array
from pope_spark.execution.counters import TaskCounters
from pope_spark.exports.question_counts import TRAIN
from pope_spark.files.json_writer import Column
from pope_spark.kernels.hashes import U64, salted, text_hashes
from pope_spark.kernels.image_ids import image_keys
from pope_spark.kernels.revisions import ImageSet
from pope_spark.registry import NEEDING_UPRIGHT_IMAGES
from pope_spark.rules.benchmark_images import BENCHMARK_STEMS

#: The counter of the probes about each of `BENCHMARK_STEMS`, whether they are left out or kept.
BENCHMARK_IMAGES = "benchmark images"
_STEMS = pa.array(sorted(BENCHMARK_STEMS))
_HAS_A_NUMBER = "|".join(sorted(filter(str.isdigit, BENCHMARK_STEMS)))


@dataclass(frozen=True)
class ProbeFilter:
    """What a `Selection` decides from one probe alone. It is cheap to send to every task."""

    strategies: Sequence[str]
    seed: int
    split: str | None
    #: The images to leave out, by cause. A turned image loses only the probes that need it upright.
    images: dict[str, ImageSet]
    drops_benchmark_images: bool
    #: Each image keeps its probes under only one of these strategies, which is drawn by the seed.
    one_per_image: Sequence[str]
    adds_train_split: bool

    def apply(self, probes: pa.RecordBatch, counters: TaskCounters) -> pa.RecordBatch:
        """Return the chosen probes. Count the others of `strategies` under the first of their `LEFT_OUT_CAUSES`."""

        def without(cause: str, mask: Array) -> pa.RecordBatch:
            counters.add(cause, np.count_nonzero(mask))
            return where(probes, ~mask)

        probes = where(probes, indices_in(probes["strategy"], self.strategies) >= 0)
        if self.split:
            probes = without("other_split", indices_in(probes["split"], [self.split]) < 0)
        for cause in ("removed_image", "excluded_image"):
            if cause in self.images:
                probes = without(cause, self.images[cause].has(probes["image"]))
        stems = _benchmark_stems(probes["image"])
        counters.add_ids(BENCHMARK_IMAGES, stems[stems >= 0], len(_STEMS))
        if self.drops_benchmark_images:
            probes = without("benchmark_image", stems >= 0)
        if missing := self.images.get("missing_file"):
            probes = without("missing_file", missing.has(probes["image"]))
        if turned := self.images.get("turned_image"):
            needs_upright = indices_in(probes["strategy"], NEEDING_UPRIGHT_IMAGES) >= 0
            probes = without("turned_image", needs_upright & turned.has(probes["image"]))
        if len(self.one_per_image) > 1:
            numbers = indices_in(probes["strategy"], self.one_per_image)
            drawn = salted(order_keys(probes["image"], self.seed), "strategy") % U64(len(self.one_per_image))
            probes = without("one_strategy_per_image", (numbers >= 0) & (numbers != drawn.astype(np.int64)))
        if self.adds_train_split:
            probes = probes.append_column("split", pa.repeat(TRAIN, len(probes)))
        return probes


def order_keys(images: Column, seed: int) -> Array:
    """Return the hash that orders each image."""
    return salted(text_hashes(images), f"order {seed}")


def where(probes: pa.RecordBatch, mask: Array) -> pa.RecordBatch:
    return probes if mask.all() else probes.filter(pa.array(mask))


def _benchmark_stems(images: pa.Array) -> Array:
    """Return the index in `_STEMS` of each id's stem, or -1."""
    encoded = images.dictionary_encode()
    stems = np.full(len(encoded.dictionary), -1)
    # Stems are slow to compute, so only the ids that hold one of the numbers get one.
    suspects = np.flatnonzero(
        pc.match_substring_regex(encoded.dictionary, _HAS_A_NUMBER).to_numpy(zero_copy_only=False)
    )
    stems[suspects] = (
        pc.index_in(image_keys(encoded.dictionary.take(suspects), "stem"), _STEMS).fill_null(-1).to_numpy()
    )
    return np.asarray(stems[encoded.indices.to_numpy()])
