"""Frequencies and pair counts. Rankings go by count, descending, then by name."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import permutations

from pope_spark.rules.facts import Image

Frequencies = Mapping[str, int]
Rankings = Mapping[str, Mapping[str, int]]


def count_frequencies(images: Iterable[Image]) -> dict[str, int]:
    """The vocabulary in rank order. A name that is only ever verified absent counts 0."""
    counts: Counter[str] = Counter()
    for image in images:
        counts.update(dict.fromkeys(image.absent, 0))
        counts.update(image.present)
    return ranked(counts)


def count_pairs(images: Iterable[Image]) -> dict[str, dict[str, int]]:
    """For each anchor, the objects that occur with it, in rank order."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for image in images:
        for anchor, other in permutations(image.present, 2):
            counts[anchor][other] += 1
    return {anchor: ranked(counts[anchor]) for anchor in sorted(counts)}


def ranked(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
