"""The first step of a run: reading the annotations, and settling the settings that depend on them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pope_spark.annotations.side_files.readers import read_image_lists
from pope_spark.commands.build.base_run import BaseRun
from pope_spark.commands.build.images import RunImages
from pope_spark.commands.build.job import BuildJob
from pope_spark.commands.build.lost_names import LostNames, withhold_lost_names
from pope_spark.commands.shared import grounds
from pope_spark.commands.shared.divided_input import DividedInput, read_divided
from pope_spark.errors import InputError
from pope_spark.execution import counter_names
from pope_spark.kernels.revisions import ImageSet
from pope_spark.kernels.staged_columns import KEPT
from pope_spark.pipeline.image_lists import ImageLists
from pope_spark.pipeline.staging import ImageError
from pope_spark.pipeline.vocabulary import subsets_of, trimmed
from pope_spark.progress import log
from pope_spark.registry import BOXES
from pope_spark.rules import english
from pope_spark.rules.settings import Settings
from pope_spark.storage.removed_images import removed_images
from pope_spark.storage.run import Run
from pope_spark.storage.stored_settings import digest, stored_form
from pope_spark.storage.tables import FREQUENCIES

#: The stored frequencies of each subset's names. A run without subsets has them under "".
Frequencies = dict[str, dict[str, int]]


@dataclass(frozen=True)
class WholeInput:
    """What a full build is given besides its annotations."""

    stats_from: Run | None = None
    #: The value of `--exclude-images`.
    exclusion_lists: Any = None
    forgets_removals: bool = False
    #: Whether it is the first night of `--append`, whose lists of images may be about later ones.
    is_first_batch: bool = False


def read_whole_input(job: BuildJob, request: WholeInput) -> DividedInput:
    """Read the input of a full build, without the images that `remove` has taken out of the folder."""
    statistics = request.stats_from.metadata if request.stats_from else None
    if request.stats_from:
        _check_statistics_fit(job, request.stats_from)
    stored = [name for names in _frequencies(request.stats_from).values() for name in names]
    removed = _removed(job, request)
    return read_divided(
        job.annotations, job.settings, job.limits, statistics=statistics, stored_names=stored, without=removed
    )


def whole_images(job: BuildJob, divided: DividedInput, request: WholeInput) -> RunImages:
    if job.settings.needs_objects:
        job.annotations.require_objects(divided.name_counts)
    divided = _with_negatives(job, divided, "unannotated")
    if request.stats_from is None and _infers_absence(divided.settings):
        grounds.refuse_unlike_parts(job.annotations, divided)
    removed = _removed(job, request)
    marks = (
        [f"removed {digest({match: each.tolist() for match, each in removed.hashes.items()})}"]
        if removed.hashes
        else []
    )
    statistics_id = request.stats_from.metadata.statistics["id"] if request.stats_from else None
    images = _images(job, divided, request.stats_from, removed, statistics_id, marks)
    _check_lists_match(job, divided, request)
    return replace(images, counts={"images_removed_earlier": divided.staged.removed}) if removed.hashes else images


def read_batch(job: BuildJob, base: BaseRun) -> DividedInput:
    """Read the input of an append."""
    record, stored = base.run.metadata, [name for names in _frequencies(base.run).values() for name in names]
    return read_divided(
        job.annotations, base.continued(job), job.limits, statistics=record, stored_names=stored, earlier=record
    )


def batch_images(job: BuildJob, divided: DividedInput, base: BaseRun, *marks: str) -> RunImages:
    """`marks` go into the batch id."""
    earlier, counters = base.run.metadata, divided.name_counts.counters
    if divided.name_counts.is_mentioned.any() and earlier.kept_columns != job.annotations.kept_columns:
        raise InputError(
            f"--keep-columns: the run has the columns {earlier.input.get('kept_columns')}, but this input has "
            f"{job.annotations.description().get('kept_columns')}. Give them the same types."
        )
    has_only_objects = divided.name_counts.is_mentioned.any() and not counters.count(counter_names.IMAGES_WITH_ABSENCES)
    if earlier.settings.verified and job.negatives is None and has_only_objects:
        raise InputError(
            f"{job.backend}: the run's negatives are verified, and {job.annotations.name} lists no absence, so none of "
            "its images could be probed. Give --negatives verified to record them as skipped."
        )
    divided = _with_negatives(job, divided, earlier.settings.negatives)
    return _images(job, divided, base.run, base.removed_images, base.statistics_id, marks)


def _removed(job: BuildJob, request: WholeInput) -> ImageSet:
    return removed_images(job.last_run) if job.last_run and not request.forgets_removals else ImageSet({})


def _frequencies(run: Run | None) -> Frequencies:
    frequencies: Frequencies = defaultdict(dict)
    if run:
        table = run.arrow(FREQUENCIES.name, ["subset", "object", "image_count"])
        for subset, name, count in zip(*(column.to_pylist() for column in table.columns), strict=True):
            frequencies[subset or ""][name] = count
    return frequencies


def _infers_absence(settings: Settings) -> bool:
    return settings.asks_existence and not settings.verified


def _with_negatives(job: BuildJob, divided: DividedInput, least: str) -> DividedInput:
    """Settle `--negatives`, which is `least` or stricter by default, and refuse an input that cannot prove a "no"."""
    if job.command != "build":
        return divided
    by_default = "verified" if least == "verified" else grounds.negatives_of(job.annotations, divided.name_counts)
    settings = replace(divided.settings, negatives=job.negatives or by_default)
    if job.negatives is None and _infers_absence(settings):
        grounds.refuse_incomplete_labels(job.annotations, divided.name_counts)
        grounds.refuse_verified_parts(divided)
    if job.negatives != "unannotated" and BOXES in settings.needed_columns:
        grounds.refuse_incomplete_boxes(job.annotations)
    if _infers_absence(settings):
        grounds.warn_of_caveats(job.annotations)
    return replace(divided, settings=settings)


def _images(
    job: BuildJob,
    divided: DividedInput,
    statistics_run: Run | None,
    removed: ImageSet,
    statistics_id: str | None,
    marks: Sequence[str],
) -> RunImages:
    """Choose the vocabulary."""
    settings, counted = divided.settings, divided.name_counts
    _check_options_fit(divided)
    subsets, stored = subsets_of(divided.staged, counted, divided.subsets), _frequencies(statistics_run)
    index = divided.image_columns.subsets
    vocabulary = trimmed(counted, subsets, index, settings, job.limits, stored if statistics_run else None)
    if job.settings.needs_objects and not vocabulary.in_statistics.any():
        raise InputError(
            f"{job.annotations.name}: no usable image. --exclude-objects and --min-frequency leave no name."
        )
    lost = LostNames()
    if statistics_run:
        known = statistics_run.metadata.subsets
        for subset in subsets:
            if subset.name and subset.name not in known and subset.images and not subset.is_combination:
                raise InputError(
                    f"{statistics_run.folder} has no statistics of the subset {subset.name!r}, but only of "
                    f"{', '.join(known):.300}. Name the input as one of those, or build again with all of them."
                )
        if _infers_absence(settings):
            vocabulary, lost = withhold_lost_names(vocabulary, divided, stored, statistics_run.metadata)
    marks = [*marks, *([f"lost {digest(sorted(lost.withheld))}"] if lost.withheld else [])]
    batch_id = _batch_id(job, divided, statistics_id, marks)
    return RunImages(divided, vocabulary, batch_id, divided.staged.rows, removed, lost)


def _batch_id(job: BuildJob, divided: DividedInput, statistics_id: str | None, marks: Sequence[str]) -> str:
    """Hash all that decides a run's rows. Folders store these hashes, so what goes in, and in which order, is fixed."""
    settings, counted = divided.settings, divided.name_counts
    # Earlier releases asked about these. Their folders have the same labels, and must not count as up to date.
    matches_blanks = _infers_absence(settings) and any(
        each.asks_existence and each.matches_images for each in settings.chosen
    )
    corrected = {
        "leftovers": len(counted.name_index.leftovers.values),
        "forms": len(counted.name_index.forms.values),
        "blanks": matches_blanks and counted.counters.count(counter_names.BLANK_IMAGES),
    }
    extras = [*filter(corrected.get, corrected), *marks]
    for column in (*sorted(settings.staged_columns), *([KEPT] if settings.keep_columns else [])):
        extras.append(f"{column} {divided.staged.counters.digest(counter_names.digest_of(column))}")
    extras += job.annotations.description().get("labelled_by", [])
    return digest(job.command, counted.fingerprint, stored_form(settings), statistics_id, *extras)


def _check_statistics_fit(job: BuildJob, run: Run) -> None:
    earlier = run.metadata.settings
    # Under other synonyms, a stored name could be the negative of an image that holds it by another name.
    if earlier.synonyms != job.settings.synonyms:
        raise InputError(f"{run.folder}: these statistics were counted with other --synonyms. Give the same ones.")
    if earlier.stats_by != job.settings.stats_by or (earlier.has_subsets and job.annotations.pools):
        how = f"with --stats-by {earlier.stats_by}" if earlier.stats_by else "without --stats-by"
        raise InputError(f"{run.folder}: these statistics were counted {how}. Build in the same way.")


def _check_options_fit(divided: DividedInput) -> None:
    """Refuse, or warn of, the options that turn out not to fit this input."""
    staged, counted = divided.staged, divided.name_counts
    if divided.settings.positives == "first" and staged.counters.count(counter_names.SPLIT_IMAGES):
        complaint = "has several rows, so its objects have no first.\nUse --positives seeded, or give it one row."
        raise ImageError(staged.rows, staged.counters.example(counter_names.SPLIT_IMAGES), complaint)
    if unknown := counted.excluded_keys - set(counted.keys):
        names = english.counted(len(unknown), "name", "are")
        log.warning("--exclude-objects: %s not in the input, such as %r.", names, min(unknown))


def _check_lists_match(job: BuildJob, divided: DividedInput, request: WholeInput) -> None:
    settings, given = job.settings, []
    if request.exclusion_lists is not None:  # they are read again, since the settings hold only their merged ids
        lists = read_image_lists(request.exclusion_lists, limit=job.annotations.read_options.max_record_bytes)
        given.append(ImageLists("--exclude-images", lists, settings.match_images))
    if corrected := [row[0] for row in (*settings.corrections, *settings.claim_corrections)]:
        given.append(ImageLists("--corrections", [("--corrections", corrected)], settings.match_images))
    may_match_nothing = request.is_first_batch or bool(divided.staged.removed)
    for listed in given:
        listed.check(listed.find([divided.staged.rows]), job.annotations.name, may_match_nothing=may_match_nothing)
