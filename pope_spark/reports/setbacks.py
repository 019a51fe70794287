"""Find where the metrics of a series of checkpoints got worse, for good or for a time.

There are two kinds of comparison. Each checkpoint is compared with each earlier one. And the mean from each checkpoint
to the end is compared with that of each stretch just before it, which shows a step that is too small to see in two
checkpoints alone. The intervals of all comparisons, of all metrics, hold at once.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pope_spark.questions.coded import Mask
from pope_spark.reports.simultaneous import ROUNDING, critical_value, from_each_earlier, standard_errors
from pope_spark.scoring.bootstrap import Floats

#: So many checkpoints in a row can be a lucky dip. A longer stretch is a level that the model had, and lost.
_LONGEST_DIP = 2


class Losses(NamedTuple):
    """A metric in which higher is worse. Both arrays have a row for each checkpoint, in order."""

    values: Floats
    resamples: Floats


class Rise(NamedTuple):
    """How much higher the mean loss of some checkpoints is than that of earlier ones."""

    before: list[int]
    after: list[int]
    size: float
    #: The interval reaches this far to either side.
    margin: float


@dataclass(frozen=True)
class Setbacks:
    #: The checkpoint from which the metric is worse up to the end, and the comparison that shows it.
    since: int | None
    lasting: Rise | None
    #: The largest later step from which it never came back.
    further: Rise | None
    #: The other checkpoints that were worse, the largest of their rises, and whether each was clearly bettered later.
    passing: list[int]
    peak: Rise | None
    has_recovered: bool
    #: The largest return from a brief dip to the level before it. The other fields disregard such dips.
    rebound: Rise | None = None


def find_setbacks(metrics: Mapping[str, Losses]) -> dict[str, Setbacks]:
    """Return the setbacks of each metric that has any. A series needs two checkpoints or more."""
    critical = critical_value(
        comparisons
        for losses in metrics.values()
        for kind in (from_each_earlier, _from_each_stretch)
        for comparisons in kind(losses.resamples)
    )
    found = {name: _setbacks(losses, critical) for name, losses in metrics.items()}
    return {name: setbacks for name, setbacks in found.items() if setbacks.lasting or setbacks.peak or setbacks.rebound}


def _from_each_stretch(rows: Floats) -> Iterator[Floats]:
    """Yield, for each row but the first, the mean from there on, less the mean from each earlier row up to there."""
    sums = np.concatenate([np.zeros_like(rows[:1]), rows.cumsum(axis=0)])
    for start in range(1, len(rows)):
        lengths = np.arange(start, 0, -1)[:, None]
        yield (sums[-1] - sums[start]) / (len(rows) - start) - (sums[start] - sums[:start]) / lengths


class _Differences:
    """One kind of comparison among some checkpoints. A row is where the earlier side starts, and a column the later."""

    def __init__(self, kind: Callable[[Floats], Iterator[Floats]], losses: Losses, critical: float) -> None:
        count = len(losses.values)
        self.sizes, self.margins = np.zeros((2, count, count))
        for later, (values, resamples) in enumerate(
            zip(kind(losses.values[:, None]), kind(losses.resamples), strict=True), 1
        ):
            self.sizes[:later, later] = values[:, 0]
            self.margins[:later, later] = critical * standard_errors(resamples)
        self.is_worse = self.sizes - self.margins > ROUNDING
        self.is_better = self.sizes + self.margins < -ROUNDING


def _setbacks(losses: Losses, critical: float) -> Setbacks:
    """Return the setbacks, apart from the lucky dips: the end of one would otherwise date every later decline."""
    pairs = _Differences(from_each_earlier, losses, critical)
    dips = _lucky_dips(pairs)
    others = [each for each in range(len(losses.values)) if each not in dips]
    rebounds = [
        Rise([dip], [int(later)], pairs.sizes[dip, later], pairs.margins[dip, later])
        for dip in sorted(dips)
        for later in np.flatnonzero(pairs.is_worse[dip])[:1]
    ]
    rebound = max(rebounds, key=lambda rise: rise.size, default=None)
    return replace(_setbacks_among(others, losses, critical), rebound=rebound)


def _lucky_dips(pairs: _Differences) -> set[int]:
    """Return the checkpoints that are briefly better than a level which holds before and after them."""
    count, dips = len(pairs.sizes), set[int]()
    for length in range(1, _LONGEST_DIP + 1):
        for start in range(1, count - length - 1):
            end = start + length
            around = [*range(max(start - 2, 0), start), end, end + 1]
            is_level = not (pairs.is_worse | pairs.is_better)[np.ix_(around, around)].any()
            if is_level and pairs.is_worse[start:end, [end, end + 1]].any(axis=1).all():
                dips.update(range(start, end))
    return dips


def _setbacks_among(checkpoints: list[int], losses: Losses, critical: float) -> Setbacks:
    losses = Losses(losses.values[checkpoints], losses.resamples[checkpoints])
    pairs, places = _Differences(from_each_earlier, losses, critical), np.arange(len(checkpoints))

    def largest_rise(is_candidate: Mask) -> Rise | None:
        if not is_candidate.any():
            return None
        # Among equal rises, the shortest is the most telling.
        earlier, later = max(np.argwhere(is_candidate), key=lambda pair: (pairs.sizes[*pair], pair[0] - pair[1]))
        return Rise(
            [checkpoints[earlier]], [checkpoints[later]], pairs.sizes[earlier, later], pairs.margins[earlier, later]
        )

    # Row i and column j say whether every checkpoint from j on is worse than i.
    stays_worse = np.logical_and.accumulate(pairs.is_worse[:, ::-1], axis=1)[:, ::-1]
    since, lasting = len(places), None
    if stays_worse.any():
        since = int(stays_worse.any(axis=0).argmax())
        lasting = largest_rise(stays_worse[:, [since]] & (places == places[-1]))
    means = _Differences(_from_each_stretch, losses, critical)
    if (shift := _likeliest_shift(means, pairs)) and shift[1] < since:
        first, since = shift
        lasting = Rise(checkpoints[first:since], checkpoints[since:], means.sizes[shift], means.margins[shift])

    is_later_step = np.eye(len(places), k=1, dtype=bool) & (places > since)
    is_passing, is_bettered = pairs.is_worse.any(axis=0), pairs.is_better.any(axis=1)
    if lasting:  # a checkpoint that was never bettered may well be the start of that decline
        is_passing &= np.where(places < since, is_bettered, pairs.is_better[:, -1])
    return Setbacks(
        since=checkpoints[since] if lasting else None,
        lasting=lasting,
        further=largest_rise(stays_worse & is_later_step),
        passing=[checkpoints[place] for place in np.flatnonzero(is_passing)],
        peak=largest_rise(pairs.is_worse & is_passing),
        has_recovered=not np.any(is_passing & ~is_bettered),
    )


def _likeliest_shift(means: _Differences, pairs: _Differences) -> tuple[int, int] | None:
    """Return where the two sides start, for the clear rise of the mean that fits best by least squares.

    Within the later side the metric must never recover, or a passing setback could account for the rise.
    """
    count = len(means.sizes)
    last_to_be_bettered = max(np.nonzero(pairs.is_better)[0], default=-1)
    first, start = np.nonzero(means.is_worse & (np.arange(count) > last_to_be_bettered))
    if not len(first):
        return None
    best = np.argmax(means.sizes[first, start] ** 2 * (start - first) * (count - start) / (count - first))
    return int(first[best]), int(start[best])
