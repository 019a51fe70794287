"""Gives each question that several strategies ask about an image to one of them.

The strategies race for each image, and the groups take their questions in the order in which they arrive. A strategy
is the faster the more of its groups the set needs. The sizes play no part, so a size that was found to work does.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from pope_spark.registry import PER_IMAGE, STRATEGIES
from pope_spark.rules.curation_quotas import allocate
from pope_spark.rules.curation_request import Cells, Curation, CurationCounts, Stratum
from pope_spark.rules.draws import MASK, image_hash, mix, text_hash

#: The speed of a cell that the largest set does not use, as a fraction of its stratum's mean.
_UNUSED_SPEED = 0.05
#: In a larger source the race ignores the cap. The set may then be smaller, but the race often needs no shuffle.
MAX_ROWS_FOR_CAP = 5_000_000
#: A draw keeps this many bits, which a float holds exactly.
DRAW_BITS = 52


class Speeds(NamedTuple):
    """How fast the groups of one stratum race. For a strategy that matches images, it is the fraction that go first."""

    default: float
    #: By the numbers of the "yes" and the "no". A cell that is not listed has the default.
    by_names: dict[tuple[int, int], float]


def races_by_cell(curation: Curation, source_rows: int) -> bool:
    """Return whether the speeds depend on the names, of which `--balance` and a cap can use some more than others."""
    return curation.balance or (curation.max_per_object is not None and source_rows <= MAX_ROWS_FOR_CAP)


def race_speeds(
    cells: Cells, curation: Curation, splits: Mapping[str, float], numbers: Mapping[str, int] | None
) -> dict[Stratum, Speeds]:
    """Return the speeds, given the candidates with their repeats. The names' `numbers` are for `races_by_cell`."""
    if numbers is None:
        groups = {stratum: sum(cell.groups for cell in own) for stratum, own in cells.items()}
        speeds = {each: Speeds(curation.fraction_of(each.strategy) / max(1, n), {}) for each, n in groups.items()}
        loads = {stratum: each.default for stratum, each in speeds.items()}
    else:
        # A cell is as fast as the largest set would use it, if no question were repeated.
        largest = allocate(cells, replace(curation, size=None), splits, CurationCounts(), numbers).quotas
        speeds, loads = {}, {}
        for stratum, own in cells.items():
            quotas = largest.get(stratum, [0] * len(own))
            loads[stratum] = max(1, sum(quotas)) / max(1, sum(cell.groups for cell in own))
            used = {cell[:2]: quota / cell.groups for cell, quota in zip(own, quotas, strict=True) if quota}
            speeds[stratum] = Speeds(loads[stratum] * _UNUSED_SPEED, used)

    # The per-image strategies share their slots. Where together they need more than there are, the set is smaller.
    slot_loads = defaultdict[tuple[str, str], float](float)
    for stratum in sorted(cells):
        if stratum.strategy in PER_IMAGE:
            slot_loads[stratum[1:]] += loads[stratum]
    for stratum, (default, by_names) in speeds.items():
        if stratum.strategy not in PER_IMAGE:
            scale = max(loads[stratum], slot_loads[stratum[1:]], 0 if numbers is None else 1)
            # Many groups that go last still win, so fewer need to go first than are needed.
            firsts = {names: (speed / scale) ** 2 for names, speed in by_names.items()}
            speeds[stratum] = Speeds((default / scale) ** 2, firsts)
    return speeds


def arrival(seed: int, image: str, strategy: str, priority: int, speed: float) -> float:
    """Return when a group claims its questions about an image.

    With exponential times, each strategy wins in proportion to its speed. A group that spans two images comes first in
    both or last in both, so that it never takes a question in one and then loses in the other.
    """
    if STRATEGIES[strategy].matches_images:
        return -math.inf if _uniform(mix(priority + 1)) < speed else math.inf
    return -math.log(_uniform(mix(image_hash(image) ^ strategy_salt(seed, strategy)))) / speed


def strategy_salt(seed: int, strategy: str) -> int:
    return mix(mix(seed) + text_hash(strategy) & MASK)


def _uniform(draw: int) -> float:
    return float(((draw >> 64 - DRAW_BITS) + 0.5) / 2**DRAW_BITS)
