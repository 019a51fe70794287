"""The rest of a question set's numbers: each strategy, the pooled metrics, claims and ROC curves."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.reports import charts
from pope_spark.reports.parts import Cell, Panel, Row, Table, Topic, percent, printable_tables, with_interval
from pope_spark.results import ClaimResult
from pope_spark.scoring.probabilities import roc_curve
from pope_spark.scoring.score_folder import StoredScore

#: The scores of one question set by their names on the page, with the best first.
Scores = Mapping[str, StoredScore]

_POOLED = {
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "yes_ratio": "Yes ratio",
    "pair_accuracy": "Pairs right",
}
#: Facts can have hundreds of claims. So many fill three tables.
_MAX_CLAIMS = 20


def details(scores: Scores) -> Topic:
    strategies = next(iter(scores.values())).strategies
    panels = [_by_strategy(scores, strategies), _pooled(scores)]
    panels += [panel for strategy in strategies for panel in _by_claim(scores, strategy)]
    panels += _aurocs(scores, strategies)
    panels += [panel for strategy in strategies for panel in _roc_curves(scores, strategy)]
    return Topic("All metrics", [], [*panels, *_unparsed(scores)])


def _by_strategy(scores: Scores, strategies: list[str]) -> Panel:
    rows: list[Row] = []
    for name, score in scores.items():
        metrics = [score.result["strategies"][strategy] for strategy in strategies]
        rows.append([name, *(with_interval(each["f1"], each["f1_interval"]) for each in metrics)])
    tables = printable_tables(["Model", *strategies], rows)
    return Panel("F1 by strategy", "In percent, with 95% intervals.", tables=tables, wide=True)


def _pooled(scores: Scores) -> Panel:
    pooled: dict[str, Any] = {name: score.result["pooled"] for name, score in scores.items()}
    shown = [metric for metric in _POOLED if any(each[metric] is not None for each in pooled.values())]
    rows = [
        [name, *(percent(each[metric]) for metric in shown), f"{each['unparsed']:,}", f"{each['missing']:,}"]
        for name, each in pooled.items()
    ]
    table = Table(["Model", *(_POOLED[metric] for metric in shown), "Unparsed", "Missing"], rows)
    return Panel(
        "Pooled metrics", "Over the questions of all strategies. Ratios are in percent.", tables=[table], wide=True
    )


def _by_claim(scores: Scores, strategy: str) -> Iterator[Panel]:
    results = {name: score.result["strategies"][strategy] for name, score in scores.items()}
    asked: Counter[str] = Counter()
    for metrics in results.values():
        asked.update({claim: result["n"] for claim, result in metrics.get("claims", {}).items()})
    if not asked:
        return
    most_asked = dict(asked.most_common(_MAX_CLAIMS))
    claims = [claim for claim in asked if claim in most_asked]
    rows: list[Row] = [
        [name, percent(metrics.get("group_accuracy")), *(_claim_cell(metrics.get("claims", {}).get(c)) for c in claims)]
        for name, metrics in results.items()
    ]
    note = (
        "Accuracy in percent, above the number of questions and the yes ratio. A group is right if all four of its "
        "answers are. Guessing scores 50, and gets 1 in 16 groups right."
    )
    if len(claims) < len(asked):
        note += f" These are the {len(claims)} most asked of {len(asked):,} claims. The mistakes can be sliced by all."
    tables = printable_tables(["Model", "Groups right", *claims], rows)
    yield Panel(f"Claims: {strategy}", note, tables=tables, wide=True)


def _claim_cell(result: ClaimResult | None) -> Cell:
    if result is None:
        return Cell("-")
    return Cell(percent(result["accuracy"]), f"n = {result['n']:,}\nyes {percent(result['yes_ratio'])}")


def _aurocs(scores: Scores, strategies: list[str]) -> Iterator[Panel]:
    rows: list[Row] = []
    has_auroc = False
    for name, score in scores.items():
        metrics = [score.result["strategies"][strategy] for strategy in strategies]
        has_auroc |= any(each.get("auroc") is not None for each in metrics)
        rows.append([name, *(with_interval(each.get("auroc"), each.get("auroc_interval")) for each in metrics)])
    if has_auroc:
        note = (
            "In percent, with 95% intervals: how often a yes question gets a higher probability of yes than a no "
            "question. Guessing scores 50. A model whose answers have no probabilities has a dash."
        )
        yield Panel("AUROC by strategy", note, tables=printable_tables(["Model", *strategies], rows), wide=True)


def _roc_curves(scores: Scores, strategy: str) -> Iterator[Panel]:
    results = {name: score.result["strategies"][strategy] for name, score in scores.items()}
    aurocs = {name: metrics.get("auroc") for name, metrics in results.items() if metrics.get("auroc") is not None}
    if not aurocs:
        return
    curves = {
        f"{name} ({percent(auroc)})": _roc_curve(scores[name], strategy)
        for name, auroc in islice(aurocs.items(), charts.DISTINCT_STYLES)
    }
    titles = "absent objects called present", "present objects found"
    if any("claims" in metrics for metrics in results.values()):
        titles = "false claims accepted", "true claims accepted"
    note = "At every threshold on the probability of yes, with the AUROC in percent."
    if len(curves) < len(aurocs):
        note += f" These are the {len(curves)} of {len(aurocs)} models with the best mean F1."
    yield Panel(f"ROC, {strategy}", note, charts.roc_curves(curves, *titles))


def _roc_curve(score: StoredScore, strategy: str) -> tuple[list[float], list[float]]:
    in_strategy = (pc.field("strategy") == strategy) & pc.field("p_yes").is_valid()
    batches = score.outcomes(["strategy", "label", "p_yes"])
    rows = pa.concat_tables(pa.table(batch).filter(in_strategy) for batch in batches)
    return roc_curve(rows["p_yes"].to_numpy(), np.asarray(pc.equal(rows["label"], "yes")))


def _unparsed(scores: Scores) -> Iterator[Panel]:
    rows = [
        [name, row["answer"] or "(empty)", f"{row['count']:,}"]
        for name, score in scores.items()
        for row in score.result["unparsed_answers"]
    ]
    if rows:
        table = Table(["Model", "Answer", "Count"], rows, text_columns=2)
        yield Panel("Most frequent unparsed answers", tables=[table], wide=True)
