"""Compare two models' stored scores, question by question."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, cast

import numpy as np

from pope_spark.questions.coded import Ints, Mask
from pope_spark.results import Change, Changes, Flip, Metrics, SetComparison
from pope_spark.results.score import SliceChanges
from pope_spark.scoring.bootstrap import Floats, interval, resampled_counts, warn_of_few_images
from pope_spark.scoring.gate import Pair
from pope_spark.scoring.made_with import unlike_settings
from pope_spark.scoring.metrics import CELLS, confusion
from pope_spark.scoring.probabilities import resampled_auroc
from pope_spark.scoring.rescoring import sliced
from pope_spark.scoring.score_folder import OutcomeArrays, StoredScore

_FLIP_COLUMNS = ["strategy", "question_id", "image", "question", "label", "answer"]
_WITH_INTERVALS = ("f1", "recall", "yes_ratio", "false_yes_rate")


@dataclass(frozen=True)
class _Outcomes:
    """The outcomes of every score of a pair, the base's first. The same images give them all the same resamples."""

    arrays: list[OutcomeArrays]
    base_count: int
    image: Ints
    parser: str

    def flipped(self, to_correct: bool) -> Mask:
        """Return a mask of the questions that all of the new scores get right and all of the base's wrong, or not."""
        agrees = [(each.is_correct == to_correct) == (at >= self.base_count) for at, each in enumerate(self.arrays)]
        return np.asarray(np.all(agrees, axis=0))

    def change(self, values: Sequence[Any], resamples: Sequence[Floats] | None = None) -> Change:
        return change_of(values, self.base_count, resamples)

    def changes(self, rows: Mask, metrics: Sequence[Metrics]) -> Changes:
        """Return the changes in some of the questions, given each score's metrics of them."""
        each_score = cast(Sequence[dict[str, Any]], metrics)
        counts = (resampled_counts(self.image[rows], each.cell[rows], CELLS) for each in self.arrays)
        counted = [confusion(each, self.parser) for each in counts]
        resamples = {name: [getattr(each, name) for each in counted] for name in _WITH_INTERVALS}
        known = rows & ~np.isnan(sum(each.p_yes for each in self.arrays))
        if known.any():
            image = self.image[known]
            resamples["auroc"] = [resampled_auroc(each.p_yes[known], each.is_yes[known], image) for each in self.arrays]
        names = (*_WITH_INTERVALS, "pair_accuracy", "group_accuracy", "auroc", "best_f1", "calibration_error")
        changes = {
            name: self.change([each[name] for each in each_score], resamples.get(name))
            for name in names
            if all(name in each for each in each_score)
        }
        flips = {"fixed": int(self.flipped(True)[rows].sum()), "broken": int(self.flipped(False)[rows].sum())}
        return cast(Changes, {"n": metrics[-1]["n"], **changes, **flips})


def compare_scores(
    pair: Pair[StoredScore], by: str | None, max_flips: int, max_drop: float | None, allow_unlike: bool
) -> SetComparison:
    """Return the change in each metric from the base to the new side, with paired bootstrap intervals.

    `by` names a slice. At most `max_flips` flipped answers are listed, the broken ones first. With `max_drop`, the
    result also says whether any strategy's F1 fell by more than that. Unlike settings fail unless `allow_unlike`.
    """
    scores, new = pair.scores, pair.new.latest
    names, results = new.strategies, [score.result for score in scores]
    image, strategy = new.image_and_strategy_codes()
    warn_of_few_images(pair.dataset, image, strategy)
    outcomes = _Outcomes([score.outcome_arrays() for score in scores], len(pair.base.scores), image, new.parser)

    def resampled_mean_f1(arrays: OutcomeArrays) -> Floats:
        counts = resampled_counts(image, strategy * CELLS + arrays.cell, len(names) * CELLS)
        return np.asarray(confusion(counts.reshape(len(counts), -1, CELLS), new.parser).f1.mean(axis=1))

    is_fixed = outcomes.flipped(to_correct=True)
    flips = np.append(np.flatnonzero(outcomes.flipped(to_correct=False)), np.flatnonzero(is_fixed))[:max_flips]
    failed = [] if max_drop is None else [name for name in names if _has_fallen(pair, name, max_drop)]
    unlike = unlike_settings(scores)
    comparison: SetComparison = {
        "dataset": pair.dataset,
        "corrected": any(score.is_corrected for score in scores),
        "labelled_by": sorted({model for score in scores for model in score.labelled_by}),
        "base": pair.base.name,
        "new": pair.new.name,
        "parser": new.parser,
        "questions_fingerprint": new.fingerprint,
        "strategies": {
            name: outcomes.changes(strategy == code, [result["strategies"][name] for result in results])
            for code, name in enumerate(names)
        },
        "pooled": outcomes.changes(np.ones(len(image), bool), [result["pooled"] for result in results]),
        "mean_f1": outcomes.change(
            [each["mean_f1"] for each in results], list(map(resampled_mean_f1, outcomes.arrays))
        ),
        "flipped": _flipped(pair.base.latest, new, flips, is_fixed),
        "unlike_settings": unlike,
        "failed_strategies": failed,
        "passed": None if max_drop is None else not failed and (allow_unlike or not unlike),
    }
    if by is not None and (views := sliced(scores, by)):
        slices = []
        for code, (name, value) in enumerate(zip(views[0].strategies, views[0].values, strict=True)):
            changes = outcomes.changes(views[0].codes == code, [view.result["strategies"][name] for view in views])
            slices.append(cast(SliceChanges, {"value": value, **changes}))
        comparison["slices"] = {by: slices}
    return comparison


def change_of(values: Sequence[float | None], base_count: int, resamples: Sequence[Floats] | None = None) -> Change:
    """Return the change in a metric's mean, with an interval if there are `resamples`.

    Both lists have an item for each score, and the first `base_count` are the base's.
    """
    before, after = (
        None if None in side else float(np.mean(np.array(side))) for side in (values[:base_count], values[base_count:])
    )
    change: Change = {
        "base": before,
        "new": after,
        "difference": None if before is None or after is None else after - before,
    }
    if resamples is not None:
        change["interval"] = interval(np.mean(resamples[base_count:], axis=0) - np.mean(resamples[:base_count], axis=0))
    return change


def exact_mean(fractions: Sequence[tuple[int, int]]) -> Fraction | None:
    """Return the mean of (numerator, denominator) pairs, or None if any is undefined.

    A gate uses exact arithmetic, so that a change of exactly `--max-drop` passes.
    """
    if not all(denominator for _, denominator in fractions):
        return None
    return sum((Fraction(*each) for each in fractions), Fraction()) / len(fractions)


def _has_fallen(pair: Pair[StoredScore], strategy: str, max_drop: float) -> bool:
    """Return whether the strategy's F1 is undefined, or fell by more than `max_drop`."""

    def f1(scores: Sequence[StoredScore]) -> Fraction | None:
        counts = [score.result["strategies"][strategy] for score in scores]
        return exact_mean([(2 * each["tp"], 2 * each["tp"] + each["fp"] + each["fn"]) for each in counts])

    before, after = f1(pair.base.scores), f1(pair.new.scores)
    return before is None or after is None or before - after > Fraction(str(max_drop))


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
