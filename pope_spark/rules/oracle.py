"""A whole build in plain Python. It is slow, and serves as the test oracle: the pipeline must give the same rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from typing import NamedTuple

from pope_spark.registry import ABOUT_CLAIMS
from pope_spark.rules.difficulty import context_score
from pope_spark.rules.image_selection import choose_images, skip_reason
from pope_spark.rules.labels import Image, Record
from pope_spark.rules.names import image_key
from pope_spark.rules.pairs import Rankings, count_pairs
from pope_spark.rules.probes import Probe, SamplingContext
from pope_spark.rules.settings import Settings
from pope_spark.rules.splits import settings_by_split, split_of
from pope_spark.rules.vocabulary import Frequencies, count_frequencies, read_images


class Result(NamedTuple):
    """The content of a build's tables. `skipped` maps an image id to the reason why it has no probes."""

    frequencies: Frequencies
    rankings: Rankings
    probes: list[Probe]
    skipped: dict[str, str]


def build_probes(records: Iterable[Record], settings: Settings) -> Result:
    """Compute the statistics of the records, and sample the probes of every strategy in `settings`."""
    images = read_images(records, settings)
    excluded = {image_key(image, settings.match_images) for image in settings.exclude_images}
    allowed = [image for image in images if image_key(image.id, settings.match_images) not in excluded]
    skipped = {image.id: reason for image in allowed if (reason := skip_reason(image, settings))}
    chosen = choose_images([image for image in allowed if image.id not in skipped], settings)

    counted = chosen if settings.stats_scope == "chosen" else images
    frequencies, rankings = count_frequencies(counted), count_pairs(counted)

    # Only the classic strategies skip images.
    context = SamplingContext(settings, frequencies, rankings, allowed, chosen, skipped if settings.classic else {})
    probes: list[Probe] = []
    for strategy in settings.samplers:
        sample = import_module(f"{__package__}.{strategy.module}").sample
        probes += _within_splits(sample, context) if settings.splits and strategy.matches_images else sample(context)
    probes = [probe._replace(split=split_of(probe.image, settings.splits)) for probe in probes]
    if settings.difficulty:
        by_id = {image.id: image for image in images}
        probes = [_with_difficulty(probe, by_id[probe.image], context, len(counted)) for probe in probes]
    return Result(frequencies, rankings, probes, context.skipped)


def _within_splits(sample: Callable[[SamplingContext], Iterable[Probe]], context: SamplingContext) -> Iterator[Probe]:
    """Match each split's images on their own. An object's pairs or groups are numbered on from split to split."""
    starts: Counter[str] = Counter()
    for split, settings in settings_by_split(context.settings).items():
        allowed, chosen = (
            [image for image in images if split_of(image.id, settings.splits) == split]
            for images in (context.allowed, context.chosen)
        )
        probes = list(sample(replace(context, settings=settings, allowed=allowed, chosen=chosen)))
        for probe in probes:
            assert probe.pair is not None
            yield probe._replace(pair=starts[probe.object] + probe.pair)
        starts.update(name for name, _ in {(probe.object, probe.pair) for probe in probes})


def _with_difficulty(probe: Probe, image: Image, context: SamplingContext, counted_images: int) -> Probe:
    if probe.strategy in ABOUT_CLAIMS:
        return probe
    frequencies, together = context.frequencies, context.rankings.get(probe.object, {})
    others = [(frequencies.get(name, 0), together.get(name, 0)) for name in image.present - {probe.object}]
    score = context_score(counted_images, frequencies.get(probe.object, 0), others)
    return probe._replace(context_score=score, area=image.areas.get(probe.object))
