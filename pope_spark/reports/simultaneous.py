"""Widen bootstrap intervals, so that 95 times in 100 all of many comparisons hold at once.

This is the max-t method: each resample gives the largest standardised deviation of any comparison, and the 95th
percentile of those replaces 1.96. Unlike Bonferroni's rule, it takes into account that the comparisons are correlated.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from pope_spark.scoring.bootstrap import Floats

#: A smaller difference or spread comes from rounding alone.
ROUNDING = 1e-12


def critical_value(comparisons: Iterable[Floats]) -> float:
    """Return how many standard errors an interval must reach to either side.

    Each array has a row for each of some comparisons, and a column for each resample. A resample in which a
    comparison is undefined is passed over.
    """
    largest = np.zeros(1)
    for resamples in comparisons:
        deviations = np.abs(resamples - np.nanmean(resamples, axis=1, keepdims=True))
        standardised = deviations / np.maximum(standard_errors(resamples), ROUNDING**0.5)[:, None]
        largest = np.fmax(largest, np.fmax.reduce(standardised, axis=0))
    return float(np.percentile(largest, 95))


def standard_errors(resamples: Floats) -> Floats:
    return np.asarray(np.nanstd(resamples, axis=-1))


def from_each_earlier(rows: Floats) -> Iterator[Floats]:
    """Yield, for each row but the first, its difference from each earlier one."""
    return (rows[later] - rows[:later] for later in range(1, len(rows)))
