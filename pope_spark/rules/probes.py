"""A whole build in plain Python. It is slow, and it is what the pipeline must equal."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pope_spark.errors import InputError
from pope_spark.rules.balanced import match_pairs
from pope_spark.rules.classic import pick_negative, pick_positives, possible_negatives
from pope_spark.rules.draws import Purpose, draw
from pope_spark.rules.facts import Image, Record, read_images
from pope_spark.rules.names import image_key
from pope_spark.rules.settings import BALANCED, Settings
from pope_spark.rules.statistics import Frequencies, Rankings, count_frequencies, count_pairs

TOO_FEW_OBJECTS, TOO_FEW_NEGATIVES, BAD_ROW = "too_few_objects", "too_few_negatives", "bad_row"


class Probe(NamedTuple):
    image: str
    strategy: str
    slot: int | None
    object: str
    label: str
    anchor: str | None
    fallback: bool
    pair: int | None = None
    context: str | None = None


@dataclass(frozen=True)
class Result:
    frequencies: Frequencies
    rankings: Rankings
    probes: list[Probe]
    #: Image to reason.
    skipped: dict[str, str]


def build_probes(records: Iterable[Record], settings: Settings) -> Result:
    images = read_images(records, settings)
    excluded = {image_key(image, settings.match_images) for image in settings.exclude_images}
    allowed = [image for image in images if image_key(image.id, settings.match_images) not in excluded]
    skipped = {image.id: reason for image in allowed if (reason := _unusable(image, settings))}
    chosen = _choose([image for image in allowed if image.id not in skipped], settings)

    counted = chosen if settings.stats_scope == "chosen" else images
    frequencies, rankings = count_frequencies(counted), count_pairs(counted)

    probes: list[Probe] = []
    for image in chosen if settings.classic else ():
        if len(possible_negatives(image, frequencies, settings)) >= len(pick_positives(image, settings)):
            probes += _classic_probes(image, frequencies, rankings, settings)
        elif settings.on_exhausted == "skip":
            skipped[image.id] = TOO_FEW_NEGATIVES
        else:
            raise InputError(f"Image {image.id!r} has too few objects left that could be negatives.")
    if BALANCED in settings.strategies:
        for name, pairs in match_pairs(chosen if settings.num_images else allowed, frequencies, settings).items():
            for number, pair in enumerate(pairs):
                for image_id, label in ((pair.yes, "yes"), (pair.no, "no")):
                    probes.append(
                        Probe(image_id, BALANCED, None, name, label, None, pair.level > 0, number, pair.context)
                    )
    return Result(frequencies, rankings, probes, skipped if settings.classic else {})


def _unusable(image: Image, settings: Settings) -> str | None:
    if len(image.askable) < settings.min_objects:
        return TOO_FEW_OBJECTS
    if settings.verified and len(image.absent) < min(settings.pairs_per_image, len(image.askable)):
        return TOO_FEW_NEGATIVES
    return None


def _choose(images: list[Image], settings: Settings) -> list[Image]:
    if settings.num_images and len(images) < settings.num_images:
        raise InputError(f"{settings.num_images} images are wanted, and only {len(images)} qualify.")
    by_lot = sorted(images, key=lambda image: (draw(settings.seed, image.id, Purpose.CHOOSE_IMAGE), image.id))
    return by_lot[: settings.num_images]


def _classic_probes(image: Image, frequencies: Frequencies, rankings: Rankings, settings: Settings) -> Iterator[Probe]:
    for strategy in settings.classic:
        eligible = possible_negatives(image, frequencies, settings)
        for slot, anchor in enumerate(pick_positives(image, settings)):
            negative = pick_negative(frequencies, rankings, eligible, strategy, anchor, settings.seed, image.id, slot)
            eligible.remove(negative.object)
            yield Probe(image.id, strategy, slot, anchor, "yes", anchor, False)
            yield Probe(image.id, strategy, slot, negative.object, "no", anchor, negative.fallback)
