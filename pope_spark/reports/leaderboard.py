"""Answer "Which model is best?" with paired differences, since two intervals can overlap although the lead is real."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pope_spark.reports.candidates import Candidate, Criterion, Lead, lead_of, points
from pope_spark.reports.flags import caveats, unparsed_answers
from pope_spark.reports.parts import Cell, Panel, Row, Table, Topic, Whisker, percent, with_interval
from pope_spark.reports.simultaneous import critical_value, from_each_earlier, standard_errors
from pope_spark.scoring.bootstrap import MIN_IMAGES, interval
from pope_spark.scoring.made_with import unlike_settings

#: The metrics that stand beside the criterion, each with the function that formats it.
Companions = Mapping[str, Callable[[float | None], str]]

#: The marks that `table` uses too.
_UNPARSED, _UNLIKE = "*", "\N{DOUBLE DAGGER}"
_MARKS = {
    _UNPARSED: "Some answers are unparsed.",
    _UNLIKE: "Its answers and those of the best were made with unlike settings.",
}


def best_model(
    ranked: Sequence[Candidate], criterion: Criterion, companions: Companions, unranked: Sequence[tuple[str, str]] = ()
) -> Topic:
    """Return the verdict and the leaderboard. `unranked` has the name of each score that is left out, and why."""
    leads = leads_of_the_best(ranked, criterion)
    rows: list[Row] = []
    used_marks: set[str] = set()
    for candidate, comparison in zip(ranked, _comparison_cells(leads, criterion), strict=False):
        value = with_interval(candidate.value(criterion.name), interval(candidate.resamples[criterion.name]))
        marks = _marks(candidate, ranked[0])
        value, used_marks = replace(value, text=value.text + marks), used_marks | set(marks)
        others = [formatted(candidate.value(name)) for name, formatted in companions.items()]
        rows.append([candidate.label, value, *others, *comparison])
    rows += [[name, "-", *("-" for _ in companions), "", "", reason] for name, reason in unranked]
    header = ["Model", *(name[0].upper() + name[1:] for name in (criterion.name, *companions))]
    header += ["Behind the best", "", "Verdict"]
    direction = "Lower" if criterion.lower_is_better else "Higher"
    note = (
        f"Each model's latest score, in percent, with 95% intervals. {direction} {criterion.name} is better. The gap "
        "to the best is paired: both models are measured on the same resamples of the images. It is real if its "
        "interval is clear of the line at zero."
    )
    if any(lead.low > 0 and not lead.is_real for lead in leads) and not criterion.has_few_images:
        note += f" But among {len(ranked)} models some are clear by chance, and the verdicts allow for that."
    note += "".join(f" {mark} {meaning}" for mark, meaning in _MARKS.items() if mark in used_marks)
    panel = Panel("Leaderboard", note, tables=[Table(header, rows)], wide=True)
    compared = [score for candidate in ranked[:2] for score in candidate.scores]
    verdict = " ".join([_verdict(ranked, leads, criterion), *caveats(compared)])
    return Topic("Which model is best?", [verdict], [panel])


def _marks(candidate: Candidate, best: Candidate) -> str:
    is_unlike = unlike_settings([*best.scores, *candidate.scores])
    return (_UNPARSED if unparsed_answers(candidate.scores) else "") + (_UNLIKE if is_unlike else "")


def leads_of_the_best(ranked: Sequence[Candidate], criterion: Criterion) -> list[Lead]:
    """Return the first candidate's lead over each of the others, with the interval that `compare` gives.

    A lead over all of them is rarely chance. But the luckiest of many equal models leads the unluckiest by a wide gap,
    so a lead over only some is real only if it also stands out among the gaps between all pairs.
    """
    leads = [lead_of(ranked[0], other, criterion) for other in ranked[1:]]
    if len({lead.is_real for lead in leads}) < 2:
        return leads
    resamples = np.array([each.resamples[criterion.name] for each in ranked])
    margins = critical_value(from_each_earlier(resamples)) * standard_errors(resamples[0] - resamples[1:])
    return [
        replace(lead, is_real=bool(lead.is_real and lead.size > margin))
        for lead, margin in zip(leads, margins, strict=True)
    ]


def _verdict(ranked: Sequence[Candidate], leads: Sequence[Lead], criterion: Criterion) -> str:
    if not ranked:
        return f"No score is complete and has a {criterion.name}, so none is ranked."
    best = ranked[0]
    value = f"a {criterion.name} of {percent(best.value(criterion.name))}"
    if not leads:
        return f"{best.label} has {value}. There is no other complete score to compare it with."
    second, lead = ranked[1].label, leads[0]
    is_unlike = bool(unlike_settings([*best.scores, *ranked[1].scores]))
    verdict = f"{best.label} {'scores' if is_unlike else 'is'} best, with {value}. It leads {second} by {lead}"
    if lead.size == 0:
        verdict = f"{best.label} and {second} tie, with {value}."
    elif criterion.has_few_images or is_unlike:
        verdict += "."
    elif lead.is_real:
        verdict += ", so the lead is real."
    elif lead.low > 0:
        verdict += f", but among {len(ranked)} models such a lead may be chance."
    else:
        verdict += ", so the lead may be chance."
    if criterion.has_few_images:
        return f"{verdict} With fewer than {MIN_IMAGES} images, the intervals cannot tell whether a lead is real."
    if close := sum(not other.is_real for other in leads[1:]):
        verdict += f" Its lead over {close} more {'model' if close == 1 else 'models'} is too close to call."
    return verdict


def _comparison_cells(leads: Sequence[Lead], criterion: Criterion) -> list[Row]:
    """Return the last three cells of each row, starting with the best candidate's."""
    start = min([0, *(lead.low for lead in leads)])
    width = max([0, *(max(lead.high, lead.size) for lead in leads)]) - start or 1
    cells: list[Row] = [["", "", "best" if leads else ""]]
    undecided = "too few images" if criterion.has_few_images else "too close to call"
    for lead in leads:
        whisker = Whisker(*((position - start) / width for position in (lead.low, lead.size, lead.high, 0)))
        gap = Cell(points(lead.size), f"{points(lead.low)} to {points(lead.high)}")
        cells.append([gap, Cell(whisker=whisker), "behind" if lead.is_real else undecided])
    return cells
