"""The models that a section ranks, and the paired difference between two of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pope_spark.scoring.bootstrap import MIN_IMAGES, Floats, interval
from pope_spark.scoring.catalogue import model_label
from pope_spark.scoring.store import Score

_SEED_TAG = "seed"


@dataclass(frozen=True)
class Criterion:
    """A metric by which one section's models are judged."""

    #: Its key in `Candidate.values`, and its name in a sentence.
    name: str
    lower_is_better: bool
    #: How many images the intervals rest on.
    images: int

    @property
    def has_few_images(self) -> bool:
        return self.images < MIN_IMAGES


@dataclass(frozen=True)
class Candidate:
    """A complete score, or the mean of several that differ only in their seed."""

    model: str
    tags: dict[str, str]
    #: Each metric by its name on the page. An undefined one is NaN.
    values: dict[str, float]
    #: Each criterion in each resample of the images. All candidates of a section share the resamples.
    resamples: dict[str, Floats]
    #: The stored scores that it stands for.
    scores: Sequence[Score] = ()

    @property
    def seeds(self) -> int:
        return len(self.scores)

    @property
    def label(self) -> str:
        return model_label(self.model, self.tags) + (f" (mean of {self.seeds} seeds)" if self.seeds > 1 else "")

    def value(self, name: str) -> float | None:
        return None if np.isnan(self.values[name]) else self.values[name]


@dataclass(frozen=True)
class Lead:
    """How much better one candidate is than another, with the paired 95% interval. It is negative if it is worse."""

    size: float
    low: float
    high: float
    #: Whether the interval is above zero, and rests on enough images.
    is_real: bool

    def __str__(self) -> str:
        return f"{points(self.size)} points (95% interval {points(self.low)} to {points(self.high)})"


def points(difference: float) -> str:
    """Format a difference in percentage points, with more decimals where one would hide its sign."""
    size = round(100 * difference, 4) + 0.0  # adding zero turns -0.0 into 0.0
    return (f"{size:.1g}" if 0 < abs(size) < 0.1 else f"{size:.1f}").replace("-", "\N{MINUS SIGN}")


def lead_of(first: Candidate, second: Candidate, criterion: Criterion) -> Lead:
    higher, lower = (second, first) if criterion.lower_is_better else (first, second)
    size = higher.values[criterion.name] - lower.values[criterion.name]
    low, high = interval(higher.resamples[criterion.name] - lower.resamples[criterion.name]) or (size, size)
    return Lead(size, low, high, size > 0 and low > 0 and not criterion.has_few_images)


def best_first(candidates: Iterable[Candidate], criterion: Criterion) -> list[Candidate]:
    sign = 1 if criterion.lower_is_better else -1
    return sorted(candidates, key=lambda candidate: (sign * candidate.values[criterion.name], candidate.label))


def mean_over_seeds(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Average the candidates that differ only in the tag `seed`, so that no model wins by its luckiest one."""
    groups: dict[object, list[Candidate]] = {}
    for candidate in candidates:
        key = candidate.model, _SEED_TAG in candidate.tags, frozenset(without_seed(candidate.tags).items())
        groups.setdefault(key, []).append(candidate)
    return [group[0] if len(group) == 1 else _mean(group) for group in groups.values()]


def without_seed(tags: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in tags.items() if key != _SEED_TAG}


def _mean(group: list[Candidate]) -> Candidate:
    first = group[0]
    values = {name: float(np.mean([each.values[name] for each in group])) for name in first.values}
    resamples = {name: np.mean([each.resamples[name] for each in group], axis=0) for name in first.resamples}
    return Candidate(
        first.model, without_seed(first.tags), values, resamples, [score for each in group for score in each.scores]
    )
