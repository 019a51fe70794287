"""Select which of a run's probes are exported, and in what order.

Under the classic strategies, images are ordered by a seeded hash, and an image's probes by slot, with "yes" before
"no". The first N images are therefore a uniform sample, and the same sample under every classic strategy.

The other strategies make groups of probes that belong together: balanced pairs, and the matched groups of the box
strategies. These are ordered by a seeded hash of the group, and a group is exported whole or not at all.
"""

from __future__ import annotations

from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.exports.disk_sort import KEY, external_sort
from pope_spark.exports.draws import HOLDOUT, TRAIN, holdout_splits, order_keys, strategy_numbers
from pope_spark.exports.exclusions import Exclusions
from pope_spark.exports.question_counts import NO_SPLIT
from pope_spark.kernels.hashes import combined, salted, text_hashes
from pope_spark.registry import BALANCED, MATCHING, PER_IMAGE, STRATEGIES
from pope_spark.storage.run import Run, probe_batches
from pope_spark.storage.run_record import RunRecord
from pope_spark.storage.tables import OPTIONAL_PROBE_COLUMNS

_IMAGE_ORDER = [("image", "ascending"), ("slot", "ascending"), ("label", "descending"), ("object", "ascending")]
_PAIR_ORDER = [("object", "ascending"), ("pair", "ascending"), ("label", "descending")]
_MATCHED_GROUP_ORDER = [*_PAIR_ORDER[:2], ("image", "ascending"), ("label", "descending")]
#: Columns to read dictionary-encoded. Under a classic strategy, each has at most one value per name or per append.
_LOW_CARDINALITY_COLUMNS = (
    "strategy",
    "object",
    "label",
    "question",
    "anchor",
    "batch",
    "context",
    "claim",
    "split",
    "template",
)

#: A strategy's name, and a batch of its probes.
ProbeBatch = tuple[str, pa.Table]


@dataclass
class Selection:
    """The options that decide which probes an export holds."""

    record: RunRecord
    strategies: list[str]
    seed: int = 0
    num_images: int | None = None
    exclusions: Exclusions | None = None
    #: A training set asks each (image, object) once, and has the column `split`.
    for_training: bool = False
    #: The fraction of images that go into the `holdout` split.
    holdout: float = 0.0
    #: The one split of the run to export.
    split: str | None = None
    #: The number of grouped probes that were dropped, because their group repeats a question, has an excluded or
    #: removed image, or spans both splits.
    left_out: int = field(default=0, init=False)

    @property
    def run_splits(self) -> Mapping[str, float]:
        """The fractions of the build's `--splits`, if it had any."""
        return self.record.settings.splits

    @property
    def assigns_splits(self) -> bool:
        """Whether the column `split` is made here, because training data needs one and the run has none."""
        return self.for_training and not self.run_splits

    @property
    def splits(self) -> list[str]:
        """The splits that the export may hold."""
        if self.split:
            return [self.split]
        if self.assigns_splits:
            return [TRAIN, HOLDOUT] if self.holdout else [TRAIN]
        return list(self.run_splits) or [NO_SPLIT]

    @property
    def thins(self) -> bool:
        """Whether repeated questions must be dropped. A curated run has none, and is exported whole."""
        return self.for_training and not self.record.is_curated

    @property
    def unused_columns(self) -> set[str]:
        return set(OPTIONAL_PROBE_COLUMNS).difference(self.record.optional_columns)

    def batches(self, run: Run, scratch: Path) -> Generator[ProbeBatch, None, None]:
        """Yield the selected probes in their final order, in non-empty batches. Spill files go into `scratch`.

        Raise `InputError` at the end if nothing was selected, or if the exclusions matched no image.
        """
        rows = 0
        select = self._training_batches if self.for_training else self._benchmark_batches
        for strategy, probes in select(run, scratch):
            rows += probes.num_rows
            if probes.num_rows:
                yield strategy, probes
        self.check_result(rows)

    def check_result(self, rows: int) -> None:
        """Raise `InputError` if `rows` is zero, or if the exclusions matched no image."""
        if self.exclusions:
            self.exclusions.require_a_match()
        if not rows and self.split:
            raise InputError(
                f"The split {self.split} has no question to export. Choose another, or build from more images."
            )
        if not rows:
            raise InputError(
                "No question is left to export. Loosen --exclude-images, --num-images or --holdout: "
                "a balanced pair or a matched group needs both of its images."
            )

    def _benchmark_batches(self, run: Run, scratch: Path) -> Iterator[ProbeBatch]:
        for strategy in self.strategies:
            if strategy in MATCHING:
                chosen = self._grouped_batches(strategy, self._read(run, strategy), scratch)
            else:
                probes = self._read(run, strategy, _LOW_CARDINALITY_COLUMNS)
                chosen = self._limit_images(external_sort(map(self._add_image_key, probes), _IMAGE_ORDER, scratch))
            yield from ((strategy, batch) for batch in chosen)

    def _training_batches(self, run: Run, scratch: Path) -> Iterator[ProbeBatch]:
        """Yield each image's probes under one classic strategy, and then the groups that repeat none of them."""
        per_image = [strategy for strategy in self.strategies if strategy in PER_IMAGE]
        for batch in self._limit_images(external_sort(self._one_strategy_per_image(run), _IMAGE_ORDER, scratch)):
            yield from ((strategy, batch.filter(pc.equal(batch["strategy"], strategy))) for strategy in per_image)
        grouped = [strategy for strategy in self.strategies if strategy in MATCHING]
        for strategy in grouped:
            may_repeat = self.thins and per_image and strategy == BALANCED.name
            probes = self._deduplicated_balanced(run, scratch) if may_repeat else self._read(run, strategy)
            yield from ((strategy, batch) for batch in self._grouped_batches(strategy, probes, scratch))

    def _read(self, run: Run, strategy: str, dictionary_columns: Collection[str] = ()) -> Iterator[pa.Table]:
        for batch in probe_batches(run, strategy, dictionary_columns):
            probes = pa.table(batch).drop_columns(["split", "context_score", "area", "template"])
            probes = pa.table(batch.select([name for name in batch.schema.names if name not in self.unused_columns]))
            # Exclusions come first, since a list may rightly match only images of other splits.
            if self.exclusions:
                probes = probes.filter(self.exclusions.keeps(batch["image"]))
            if self.split:
                probes = probes.filter(pc.equal(probes["split"], self.split))
            if self.assigns_splits:
                probes = probes.append_column("split", holdout_splits(probes["image"], self.seed, self.holdout))
            yield probes

    def _add_image_key(self, probes: pa.Table) -> pa.Table:
        return probes.append_column(KEY, pa.array(order_keys(probes["image"], self.seed)))

    def _add_pair_key(self, probes: pa.Table) -> pa.Table:
        pairs = combined(text_hashes(probes["object"]), probes["pair"].to_numpy().astype(np.uint64))
        return probes.append_column(KEY, pa.array(salted(pairs, f"order {self.seed}")))

    def _one_strategy_per_image(self, run: Run) -> Iterator[pa.Table]:
        """Keep each image's probes under only one classic strategy, chosen by hash, unless the run is curated.

        The classic strategies have the same positives and may have the same negatives, but a single strategy never
        repeats a question.
        """
        per_image = [strategy for strategy in self.strategies if strategy in PER_IMAGE]
        for number, strategy in enumerate(per_image):
            for probes in map(self._add_image_key, self._read(run, strategy)):
                if self.thins:
                    yield probes.filter(strategy_numbers(probes[KEY].to_numpy(), len(per_image)) == number)
                else:
                    yield probes

    def _deduplicated_balanced(self, run: Run, scratch: Path) -> Iterator[pa.Table]:
        """Yield the balanced probes whose (image, object) is not already asked under a classic strategy."""
        both = chain(self._one_strategy_per_image(run), map(self._add_image_key, self._read(run, BALANCED.name)))
        for batch in external_sort(both, [], scratch):
            is_balanced = pc.equal(batch["strategy"], BALANCED.name)
            asked = batch.select(["image", "object"]).filter(pc.invert(is_balanced))
            balanced = batch.filter(is_balanced).drop_columns(KEY)
            new = balanced.join(asked, keys=["image", "object"], join_type="left anti")
            self.left_out += balanced.num_rows - new.num_rows
            yield new

    def _grouped_batches(self, strategy: str, probes: Iterable[pa.Table], scratch: Path) -> Iterator[pa.Table]:
        order = _PAIR_ORDER if strategy == BALANCED.name else _MATCHED_GROUP_ORDER
        size = STRATEGIES[strategy].group_size
        batches = external_sort(map(self._add_pair_key, probes), order, scratch)
        return self._limit_groups((self._complete_groups(batch, size) for batch in batches), size)

    def _complete_groups(self, batch: pa.Table, size: int) -> pa.Table:
        """Drop the groups that do not have all their `size` probes in one split."""
        group_columns = ["object", "pair", "split"] if self.for_training else ["object", "pair"]
        group_numbers = np.cumsum(_group_starts(batch, group_columns))
        complete = batch.filter(np.bincount(group_numbers)[group_numbers] == size)
        self.left_out += batch.num_rows - complete.num_rows
        return complete

    def _limit_images(self, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
        if self.num_images is None:
            yield from batches
            return
        seen = 0
        for batch in batches:
            starts = np.flatnonzero(_group_starts(batch, ["image"]))
            remaining = self.num_images - seen
            yield batch.slice(0, starts[remaining]) if remaining < len(starts) else batch
            seen += len(starts)
            if seen >= self.num_images:
                return
        if seen:
            raise InputError(f"--num-images asks for {self.num_images:,} images, but only {seen:,} can be exported.")

    def _limit_groups(self, batches: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
        """Yield whole groups for as long as they need no more than `num_images` images in all."""
        if self.num_images is None:
            yield from batches
            return
        seen: set[str] = set()
        for batch in batches:
            images = batch["image"].to_pylist()
            for start in range(0, len(images), size):
                seen.update(images[start : start + size])
                if len(seen) > self.num_images:
                    yield batch.slice(0, start)
                    return
            yield batch


def _group_starts(table: pa.Table, columns: list[str]) -> npt.NDArray[np.bool_]:
    """Return a mask of the rows that differ from the previous row in any of `columns`."""
    starts = np.zeros(table.num_rows, bool)
    starts[0] = True
    for name in columns:
        starts[1:] |= pc.not_equal(table[name][1:], table[name][:-1]).to_numpy()
    return starts
