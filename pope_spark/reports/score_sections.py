"""The report's sections about stored scores. Scores that cannot be compared never share a section."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pope_spark.reports.candidates import Candidate, Criterion, best_first, mean_over_seeds
from pope_spark.reports.flags import flags_of
from pope_spark.reports.leaderboard import best_model
from pope_spark.reports.mistakes import mistakes_of, worst_images
from pope_spark.reports.parts import Panel, Section, Table, Topic, percent
from pope_spark.reports.score_details import details
from pope_spark.reports.trends import Plot, trends
from pope_spark.scoring.bootstrap import MIN_IMAGES, Floats, resampled_counts
from pope_spark.scoring.catalogue import by_question_set, current_scores, model_label, set_names
from pope_spark.scoring.metrics import CELLS, confusion
from pope_spark.scoring.rescoring import with_current_verdicts
from pope_spark.scoring.score_folder import StoredScore

_MEAN_F1, _FALSE_YES_RATE, _MISS_RATE = "mean F1", "false-yes rate", "miss rate"
_COMPANIONS = {_FALSE_YES_RATE: percent, _MISS_RATE: percent}
_WORST_OBJECTS = 5


def score_sections(scores: list[StoredScore]) -> list[Section]:
    """Return a section for each question set and parser, the most recently used first. `scores` is oldest first."""
    names = set_names(scores)
    return [_section(names[key], group) for key, group in by_question_set(current_scores(scores)[::-1]).items()]


def _section(title: str, scores: list[StoredScore]) -> Section:
    scores = with_current_verdicts(scores)
    named = {_name(score): score for score in sorted(scores, key=_rank)}
    images, small_strategies = _image_counts(scores[0])
    criterion = Criterion(_MEAN_F1, lower_is_better=False, images=images)
    error_rates = [Criterion(name, lower_is_better=True, images=images) for name in _COMPANIONS]
    candidates = mean_over_seeds([_candidate(score) for score in named.values() if not _why_unranked(score)])
    unranked = [(name, reason) for name, score in named.items() if (reason := _why_unranked(score))]
    plots = [
        Plot("F1", {name: f"F1 {name}" for name in scores[0].strategies}),
        Plot("error rates", {name: name for name in _COMPANIONS}),
    ]
    topics = [
        best_model(best_first(candidates, criterion), criterion, _COMPANIONS, unranked),
        *trends(candidates, [criterion, *error_rates], plots),
        _mistakes(named),
        details(named),
    ]
    note = f"Questions: {scores[0].size} (set {scores[0].fingerprint[:8]}). Parser: {scores[0].parser}."
    if small_strategies:
        note += f" The intervals of {', '.join(small_strategies)} are too narrow, with fewer than {MIN_IMAGES} images."
    return Section(title, note, topics, flags_of(scores))


def _name(score: StoredScore) -> str:
    return model_label(score.model, score.tags) + (" (incomplete)" if score.missing else "")


def _rank(score: StoredScore) -> tuple[bool, float, str]:
    """Sort by descending mean F1, with incomplete scores last."""
    mean_f1 = score.result["mean_f1"]
    return score.missing > 0, 1 if mean_f1 is None else -mean_f1, _name(score)


def _why_unranked(score: StoredScore) -> str | None:
    if score.missing:
        return f"{score.missing:,} unanswered"
    return "F1 is undefined" if score.result["mean_f1"] is None else None


def _image_counts(score: StoredScore) -> tuple[int, list[str]]:
    """Return the number of images, and the strategies that have too few for an interval."""
    image, strategy = score.image_and_strategy_codes()
    small = [name for code, name in enumerate(score.strategies) if len(np.unique(image[strategy == code])) < MIN_IMAGES]
    return len(np.unique(image)), small


def _candidate(score: StoredScore) -> Candidate:
    image, strategy = score.image_and_strategy_codes()
    cells, size = strategy * CELLS + score.outcome_arrays().cell, len(score.strategies) * CELLS
    values = _metrics(np.bincount(cells, minlength=size), score)
    resamples = _metrics(resampled_counts(image, cells, size), score)
    return Candidate(
        score.model, score.tags, {name: float(value) for name, value in values.items()}, resamples, [score]
    )


def _metrics(counts: Any, score: StoredScore) -> dict[str, Floats]:
    """Compute the page's metrics from counts whose last axis has the confusion matrix of each strategy in turn."""
    counts = counts.reshape(*counts.shape[:-1], -1, CELLS)
    f1, pooled = confusion(counts, score.parser).f1, confusion(counts.sum(axis=-2), score.parser)
    return {
        _MEAN_F1: f1.mean(axis=-1),
        _FALSE_YES_RATE: pooled.false_yes_rate,
        _MISS_RATE: 1 - pooled.recall,
        **{f"F1 {name}": f1[..., code] for code, name in enumerate(score.strategies)},
    }


def _mistakes(scores: Mapping[str, StoredScore]) -> Topic:
    mistakes = mistakes_of(scores)
    rows = [
        [model["name"], *(_worst_objects(model, kind, mistakes["texts"]) for kind in ("Hallucinations", "Misses"))]
        for model in mistakes["models"]
    ]
    note = "A hallucination is a yes about an absent object, and a miss is a no about a present one."
    panels = [Panel("Mistakes", note, mistakes=mistakes, wide=True)]
    if len(rows) > 1 and any(cell != "-" for row in rows for cell in row[1:]):
        table = Table(["Model", "Hallucinated", "Missed"], rows, text_columns=3)
        note = "Wrong answers, out of the questions where the object is absent or present."
        panels.append(Panel("Worst objects by model", note, tables=[table], wide=True))
    if images := worst_images(list(scores.values())):
        table = Table(["Image", "Most often wrong", "Wrong", "Asked"], images, text_columns=2)
        note = (
            f"The {len(images)} images with the most wrong answers, over all scores. Where all models fail, the label "
            "may be wrong. For one model's worst images and their examples, slice its mistakes by image."
        )
        panels.append(Panel("Worst images", note, tables=[table], wide=True))
    return Topic("What does it get wrong?", [], panels)


def _worst_objects(model: Mapping[str, Any], kind_name: str, texts: Sequence[str]) -> str:
    listed = [
        f"{texts[value]} ({wrong:,} of {asked:,})"
        for kind in model["kinds"]
        for slicing in kind["slicings"]
        if (kind["name"], slicing["name"]) == (kind_name, "object")
        for value, wrong, asked in zip(
            slicing["values"][:_WORST_OBJECTS], slicing["wrong"], slicing["asked"], strict=False
        )
    ]
    return ", ".join(listed) or "-"
