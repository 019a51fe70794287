"""Answer "When did it get worse?" for each series of checkpoints."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pope_spark.reports import charts
from pope_spark.reports.candidates import Candidate, Criterion, best_first, points
from pope_spark.reports.checkpoints import Series, checkpoint_series
from pope_spark.reports.flags import caveats
from pope_spark.reports.parts import Panel, Topic, percent
from pope_spark.reports.setbacks import Losses, Rise, Setbacks, find_setbacks

_MAX_CHECKPOINTS_NAMED = 6


class Plot(NamedTuple):
    """One chart to draw for each series."""

    title: str
    #: The name of each line, and its key in `Candidate.values`.
    lines: Mapping[str, str]
    y_format: str = ".1%"


def trends(candidates: Sequence[Candidate], criteria: Sequence[Criterion], plots: Sequence[Plot]) -> list[Topic]:
    """Return the topic, or nothing if no candidates are checkpoints. The first of `criteria` ranks them."""
    found = checkpoint_series(candidates)
    answers = [verdict for series in found if series.is_one_model for verdict in _verdicts(series, criteria)]
    panels = [_panel(series, plot) for series in found for plot in plots]
    return [Topic("When did it get worse?", answers, panels)] if found else []


def _verdicts(series: Series, criteria: Sequence[Criterion]) -> list[str]:
    """Return a paragraph about the series, and then one for each metric that got worse."""
    best = series.members.index(best_first(series.members, criteria[0])[0])
    opening = f"{series.name} has its best {criteria[0].name} at {_name(series, [best])}."
    if criteria[0].has_few_images:
        return [f"{opening} There are too few images to tell whether it got worse."]
    losses = {each.name: _losses(series, each) for each in criteria}
    losses = {name: each for name, each in losses.items() if not np.isnan(each.values).any()}
    found = find_setbacks(losses)
    if steady := [f"the {name}" for name in losses if name not in found]:
        opening += f" No checkpoint is clearly worse than an earlier one in {_listed(steady, 'or')}."
    opening += f" The verdicts allow for all comparisons among its {len(series.members)} checkpoints."
    opening = " ".join([opening, *caveats([score for member in series.members for score in member.scores])])
    return [opening, *(_describe(series, each, found[each.name]) for each in criteria if each.name in found)]


def _losses(series: Series, criterion: Criterion) -> Losses:
    sign = 1 if criterion.lower_is_better else -1
    values = np.array([member.values[criterion.name] for member in series.members])
    return Losses(sign * values, sign * np.array([member.resamples[criterion.name] for member in series.members]))


def _describe(series: Series, criterion: Criterion, setbacks: Setbacks) -> str:
    def level(checkpoints: Sequence[int]) -> str:
        value = percent(float(np.mean([series.members[each].values[criterion.name] for each in checkpoints])))
        if len(checkpoints) == 1:
            return f"{value} at {_name(series, checkpoints)}"
        return f"a mean of {value} from {_name(series, checkpoints[:1])} to {series.ticks[checkpoints[-1]]}"

    def figures(rise: Rise) -> str:
        ends = f"{points(rise.size - rise.margin)} to {points(rise.size + rise.margin)}"
        change = f"a {'rise' if criterion.lower_is_better else 'fall'} of {points(rise.size)} points"
        return f"{level(rise.after)} against {level(rise.before)}, {change} (95% interval {ends})"

    subject, sentences = f"The {criterion.name} of {series.name}", []
    if setbacks.lasting and setbacks.since is not None:
        # A step that shows only in the means cannot be dated exactly.
        about = "about " if len(setbacks.lasting.before) + len(setbacks.lasting.after) > 2 else ""
        since = _name(series, [setbacks.since])
        sentences.append(f"{subject} has been worse since {about}{since}: {figures(setbacks.lasting)}.")
    if setbacks.further:
        since = _name(series, setbacks.further.after)
        sentences.append(f"It has been worse still since {since}: {figures(setbacks.further)}.")
    if setbacks.peak:
        start = "It was also" if sentences else f"{subject} was"
        how_long = " for a time," if setbacks.has_recovered else ""
        sentences.append(f"{start} worse{how_long} at {_name(series, setbacks.passing)}: {figures(setbacks.peak)}.")
    if setbacks.rebound:
        start = "It" if sentences else subject
        dip = _name(series, setbacks.rebound.before)
        sentences.append(
            f"{start} was better at {dip}, and then went back to its earlier level: {figures(setbacks.rebound)}."
        )
    return " ".join(sentences)


def _name(series: Series, checkpoints: Sequence[int]) -> str:
    ticks = [series.ticks[each] for each in checkpoints]
    if len(ticks) > _MAX_CHECKPOINTS_NAMED:
        return f"{len(ticks)} checkpoints from {series.axis} {ticks[0]} to {ticks[-1]}"
    return f"{series.axis}{'s' if len(ticks) > 1 else ''} {_listed(ticks, 'and')}"


def _listed(items: Sequence[str], conjunction: str) -> str:
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else items[0]


def _panel(series: Series, plot: Plot) -> Panel:
    lines = {name: [member.value(key) for member in series.members] for name, key in plot.lines.items()}
    chart = charts.checkpoint_lines(series.ticks, lines, series.axis, plot.title, series.is_one_model, plot.y_format)
    note = f"{len(series.members)} complete checkpoints of {series.name}, evenly spaced."
    if not series.is_one_model:
        listed = ", ".join(member.label for member in series.members)
        note = f"No line joins these, because their names or tags differ: {listed}."
    return Panel(f"{plot.title[0].upper()}{plot.title[1:]} by {series.axis}", note, chart)
