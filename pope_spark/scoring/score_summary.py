"""Compute the result of `score` from a model's outcomes."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from pope_spark.questions.coded import NONE, EncodedColumn, Ints, Mask
from pope_spark.questions.strategy_names import strategy_order
from pope_spark.results import ClaimResult, Metrics, ScoreResult, Slice, UnparsedAnswer
from pope_spark.rules.claims import COUNT_CLAIMS, POSITION_CLAIMS
from pope_spark.scoring.bootstrap import interval, resampled_counts
from pope_spark.scoring.joins.outcomes import Outcomes
from pope_spark.scoring.metrics import CELLS, RATIOS, cell_numbers, confusion, float_or_none
from pope_spark.scoring.parsers.verdict import MISSING, NO, UNPARSED, YES
from pope_spark.scoring.parsers.versions import parser_version
from pope_spark.scoring.probabilities import probability_metrics
from pope_spark.scoring.slices import Slicing

MAX_LISTED = 10
_MAX_QUOTE_LENGTH = 200


def summarize(outcomes: Outcomes, parser: str) -> ScoreResult:
    """Return the metrics for each strategy and pooled, and the most frequent mistakes.

    Questions without an answer are counted as `missing`, and left out of every other metric.
    """
    questions = outcomes.questions
    is_answered = outcomes.verdict != MISSING
    cell = cell_numbers(questions.is_yes, outcomes.verdict)
    strategies = {
        name: _metrics(outcomes, cell, np.flatnonzero(questions.strategy.codes == code), parser)
        for code, name in sorted(enumerate(questions.strategies), key=lambda item: strategy_order(item[1]))
    }
    joint_cell = (questions.strategy.codes * CELLS + cell)[is_answered]
    joint = resampled_counts(questions.image.codes[is_answered], joint_cell, len(strategies) * CELLS)
    mean_f1 = float_or_none(
        np.mean([np.nan if metrics["f1"] is None else metrics["f1"] for metrics in strategies.values()])
    )
    is_negative = is_answered & ~questions.is_yes & ~questions.claim.present
    said_yes = outcomes.verdict[is_negative] == YES
    is_positive = is_answered & questions.is_yes & ~questions.claim.present
    said_no = outcomes.verdict[is_positive] == NO
    objects, anchors = questions.object.take(is_negative), questions.anchor.take(is_negative)
    # In the original layout a "yes" is its own anchor, and a correction can turn it into a "no".
    anchors = EncodedColumn(
        np.where(anchors.positions_in(objects.values) == objects.codes, NONE, anchors.codes), anchors.values
    )
    return {
        "strategies": strategies,
        "pooled": _metrics(outcomes, cell, np.arange(len(questions)), parser),
        "mean_f1": mean_f1,
        "mean_f1_interval": interval(confusion(joint.reshape(len(joint), -1, CELLS), parser).f1.mean(axis=1)),
        "parser": parser,
        "parser_version": parser_version(parser),
        "extra": outcomes.extra,
        "fields": outcomes.fields,
        "hallucinated_objects": _most_wrong({"object": objects}, said_yes, "false_yes"),
        "hallucinated_pairs": _most_wrong({"anchor": anchors, "object": objects}, said_yes, "false_yes"),
        "missed_objects": _most_wrong({"object": questions.object.take(is_positive)}, said_no, "missed"),
        "unparsed_answers": _most_common_answers(outcomes.answer.take(outcomes.verdict == UNPARSED)),
        "questions_fingerprint": questions.fingerprint(),
    }


def summarize_slices(
    outcomes: Outcomes, slicing: Slicing, parser: str, intervals: Sequence[str] = RATIOS
) -> list[Slice]:
    """Return the pooled metrics of each slice that has questions, with an interval for the ratios in `intervals`."""
    cell, codes = cell_numbers(outcomes.questions.is_yes, outcomes.verdict), slicing.values.codes
    in_order = np.argsort(codes, kind="stable")
    groups = np.split(in_order, np.flatnonzero(np.diff(codes[in_order])) + 1)
    slices: dict[int, Any] = {}
    # Slices with equally many images come together, so that the bootstrap draws their resamples once.
    for rows in sorted(groups, key=lambda rows: len(np.unique(outcomes.questions.image.codes[rows]))):
        value = slicing.values[rows[0]]
        if value is None and slicing.ranges:
            continue
        found = {"value": value, **_metrics(outcomes, cell, rows, parser, intervals)}
        if value in slicing.ranges:
            found["ranges"] = slicing.ranges[value]
        slices[int(codes[rows[0]])] = found
    return [slices[code] for code in sorted(slices, key=lambda code: (code == NONE, code))]


def _metrics(outcomes: Outcomes, cell: Ints, members: Ints, parser: str, intervals: Sequence[str] = ("f1",)) -> Metrics:
    """Return the metrics of the questions in the rows `members`, with an interval for the ratios in `intervals`."""
    scored = members[outcomes.verdict[members] != MISSING]
    counted = confusion(np.bincount(cell[scored], minlength=CELLS), parser)
    resampled = counted
    if intervals:
        resampled = confusion(resampled_counts(outcomes.questions.image.codes[scored], cell[scored], CELLS), parser)
    claims, grouped = outcomes.questions.claim, scored[outcomes.questions.pair[scored] != NONE]
    has_claim = claims.take(grouped).present
    metrics: dict[str, object] = {
        **counted.ratios(),
        **{f"{name}_interval": interval(getattr(resampled, name)) for name in intervals},
        **counted.counts(),
        "missing": len(members) - len(scored),
        "pair_accuracy": _group_accuracy(outcomes, grouped[~has_claim], 2),
    }
    if claims.take(members).present.any():
        metrics["group_accuracy"] = _group_accuracy(outcomes, grouped[has_claim], 4)
        metrics["claims"] = {
            claims.values[code].as_py(): _claim_result(cell[scored[claims.codes[scored] == code]], parser)
            for code in sorted(set(np.unique(claims.codes[scored])) - {NONE}, key=partial(_claim_order, claims))
        }
    if not np.isnan(outcomes.p_yes[scored]).all():
        metrics |= probability_metrics(
            outcomes.p_yes[scored], outcomes.questions.is_yes[scored], outcomes.questions.image.codes[scored]
        )
    return cast(Metrics, metrics)


def _claim_order(claims: EncodedColumn, code: int) -> tuple[int, str]:
    """Return a sort key that puts counts and positions in their usual order, and then the predicates by name."""
    known = [*COUNT_CLAIMS.values(), *POSITION_CLAIMS.values()]
    claim = claims.values[code].as_py()
    return known.index(claim) if claim in known else len(known), claim


def _claim_result(cells: Ints, parser: str) -> ClaimResult:
    ratios = confusion(np.bincount(cells, minlength=CELLS), parser).ratios()
    return {"n": len(cells), "accuracy": ratios["accuracy"], "f1": ratios["f1"], "yes_ratio": ratios["yes_ratio"]}


def _group_accuracy(outcomes: Outcomes, rows: Ints, size: int) -> float | None:
    """Return the fraction of matched groups in which every answer is correct, among those that are fully answered.

    A group has `size` questions: two for a balanced pair, and four for a claim.
    """
    if not len(rows):
        return None
    questions = outcomes.questions
    parts = [questions.strategy.codes[rows], questions.object.codes[rows] + 1, questions.pair[rows]]
    _, pair = np.unique(_composite_key(parts), return_inverse=True)
    is_complete = np.bincount(pair) == size
    correct = np.bincount(pair, outcomes.verdict[rows] == questions.is_yes[rows])
    return float(np.mean(correct[is_complete] == size)) if is_complete.any() else None


def _most_wrong(columns: dict[str, EncodedColumn], is_wrong: Mask, count_name: str) -> list[Any]:
    """Return the top combinations of `columns`, ranked by wrong answers, then by their rate, then by name."""
    rows = np.flatnonzero(np.logical_and.reduce([column.present for column in columns.values()]))
    if not len(rows):
        return []
    keys = _composite_key([column.codes[rows] for column in columns.values()])
    wrong_rows = is_wrong[rows]
    wrong, first_rows, mistakes = np.unique(keys[wrong_rows], return_index=True, return_counts=True)
    keys.sort()
    asked = np.searchsorted(keys, wrong, "right") - np.searchsorted(keys, wrong, "left")
    examples = rows[wrong_rows][first_rows]
    return [
        {
            **{name: column[examples[index]] for name, column in columns.items()},
            count_name: int(mistakes[index]),
            "asked": int(asked[index]),
            "rate": float(mistakes[index] / asked[index]),
        }
        for index in np.lexsort((asked, -mistakes))[:MAX_LISTED]
    ]


def _composite_key(parts: list[Ints]) -> Ints:
    """Combine several columns of codes into one integer key that sorts as they do."""
    keys = np.zeros(len(parts[0]), np.int64)
    for part in parts:
        keys = keys * (int(part.max()) - int(part.min()) + 1) + (part - part.min())
    return keys


def _most_common_answers(answers: EncodedColumn) -> list[UnparsedAnswer]:
    codes, counts = np.unique(answers.codes, return_counts=True)
    totals: Counter[str] = Counter()
    for text, count in zip(answers.values.take(codes).to_pylist(), counts.tolist(), strict=True):
        totals[text.strip()[:_MAX_QUOTE_LENGTH]] += count
    ranked = sorted(totals.items(), key=lambda item: (-item[1], item[0]))
    return [{"answer": text, "count": count} for text, count in ranked[:MAX_LISTED]]
