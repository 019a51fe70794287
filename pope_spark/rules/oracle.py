"""A whole build in plain Python. It is slow, and serves as the test oracle: the pipeline must give the same rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from importlib import import_module
from itertools import groupby
from typing import NamedTuple

from pope_spark.registry import ABOUT_CLAIMS
from pope_spark.rules.difficulty import context_score
from pope_spark.rules.image_selection import choose_images, skip_reason
from pope_spark.rules.labels import Image, Record
from pope_spark.rules.names import clean_image_id, image_key
from pope_spark.rules.pairs import Rankings, count_pairs
from pope_spark.rules.probes import Probe, SamplingContext
from pope_spark.rules.settings import Settings
from pope_spark.rules.splits import settings_by_split, split_of_image
from pope_spark.rules.subsets import subset_name
from pope_spark.rules.vocabulary import Frequencies, count_frequencies, read_images


class Result(NamedTuple):
    """The content of a build's tables. `skipped` maps an image id to the reason why it has no probes."""

    frequencies: Frequencies
    rankings: Rankings
    probes: list[Probe]
    skipped: dict[str, str]


def build_probes(records: Iterable[Record], settings: Settings) -> Result:
    """Compute the statistics of the records, and sample the probes of every strategy in `settings`.

    A record's `split` and `split_key` are lists of its own splits, and of its value under `--split-by`.
    """
    records = list(records)
    images, own, keys = read_images(records, settings), _values(records, "split"), _values(records, "split_key")
    splits = {
        each.id: split_of_image(each.id, own[each.id], min(keys[each.id], default=None), settings) for each in images
    }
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
        for within in _by_split(context, splits) if strategy.matches_images else [context]:
            probes += (probe._replace(split=splits[probe.image]) for probe in sample(within))
    if settings.difficulty:
        by_id = {image.id: image for image in images}
        probes = [_with_difficulty(probe, by_id[probe.image], context, len(counted)) for probe in probes]
    return Result(frequencies, rankings, _numbered_on(probes), context.skipped)


def build_subsets(records: Iterable[Record], settings: Settings) -> dict[str, Result]:
    """Build each subset as if it were alone. A record's `part` lists its values under `--stats-by`."""
    records = list(records)
    values, members = _values(records, "part"), defaultdict(list)
    for record in records:
        members[frozenset(values[clean_image_id(record["image"])])].append(record)
    results = {}
    for combination, own_records in members.items():
        # A combination is often tiny, which is no reason to fail.
        is_combination = len(combination) > 1
        on_exhausted = "skip" if is_combination else settings.on_exhausted
        own_settings = replace(settings, on_exhausted=on_exhausted, has_subsets=is_combination)
        results[subset_name(combination)] = build_probes(own_records, own_settings)
    probes = _numbered_on([each._replace(subset=name) for name in results for each in results[name].probes])
    return {name: each._replace(probes=[p for p in probes if p.subset == name]) for name, each in results.items()}


def _values(records: Iterable[Record], column: str) -> dict[str, set[str]]:
    values: dict[str, set[str]] = defaultdict(set)
    for record in records:
        values[clean_image_id(record["image"])].update(record.get(column) or ())
    return values


def _by_split(context: SamplingContext, splits: Mapping[str, str | None]) -> Iterator[SamplingContext]:
    """Yield a context for each split, whose images are matched on their own."""
    if not context.settings.splits:
        yield context
        return
    for split, settings in settings_by_split(context.settings).items():
        allowed, chosen = (
            [image for image in images if splits[image.id] == split] for images in (context.allowed, context.chosen)
        )
        yield replace(context, settings=settings, allowed=allowed, chosen=chosen)


def _numbered_on(probes: list[Probe]) -> list[Probe]:
    """Number an object's pairs or groups on from subset to subset, and then from split to split."""

    def group_of(probe: Probe) -> tuple[str, str, str, str, int | None]:
        return probe.strategy, probe.object, probe.split or "", probe.subset or "", probe.pair

    groups = sorted({group_of(probe) for probe in probes if probe.pair is not None})
    numbers = {
        group: number for _, same in groupby(groups, lambda group: group[:2]) for number, group in enumerate(same)
    }
    return [probe._replace(pair=numbers.get(group_of(probe))) for probe in probes]


def _with_difficulty(probe: Probe, image: Image, context: SamplingContext, counted_images: int) -> Probe:
    if probe.strategy in ABOUT_CLAIMS:
        return probe
    frequencies, together = context.frequencies, context.rankings.get(probe.object, {})
    others = [(frequencies.get(name, 0), together.get(name, 0)) for name in image.present - {probe.object}]
    score = context_score(counted_images, frequencies.get(probe.object, 0), others)
    return probe._replace(context_score=score, area=image.areas.get(probe.object))
