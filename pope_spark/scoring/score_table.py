"""Arrange stored scores as the rows of `table`: means over a tag, and differences from a baseline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from pope_spark.errors import InputError
from pope_spark.progress import log
from pope_spark.results import TableRow
from pope_spark.scoring.bootstrap import Floats, interval
from pope_spark.scoring.catalogue import by_question_set, chosen_names, chosen_sets, current_scores, set_names
from pope_spark.scoring.made_with import unlike_settings
from pope_spark.scoring.metrics import float_or_none
from pope_spark.scoring.repeats import Repeats, check_over, group_repeats
from pope_spark.scoring.rescoring import no_slice_error, restricted, shared_strategies, sliced, with_current_verdicts
from pope_spark.scoring.score_folder import StoredScore
from pope_spark.scoring.store import ComparisonKey, Measure, Score

#: The rows of one set.
_Members: TypeAlias = list[Repeats[Score]]


@dataclass(frozen=True)
class TableChoice:
    """The options of `table` that decide its figures."""

    metrics: Sequence[str]
    over: str | None = None
    baseline: str | None = None
    models: Sequence[str] | None = None
    datasets: Sequence[str] | None = None
    by: str | None = None


def table_rows(scores: list[Score], choice: TableChoice) -> tuple[list[TableRow], list[str]]:
    """Return a row for each question set, model, strategy and metric, and the models' labels in their order.

    The baseline comes first. Other models, and the sets, keep the order in which they were chosen or first scored. A
    strategy's metric that no model has is left out.
    """
    check_over(scores, choice.over)
    all_names, current = set_names(scores), by_question_set(current_scores(scores))
    names = chosen_sets(all_names, choice.datasets)
    _refuse_shared_columns(names, current)
    sets = {key: group_repeats(current[key], choice.over, name) for key, name in all_names.items()}
    sets, baseline, labels = _chosen_models(sets, [score.model for score in scores], choice)
    sets = _with_other_versions(sets, names, baseline)
    rows = []
    for key in filter(sets.get, names):
        members = _with_scores(sets[key], with_current_verdicts(_scores_of(sets[key])))
        if choice.by is not None:
            members = _by_slice(members, choice.by, names[key])
        found = list(
            _set_rows(sorted(members, key=lambda each: labels.index(each.label)), names[key], choice, baseline)
        )
        defined = {(row["strategy"], row["metric"]) for row in found if row["mean"] is not None}
        rows += [row for row in found if (row["strategy"], row["metric"]) in defined]
    if not rows:
        if not any(map(sets.get, names)):
            raise InputError("None of --models has a score on any of --datasets.")
        if choice.by is not None and not any(_stores_slice(score, choice.by) for score in scores):
            raise no_slice_error(choice.by, scores)
        raise InputError(f"No score has a value for {' or '.join(choice.metrics)}. Choose other --metrics.")
    lacking = [metric for metric in choice.metrics if not any(row["metric"] == metric for row in rows)]
    if lacking and any(isinstance(current[key][0], StoredScore) for key in names):
        log.warning("No score has a value for %s.", " or ".join(lacking))
    return rows, labels


def _refuse_shared_columns(names: Mapping[ComparisonKey, str], current: Mapping[ComparisonKey, list[Score]]) -> None:
    columns = [(name, strategy) for key, name in names.items() for strategy in current[key][-1].strategies]
    if shared := [name for name, strategy in columns if columns.count((name, strategy)) > 1]:
        raise InputError(f"--datasets calls two sets {shared[0]!r}, but they have different questions. Rename one.")


def _chosen_models(
    sets: Mapping[ComparisonKey, _Members], first_scored: Sequence[str], choice: TableChoice
) -> tuple[dict[ComparisonKey, _Members], str | None, list[str]]:
    """Apply `--models`. Return the sets, the baseline's new name, and the rows' labels in order."""
    everyone = sorted(
        (each for members in sets.values() for each in members), key=lambda each: first_scored.index(each.model)
    )
    known = dict.fromkeys([*(each.model for each in everyone), *(each.label for each in everyone)])
    shown = chosen_names(choice.models or list(dict.fromkeys(first_scored)), known, "--models")
    baseline = {new: old for old, new in shown.items() if new not in known}.get(choice.baseline or "", choice.baseline)
    if baseline is not None and baseline not in known:
        raise InputError(f"--baseline: the scores have no model {baseline!r}. They have: {', '.join(known):.1000}")

    renamed: dict[Repeats[Score], Repeats[Score]] = {}
    labels: dict[str, str] = {}
    for name in filter(None, [baseline, *shown]):
        for each in (each for each in everyone if name in (each.model, each.label)):
            if shown.get(each.label, each.label) != each.label:
                renamed[each] = replace(each, model=shown[each.label], tags={})
            else:
                renamed[each] = replace(each, model=shown.get(each.model, each.model))
            if labels.setdefault(renamed[each].label, each.label) != each.label:
                raise InputError(f"--models calls two rows {renamed[each].label!r}. Rename one.")
    if baseline is not None:
        by_label = {old: new for new, old in labels.items()}
        baseline = by_label.get(baseline, shown.get(baseline, baseline))
    chosen = {key: [renamed[each] for each in members if each in renamed] for key, members in sets.items()}
    return chosen, baseline, list(labels)


def _with_other_versions(
    sets: Mapping[ComparisonKey, _Members], names: Mapping[ComparisonKey, str], baseline: str | None
) -> dict[ComparisonKey, _Members]:
    """Add to a set the models that answered some of its strategies as part of another version of it.

    That is done where they could not be compared otherwise: if their own set lacks the baseline, or is not chosen.
    """
    chosen = list(filter(sets.get, names))
    with_baseline = [key for key in chosen if _baselines(sets[key], baseline)]
    extended = {key: list(members) for key, members in sets.items()}
    for key in (key for key in sets if sets[key] and key not in with_baseline):
        for home in with_baseline if key in chosen else chosen:
            present = {each.label for each in extended[home]}
            guests = [each for each in sets[key] if each.label not in present]
            ours, theirs = sets[home][0].latest, sets[key][0].latest
            if not (guests and isinstance(ours, StoredScore) and isinstance(theirs, StoredScore)):
                continue
            if shared := shared_strategies(ours, theirs):
                scores = [restricted(each, shared) for each in _scores_of(guests) if isinstance(each, StoredScore)]
                extended[home] += _with_scores(guests, scores)
    return extended


def _scores_of(members: _Members) -> list[Score]:
    return [score for each in members for score in each.scores]


def _with_scores(members: _Members, scores: Sequence[Score]) -> _Members:
    """Return the members with other scores in the place of `_scores_of(members)`."""
    remaining = iter(scores)
    return [replace(each, scores=[next(remaining) for _ in each.scores]) for each in members]


def _stores_slice(score: Score, name: str) -> bool:
    return isinstance(score, StoredScore) and name in score.result.get("slices", ())


def _by_slice(members: _Members, name: str, dataset: str) -> _Members:
    # A slice pools the strategies, so it leaves out the models that answered only some of them.
    members = [each for each in members if each.latest.fingerprint == members[0].latest.fingerprint]
    of_questions = [score for score in _scores_of(members) if isinstance(score, StoredScore)]
    if views := of_questions and sliced(of_questions, name):
        return _with_scores(members, views)
    log.warning("%s has no slices by %s, and is left out.", dataset, name)
    return []


def _baselines(members: _Members, baseline: str | None) -> _Members:
    bases = [each for each in members if baseline in (each.model, each.label) and not each.latest.missing]
    return [each for each in bases if each.label == baseline] or bases


def _set_rows(members: _Members, dataset: str, choice: TableChoice, baseline: str | None) -> Iterator[TableRow]:
    metrics, bases, scores = choice.metrics, _baselines(members, baseline), _scores_of(members)
    if members and baseline is not None and not bases:
        log.warning("%s has no complete score on %s, so that set has no differences.", baseline, dataset)
    base_resamples = {base.label: base.mean_resamples(metrics, dataset if base is bases[0] else None) for base in bases}
    strategies = {name for score in scores for name in score.strategies}
    first_settings = [score for score in scores if score.settings][:1]
    for repeats in members:
        base = None if repeats.latest.missing or repeats in bases else _baseline_of(repeats, bases, dataset)
        base_values = base.values(metrics) if base else {}
        resamples = repeats.mean_resamples(metrics) if base else {}
        references = [score for score in base.scores if score.settings] if base else []
        for measure, values in repeats.values(metrics).items():
            if measure[0] not in strategies and not _has_all(repeats, strategies):  # a mean of only some of them
                continue
            row: TableRow = {
                "dataset": dataset,
                "model": repeats.model,
                "tags": repeats.tags,
                "strategy": measure[0],
                "metric": measure[1],
                "mean": float_or_none(np.mean(values)),
                "std": float_or_none(np.std(values, ddof=1)) if len(values) > 1 else None,
                "n": len(values),
                "identical": repeats.are_identical,
                "incomplete": bool(repeats.latest.missing),
                "unparsed": sum(score.unparsed(measure[0]) for score in repeats.scores),
                "unlike_settings": unlike_settings([*(references or first_settings), *repeats.scores]),
                "corrected": any(score.is_corrected for score in scores),
                "labelled_by": sorted({model for score in scores for model in score.labelled_by}),
                "questions_fingerprint": repeats.latest.fingerprint,
                "parser": repeats.latest.parser,
                "score_ids": [score.id for score in repeats.scores],
            }
            if base and measure in base_values and (measure[0] in strategies or _has_all(base, strategies)):
                row["baseline"] = base.label
                row["difference"] = float_or_none(np.mean(values) - np.mean(base_values[measure]))
                row["interval"] = _paired_interval(base_resamples[base.label], resamples, measure)
            yield row


def _has_all(repeats: Repeats[Score], strategies: set[str]) -> bool:
    return strategies <= set(repeats.latest.strategies)


def _paired_interval(
    before: Mapping[Measure, Floats], after: Mapping[Measure, Floats], measure: Measure
) -> list[float] | None:
    return interval(after[measure] - before[measure]) if measure in before and measure in after else None


def _baseline_of(repeats: Repeats[Score], bases: _Members, dataset: str) -> Repeats[Score] | None:
    """Return the baseline's only row, or among several the one with the same tags."""
    if len(bases) < 2:
        return bases[0] if bases else None
    for base in bases:
        if base.tags == repeats.tags:
            return base
    raise InputError(
        f"--baseline {bases[0].model} has {len(bases)} rows on {dataset}, and none has the tags of {repeats.label}.\n"
        f"Set --over to the tag in which they differ, or name one, such as {bases[-1].label!r}."
    )
