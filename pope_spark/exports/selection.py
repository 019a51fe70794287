"""Select which of a run's probes are exported. `ordering.py` applies these steps on the driver, and `shards/` in tasks.

1. `ProbeFilter` decides what it can from one probe alone.
2. `without_repeated_questions`, for training data, needs all the probes of an image together.
3. `whole_groups` needs all the probes of a group together, since a group is exported whole or not at all.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from pope_spark.arrays.batches import indices_in
from pope_spark.arrays.ragged import Array
from pope_spark.errors import InputError
from pope_spark.exports.exclusions import images_to_exclude
from pope_spark.exports.question_counts import NO_SPLIT, TRAIN
from pope_spark.files.json_writer import Column
from pope_spark.kernels.hashes import U64, combined, salted, text_hashes
from pope_spark.kernels.revisions import ImageSet
from pope_spark.pipeline.image_lists import FoundImages, ImageLists
from pope_spark.registry import ABOUT_EXISTENCE, MATCHING, PER_IMAGE, STRATEGIES
from pope_spark.results import ExcludedImages
from pope_spark.storage.run_record import RunRecord
from pope_spark.storage.tables import OPTIONAL_PROBE_COLUMNS, PROBES


@dataclass(frozen=True)
class ProbeFilter:
    """The part of a `Selection` that needs only one probe at a time. It is cheap to send to every task."""

    strategies: Sequence[str]
    seed: int
    excluded: ImageSet | None
    split: str | None
    #: Each image keeps its probes under only one of these strategies, which is drawn by the seed.
    one_per_image: Sequence[str]
    adds_train_split: bool

    def apply(self, probes: pa.RecordBatch) -> pa.RecordBatch:
        probes = _where(probes, indices_in(probes["strategy"], self.strategies) >= 0)
        if self.excluded:
            probes = _where(probes, ~self.excluded.has(probes["image"]))
        if self.split:
            probes = _where(probes, indices_in(probes["split"], [self.split]) >= 0)
        if len(self.one_per_image) > 1:
            numbers = indices_in(probes["strategy"], self.one_per_image)
            drawn = salted(order_keys(probes["image"], self.seed), "strategy") % U64(len(self.one_per_image))
            probes = _where(probes, (numbers < 0) | (numbers == drawn.astype(np.int64)))
        if self.adds_train_split:
            probes = probes.append_column("split", pa.repeat(TRAIN, len(probes)))
        return probes


@dataclass
class Selection:
    """The options that decide which probes an export holds, and the counts of what it left out."""

    record: RunRecord
    strategies: list[str]
    seed: int = 0
    num_images: int | None = None
    exclusions: ImageLists | None = None
    #: A training set asks each (image, object) once, and has the column `split`.
    for_training: bool = False
    #: The one split of the run to export.
    split: str | None = None
    #: The number of grouped probes that were dropped, because their group repeats a question or has an excluded image.
    left_out: int = field(default=0, init=False)
    excluded_images: ExcludedImages | None = field(default=None, init=False)

    @property
    def run_splits(self) -> Mapping[str, float]:
        """The fractions of the build's `--splits`, if it had any."""
        return self.record.settings.splits

    @property
    def adds_train_split(self) -> bool:
        """Whether every probe gets the split `train`, because training data needs one and the run has none."""
        return self.for_training and not self.run_splits

    @property
    def splits(self) -> list[str]:
        """The splits that the export may hold."""
        if self.split:
            return [self.split]
        return list(self.run_splits) or [TRAIN if self.for_training else NO_SPLIT]

    @property
    def stored_columns(self) -> list[str]:
        """The columns of `probes` that are exported."""
        unused = set(OPTIONAL_PROBE_COLUMNS).difference(self.record.optional_columns)
        return [name for name in PROBES.schema.names if name not in unused]

    @property
    def per_image(self) -> list[str]:
        return [strategy for strategy in self.strategies if strategy in PER_IMAGE]

    @property
    def keeps_one_strategy_per_image(self) -> bool:
        """Whether each image keeps only one of its per-image strategies, which would repeat each other's questions.

        A curated run has no repeats, and is exported whole.
        """
        return self.for_training and not self.record.is_curated

    def may_repeat(self, strategy: str) -> bool:
        """Return whether this strategy's probes must go through `without_repeated_questions`."""
        declared = STRATEGIES[strategy]
        has_rivals = self.keeps_one_strategy_per_image and bool(self.per_image)
        return has_rivals and declared.matches_images and declared.asks_existence

    def probe_filter(self, found: FoundImages | None) -> ProbeFilter:
        """Return the first step. `found` is what `exclusions` match under the chosen strategies, and is checked."""
        excluded = None
        if self.exclusions and found:
            excluded, match = images_to_exclude(self.exclusions, found, self.record), self.exclusions.match
            listed, matched = self.exclusions.images, ImageSet.of(found.ids, match)
            self.excluded_images = {"listed": len(listed.hashes[match]), "matched": len(matched.hashes[match])}
        one_per_image = self.per_image if self.keeps_one_strategy_per_image else []
        return ProbeFilter(self.strategies, self.seed, excluded, self.split, one_per_image, self.adds_train_split)

    def require_questions(self, count: int) -> None:
        if not count and self.split:
            raise InputError(
                f"The split {self.split} has no question to export. Choose another, or build from more images."
            )
        if not count:
            raise InputError(
                "No question is left to export. Loosen --exclude-images or --num-images: "
                "a balanced pair or a matched group needs both of its images."
            )


def without_repeated_questions(probes: pa.RecordBatch) -> pa.RecordBatch:
    """Drop the grouped probes that ask whether an object is there, if a per-image strategy asks the same."""
    asks_existence = indices_in(probes["strategy"], ABOUT_EXISTENCE) >= 0
    is_grouped = indices_in(probes["strategy"], MATCHING) >= 0
    questions = codes(probes["image"]) << 32 | codes(probes["object"])
    is_repeat = asks_existence & is_grouped
    is_repeat[is_repeat] = np.isin(questions[is_repeat], questions[asks_existence & ~is_grouped])
    return _where(probes, ~is_repeat)


def whole_groups(probes: pa.RecordBatch) -> pa.RecordBatch:
    """Drop the pairs and matched groups that do not have all their probes in this batch."""
    kinds = indices_in(probes["strategy"], MATCHING)
    rows = np.flatnonzero(kinds >= 0)
    objects = codes(probes["object"].take(rows))
    groups = probes["pair"].take(rows).to_numpy() * (objects.max(initial=0) + 1) + objects
    _, numbers, sizes = np.unique(groups * len(MATCHING) + kinds[rows], return_inverse=True, return_counts=True)
    is_kept = np.ones(len(probes), bool)
    is_kept[rows] = sizes[numbers] == np.array([STRATEGIES[name].group_size for name in MATCHING])[kinds[rows]]
    return _where(probes, is_kept)


def order_keys(images: Column, seed: int) -> Array:
    """Return the hash that orders each image."""
    return salted(text_hashes(images), f"order {seed}")


def group_hashes(probes: pa.RecordBatch | pa.Table) -> Array:
    """Return a hash of each probe's pair or matched group, within its strategy."""
    return combined(text_hashes(probes["object"]), probes["pair"].fill_null(0).to_numpy().astype(U64))


def codes(column: pa.Array) -> Array:
    """Return each value's index in the column's dictionary, which is made if it has none."""
    return np.asarray(column.dictionary_encode().indices.to_numpy(), np.int64)


def _where(probes: pa.RecordBatch, mask: Array) -> pa.RecordBatch:
    return probes if mask.all() else probes.filter(pa.array(mask))
