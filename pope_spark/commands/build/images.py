"""The images that a run works on: all that it has read, or in an append those that are new."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pope_spark.arrays.ragged import Array
from pope_spark.commands.build.job import BuildJob
from pope_spark.commands.build.lost_names import LostNames
from pope_spark.commands.shared.divided_input import DividedInput
from pope_spark.commands.shared.text import counted
from pope_spark.execution.dataset import ArrowDataset
from pope_spark.kernels.image_selection import Selection
from pope_spark.kernels.revisions import ImageSet
from pope_spark.pipeline import increment, revisions
from pope_spark.pipeline.image_selection import choose_images
from pope_spark.pipeline.staging import Staged
from pope_spark.pipeline.vocabulary import NameCounts, Vocabulary
from pope_spark.progress import log, stage
from pope_spark.rules.settings import Settings
from pope_spark.storage.run import Run, dataset_of
from pope_spark.storage.tables import PROBES


@dataclass(frozen=True)
class RunImages:
    """The annotations of a run, staged and counted."""

    input: DividedInput
    vocabulary: Vocabulary
    #: A hash of the labels and the settings. It tells a repeated run, and fills the column `batch`.
    batch_id: str
    #: The staged images that this run works on. An append leaves some of the input out.
    rows: ArrowDataset
    #: The images that `remove` has taken out of the folder.
    removed: ImageSet
    lost_names: LostNames
    #: What to add to the run's `counts`.
    counts: dict[str, Any] = field(default_factory=dict)
    #: The sorted hashes of the only images that may be probed, if `--num-images` is not to choose them anew.
    chosen_earlier: Array | None = None
    #: The stored pairs that this input contradicts.
    contradicted: ImageSet | None = None

    @property
    def settings(self) -> Settings:
        """The job's settings, with all those settled that depend on the input."""
        return self.input.settings

    @property
    def staged(self) -> Staged:
        return self.input.staged

    @property
    def name_counts(self) -> NameCounts:
        return self.input.name_counts

    @cached_property
    def selection(self) -> Selection:
        """Which of `rows` may be probed, under `--num-images` and the other filters."""
        splitter = self.input.image_columns.splitter
        return choose_images(self.rows, self.vocabulary, self.settings, splitter, self.chosen_earlier)


def without_removed_images(job: BuildJob, images: RunImages) -> RunImages:
    """Leave out the images that `remove` took out of this folder, so that an append never brings them back."""
    if not images.removed.hashes:
        return images
    count = revisions.count_rows(images.rows, images.removed)
    rows = (
        job.execution.checkpoint(revisions.rows_without_images(images.rows, images.removed)) if count else images.rows
    )
    return replace(images, rows=rows, counts=images.counts | {"images_removed_earlier": count})


def only_new_images(job: BuildJob, images: RunImages, base: Run) -> RunImages:
    """Leave out the images that already have probes, and find the stored pairs that their annotations contradict."""
    with stage("Finding the new images"):
        # One partition is usually enough to look for an image.
        strategy = base.metadata.whole_strategy
        searched = dataset_of(base, PROBES.name, job.execution, strategy)
        if not increment.may_overlap(images.rows, images.name_counts, searched):
            return replace(images, counts=images.counts | {"images_already_probed": 0, "images_contradicted": 0})
        found = increment.find_new_images(
            job.execution,
            images.rows,
            dataset_of(base, PROBES.name, job.execution),
            increment.images_with_probes(searched, strategy),
            images.name_counts,
            images.vocabulary,
            base.metadata.settings.verified,
        )
    counts = {"images_already_probed": found.already_probed, "images_contradicted": found.contradicted.count}
    if found.stale:
        counts["groups_dropped"] = len(found.stale.slots)
        log.warning(
            "%s annotations that contradict a stored label: %s. %s dropped; --append --replace makes new ones.",
            counted(found.contradicted.count, "probed image", "have"),
            ", ".join(f"{each['image']!r} ({each['object']})" for each in found.contradicted.examples),
            counted(len(found.stale.slots), "pair", "are"),
        )
    return replace(images, rows=found.new_rows, counts=images.counts | counts, contradicted=found.stale)


def with_earlier_choice(job: BuildJob, images: RunImages, base: Run) -> RunImages:
    """Under `--num-images`, let a replacement probe only the images that have probes, so that the sample stays."""
    if job.settings.num_images is None:
        return images
    with stage("Finding the chosen images"):
        chosen = revisions.probed_images(images.rows, dataset_of(base, PROBES.name, job.execution))
        others = images.rows.select("hash").to_spark().count() - len(chosen)
    return replace(images, chosen_earlier=chosen, counts=images.counts | {"images_not_chosen": others})
