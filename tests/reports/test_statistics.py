"""The verdicts on checkpoints and models, for simulated answers whose true rates are known."""

import numpy as np
import pytest

from pope_spark.reports.candidates import Candidate, Criterion, best_first
from pope_spark.reports.leaderboard import leads_of_the_best
from pope_spark.reports.setbacks import Losses, find_setbacks

IMAGES, RESAMPLES = 300, 300
WEIGHTS = np.random.RandomState(0).multinomial(IMAGES, [1 / IMAGES] * IMAGES, RESAMPLES) / IMAGES


def simulated(rates, random, questions=3):
    """Return a rate of errors. Images differ in how hard they are, which ties together their answers."""
    hardness = random.uniform(0, 2, IMAGES)
    wrong = random.binomial(questions, np.outer(rates, hardness)) / questions
    return Losses(wrong.mean(axis=1), np.einsum("ci,ri->cr", wrong, WEIGHTS))


def test_equal_checkpoints_are_rarely_told_apart():
    random, alarms, behind = np.random.RandomState(1), 0, 0
    for _ in range(100):
        metrics = {name: simulated([rate] * 8, random) for name, rate in [("false yeses", 0.06), ("misses", 0.2)]}
        alarms += bool(find_setbacks(metrics))
        criterion = Criterion("misses", lower_is_better=True, images=IMAGES)
        models = [
            Candidate(str(number), {}, {"misses": value}, {"misses": resamples})
            for number, (value, resamples) in enumerate(zip(*metrics["misses"], strict=True))
        ]
        behind += any(lead.is_real for lead in leads_of_the_best(best_first(models, criterion), criterion))
    # One in twenty would be 5, give or take 2. Without the allowance, each is over 40.
    assert alarms <= 9
    assert behind <= 9


@pytest.mark.parametrize(
    ("percents", "since", "passing"),
    [
        ([6] * 10 + [27] * 10, 10, []),
        ([6] * 10 + [9] * 10, 10, []),  # too small a step for any two checkpoints
        ([6] * 5 + [27] + [6] * 5, None, [5]),
        ([6, 6, 40, 6, 6, 6, 15, 15, 15], 6, [2]),
        ([9, 9, 0, 9, 9, 9, 20, 20, 20], 6, []),
        ([9, 9, 0, 9, 9, 9], None, []),
        ([45, 30, 15, 5, 15, 30, 45], 4, []),
        ([6, 6, 15, 45, 15, 15], 2, [3]),
    ],
)
def test_a_setback_is_dated_and_its_interval_holds_the_truth(percents, since, passing):
    random, rates = np.random.RandomState(2), np.array(percents) / 100
    found = [find_setbacks({"rate": simulated(rates, random)})["rate"] for _ in range(10)]
    assert sum((each.since, each.passing) == (since, passing) for each in found) >= 7
    rises = [each.lasting or each.peak or each.rebound for each in found]
    assert sum(abs(rates[r.after].mean() - rates[r.before].mean() - r.size) <= r.margin for r in rises) >= 9


def test_a_steady_rise_has_no_passing_setback():
    random = np.random.RandomState(4)
    found = [find_setbacks({"rate": simulated(np.linspace(0.05, 0.25, 12), random)})["rate"] for _ in range(10)]
    assert all(each.since <= 6 and not each.passing for each in found)


def test_steady_progress_has_no_setback():
    assert find_setbacks({"rate": simulated(np.linspace(0.4, 0.05, 10), np.random.RandomState(3))}) == {}
