"""The greedy choice of `rules/curation.py`, on a table of any size.

Priorities are uniform, so a range of them (a *window*) is a random sample of known size. In each *round*, the tasks
scan the probes and checkpoint those in the window that the next turns should need. The driver takes those turns on a
few numbers for each candidate, and the chosen rows stay with the tasks. Nothing is shuffled, so a common object costs
no more than a rare one. The windows decide only how many rounds there are, and never what is chosen.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.execution.context import ExecutionContext
from pope_spark.execution.dataset import ArrowDataset, union
from pope_spark.kernels.curation import CANDIDATE_FIELDS, Bar, candidates_in_window, rows_among
from pope_spark.kernels.revisions import ImageSet
from pope_spark.registry import CLASSIC
from pope_spark.rules.curation import Curation, group_size, take_turns

#: A round has about this many candidate rows at most. It bounds the driver's memory.
ROUND_ROWS = 1_500_000
#: Each stratum gets at least this many rows, so that a small table needs one round.
SMALLEST_WINDOW_ROWS = 10_000
#: A window is this much wider than the estimate, since a second round costs more than some unused candidates.
_MARGIN = 1.3
_PRIORITIES = 2**63
_GROUPS_AT_ONCE = 10_000

#: A group's priority and bar, the hashes of its claims, and the numbers of the objects of its first and last probe.
_Group = tuple[int, int, list[int], int, int]


@dataclass
class Stratum:
    """One split of one strategy, and how far the choice has come in it. The counts are of groups."""

    strategy: str
    split: str
    #: Estimates of the rows that it has, and of its fraction of the curated set.
    rows: float
    fraction: float
    chosen: int = 0
    barred: Counter[int] = field(default_factory=Counter)
    over_cap: int = 0
    #: Every group with a lower priority has been chosen or refused.
    next_priority: int = 0
    #: The present window's last priority, and its groups that have not been looked at.
    last_priority: int = -1
    waiting: Iterator[_Group] = field(default_factory=lambda: iter(()))
    #: `next_priority` and `chosen` when the present window began.
    window_start: tuple[int, int] = (0, 0)


@dataclass(frozen=True)
class Choice:
    #: The chosen probes, with the columns of `CANDIDATE_FIELDS`.
    rows: ArrowDataset
    strata: list[Stratum]
    #: The number of chosen questions about each object.
    objects: Counter[str]
    #: The strategy that ran out, if one did.
    exhausted: str | None


def choose(
    execution: ExecutionContext,
    probes: ArrowDataset,
    probe_counts: Mapping[str, int],
    curation: Curation,
    splits: Mapping[str, float],
    easy_up_to: Mapping[str, float],
    excluded: ImageSet,
) -> Choice:
    """Choose among the probes. `candidates_in_window` explains `easy_up_to`."""
    schema = pa.schema([*probes.schema, *CANDIDATE_FIELDS])
    strata = [
        Stratum(strategy, split, probe_counts[strategy] * of_strategy, of_set * of_strategy)
        for strategy, of_set in curation.mix.items()
        for split, of_strategy in splits.items()
    ]
    arguments = {"strategies": list(curation.mix), "splits": list(splits), "seed": curation.seed}
    candidates = _Candidates(execution, probes, schema, arguments | {"easy_up_to": easy_up_to, "excluded": excluded})
    greedy = _Greedy(candidates, strata, curation)
    exhausted = take_turns(curation.mix, splits, curation.size, greedy.take)
    greedy.end_round()
    return Choice(union(candidates.chosen), strata, greedy.questions_by_object(), exhausted)


@dataclass
class _Candidates:
    """The engine's side of the rounds."""

    execution: ExecutionContext
    probes: ArrowDataset
    schema: pa.Schema
    kernel_arguments: Mapping[str, object]
    #: The rows that each finished round chose.
    chosen: list[ArrowDataset] = field(default_factory=list)
    _window: ArrowDataset | None = None

    def fetch(self, strata: Sequence[Stratum]) -> pa.Table:
        """Checkpoint the strata's windows, and return what the driver needs of them, with repeated claims barred."""
        # A stratum that has run out starts at 2^63, which only an unsigned number holds.
        window = np.array([(each.next_priority, each.last_priority) for each in strata], np.uint64).T
        inside = self.probes.map_batches(candidates_in_window, self.schema, window=window, **self.kernel_arguments)
        self._window = self.execution.checkpoint(inside)
        rows = self._window.select(*CANDIDATE_FIELDS.names, "object").to_arrow()
        if not self.chosen:
            return rows
        earlier = union(self.chosen).select("asked")
        claims = np.sort(rows["asked"].to_numpy())
        repeated = earlier.map_batches(rows_among, earlier.schema, column="asked", values=claims).to_arrow()["asked"]
        is_repeated = np.isin(rows["asked"].to_numpy(), repeated.to_numpy())
        bars = np.maximum(rows["bar"].to_numpy(), np.where(is_repeated, Bar.REPEATED, Bar.NONE))
        return rows.drop_columns("bar").append_column("bar", pa.array(bars))

    def keep(self, priorities: Sequence[int]) -> None:
        """Mark these groups of the last window as chosen."""
        assert self._window
        ordered = np.sort(np.array(priorities, np.int64))
        rows = self._window.map_batches(rows_among, self.schema, column="priority", values=ordered)
        # Storing them keeps one round's priorities out of the tasks of all later rounds.
        self.chosen.append(self.execution.checkpoint(rows))
        self._window = None


class _Greedy:
    """The driver's side of the rounds. From one to the next it keeps only counts, by stratum and by object."""

    def __init__(self, candidates: _Candidates, strata: Sequence[Stratum], curation: Curation) -> None:
        self._candidates, self._curation = candidates, curation
        self._strata = {(each.strategy, each.split): each for each in strata}
        self._halves = {strategy: group_size(strategy) // 2 for strategy in curation.mix}
        self._cap = curation.max_per_object or inf
        self._object_numbers: dict[str, int] = {}
        self._questions: defaultdict[int, int] = defaultdict(int)
        self._start_round()

    def take(self, strategy: str, split: str) -> bool:
        """Choose the stratum's next group that fits. Return False if it has none left."""
        stratum, half, questions = self._strata[strategy, split], self._halves[strategy], self._questions
        while True:
            for priority, bar, claims, first, last in stratum.waiting:
                stratum.next_priority = priority + 1
                # Half of a group's questions are about each of its two objects, which may be the same.
                room = self._cap - (2 * half if first == last else half)
                if bar or not self._asked.isdisjoint(claims):
                    stratum.barred[bar or Bar.REPEATED] += 1
                elif questions[first] > room or questions[last] > room:
                    stratum.over_cap += 1
                else:
                    questions[first] += half
                    questions[last] += half
                    stratum.chosen += 1
                    self._asked.update(claims)
                    self._priorities.append(priority)
                    return True
            stratum.next_priority = stratum.last_priority + 1
            if stratum.next_priority == _PRIORITIES:
                return False
            self.end_round()
            self._start_round()

    def end_round(self) -> None:
        self._candidates.keep(self._priorities)

    def questions_by_object(self) -> Counter[str]:
        return +Counter({name: self._questions[number] for name, number in self._object_numbers.items()})

    def _start_round(self) -> None:
        #: The claims and the priorities of the groups that this round has chosen.
        self._asked: set[int] = set()
        self._priorities: list[int] = []
        strata = list(self._strata.values())
        _set_windows(strata, self._curation)
        rows = self._candidates.fetch(strata)
        names = rows["object"].combine_chunks().dictionary_encode()
        known = self._object_numbers
        numbers = np.array([known.setdefault(name, len(known)) for name in names.dictionary.to_pylist()], np.int32)
        rows = rows.drop_columns("object").append_column("object", pa.array(numbers[names.indices.to_numpy()]))
        for number, stratum in enumerate(strata):
            stratum.waiting = _groups(rows.filter(pc.equal(rows["stratum"], number)), group_size(stratum.strategy))


def _set_windows(strata: Sequence[Stratum], curation: Curation) -> None:
    """Give each stratum a window that should last to the end of the choice, or for its part of a full round."""
    chosen = sum(each.chosen * group_size(each.strategy) for each in strata)
    wanted = ROUND_ROWS if curation.size is None else curation.size - chosen
    open_strata = [each for each in strata if each.next_priority < _PRIORITIES]
    needs = [wanted * each.fraction * _MARGIN / _success_rate(each, curation) for each in open_strata]
    needs = [min(need, each.rows) for need, each in zip(needs, open_strata, strict=True)]
    scale = min(1, ROUND_ROWS / max(1, sum(needs)))
    for stratum, need in zip(open_strata, needs, strict=True):
        width = max(need * scale, SMALLEST_WINDOW_ROWS) / stratum.rows
        stratum.window_start = stratum.next_priority, stratum.chosen
        stratum.last_priority = min(stratum.next_priority + int(width * _PRIORITIES), _PRIORITIES - 1)


def _success_rate(stratum: Stratum, curation: Curation) -> float:
    """Estimate the fraction of its next groups that will be chosen, from the last round if there was one."""
    first_priority, chosen_before = stratum.window_start
    if stratum.next_priority == first_priority:
        return curation.hardest if curation.hardest and stratum.strategy in CLASSIC else 1
    seen = (stratum.next_priority - first_priority) / _PRIORITIES * stratum.rows / group_size(stratum.strategy)
    return (stratum.chosen - chosen_before + 1) / (seen + 1)


def _groups(rows: pa.Table, size: int) -> Iterator[_Group]:
    """Yield the groups of one stratum's candidates, in order of priority."""
    order = np.argsort(rows["priority"].to_numpy())
    priorities = rows["priority"].to_numpy()[order]
    starts = np.flatnonzero(np.diff(priorities, prepend=-1))
    # In the rare case that two groups have the same 63-bit priority, neither is a candidate.
    starts = starts[np.diff(starts, append=len(order)) == size]
    bars, claims, objects = (rows[name].to_numpy() for name in ("bar", "asked", "object"))
    for first in range(0, len(starts), _GROUPS_AT_ONCE):
        part = starts[first : first + _GROUPS_AT_ONCE]
        members = order[part[:, None] + np.arange(size)]
        columns = priorities[part], bars[members].max(axis=1), claims[members], *objects[members[:, [0, -1]]].T
        yield from zip(*(column.tolist() for column in columns), strict=True)
