"""The report's sections about stored CHAIR scores. Recall and length always stand beside CHAIR."""

from collections.abc import Mapping, Sequence

import numpy as np

from pope_spark.captions.metrics import Judgement, resampled_metrics
from pope_spark.captions.stored import StoredChairScore
from pope_spark.reports.candidates import Candidate, Criterion, best_first, mean_over_seeds
from pope_spark.reports.flags import flags_of
from pope_spark.reports.leaderboard import best_model
from pope_spark.reports.parts import Caption, Panel, Row, Section, Table, Topic, percent, with_interval
from pope_spark.reports.trends import Plot, trends
from pope_spark.results.chair import ChairResult
from pope_spark.scoring.catalogue import by_question_set, current_scores, model_label, set_names

_CHAIR_S, _CHAIR_I, _RECALL, _LENGTH = "CHAIRs", "CHAIRi", "recall", "length"
_PLOTS = [
    Plot("CHAIR and recall", {name: name for name in (_CHAIR_S, _CHAIR_I, _RECALL)}),
    Plot("length in words", {_LENGTH: _LENGTH}, ".1f"),
]
_EXAMPLES = 8
_WORST_OBJECTS = 8


def chair_sections(scores: list[StoredChairScore]) -> list[Section]:
    """Return a section for each set of images and parser, the most recently used first. `scores` is oldest first."""
    names, groups = set_names(scores), by_question_set(current_scores(scores)[::-1])
    return [_section(f"Captions: {names[key]}", group) for key, group in groups.items()]


def _section(title: str, scores: Sequence[StoredChairScore]) -> Section:
    results, each_seed, unranked, examples = {}, [], [], {}
    for score in sorted(scores, key=lambda score: (score.missing > 0, score.result["chair_s"], score.model)):
        name = model_label(score.model, score.tags) + (" (incomplete)" if score.missing else "")
        judgements = score.judgements()
        results[name], examples[name] = score.result, _examples(score.result, judgements)
        if score.missing:
            unranked.append((name, f"{score.missing:,} without a caption"))
        else:
            each_seed.append(_candidate(score, judgements))
    first = next(iter(results.values()))
    criterion = Criterion(_CHAIR_S, lower_is_better=True, images=first["images"])
    candidates = best_first(mean_over_seeds(each_seed), criterion)
    companions = {_RECALL: percent, _LENGTH: _words}
    best = best_model(candidates, criterion, companions, unranked)
    coverage = [_coverage(candidates[:2])] if candidates else []
    topics = [
        Topic(best.title, [*best.answers, *coverage], best.panels),
        *trends(candidates, [criterion, Criterion(_RECALL, lower_is_better=False, images=criterion.images)], _PLOTS),
        _mistakes(results, examples),
        Topic("All metrics", [], [_metrics(results)]),
    ]
    note = f"Images: {first['images']:,} (set {first['fingerprint'][:8]}). Parser: {first['parser']}."
    return Section(title, note, topics, flags_of(scores))


def _words(length: float | None) -> str:
    return f"{length:.1f} words"


def _candidate(score: StoredChairScore, judgements: Sequence[Judgement]) -> Candidate:
    result = score.result
    found = {
        _CHAIR_S: result["chair_s"],
        _CHAIR_I: result["chair_i"],
        _RECALL: result["recall"],
        _LENGTH: result["mean_length"],
    }
    values = {name: np.nan if value is None else value for name, value in found.items()}
    resamples = resampled_metrics(judgements)
    return Candidate(
        score.model, score.tags, values, {_CHAIR_S: resamples["chair_s"], _RECALL: resamples["recall"]}, [score]
    )


def _coverage(candidates: Sequence[Candidate]) -> str:
    described = ", and ".join(
        f"{each.label} has a recall of {percent(each.value(_RECALL))} in {_words(each.value(_LENGTH))}"
        for each in candidates
    )
    return f"A caption that says less scores better: {described}."


def _metrics(results: Mapping[str, ChairResult]) -> Panel:
    rows: list[Row] = [
        [
            name,
            with_interval(result["chair_s"], result["chair_s_interval"]),
            with_interval(result["chair_i"], result["chair_i_interval"]),
            with_interval(result["recall"], result["recall_interval"]),
            _words(result["mean_length"]),
            f"{result['captions']:,}",
            f"{result['mentions']:,}",
        ]
        for name, result in results.items()
    ]
    note = (
        "In percent, with 95% intervals. CHAIRs is the share of captions that name an absent object, and CHAIRi the "
        "share of mentions. Lower is better for both. Recall is the share of the present objects that are named."
    )
    table = Table(["Model", _CHAIR_S, _CHAIR_I, "Recall", "Length", "Captions", "Mentions"], rows)
    return Panel("CHAIR", note, tables=[table], wide=True)


def _mistakes(results: Mapping[str, ChairResult], examples: dict[str, list[Caption]]) -> Topic:
    rows = []
    for name, result in results.items():
        worst = result["hallucinated_objects"][:_WORST_OBJECTS]
        rows.append([name, ", ".join(f"{row['object']} ({row['captions']:,})" for row in worst) or "-"])
    table = Table(["Model", "Hallucinated"], rows, text_columns=2)
    note = (
        "A caption for each of a model's most hallucinated objects, with the hallucinated words marked. A mark is a "
        "weak verdict on one caption: annotations miss objects, and words have several senses."
    )
    panels = [
        Panel("Worst objects by model", "With the number of captions.", tables=[table], wide=True),
        Panel("Example captions", note, captions=examples, wide=True),
    ]
    return Topic("What does it get wrong?", [], panels)


def _examples(result: ChairResult, judgements: Sequence[Judgement]) -> list[Caption]:
    """Return, for each of the most hallucinated objects, the first caption that names it and is not yet shown."""
    wanted = [row["object"] for row in result["hallucinated_objects"][:_EXAMPLES]]
    chosen: dict[str, Judgement] = {}
    for judgement in judgements:
        wrong = {mention.object for mention in judgement.mentions if mention.hallucinated}
        if lacking := [name for name in wanted if name in wrong and name not in chosen]:
            chosen[lacking[0]] = judgement
    return [_marked(chosen[name]) for name in wanted if name in chosen]


def _marked(judgement: Judgement) -> Caption:
    pieces: list[tuple[str, str | None]] = []
    text, done = judgement.caption, 0
    for mention in sorted(judgement.mentions, key=lambda mention: mention.start):
        if mention.hallucinated and mention.start >= done:
            pieces += [(text[done : mention.start], None), (text[mention.start : mention.end], mention.object)]
            done = mention.end
    return Caption(judgement.image, [*pieces, (text[done:], None)])
