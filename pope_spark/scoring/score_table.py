"""Arrange stored scores as the rows of `table`: means over a tag, and differences from a baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pope_spark.errors import InputError
from pope_spark.progress import log
from pope_spark.results import TableRow
from pope_spark.scoring.bootstrap import Floats, interval
from pope_spark.scoring.catalogue import by_question_set, current_scores, model_label, set_names
from pope_spark.scoring.metrics import float_or_none
from pope_spark.scoring.parser_change import warn_of_parser_change
from pope_spark.scoring.score_folder import StoredScore
from pope_spark.scoring.store import Measure, Score


@dataclass(frozen=True)
class _Repeats:
    """The scores of one model on one question set that are averaged. An incomplete score is always alone."""

    model: str
    tags: dict[str, str]
    scores: list[Score]

    @property
    def label(self) -> str:
        return model_label(self.model, self.tags)

    @property
    def is_incomplete(self) -> bool:
        return bool(self.scores[0].missing)

    def values(self, metrics: Sequence[str]) -> dict[Measure, list[float]]:
        each = [score.measured(metrics) for score in self.scores]
        return {measure: [values[measure] for values in each] for measure in each[0]}

    def mean_resamples(self, metrics: Sequence[str], warn_as: str | None = None) -> dict[Measure, Floats]:
        first, *others = self.scores
        each = [first.resampled(metrics, warn_as), *(score.resampled(metrics) for score in others)]
        common = set(each[0]).intersection(*each)
        return {measure: np.mean([values[measure] for values in each], axis=0) for measure in common}


def table_rows(scores: list[Score], metrics: Sequence[str], over: str | None, baseline: str | None) -> list[TableRow]:
    """Return a row for each question set, model, strategy and metric.

    Sets and models keep the order in which they were first scored. A strategy's metric that no model has is left out.
    """
    names, current = set_names(scores), by_question_set(current_scores(scores))
    if over is not None and not any(over in score.tags for score in scores):
        tags = ", ".join(dict.fromkeys(key for score in scores for key in score.tags))
        advice = f"The tags are: {tags:.400}" if tags else f"Store the scores with `score --tag {over}=VALUE`."
        raise InputError(f"--over {over}: no score has this tag. {advice}")
    first_scored = {model: place for place, model in enumerate(dict.fromkeys(score.model for score in scores))}
    sets = {
        key: _repeats(sorted(current[key], key=lambda score: first_scored[score.model]), over, names[key])
        for key in names
    }
    everyone = [repeats for members in sets.values() for repeats in members]
    if baseline is not None and not any(baseline in (each.model, each.label) for each in everyone):
        labels = ", ".join(dict.fromkeys(each.label for each in everyone))
        raise InputError(f"--baseline: {scores[0].folder} has no model {baseline!r}. It has: {labels:.1000}")
    rows = []
    for key, members in sets.items():
        if of_questions := [score for each in members for score in each.scores if isinstance(score, StoredScore)]:
            warn_of_parser_change(of_questions)
        found = list(_set_rows(members, names[key], metrics, baseline))
        defined = {(row["strategy"], row["metric"]) for row in found if row["mean"] is not None}
        rows += [row for row in found if (row["strategy"], row["metric"]) in defined]
    if not rows:
        raise InputError(f"No score has a value for {' or '.join(metrics)}. Choose other --metrics.")
    lacking = [metric for metric in metrics if not any(row["metric"] == metric for row in rows)]
    if lacking and any(isinstance(score, StoredScore) for score in scores):
        log.warning("No score has a value for %s.", " or ".join(lacking))
    return rows


def _repeats(scores: list[Score], over: str | None, dataset: str) -> list[_Repeats]:
    """Group one set's scores that differ only in the tag `over`."""
    groups: dict[object, _Repeats] = {}
    for score in scores:
        # An incomplete score answers other questions than the rest, so it is never part of a mean.
        tags = {key: value for key, value in score.tags.items() if key != over or score.missing}
        groups.setdefault((score.model, frozenset(tags.items())), _Repeats(score.model, tags, [])).scores.append(score)
    for group in groups.values():
        untagged = [score for score in group.scores if over not in score.tags]
        if untagged and len(group.scores) > 1:  # it may well repeat one of the others
            group.scores.remove(untagged[0])
            log.warning(
                "%s on %s: score %s has no tag %s, and is left out.", group.label, dataset, untagged[0].id, over
            )
    return list(groups.values())


def _set_rows(
    members: list[_Repeats], dataset: str, metrics: Sequence[str], baseline: str | None
) -> Iterator[TableRow]:
    bases = [each for each in members if baseline in (each.model, each.label) and not each.is_incomplete]
    bases = [each for each in bases if each.label == baseline] or bases
    if baseline is not None and not bases:
        log.warning("%s has no complete score on %s, so that set has no differences.", baseline, dataset)
    base_resamples = {base.label: base.mean_resamples(metrics, dataset if base is bases[0] else None) for base in bases}
    labelled_by = sorted({model for each in members for score in each.scores for model in score.labelled_by})
    is_corrected = any(score.is_corrected for each in members for score in each.scores)
    for repeats in members:
        base = None if repeats.is_incomplete or repeats in bases else _baseline_of(repeats, bases, dataset)
        base_values = base.values(metrics) if base else {}
        resamples = repeats.mean_resamples(metrics) if base else {}
        fingerprint, parser = repeats.scores[0].comparison_key
        for measure, values in repeats.values(metrics).items():
            row: TableRow = {
                "dataset": dataset,
                "model": repeats.model,
                "tags": repeats.tags,
                "strategy": measure[0],
                "metric": measure[1],
                "mean": float_or_none(np.mean(values)),
                "std": float_or_none(np.std(values, ddof=1)) if len(values) > 1 else None,
                "n": len(values),
                "incomplete": repeats.is_incomplete,
                "corrected": is_corrected,
                "labelled_by": labelled_by,
                "questions_fingerprint": fingerprint,
                "parser": parser,
                "score_ids": [score.id for score in repeats.scores],
            }
            if base:
                before = base_resamples[base.label]
                row["baseline"] = base.label
                row["difference"] = float_or_none(np.mean(values) - np.mean(base_values[measure]))
                has_interval = measure in resamples and measure in before
                row["interval"] = interval(resamples[measure] - before[measure]) if has_interval else None
            yield row


def _baseline_of(repeats: _Repeats, bases: list[_Repeats], dataset: str) -> _Repeats | None:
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
