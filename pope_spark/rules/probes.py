"""The input and the output of a strategy's `sample` function."""

from dataclasses import dataclass
from typing import NamedTuple

from pope_spark.rules.labels import Image
from pope_spark.rules.pairs import Rankings
from pope_spark.rules.settings import Settings
from pope_spark.rules.vocabulary import Frequencies


class Probe(NamedTuple):
    """One yes/no question about one image: a row of the `probes` table, without the question's text."""

    image: str
    strategy: str
    #: Under a classic strategy, the number of this yes/no pair within its image.
    slot: int | None
    #: The object that is asked about.
    object: str
    #: The right answer, "yes" or "no".
    label: str
    #: Under a classic strategy, the slot's present object. Under `position`, the object that `object` is compared with.
    anchor: str | None
    #: Whether the strategy had to relax its rule to make this probe.
    fallback: bool
    #: Under a strategy that matches images, the number of the pair or group among those of `object`.
    pair: int | None = None
    #: Another object that the matched images share.
    context: str | None = None
    #: Under `count` and `position`, what the question asserts, such as "exactly 2".
    claim: str | None = None
    #: The image's split, under `--splits`.
    split: str | None = None
    #: Under `--difficulty`, the two measures of `rules/difficulty.py`.
    context_score: float | None = None
    area: float | None = None
    #: The image's subset, under `--stats-by`.
    subset: str | None = None


@dataclass(frozen=True)
class SamplingContext:
    """The settings, statistics and images from which a strategy samples."""

    settings: Settings
    frequencies: Frequencies
    rankings: Rankings
    #: The images that `--exclude-images` does not name.
    allowed: list[Image]
    #: The allowed images that qualify for the classic strategies, or a sample of them under `--num-images`.
    chosen: list[Image]
    #: The reason for each skipped image id. A strategy adds the images that it cannot probe.
    skipped: dict[str, str]

    @property
    def candidates(self) -> list[Image]:
        """The images for the strategies that match images, which need no minimum number of objects."""
        return self.chosen if self.settings.num_images else self.allowed
