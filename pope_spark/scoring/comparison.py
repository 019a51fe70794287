"""Compare two stored scores, question by question."""

from fractions import Fraction
from typing import Any, cast

import numpy as np

from pope_spark.questions.coded import Ints, Mask
from pope_spark.results import Change, Changes, Flip, Metrics, SetComparison
from pope_spark.scoring.bootstrap import Floats, interval, resampled_counts, warn_of_few_images
from pope_spark.scoring.metrics import CELLS, Confusion, confusion
from pope_spark.scoring.parser_change import warn_of_parser_change
from pope_spark.scoring.probabilities import resampled_auroc
from pope_spark.scoring.score_folder import OutcomeArrays, StoredScore

_FLIP_COLUMNS = ["strategy", "question_id", "image", "question", "label", "answer"]


def compare_scores(
    base: StoredScore, new: StoredScore, dataset: str, max_flips: int, max_drop: float | None
) -> SetComparison:
    """Return the change in each metric from `base` to `new`, with paired bootstrap intervals.

    The scores must be complete and share their `comparison_key`. At most `max_flips` flipped answers are listed, the
    broken ones first. With `max_drop`, the result also says whether any strategy's F1 fell by more than that.
    """
    warn_of_parser_change([base, new])
    parser, names = new.parser, new.strategies
    base_outcomes, new_outcomes = base.outcome_arrays(), new.outcome_arrays()
    image, strategy = new.image_and_strategy_codes()
    warn_of_few_images(dataset, image, strategy)
    is_fixed = new_outcomes.is_correct & ~base_outcomes.is_correct
    is_broken = base_outcomes.is_correct & ~new_outcomes.is_correct

    def differences(rows: Mask, before: Metrics, after: Metrics) -> Changes:
        # The same seed and images give both models the same resamples, which is what pairs the intervals.
        first, second = (
            confusion(resampled_counts(image[rows], s.cell[rows], CELLS), parser) for s in (base_outcomes, new_outcomes)
        )
        changes: Changes = {
            "n": after["n"],
            "f1": change_of(before["f1"], after["f1"], second.f1 - first.f1),
            "yes_ratio": change_of(before["yes_ratio"], after["yes_ratio"], second.yes_ratio - first.yes_ratio),
            "false_yes_rate": change_of(
                before["false_yes_rate"], after["false_yes_rate"], second.false_yes_rate - first.false_yes_rate
            ),
            "pair_accuracy": change_of(before["pair_accuracy"], after["pair_accuracy"], None),
            "fixed": int(is_fixed[rows].sum()),
            "broken": int(is_broken[rows].sum()),
        }
        if "group_accuracy" in before and "group_accuracy" in after:
            changes["group_accuracy"] = change_of(before["group_accuracy"], after["group_accuracy"], None)
        if "auroc" in before and "auroc" in after:
            both = rows & ~np.isnan(base_outcomes.p_yes + new_outcomes.p_yes)
            resampled = None
            if both.any():
                base_auroc, new_auroc = (
                    resampled_auroc(outcomes.p_yes[both], outcomes.is_yes[both], image[both])
                    for outcomes in (base_outcomes, new_outcomes)
                )
                resampled = new_auroc - base_auroc
            changes["auroc"] = change_of(before["auroc"], after["auroc"], resampled)
            changes["best_f1"] = change_of(before["best_f1"], after["best_f1"], None)
            changes["calibration_error"] = change_of(before["calibration_error"], after["calibration_error"], None)
        return changes

    def by_strategy(outcomes: OutcomeArrays) -> Confusion:
        counts = resampled_counts(image, strategy * CELLS + outcomes.cell, len(names) * CELLS)
        return confusion(counts.reshape(len(counts), -1, CELLS), parser)

    mean_changes = (by_strategy(new_outcomes).f1 - by_strategy(base_outcomes).f1).mean(axis=1)
    flips = np.append(np.flatnonzero(is_broken), np.flatnonzero(is_fixed))[:max_flips]
    failed = [] if max_drop is None else _failed_strategies(base, new, max_drop)
    return {
        "dataset": dataset,
        "corrected": base.is_corrected or new.is_corrected,
        "labelled_by": sorted({*base.labelled_by, *new.labelled_by}),
        "base": {"model": base.model, "score_id": base.id, "tags": base.tags},
        "new": {"model": new.model, "score_id": new.id, "tags": new.tags},
        "parser": parser,
        "questions_fingerprint": new.fingerprint,
        "strategies": {
            name: differences(strategy == code, base.result["strategies"][name], new.result["strategies"][name])
            for code, name in enumerate(names)
        },
        "pooled": differences(np.ones(len(image), bool), base.result["pooled"], new.result["pooled"]),
        "mean_f1": change_of(base.result["mean_f1"], new.result["mean_f1"], mean_changes),
        "flipped": _flipped(base, new, flips, is_fixed),
        "failed_strategies": failed,
        "passed": None if max_drop is None else not failed,
    }


def _failed_strategies(base: StoredScore, new: StoredScore, max_drop: float) -> list[str]:
    """Return the strategies whose F1 is undefined or fell by more than `max_drop`.

    The arithmetic is exact, so that a drop of exactly `max_drop` passes.
    """
    failed = []
    for name, metrics in new.result["strategies"].items():
        before, after = _exact_f1(base.result["strategies"][name]), _exact_f1(metrics)
        if before is None or after is None or before - after > Fraction(str(max_drop)):
            failed.append(name)
    return failed


def _exact_f1(metrics: Metrics) -> Fraction | None:
    denominator = 2 * metrics["tp"] + metrics["fp"] + metrics["fn"]
    return Fraction(2 * metrics["tp"], denominator) if denominator else None


def change_of(before: float | None, after: float | None, resampled: Floats | None) -> Change:
    """Return a metric's change, with an interval if there are `resampled` differences."""
    change: Change = {
        "base": before,
        "new": after,
        "difference": None if before is None or after is None else after - before,
    }
    return change if resampled is None else {**change, "interval": interval(resampled)}


def _flipped(base: StoredScore, new: StoredScore, rows: Ints, is_fixed: Mask) -> list[Flip]:
    before, after = _rows_at(base, ["answer"], rows), _rows_at(new, _FLIP_COLUMNS, rows)
    flips = [
        {
            **{name: after[row][name] for name in _FLIP_COLUMNS if name != "answer"},
            "base_answer": before[row]["answer"],
            "new_answer": after[row]["answer"],
            "change": "fixed" if is_fixed[row] else "broken",
        }
        for row in rows.tolist()
    ]
    return cast(list[Flip], flips)


def _rows_at(score: StoredScore, columns: list[str], rows: Ints) -> dict[int, dict[str, Any]]:
    found: dict[int, dict[str, Any]] = {}
    start = 0
    for batch in score.outcomes(columns):
        if len(found) == len(rows):
            break
        here = rows[(rows >= start) & (rows < start + batch.num_rows)]
        found.update(zip(here.tolist(), batch.take(here - start).to_pylist(), strict=True))
        start += batch.num_rows
    return found
