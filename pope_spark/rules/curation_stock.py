"""`Stock`: one stratum's candidates, from which the allocation takes a few groups at each turn.

It takes *bundles*. A bundle is one group of a cell, or under `--balance` one pair of each cell along a cycle, which
asks about each of its names once with each label. Bundles come up in proportion to their copies, so that a set is a
fair sample of its candidates.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from heapq import heapify, heappop, heapreplace
from typing import NamedTuple

from pope_spark.rules.curation_flows import cheapest_flow, largest_circulation, walks_of
from pope_spark.rules.curation_request import ANY_NAME, Cell
from pope_spark.rules.draws import mix

PRIORITIES = 2**63
#: A turn adds one part in this many to what a bundle has given, so the turns grow with the logarithm of the set.
_GROWTH = 16


class Bundle(NamedTuple):
    #: When its first copy comes up. At 1, every copy of every bundle has.
    start: float
    #: The places of its cells in the stratum's list.
    cells: tuple[int, ...]
    copies: int


def bundles_of(cells: Sequence[Cell], balance: bool, surplus: Mapping[int, int]) -> list[Bundle]:
    """Return the bundles of a stratum. Under `balance`, the first are the paths that cancel each name's `surplus`."""
    places = [place for place, cell in enumerate(cells) if balance and cell.yes != cell.no and cell.groups]
    bundles = [
        Bundle(cell.lowest_priority / PRIORITIES, (place,), cell.groups)
        for place, cell in enumerate(cells)
        if cell.groups and not (balance and cell.yes != cell.no)
    ]
    edges, counts = [cells[place][:2] for place in places], [cells[place].groups for place in places]
    if any(surplus.values()):
        repairs = cheapest_flow(edges, counts, {name: -amount for name, amount in surplus.items()})
        counts = [count - used for count, used in zip(counts, repairs, strict=True)]
        for path, copies in walks_of(edges, repairs):
            bundles.append(Bundle(-1 - 1 / len(path), tuple(places[edge] for edge in path), copies))
    for cycle, copies in walks_of(edges, largest_circulation(edges, counts)):
        members = tuple(places[edge] for edge in cycle)
        draw = mix(sum(cells[place].lowest_priority for place in members)) / 2**64
        bundles.append(Bundle(draw / copies, members, copies))
    return bundles


class Stock:
    """The amounts are numbers of groups."""

    def __init__(
        self, cells: Sequence[Cell], bundles: Sequence[Bundle], group_size: int, room: dict[int, int], balance: bool
    ) -> None:
        """`room` has the further questions that each capped name may get. All stocks share it, and use it up."""
        self.quotas = [0] * len(cells)
        self.wanted = self.taken = 0
        self._cells, self._half, self._room, self._balance = cells, group_size // 2, room, balance
        self._bundles: list[Bundle] = []
        self._copies_taken: list[int] = []
        #: The time and the number of each bundle's next turn.
        self._turns: list[tuple[float, int]] = []
        self._too_long: list[tuple[float, int]] = []
        self._was_capped = False
        self._add(bundles)

    def want(self, groups: int) -> None:
        """Add to the amount that is wanted."""
        self.wanted += groups
        if self._too_long:
            self._turns, self._too_long = sorted(self._turns + self._too_long), []

    def take_turn(self) -> bool:
        """Take some more of what is wanted. Return False if nothing more fits."""
        if self._take_next():
            return True
        if self._balance and self._was_capped and not self._too_long:
            self._find_new_cycles()
            if self._take_next():
                return True
        return bool(self._too_long) and self._exchange()

    def _take_next(self) -> bool:
        while self._turns:
            number = self._turns[0][1]
            bundle = self._bundles[number]
            if len(bundle.cells) > self.wanted - self.taken:
                self._too_long.append(heappop(self._turns))
                continue
            copies = self._take(number, 1 + self._copies_taken[number] // _GROWTH)
            if copies and self._copies_taken[number] < bundle.copies:
                heapreplace(self._turns, (bundle.start + self._copies_taken[number] / bundle.copies, number))
            else:
                heappop(self._turns)
            if copies:
                return True
        return False

    def _take(self, number: int, copies: int) -> int:
        """Take as many of these copies of a bundle as fit, and return how many. A negative number gives them back."""
        _, places, available = self._bundles[number]
        copies = min(copies, available - self._copies_taken[number], (self.wanted - self.taken) // len(places))
        if self._room:
            uses = Counter(name for place in places for name in self._cells[place][:2] if name != ANY_NAME)
            for name, count in uses.items():
                if (fitting := self._room[name] // (count * self._half)) < copies:
                    copies, self._was_capped = fitting, True
            for name, count in uses.items():
                self._room[name] -= copies * count * self._half
        for place in places:
            self.quotas[place] += copies
        self._copies_taken[number] += copies
        self.taken += copies * len(places)
        return copies

    def _find_new_cycles(self) -> None:
        """The cycles that are left all pass through a name that is at its cap. Look for others, which avoid those."""
        left = [
            cell._replace(groups=cell.groups - quota if min(self._room[cell.yes], self._room[cell.no]) >= 2 else 0)
            for cell, quota in zip(self._cells, self.quotas, strict=True)
        ]
        self._was_capped = False
        self._add(bundles_of(left, True, {}))

    def _exchange(self) -> bool:
        """Close a gap that is too small for any bundle, by giving one back and taking others that fill its place."""
        given = {
            len(bundle.cells): n
            for n, bundle in enumerate(self._bundles)
            if self._copies_taken[n] and bundle.start >= 0
        }
        spare = [number for _, number in self._too_long]
        longest_first = sorted(spare, key=lambda number: (-len(self._bundles[number].cells), number))
        for length, returned in sorted(given.items()):
            changes = [(returned, self._take(returned, -1))]
            for number in longest_first:
                if length != len(self._bundles[number].cells) <= self.wanted - self.taken:
                    changes.append((number, self._take(number, self.wanted)))
            if self.taken == self.wanted:
                return True
            for number, copies in reversed(changes):
                self._take(number, -copies)
        return False

    def _add(self, bundles: Sequence[Bundle]) -> None:
        self._turns += [(bundle.start, number) for number, bundle in enumerate(bundles, len(self._bundles))]
        heapify(self._turns)
        self._bundles += bundles
        self._copies_taken += [0] * len(bundles)
