"""The first step of a run: reading the annotations, and deciding which images it works on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pope_spark.annotations.side_files.readers import read_image_lists
from pope_spark.arrays.ragged import Array
from pope_spark.commands.build.base_run import BaseRun
from pope_spark.commands.build.job import BuildJob
from pope_spark.errors import InputError
from pope_spark.execution import counter_names
from pope_spark.execution.dataset import ArrowDataset
from pope_spark.kernels.image_selection import Selection
from pope_spark.pipeline import increment, revisions
from pope_spark.pipeline.image_lists import ImageLists
from pope_spark.pipeline.image_selection import choose_images
from pope_spark.pipeline.staging import ImageError, Staged
from pope_spark.pipeline.vocabulary import NameCounts, Vocabulary, trimmed
from pope_spark.progress import log, stage
from pope_spark.rules.settings import Settings
from pope_spark.storage.run import Run, dataset_of
from pope_spark.storage.stored_settings import digest, stored_form
from pope_spark.storage.tables import FREQUENCIES, PROBES


@dataclass(frozen=True)
class RunImages:
    """The annotations of a run, staged and counted."""

    settings: Settings
    #: The whole input.
    staged: Staged
    name_counts: NameCounts
    vocabulary: Vocabulary
    #: A hash of the labels and the settings. It tells a repeated run, and fills the column `batch`.
    batch_id: str
    #: The staged images that this run works on. An append leaves some of the input out.
    rows: ArrowDataset
    #: What to add to the run's `counts`.
    counts: dict[str, Any] = field(default_factory=dict)
    #: The sorted hashes of the only images that may be probed, if `--num-images` is not to choose them anew.
    chosen_earlier: Array | None = None

    @cached_property
    def selection(self) -> Selection:
        """Which of `rows` may be probed, under `--num-images` and the other filters."""
        return choose_images(self.rows, self.vocabulary, self.settings, self.chosen_earlier)


def read_whole_input(job: BuildJob, stats_from: Run | None = None, exclusion_lists: Any = None) -> RunImages:
    """Read the input of a full build. `exclusion_lists` is the value of `--exclude-images`."""
    # Under other synonyms, a stored name could be the negative of an image that holds it by another name.
    if stats_from and stats_from.metadata.settings.synonyms != job.settings.synonyms:
        raise InputError(
            f"{stats_from.folder}: these statistics were counted with other --synonyms. Give the same ones."
        )
    statistics_id = stats_from.metadata.statistics["id"] if stats_from else None
    images = _read(job, stats_from, statistics_id, may_be_empty=False)
    _check_lists_match(job, images.staged, exclusion_lists)
    return images


def read_batch(job: BuildJob, base: BaseRun, *marks: str) -> RunImages:
    """Read the input of an append. `marks` go into its batch id.

    It must repeat the options that list images, even if it has none of those images.
    """
    return _read(job, base.run, base.statistics_id, may_be_empty=True, marks=marks)


def _read(
    job: BuildJob, statistics_run: Run | None, statistics_id: str | None, may_be_empty: bool, marks: Sequence[str] = ()
) -> RunImages:
    """Stage the input, count its names, and choose the vocabulary."""
    stored = None
    if statistics_run:
        table = statistics_run.arrow(FREQUENCIES.name)
        stored = dict(zip(table["object"].to_pylist(), table["image_count"].to_pylist(), strict=True))
    staged, name_counts = job.annotations.read(job.settings, job.limits, may_be_empty, stored_names=stored or ())
    _check_options_fit(job, staged, name_counts)
    vocabulary = trimmed(name_counts, job.settings, job.limits, stored)
    if not vocabulary.in_statistics.any():
        raise InputError(
            f"{job.annotations.name}: no usable image. --exclude-objects and --min-frequency leave no name."
        )
    batch_id = _batch_id(job, staged, name_counts, statistics_id, marks)
    return RunImages(job.settings, staged, name_counts, vocabulary, batch_id, staged.rows)


def without_removed_images(job: BuildJob, images: RunImages, base: BaseRun) -> RunImages:
    """Leave out the images that `remove` took out of this folder, so that an append never brings them back."""
    removed = base.removed_images
    if not removed.hashes:
        return images
    count = revisions.rows_of_images(images.rows.select("image"), removed).to_spark().count()
    rows = job.execution.checkpoint(revisions.rows_without_images(images.rows, removed)) if count else images.rows
    return replace(images, rows=rows, counts=images.counts | {"images_removed_earlier": count})


def only_new_images(job: BuildJob, images: RunImages, base: Run) -> RunImages:
    """Leave out the images that already have probes, and warn of those whose labels have changed since."""
    with stage("Finding the new images"):
        # Every probed image has probes of each strategy, so one partition is enough to look for it.
        one_strategy = dataset_of(base, PROBES.name, job.execution, job.settings.per_image[0])
        if not increment.may_overlap(images.rows, images.name_counts, one_strategy):
            return replace(images, counts=images.counts | {"images_already_probed": 0, "images_contradicted": 0})
        stored = dataset_of(base, PROBES.name, job.execution)
        found = increment.find_new_images(job.execution, images.rows, stored, images.name_counts, job.settings)
    contradicted = found.contradicted
    if contradicted.count:
        log.warning(
            "%d images that are already probed now have annotations that contradict a stored label: %s. "
            "Their probes stay as they are; --append --replace renews them.",
            contradicted.count,
            ", ".join(f"{each['image']!r} ({each['object']})" for each in contradicted.examples),
        )
    counts = {"images_already_probed": found.already_probed, "images_contradicted": contradicted.count}
    return replace(images, rows=found.new_rows, counts=images.counts | counts)


def with_earlier_choice(job: BuildJob, images: RunImages, base: Run) -> RunImages:
    """Under `--num-images`, let a replacement probe only the images that have probes, so that the sample stays."""
    if job.settings.num_images is None:
        return images
    with stage("Finding the chosen images"):
        chosen = revisions.probed_images(images.rows, dataset_of(base, PROBES.name, job.execution))
        others = images.rows.select("hash").to_spark().count() - len(chosen)
    return replace(images, chosen_earlier=chosen, counts=images.counts | {"images_not_chosen": others})


def _batch_id(
    job: BuildJob, staged: Staged, name_counts: NameCounts, statistics_id: str | None, marks: Sequence[str]
) -> str:
    """Hash all that decides a run's rows. Folders store these hashes, so what goes in, and in which order, is fixed."""
    # The first release asked about leftovers. Its folders have the same labels, and must not count as up to date.
    extras = ["leftovers"] if len(name_counts.name_index.leftovers.values) else []
    extras += marks
    for column in sorted(job.settings.staged_columns):
        extras.append(f"{column} {staged.counters.digest(counter_names.digest_of(column))}")
    extras += job.annotations.description().get("labelled_by", [])
    return digest(job.command, name_counts.fingerprint, stored_form(job.settings), statistics_id, *extras)


def _check_options_fit(job: BuildJob, staged: Staged, name_counts: NameCounts) -> None:
    """Refuse, or warn of, the options that turn out not to fit this input."""
    settings = job.settings
    if settings.positives == "first" and staged.counters.count(counter_names.SPLIT_IMAGES):
        complaint = "has several rows, so its objects have no first.\nUse --positives seeded, or give it one row."
        raise ImageError(staged.rows, staged.counters.example(counter_names.SPLIT_IMAGES), complaint)
    if unknown := name_counts.excluded_keys - set(name_counts.keys):
        log.warning("--exclude-objects: %d names, such as %r, are not in the input.", len(unknown), min(unknown))


def _check_lists_match(job: BuildJob, staged: Staged, exclusion_lists: Any) -> None:
    settings, given = job.settings, []
    if exclusion_lists is not None:  # they are read again, since the settings hold only their merged ids
        lists = read_image_lists(exclusion_lists, limit=job.annotations.read_options.max_record_bytes)
        given.append(ImageLists("--exclude-images", lists, settings.match_images))
    if corrected := [row[0] for row in (*settings.corrections, *settings.claim_corrections)]:
        given.append(ImageLists("--corrections", [("--corrections", corrected)], settings.match_images))
    for listed in given:
        listed.check(listed.find([staged.rows]), job.annotations.name)
