"""Select which of a run's probes are exported. `ordering.py` applies these steps on the driver, and `shards/` in tasks.

1. `ProbeFilter` decides what it can from one probe alone.
2. `without_repeated_questions`, for training data, needs all the probes of an image together.
3. `whole_groups` needs all the probes of a group together, since a group is exported whole or not at all.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from pope_spark.arrays.batches import indices_in
from pope_spark.arrays.ragged import Array
from pope_spark.errors import InputError
from pope_spark.execution.counters import Counters
from pope_spark.exports.exclusions import images_to_exclude
from pope_spark.exports.image_files import ImageFiles
from pope_spark.exports.probe_filter import BENCHMARK_IMAGES, ProbeFilter, where
from pope_spark.exports.question_counts import NO_SPLIT, TRAIN
from pope_spark.kernels.hashes import U64, combined, text_hashes
from pope_spark.kernels.revisions import ImageSet
from pope_spark.pipeline.image_lists import FoundImages, ImageLists
from pope_spark.registry import ABOUT_EXISTENCE, MATCHING, PER_IMAGE, STRATEGIES
from pope_spark.results.export import LEFT_OUT_CAUSES, ExcludedImages
from pope_spark.storage.run_record import RunRecord
from pope_spark.storage.tables import OPTIONAL_PROBE_COLUMNS, PROBES

_WAYS_ON = {
    "excluded_image": "Loosen --exclude-images.",
    "benchmark_image": "To train on POPE's images, give --keep-benchmark-images.",
    "missing_file": "Check --image-root and --image-pattern.",
    "turned_image": "Store the images as they were annotated, without an EXIF orientation.",
    "not_in_sample": "Raise --num-images: a balanced pair or a matched group needs both of its images.",
}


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
    keeps_benchmark_images: bool = False
    #: The images that `remove` has taken out of the run's folder, perhaps after the run.
    removed: ImageSet = field(default_factory=lambda: ImageSet({}))
    #: What the steps have counted: the probes that they left out by cause, and `BENCHMARK_IMAGES`.
    counters: Counters = field(default_factory=Counters.empty, init=False)
    excluded_images: ExcludedImages | None = field(default=None, init=False)

    @property
    def run_splits(self) -> Mapping[str, float]:
        """The run's splits, if it has any, each with its fraction of the images."""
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
    def stored_schema(self) -> pa.Schema:
        """The columns of `probes` that are exported."""
        unused = set(OPTIONAL_PROBE_COLUMNS).difference(self.record.optional_columns)
        return pa.schema(item for item in self.record.table(PROBES.name).schema if item.name not in unused)

    @property
    def drops_benchmark_images(self) -> bool:
        """Whether POPE's images are left out. A curated run is exported whole, so `check` refuses it instead."""
        return self.for_training and not self.keeps_benchmark_images and not self.record.is_curated

    @property
    def benchmark_images(self) -> int:
        """How many of POPE's images the filter has met."""
        return len(set(self.counters.rows(BENCHMARK_IMAGES)["key"].to_pylist()))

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

    def probe_filter(self, found: FoundImages | None, files: ImageFiles) -> ProbeFilter:
        """Return the first step. `found` is what `exclusions` match under the chosen strategies, and is checked."""
        images = {"removed_image": self.removed} if self.removed.hashes else {}
        if self.exclusions and found:
            images["excluded_image"], match = (
                images_to_exclude(self.exclusions, found, self.record),
                self.exclusions.match,
            )
            listed, matched = self.exclusions.images, ImageSet.of(found.ids, match)
            self.excluded_images = {"listed": len(listed.hashes[match]), "matched": len(matched.hashes[match])}
        chosen = ProbeFilter(
            strategies=self.strategies,
            seed=self.seed,
            split=self.split,
            images=images,
            drops_benchmark_images=self.drops_benchmark_images,
            one_per_image=self.per_image if self.keeps_one_strategy_per_image else [],
            adds_train_split=self.adds_train_split,
        )
        return replace(chosen, images=images | files.unusable(chosen))

    def left_out_by_cause(self, exported: int) -> dict[str, int]:
        """Return the numbers of the run's other probes, which add up with the `exported` ones to all."""
        stored = self.record.probes
        counts = {cause: self.counters.count(cause) for cause in LEFT_OUT_CAUSES}
        counts["other_strategy"] = sum(count for name, count in stored.items() if name not in self.strategies)
        if self.num_images is not None:
            counts["not_in_sample"] = sum(stored.values()) - exported - sum(counts.values())
        return {cause: count for cause, count in counts.items() if count}

    def check(self, exported: int) -> None:
        """After the last step, raise `InputError` if nothing is left, or if training data holds POPE's images."""
        is_wanted = self.keeps_benchmark_images or self.record.curation.get("keep_benchmark_images")
        if self.for_training and self.record.is_curated and self.benchmark_images and not is_wanted:
            raise InputError(
                f"The curated run {self.record.run_id} has {self.benchmark_images:,} COCO images of the POPE "
                "benchmark, and a model that is trained on them cannot be tested on it.\n"
                "Run `pope-spark curate` again, which leaves them out, or give --keep-benchmark-images."
            )
        if exported:
            return
        left_out = self.left_out_by_cause(0)
        if self.split and left_out.keys() <= {"other_strategy", "other_split"}:
            raise InputError(
                f"The split {self.split} has no question to export. Choose another --split, or build from more images."
            )
        causes = "; ".join(f"{count:,} ({LEFT_OUT_CAUSES[cause]})" for cause, count in left_out.items())
        ways_on = " ".join(advice for cause, advice in _WAYS_ON.items() if cause in left_out)
        raise InputError(f"No question is left to export. Left out: {causes}.\n{ways_on}".strip())


def without_repeated_questions(probes: pa.RecordBatch) -> pa.RecordBatch:
    """Drop the grouped probes that ask whether an object is there, if a per-image strategy asks the same."""
    asks_existence = indices_in(probes["strategy"], ABOUT_EXISTENCE) >= 0
    is_grouped = indices_in(probes["strategy"], MATCHING) >= 0
    questions = codes(probes["image"]) << 32 | codes(probes["object"])
    is_repeat = asks_existence & is_grouped
    is_repeat[is_repeat] = np.isin(questions[is_repeat], questions[asks_existence & ~is_grouped])
    return where(probes, ~is_repeat)


def whole_groups(probes: pa.RecordBatch) -> pa.RecordBatch:
    """Drop the pairs and matched groups that do not have all their probes in this batch."""
    kinds = indices_in(probes["strategy"], MATCHING)
    rows = np.flatnonzero(kinds >= 0)
    objects = codes(probes["object"].take(rows))
    groups = probes["pair"].take(rows).to_numpy() * (objects.max(initial=0) + 1) + objects
    _, numbers, sizes = np.unique(groups * len(MATCHING) + kinds[rows], return_inverse=True, return_counts=True)
    is_kept = np.ones(len(probes), bool)
    is_kept[rows] = sizes[numbers] == np.array([STRATEGIES[name].group_size for name in MATCHING])[kinds[rows]]
    return where(probes, is_kept)


def group_hashes(probes: pa.RecordBatch | pa.Table) -> Array:
    """Return a hash of each probe's pair or matched group, within its strategy."""
    return combined(text_hashes(probes["object"]), probes["pair"].fill_null(0).to_numpy().astype(U64))


def codes(column: pa.Array) -> Array:
    """Return each value's index in the column's dictionary, which is made if it has none."""
    return np.asarray(column.dictionary_encode().indices.to_numpy(), np.int64)
