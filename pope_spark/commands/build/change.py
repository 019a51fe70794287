"""How a build's input differs from that of the last run, so that input that went wrong upstream is not committed."""

from collections.abc import Mapping, Sequence
from typing import Any

from pope_spark.commands.build.images import RunImages
from pope_spark.commands.build.input_names import InputNames, counts_by_name, input_names_of
from pope_spark.commands.build.job import BuildJob
from pope_spark.commands.shared.lineage import builds_of
from pope_spark.execution import counter_names
from pope_spark.pipeline.increment import count_skipped_images, images_with_probes
from pope_spark.progress import log, stage
from pope_spark.results.build import InputChange
from pope_spark.rules.names import name_key
from pope_spark.rules.taxonomy import Taxonomy
from pope_spark.storage.removed_images import removed_images
from pope_spark.storage.run import Run, dataset_of
from pope_spark.storage.run_record import RunRecord
from pope_spark.storage.tables import PROBES, SKIPPED

_NAMES_LISTED = 10
#: A name that was too rare to keep is new only once it is this many times as common as it can have been.
_RARE_NAME_GROWTH = 2


def change_of_input(job: BuildJob, images: RunImages) -> InputChange | None:
    """Compare a full build's input with the last run's, if there is one."""
    last = job.last_run
    if last is None:
        return None
    if not last.is_readable():  # a full build is how such a folder is repaired
        log.warning("The files of run %s are gone or damaged, so the input is not compared with it.", last.id)
        return None
    earlier = input_names_of(last)
    change = _with_new_names(job, images, last, earlier)
    before, now = _images_of(job, last), images.name_counts.counters.count(counter_names.IMAGES)
    lost = _fraction(max(before - now, 0), before)
    change |= {"images_before": before, "images_lost": lost, "labels_gone": None, "gone_names": {}}
    if earlier:
        gone, labels = _gone_names(job, images, counts_by_name(images), last, earlier)
        change |= {"labels_gone": _fraction(sum(gone.values()), labels), "gone_names": _commonest(gone)}
    return change


def change_of_batch(job: BuildJob, images: RunImages, base: Run) -> InputChange:
    """Compare an appended batch, which may hold only the new images, with the input of the full build."""
    earlier = input_names_of(base)
    change = _with_new_names(job, images, base, earlier)
    # Under --stats-from, the full build's input may have lacked a name too.
    if lost := {name: count for name, count in images.lost_names.certain.items() if earlier and name in earlier.counts}:
        labels = int(images.vocabulary.frequencies[images.vocabulary.in_statistics].sum())
        change |= {"labels_gone": _fraction(sum(lost.values()), labels), "gone_names": _commonest(lost)}
    return change


def _with_new_names(job: BuildJob, images: RunImages, last: Run, earlier: InputNames | None) -> InputChange:
    if earlier is None:
        return {"labels_new": None, "new_names": {}}
    new, labels = _new_names(job, images, counts_by_name(images), last, earlier)
    return {"labels_new": _fraction(sum(new.values()), labels), "new_names": _commonest(new)}


def changes_above(change: InputChange, limit: float) -> list[str]:
    """Say in words each of the fractions that is above the limit."""
    excesses = []
    if (lost := change.get("images_lost", 0)) > limit:
        excesses.append(f"{lost:.1%} of the {change['images_before']:,} images are lost")
    if (new := change["labels_new"] or 0) > limit:
        excesses.append(f"{new:.1%} of the labels have a new name ({', '.join(map(repr, change['new_names']))})")
    if (gone := change.get("labels_gone") or 0) > limit:
        names = ", ".join(map(repr, change["gone_names"]))
        excesses.append(f"{gone:.1%} of the earlier labels have a name that is gone ({names})")
    return excesses


def _new_names(
    job: BuildJob, images: RunImages, counts: Mapping[str, int], last: Run, earlier: InputNames
) -> tuple[dict[str, int], int]:
    """Return the labels of each new name, and the number of all labels. Dropped names count in neither."""
    # Earlier names go through this run's synonyms, so that a rename that the user asked for is no change.
    key_of = Taxonomy(job.settings.synonyms, ()).key
    min_frequency = last.metadata.settings.min_frequency
    listed = {key_of(name) for name in earlier.counts}
    known = {key_of(name) for name, count in earlier.counts.items() if count >= min_frequency}
    known.update(map(key_of, earlier.in_statistics))

    kept_keys = set(map(name_key, images.vocabulary.names))
    kept = {name: count for name, count in counts.items() if name_key(name) in kept_keys}
    growth = max(_fraction(sum(counts.values()), sum(earlier.counts.values())), 1)
    new = {}
    for name, count in kept.items():
        if (key := name_key(name)) not in known:
            most_before = min_frequency - 1 if key in listed else earlier.unlisted_count
            if count > _RARE_NAME_GROWTH * growth * most_before:
                new[name] = count
    return new, sum(kept.values())


def _gone_names(
    job: BuildJob, images: RunImages, counts: Mapping[str, int], last: Run, earlier: InputNames
) -> tuple[dict[str, int], int]:
    """Return the earlier labels of each name that is gone, and the number of all. Dropped names count in neither."""
    key_of, settings = Taxonomy(job.settings.synonyms, ()).key, last.metadata.settings
    min_frequency = max(settings.min_frequency, job.settings.min_frequency, 1)
    excluded = images.name_counts.excluded_keys.union(map(key_of, settings.exclude_objects))
    kept = {
        name: count for name, count in earlier.counts.items() if count >= min_frequency and key_of(name) not in excluded
    }
    present = set(map(name_key, counts))
    return {name: count for name, count in kept.items() if key_of(name) not in present}, sum(kept.values())


def _images_of(job: BuildJob, last: Run) -> int:
    """Return how many images the last run's build and its appends have read, less those that were removed."""
    record = last.metadata
    if not record.is_revised:
        return int(record.counts["images"])
    builds, settings = builds_of(last), record.settings
    if settings.classic and settings.num_images is None:  # then each image is in one of the two tables, or excluded
        with stage("Counting the earlier images"):
            probes, skipped = (dataset_of(last, table.name, job.execution) for table in (PROBES, SKIPPED))
            stored = images_with_probes(probes, record.whole_strategy).count() + count_skipped_images(skipped)
            return stored + _distinct_total(builds, "images_excluded")
    removed = sum(map(len, removed_images(last).hashes.values()))
    return max(_distinct_total(builds, "images") - removed, 0)


def _distinct_total(builds: Sequence[RunRecord], count: str) -> int:
    """Add up a count of images that no table lists, over inputs that may repeat each other.

    An input that had a known image is taken to repeat all that it can, since too high a total would fail a good night.
    """
    total = 0
    for build in builds:
        counts: Mapping[str, Any] = build.counts
        repeats = counts.get("images_already_probed") or counts.get("images_removed_earlier")
        is_replacement = "images_replaced" in counts
        total = max(total, counts[count]) if repeats or is_replacement else total + counts[count]
    return total


def _commonest(counts: Mapping[str, int]) -> dict[str, int]:
    return {name: counts[name] for name in sorted(counts, key=lambda name: (-counts[name], name))[:_NAMES_LISTED]}


def _fraction(part: int, whole: int) -> float:
    return part / whole if whole else 0.0
