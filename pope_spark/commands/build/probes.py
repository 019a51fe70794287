"""The third step of a run: sampling probes, and combining them with those that an earlier run stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pope_spark.commands.build.images import RunImages
from pope_spark.commands.build.job import BuildJob
from pope_spark.commands.build.statistics import Statistics
from pope_spark.commands.shared.text import counted
from pope_spark.errors import InputError
from pope_spark.execution import counter_names
from pope_spark.execution.dataset import ArrowDataset
from pope_spark.kernels.hashes import as_hex
from pope_spark.kernels.revisions import ImageSet
from pope_spark.kernels.texts import SKIPPED_IMAGES, list_bad_images
from pope_spark.pipeline import increment, revisions
from pope_spark.pipeline.probes import Sample, SamplingContext, sample_strategies
from pope_spark.progress import log, stage
from pope_spark.registry import PER_IMAGE
from pope_spark.rules import wording
from pope_spark.rules.image_selection import BAD_ROW, TOO_FEW_NEGATIVES, TOO_FEW_OBJECTS
from pope_spark.storage.run import Run, dataset_of
from pope_spark.storage.tables import PROBES, SKIPPED


@dataclass(frozen=True)
class Probes:
    """What a run will write to the tables `probes` and `skipped`."""

    #: The rows to add to `probes`. None for `stats`, which has no such table.
    rows: list[ArrowDataset] | None
    #: All rows of `skipped`, or under `adds_to_skipped` only the new ones.
    skipped: list[ArrowDataset]
    #: What to add to the run's `counts`.
    counts: dict[str, Any]
    #: The fingerprint of the whole `probes` table, once this run is committed.
    fingerprint: str | None = None
    #: The images or pairs whose stored probes are deleted first.
    stale: ImageSet | None = None
    adds_to_skipped: bool = False
    #: What each strategy's module returned.
    samples: Sequence[Sample] = ()


def no_probes(images: RunImages) -> Probes:
    """Account only for the images that have bad rows."""
    name_counts, skipped = images.name_counts, []
    if name_counts.bad_rows:
        bad_images = images.rows.map_batches(list_bad_images, SKIPPED_IMAGES, name_index=name_counts.name_index)
        skipped.append(bad_images.with_constants(batch=images.batch_id))
    reasons = {TOO_FEW_OBJECTS: 0, TOO_FEW_NEGATIVES: 0, BAD_ROW: name_counts.counters.count(counter_names.BAD_IMAGES)}
    return Probes(None, skipped, {"skipped": reasons})


def sample_probes(job: BuildJob, images: RunImages, statistics: Statistics) -> Probes:
    """Run each chosen strategy over the images."""
    settings, vocabulary = images.settings, statistics.vocabulary
    word = partial(wording.questions, template=settings.template, wording=settings.wording, phrases=settings.phrases)
    context = SamplingContext(
        job.execution,
        settings,
        images.rows,
        vocabulary,
        statistics.cooccurrence,
        images.selection,
        vocabulary.worded(word),
        images.input.image_columns,
        images.name_counts,
    )
    samples = sample_strategies(context)

    unsampled = no_probes(images)
    skipped, counts = unsampled.skipped, unsampled.counts
    for sample in samples:
        counts |= sample.counts
        if sample.skipped is not None:
            skipped = [part.with_constants(batch=images.batch_id) for part in sample.skipped]
    by_strategy = {strategy: each for sample in samples for strategy, each in sample.probes.items()}
    counts["probes"] = {strategy: each.count for strategy, each in by_strategy.items()}
    counts["fallbacks"] = {strategy: each.fallbacks for strategy, each in by_strategy.items()}
    counts["name_only_ceiling"] = {
        strategy: each.guessable / each.count if each.count else None for strategy, each in by_strategy.items()
    }
    empty = [strategy for strategy, count in counts["probes"].items() if not count]
    if 0 < len(empty) < len(counts["probes"]):
        log.warning("No image could be probed under %s.", ", ".join(empty))
    if settings.splits:
        counts["splits"] = {name: sum(sample.by_split[name] for sample in samples) for name in settings.splits}
    rows = [part.with_constants(batch=images.batch_id) for sample in samples for part in sample.rows]
    return Probes(rows, skipped, counts, as_hex(sum(sample.digest or 0 for sample in samples)), samples=samples)


def added_to_stored(job: BuildJob, images: RunImages, new: Probes, base: Run) -> Probes:
    """Make the counts and the fingerprint describe the whole table, once the new probes are appended to it."""
    new, came_again = _with_earlier_skipped(job, images, new, base)
    assert new.fingerprint
    if came_again:
        log.warning(
            "%s skipped earlier, and came again. Such an image is judged by this input alone, which must have all "
            "its rows.",
            counted(came_again, "image", "were"),
        )
    stored = base.metadata
    if images.contradicted:
        dropped = revisions.rows_of_images(dataset_of(base, PROBES.name, job.execution), images.contradicted)
        stored = stored.with_probes(revisions.probe_counters([dropped]), -1)
    counts = new.counts | {"probes_added": new.counts["probes"]}
    counts["name_only_ceiling"] = dict.fromkeys(new.counts["probes"])  # it cannot be computed from two runs' counts
    for name, before in (("probes", stored.probes), ("fallbacks", stored.counts["fallbacks"])):
        counts[name] = {strategy: count + before[strategy] for strategy, count in counts[name].items()}
    fingerprint = as_hex(int(new.fingerprint, 16) + int(stored.probes_fingerprint or "0", 16))
    return replace(new, counts=counts, fingerprint=fingerprint, stale=images.contradicted)


def replacing_stored(job: BuildJob, images: RunImages, new: Probes, base: Run) -> Probes:
    """Keep the new probes only where they differ from an image's stored ones, and mark those for deletion."""
    assert new.rows is not None
    record = base.metadata
    with stage("Finding the changed images"):
        stored = dataset_of(base, PROBES.name, job.execution)
        found = revisions.find_replacement(images.rows, stored, new.rows)
        added = revisions.probe_counters(found.fresh)
        if found.replaced:
            deleted = revisions.probe_counters([revisions.rows_of_images(stored, found.stale)])
            record = record.with_probes(deleted, -1)
    record = record.with_probes(added, +1)
    counts = new.counts | {
        "probes": record.probes,
        "fallbacks": record.counts["fallbacks"],
        "name_only_ceiling": record.counts["name_only_ceiling"],
        "probes_added": {name: added.count(counter_names.probes_of(name)) for name in new.counts["probes"]},
        "images_added": found.added,
        "images_replaced": found.replaced,
        "images_unchanged": found.unchanged,
    }
    stale = found.stale if found.replaced else None
    new, _ = _with_earlier_skipped(job, images, new, base)
    return replace(new, rows=found.fresh, counts=counts, fingerprint=record.probes_fingerprint, stale=stale)


def _with_earlier_skipped(job: BuildJob, images: RunImages, new: Probes, base: Run) -> tuple[Probes, int]:
    """Keep the stored rows of `skipped`, but for the images that have come again. Also return how many those are."""
    stored = dataset_of(base, SKIPPED.name, job.execution)
    if not increment.may_overlap(images.rows, images.name_counts, stored):
        return replace(new, adds_to_skipped=True), 0
    staying, came_again = increment.split_skipped(stored, images.rows)
    return replace(new, skipped=[*new.skipped, staying]), came_again


def require_probes(job: BuildJob, images: RunImages, probes: Probes) -> None:
    """Refuse a full build without any probe, and warn of its empty splits. An append may well have nothing to add."""
    if not any(probes.counts["probes"].values()):
        message = f"{job.annotations.name}: no usable image. {_why_no_probes(job, images, probes.counts['skipped'])}"
        if "labelled_by" in job.annotations.description():
            message += "\nScores differ between detectors, so a lower --min-score may be right."
        raise InputError(message)
    for sample in probes.samples:
        empty = [name for name, count in sample.by_split.items() if not count]
        if 0 < len(empty) < len(sample.by_split):
            remedy = "images" if set(sample.probes) <= set(PER_IMAGE) else "images, or a higher --pairs-per-object"
            for name in empty:
                log.warning(
                    "The split `%s` has no %s probes. It needs more %s.", name, " or ".join(sample.probes), remedy
                )


def _why_no_probes(job: BuildJob, images: RunImages, skipped: dict[str, int]) -> str:
    settings = images.settings
    if not settings.asks_existence:
        return "No two images prove opposite answers to two claims about the same objects."
    if not settings.per_image:
        return "No image with an object could be matched with one without it."
    negatives = "verified negatives (--negatives)" if settings.verified else "possible negatives"
    excluded = images.name_counts.counters.count(counter_names.EXCLUDED_IMAGES)
    causes = [
        (skipped[TOO_FEW_OBJECTS], "have", f"fewer than {counted(settings.min_objects, 'object')} (--min-objects)"),
        (skipped[TOO_FEW_NEGATIVES], "have", f"too few {negatives}"),
        (excluded, "are", "excluded"),
    ]
    return " ".join(f"{counted(count, 'image', verb)} {cause}." for count, verb, cause in causes if count)
