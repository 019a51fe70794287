"""Gives each cell a quota, so that the set meets its sizes, its mix, its cap and its balance.

The sizes are shared out among the strata, which then take turns, so that they compete fairly for a capped name. When
one runs out, others stand in for it as far as the options allow. The work grows with the cells, not with the questions.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple, TypeVar

from pope_spark.registry import STRATEGIES
from pope_spark.rules.curation_request import REACHED, Cells, Curation, CurationCounts, Stratum
from pope_spark.rules.curation_stock import Bundle, Stock, bundles_of

Key = TypeVar("Key", bound=Hashable)
#: The size of each split, or under None that of the whole set.
Sizes = Mapping[str | None, int]

#: Absorbs the rounding of a product with a fraction such as 0.35.
_TOLERANCE = 1e-6


class Demand(NamedTuple):
    """A part of the set whose size the options fix. Its strata may stand in for each other. None stands for any."""

    strategy: str | None
    split: str | None
    subset: str | None

    def covers(self, stratum: Stratum) -> bool:
        return all(fixed in (None, value) for fixed, value in zip(self, stratum, strict=True))


@dataclass(frozen=True)
class Allocation:
    #: The number of groups to take from each cell.
    quotas: Mapping[Stratum, list[int]]
    #: Sizes that can be met. They are smaller than those that were asked for if those cannot.
    sizes: Sizes
    #: The demand that ran out first, if one did.
    exhausted: Demand | None


def allocate(
    cells: Cells, curation: Curation, splits: Mapping[str, float], kept: CurationCounts, numbers: Mapping[str, int]
) -> Allocation:
    """Return the quotas for the sizes of `curation`, or else for the largest sizes that work.

    Args:
        cells: The candidates. Every stratum of `curation.strategies` is listed, even without any.
        curation: The request.
        splits: Each split's fraction of the images.
        kept: The questions of an earlier release, which count towards every size, fraction and cap.
        numbers: The number that the cells use for each name key.
    """
    planner = _Planner(cells, curation, splits, kept, numbers)
    everything = sum(stratum.group_size * cell.groups for stratum in cells for cell in cells[stratum])
    sizes: dict[str | None, int] = {None: 2 * (everything + kept.by_stratum.total()) + 1000}
    if curation.size is not None:
        sizes = {None: curation.size} if isinstance(curation.size, int) else dict(curation.size.items())
    exhausted = None
    for attempt in count():
        quotas, shortfalls = planner.fill(sizes)
        exhausted = exhausted or min(shortfalls, key=shortfalls.__getitem__, default=None)
        if not shortfalls or (curation.size is None and len(planner.demands) == 1):
            break
        # Under a cap, a smaller size takes slightly other turns and can fail too. The margin makes that end soon.
        margin = 1 - min(1, (2**attempt // 8) / 1000)
        for split in {demand.split for demand in shortfalls}:
            met = min(fraction for demand, fraction in shortfalls.items() if demand.split == split)
            fixed = planner.kept_in(split)
            sizes[split] = min(sizes[split] - 2, fixed + 2 * math.ceil((sizes[split] - fixed) * met * margin / 2))
    return Allocation(quotas, sizes, exhausted)


def share(total: int, weights: Mapping[Key, float], step_of: Callable[[Key], int]) -> dict[Key, int]:
    """Divide a total by weight, in whole steps. The largest remainders get what rounding down leaves, if it fits.

    >>> share(20, {"pairs": 0.5, "fours": 0.5}, {"pairs": 2, "fours": 4}.get)
    {'pairs': 12, 'fours': 8}
    """
    scale = total / (sum(weights.values()) or 1)
    steps = {key: weight * scale / step_of(key) for key, weight in weights.items() if weight > 0}
    shares = {key: int(exact + _TOLERANCE) * step_of(key) for key, exact in steps.items()}
    left = total - sum(shares.values())
    for key in sorted(steps, key=lambda key: shares[key] / step_of(key) - steps[key]):
        if step_of(key) <= left:
            shares[key] += step_of(key)
            left -= step_of(key)
    return shares


class _Planner:
    """What stays the same from one attempt at some sizes to the next."""

    def __init__(
        self,
        cells: Cells,
        curation: Curation,
        splits: Mapping[str, float],
        kept: CurationCounts,
        numbers: Mapping[str, int],
    ) -> None:
        self._cells, self._curation, self._kept, self._numbers = cells, curation, kept, numbers
        self._bundles: dict[Stratum, list[Bundle]] = {}
        self._weights = _weights(cells, curation, splits, kept)
        self._unbalanced_splits = {split for _, split in kept.unbalanced()}
        self.demands: dict[Demand, list[Stratum]] = defaultdict(list)
        for stratum in self._weights:
            self.demands[self._demand_of(stratum)].append(stratum)

    def kept_in(self, split: str | None) -> int:
        return sum(questions for stratum, questions in self._kept.by_stratum.items() if split in (None, stratum.split))

    def fill(self, sizes: Sizes) -> tuple[dict[Stratum, list[int]], dict[Demand, float]]:
        """Return the quotas, and for each demand that they do not meet the fraction of its additions that they do."""
        wanted = Counter[Stratum]()
        for split, size in sizes.items():
            wanted.update(self._additions(split, size))
        stocks = self._take_turns(wanted)
        added = Counter({stratum: stock.taken * stratum.group_size for stratum, stock in stocks.items()})
        shortfalls = {}
        for demand, strata in self.demands.items():
            found, needed = sum(added[each] for each in strata), sum(wanted[each] for each in strata)
            total = self.kept_in(demand.split) + sum(
                n for each, n in added.items() if demand.split in (None, each.split)
            )
            if found < needed and not (self._curation.balance and total >= REACHED * sizes[demand.split]):
                shortfalls[demand] = found / needed
        return {stratum: stock.quotas for stratum, stock in stocks.items()}, shortfalls

    def _additions(self, split: str | None, size: int) -> dict[Stratum, int]:
        """Share out one size, and return the questions that each stratum must add to those that it has kept."""
        curation, kept = self._curation, self.kept_in(split)
        needs_repair = bool(self._unbalanced_splits) if split is None else split in self._unbalanced_splits
        if kept >= size or (curation.balance and kept >= REACHED * size and not needs_repair):
            return {}
        fractions = {strategy: curation.fraction_of(strategy) for strategy in curation.strategies}
        lacking, owed = {}, defaultdict[tuple[str, str], float](float)
        for strategy, total in share(size, fractions, lambda name: STRATEGIES[name].group_size).items():
            strata = [each for each in self._weights if each.strategy == strategy and split in (None, each.split)]
            scale = total / sum(self._weights[each] for each in strata)
            # What rounding takes from a split or a subset under one strategy, it gets back under the next.
            exact = {each: self._weights[each] * scale + owed[each[1:]] for each in strata}
            targets = share(total, {each: max(0, amount) for each, amount in exact.items()}, _group_size)
            for each in strata:
                owed[each[1:]] = exact[each] - targets.get(each, 0)
                lacking[each] = max(0, targets.get(each, 0) - self._kept.by_stratum[each])
        return lacking if sum(lacking.values()) <= size - kept else share(size - kept, lacking, _group_size)

    def _take_turns(self, wanted: Mapping[Stratum, int]) -> dict[Stratum, Stock]:
        """Give each turn to the stratum that has the smallest fraction of what it wants."""
        cap, room = self._curation.max_per_object, {}
        if cap is not None:
            room = {number: max(0, cap - self._kept.by_name[name]) for name, number in self._numbers.items()}
        stocks: dict[Stratum, Stock] = {}
        exhausted: set[Stratum] = set()
        turns: list[tuple[float, Stratum]] = []

        def raise_target(stratum: Stratum, questions: int) -> None:
            if stratum not in stocks:
                bundles = self._bundles_of(stratum)
                stocks[stratum] = Stock(self._cells[stratum], bundles, stratum.group_size, room, self._curation.balance)
            stock = stocks[stratum]
            was_waiting = stock.taken < stock.wanted
            stock.want(questions // stratum.group_size)
            if not was_waiting:
                heappush(turns, (stock.taken / stock.wanted, stratum))

        for stratum, questions in wanted.items():
            if questions:
                raise_target(stratum, questions)
        while turns:
            _, stratum = heappop(turns)
            stock = stocks[stratum]
            if not stock.take_turn():
                exhausted.add(stratum)
                missing = (stock.wanted - stock.taken) * stratum.group_size
                for other, questions in share(
                    missing, self._stand_ins(stratum, missing, exhausted), _group_size
                ).items():
                    if questions:
                        raise_target(other, questions)
            elif stock.taken < stock.wanted:
                heappush(turns, (stock.taken / stock.wanted, stratum))
        return stocks

    def _stand_ins(self, stratum: Stratum, missing: int, exhausted: set[Stratum]) -> dict[Stratum, float]:
        """Return the strata that make up for this one, with their weights. The more alike go first."""
        others = [
            each
            for each in self.demands[self._demand_of(stratum)]
            if each not in exhausted and self._cells[each] and each.group_size <= missing
        ]
        same_split = [each for each in others if each.split == stratum.split]
        same_strategy = [each for each in same_split if each.strategy == stratum.strategy]
        return {each: self._weights[each] for each in same_strategy or same_split or others}

    def _demand_of(self, stratum: Stratum) -> Demand:
        curation = self._curation
        is_fixed = curation.mix is not None, isinstance(curation.size, Mapping), curation.subsets is not None
        return Demand(*(value if fixed else None for value, fixed in zip(stratum, is_fixed, strict=True)))

    def _bundles_of(self, stratum: Stratum) -> list[Bundle]:
        if stratum not in self._bundles:
            balance = self._curation.balance
            surplus = sorted((self._numbers[name], n) for name, n in self._kept.surplus[stratum].items() if balance)
            self._bundles[stratum] = bundles_of(self._cells[stratum], balance, dict(surplus))
        return self._bundles[stratum]


def _weights(
    cells: Cells, curation: Curation, splits: Mapping[str, float], kept: CurationCounts
) -> dict[Stratum, float]:
    """Return the fraction of the set of each stratum that is asked for. By default a subset's is as in the source."""
    amounts, totals = {}, defaultdict[tuple[str, str], float](float)
    for stratum in sorted(cells):
        questions = kept.by_stratum[stratum] + stratum.group_size * sum(cell.groups for cell in cells[stratum])
        amounts[stratum] = curation.subsets.get(stratum.subset, 0) if curation.subsets else max(questions, _TOLERANCE)
        totals[stratum[:2]] += amounts[stratum]
    by_split = dict.fromkeys(curation.size, 1.0) if isinstance(curation.size, Mapping) else splits
    return {
        stratum: curation.fraction_of(stratum.strategy) * by_split[stratum.split] * amount / totals[stratum[:2]]
        for stratum, amount in amounts.items()
        if amount and by_split.get(stratum.split)
    }


def _group_size(stratum: Stratum) -> int:
    return stratum.group_size
