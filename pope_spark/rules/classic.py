"""The three strategies of the POPE paper: `random`, `popular` and `adversarial`.

An image has up to `pairs_per_image` *slots*. Each slot holds a "yes" probe about an object that is present, which is
the slot's *anchor*, and a "no" probe about an object that is not, the *negative*. The strategies share the anchors, and
differ in how they pick the negative:

- `random` draws it uniformly.
- `popular` takes the most frequent one.
- `adversarial` takes the one that occurs most often with the anchor, and *falls back* to `popular` if none ever does.

`kernels/classic_slots.py` makes the same picks for a batch of images.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from pope_spark.errors import InputError
from pope_spark.registry import CLASSIC
from pope_spark.rules.draws import Purpose, draw
from pope_spark.rules.image_selection import TOO_FEW_NEGATIVES
from pope_spark.rules.labels import Image
from pope_spark.rules.pairs import Rankings
from pope_spark.rules.probes import Probe, SamplingContext
from pope_spark.rules.settings import Settings
from pope_spark.rules.vocabulary import Frequencies


class Negative(NamedTuple):
    """An object to ask a "no" question about, and whether `adversarial` fell back to `popular` to pick it."""

    object: str
    fallback: bool


def sample(context: SamplingContext) -> Iterator[Probe]:
    """Yield the probes of each chosen image. One with too few possible negatives is skipped, or raises."""
    settings = context.settings
    for image in context.chosen:
        if len(possible_negatives(image, context.frequencies, settings)) >= len(pick_positives(image, settings)):
            yield from _probes_of(image, context.frequencies, context.rankings, settings)
        elif settings.on_exhausted == "skip":
            context.skipped[image.id] = TOO_FEW_NEGATIVES
        else:
            raise InputError(f"Image {image.id!r} has too few objects left that could be negatives.")


def _probes_of(image: Image, frequencies: Frequencies, rankings: Rankings, settings: Settings) -> Iterator[Probe]:
    for strategy in settings.classic:
        eligible = possible_negatives(image, frequencies, settings)
        for slot, anchor in enumerate(pick_positives(image, settings)):
            negative = pick_negative(frequencies, rankings, eligible, strategy, anchor, settings.seed, image.id, slot)
            eligible.remove(negative.object)
            yield Probe(image.id, strategy, slot, anchor, "yes", anchor, False)
            yield Probe(image.id, strategy, slot, negative.object, "no", anchor, negative.fallback)


def pick_positives(image: Image, settings: Settings) -> list[str]:
    """Return the anchor of each slot: the first objects listed, or a seeded sample without replacement."""
    slot_count = min(settings.pairs_per_image, len(image.askable))
    if settings.positives == "first":
        return list(image.askable[:slot_count])
    remaining = sorted(image.askable)
    return [
        remaining.pop(draw(settings.seed, image.id, Purpose.POSITIVE, slot) % len(remaining))
        for slot in range(slot_count)
    ]


def pick_negative(
    frequencies: Frequencies,
    rankings: Rankings,
    eligible: Collection[str],
    strategy: str,
    anchor: str | None,
    seed: int,
    image: str,
    slot: int,
) -> Negative:
    """Pick one slot's negative from `eligible`, which must leave out the negatives of earlier slots.

    Ties go to the name that sorts first. Only `adversarial` uses `rankings` and `anchor`, and only `random` uses
    `seed`, `image` and `slot`.
    """
    if strategy not in CLASSIC:
        raise InputError(f"The strategy is {strategy!r}. Choose from {', '.join(CLASSIC)}.")
    if not eligible:
        raise InputError(f"Image {image!r} has no object left that could be a negative.")
    if strategy == "random":
        return Negative(sorted(eligible)[draw(seed, image, Purpose.RANDOM_NEGATIVE, slot) % len(eligible)], False)
    popular = min(eligible, key=lambda name: (-frequencies[name], name))
    if strategy == "popular":
        return Negative(popular, False)
    if anchor is None:
        raise InputError("The adversarial strategy needs an `anchor`: the positive of this slot.")
    cooccurrences = rankings.get(anchor, {})
    partners = [name for name in eligible if name in cooccurrences]
    if not partners:
        return Negative(popular, True)
    return Negative(min(partners, key=lambda name: (-cooccurrences[name], name)), False)


def possible_negatives(image: Image, vocabulary: Collection[str], settings: Settings) -> set[str]:
    """Return the objects that may be a "no": the verified absences, or else all that are not barred."""
    if settings.verified:
        return set(vocabulary) & image.absent
    return set() if image.is_blank else set(vocabulary) - image.barred
