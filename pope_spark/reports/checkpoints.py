"""Find which candidates are checkpoints of one model, and put them in order.

A tag or the name must say how far training has come. Other numbers, such as a version or a temperature, give no order,
and when a score was stored plays no part.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pope_spark.reports.candidates import Candidate, without_seed
from pope_spark.scoring.catalogue import model_label

#: The words for each unit of progress, with the finest unit first.
_UNITS = {"step": "steps?|iter(?:ation)?s?", "checkpoint": "checkpoint|ckpt", "epoch": "epochs?"}
_WORD = "|".join(f"(?P<{unit}>{words})" for unit, words in _UNITS.items())
_LAST = ("final", "last", "latest")
_PROGRESS_TAG = re.compile(rf"(?:(?:global|train(?:ing)?)[-_ ]?)?(?:{_WORD})", re.I)
_PROGRESS_IN_NAME = re.compile(
    rf"(?<![a-z])(?:global)?(?:{_WORD})[-_=: ]?(?P<tick>\d+(?:\.\d+)?k?|{'|'.join(_LAST)})(?![a-z\d])", re.I
)
_PLACEHOLDER = "\N{HORIZONTAL ELLIPSIS}"

_Tags = frozenset[tuple[str, str]]


@dataclass(frozen=True)
class Series:
    """Two or more checkpoints, in order."""

    name: str
    #: What the ticks are, such as "step".
    axis: str
    ticks: list[str]
    members: list[Candidate]
    #: False if the members share nothing but the unit, and so may be unrelated.
    is_one_model: bool = True


class _Point(NamedTuple):
    #: The model's name without its progress, and its other tags.
    name: str
    tags: _Tags
    #: The tick in each unit that the name or a tag gives.
    progress: dict[str, str]
    candidate: Candidate

    @property
    def unit(self) -> str:
        return next(unit for unit in _UNITS if unit in self.progress)

    @property
    def tick(self) -> str:
        return self.progress[self.unit]


def checkpoint_series(candidates: Sequence[Candidate]) -> list[Series]:
    """Return each series of checkpoints. A candidate is in at most one."""
    families: dict[tuple[str, str], list[_Point]] = defaultdict(list)
    for point in _points(candidates):
        families[point.name, point.unit].append(point)
    series = []
    alone: dict[str, list[_Point]] = defaultdict(list)
    for (name, unit), family in families.items():
        for tags, points in _lines(family).items():
            if len(_positions(points)) > 1:
                series.append(_series(model_label(name, dict(tags)), points, tags))
            else:
                alone[unit] += [point for point in points if _tagged_progress(point.candidate)]
    series += [_series("other models", points, None) for points in alone.values() if len(_positions(points)) > 1]
    return sorted(series, key=lambda each: each.name)


def _points(candidates: Sequence[Candidate]) -> Iterator[_Point]:
    tagged = defaultdict(set)
    for candidate in candidates:
        tagged[candidate.model].add(frozenset(_tagged_progress(candidate).items()))
    for candidate in candidates:
        name, progress = candidate.model, _tagged_progress(candidate)
        # A name with several tagged checkpoints is a model's, even if it mentions the checkpoint that it began from.
        if len(tagged[name] - {frozenset()}) < 2:
            for tick in progress.values():
                name = re.sub(rf"(?<![\d.]){re.escape(tick)}(?![a-z\d.])", _PLACEHOLDER, name)
            for match in reversed(list(_PROGRESS_IN_NAME.finditer(name))):
                progress.setdefault(_unit_of(match), match["tick"])
                name = name[: match.start("tick")] + _PLACEHOLDER + name[match.end("tick") :]
        if progress:
            others = (tag for tag in without_seed(candidate.tags).items() if not _PROGRESS_TAG.fullmatch(tag[0]))
            yield _Point(name, frozenset(others), progress, candidate)


def _tagged_progress(candidate: Candidate) -> dict[str, str]:
    progress = {}
    for tag, text in sorted(candidate.tags.items()):
        if match := _PROGRESS_TAG.fullmatch(tag):
            named = _PROGRESS_IN_NAME.search(text)  # as in checkpoint=run/checkpoint-500
            tick = named["tick"] if named else text
            if not math.isnan(_position(tick)):
                progress[_unit_of(match)] = tick
    return progress


def _unit_of(match: re.Match[str]) -> str:
    return next(unit for unit in _UNITS if match[unit])


def _position(tick: str) -> float:
    """Return the number that a tick stands for, or NaN."""
    if tick.lower() in _LAST:
        return math.inf
    try:
        return 1000 * float(tick[:-1]) if tick.endswith(("k", "K")) else float(tick)
    except ValueError:
        return math.nan


def _positions(points: Sequence[_Point]) -> set[float]:
    return {_position(point.tick) for point in points}


def _lines(family: Sequence[_Point]) -> dict[_Tags, list[_Point]]:
    """Divide one name's points by their other tags.

    Points with added tags are a rerun, and stay on the line, if they are one checkpoint or only fill its gaps. If they
    repeat several of its checkpoints, they are a variant, such as a quantised one, and have their own line.
    """
    groups: dict[_Tags, list[_Point]] = defaultdict(list)
    for point in family:
        groups[point.tags].append(point)
    lines: dict[_Tags, list[_Point]] = {}
    for tags in sorted(groups, key=lambda tags: (len(tags), sorted(tags))):
        own, others = _positions(groups[tags]), _positions([point for point in family if point.tags != tags])
        hosts = [host for host in lines if host < tags] if len(own) == 1 or not own & others else []
        lines.setdefault(hosts[-1] if hosts else tags, []).extend(groups[tags])
    return lines


def _series(name: str, points: Sequence[_Point], common_tags: _Tags | None) -> Series:
    """Order the points. `common_tags` is None if they may be unrelated."""
    # Steps may start again in each epoch.
    by_epoch = common_tags is not None and all("epoch" in point.progress for point in points)
    ordered: dict[object, _Point] = {}

    def place(point: _Point) -> tuple[float, float, list[tuple[str, str]], str]:
        epoch = _position(point.progress["epoch"]) if by_epoch else 0
        return epoch, _position(point.tick), sorted(point.tags), point.name

    # Where a checkpoint was scored both with seeds and without, the mean over the seeds stands for it.
    for point in sorted(points, key=lambda point: (place(point), point.candidate.seeds, point.candidate.label)):
        ordered[str(place(point))] = point
    members = list(ordered.values())
    ticks = [model_label(each.tick, {} if common_tags is None else dict(each.tags - common_tags)) for each in members]
    if by_epoch and len(set(ticks)) < len(ticks):
        ticks = [f"{tick} of epoch {each.progress['epoch']}" for tick, each in zip(ticks, members, strict=True)]
    return Series(name, points[0].unit, ticks, [each.candidate for each in members], common_tags is not None)
