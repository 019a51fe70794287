"""`curate`: a seeded greedy choice among a run's probes. `pipeline/curation.py` must choose the same.

The unit of choice is a *group*: a classic or balanced pair, or a matched group. Each has a seeded random *priority*.
The strategies take turns in proportion to the mix, and within a strategy so do the splits. A turn takes the group with
the lowest priority that repeats no claim about an image, and that keeps every object within the cap.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from heapq import heapify, heappop, heapreplace

from pope_spark.registry import CLASSIC, STRATEGIES
from pope_spark.rules.benchmark_images import is_benchmark_image
from pope_spark.rules.draws import MASK, image_hash, mix, text_hash
from pope_spark.rules.names import image_key
from pope_spark.rules.probes import Probe

#: The one split of a run that was built without `--splits`.
NO_SPLIT = ""
#: Absorbs the rounding of a division by a fraction such as 0.35.
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Curation:
    """Each field is the option of the same name, resolved: one that names a file holds the file's content."""

    mix: Mapping[str, float]
    size: int | None = None
    max_per_object: int | None = None
    hardest: float | None = None
    templates: tuple[str, ...] = ()
    exclude_images: tuple[str, ...] = ()
    match_images: str = "exact"
    keep_benchmark_images: bool = False
    seed: int = 0


def group_size(strategy: str) -> int:
    return STRATEGIES[strategy].group_size


def priority(seed: int, probe: Probe) -> int:
    """Return the 63-bit priority of a probe's group, which an image and a slot, or an object and a pair, identify."""
    if probe.pair is None:
        assert probe.slot is not None
        group = image_hash(probe.image) + mix(probe.slot)
    else:
        group = text_hash(probe.object) + mix(probe.pair)
    return mix(group + mix(mix(seed) + text_hash(probe.strategy)) & MASK) >> 1


def template_number(group_priority: int, templates: int) -> int:
    return mix(group_priority) % templates


def hardest_count(pairs: int, fraction: float) -> int:
    """Return the most pairs that `--hardest` keeps. Pairs with equal scores are kept or dropped together."""
    return math.ceil(pairs * fraction - _TOLERANCE)


def take_turns(
    mix_of: Mapping[str, float], splits: Mapping[str, float], size: int | None, take: Callable[[str, str], bool]
) -> str | None:
    """Call `take(strategy, split)` for each turn, and return the strategy that ran out, or None once `size` is met.

    `take` chooses a group, or returns False if none is left. The other splits then stand in for that one. A turn is
    *due* at the smallest size whose share has room for its group, so a smaller set is the start of a larger one.
    """
    limit = math.inf if size is None else size + _TOLERANCE
    sizes = {strategy: group_size(strategy) for strategy in mix_of}
    turns = [(sizes[strategy] / fraction, strategy, 1) for strategy, fraction in mix_of.items()]
    split_turns = {strategy: sorted((0.5 / each, split, 1) for split, each in splits.items()) for strategy in mix_of}
    heapify(turns)

    def take_from_next_split(strategy: str) -> bool:
        waiting = split_turns[strategy]
        while waiting:
            _, split, number = waiting[0]
            if take(strategy, split):
                heapreplace(waiting, ((number + 0.5) / splits[split], split, number + 1))
                return True
            heappop(waiting)
        return False

    total = 0
    while turns[0][0] <= limit:
        _, strategy, number = turns[0]
        if not take_from_next_split(strategy):
            return strategy
        total += sizes[strategy]
        heapreplace(turns, ((number + 1) * sizes[strategy] / mix_of[strategy], strategy, number + 1))
    # Every share has been rounded down to whole groups. Round up those that still fit.
    for _, strategy, _ in sorted(turns):
        if total + sizes[strategy] <= limit and take_from_next_split(strategy):
            total += sizes[strategy]
    return None


def curate(probes: Iterable[Probe], curation: Curation, splits: Mapping[str, float]) -> tuple[list[Probe], str | None]:
    """Return the chosen probes, and the strategy that ran out, if one did."""
    groups: dict[tuple[str, str, int], list[Probe]] = defaultdict(list)
    scores: dict[str, list[float]] = defaultdict(list)
    for probe in probes:
        groups[probe.strategy, probe.split or NO_SPLIT, priority(curation.seed, probe)].append(probe)
        if probe.label == "no" and probe.context_score is not None:
            scores[probe.strategy].append(probe.context_score)
    excluded = {image_key(image, curation.match_images) for image in curation.exclude_images}

    def is_allowed(probe: Probe) -> bool:
        if curation.hardest is not None and probe.strategy in CLASSIC and probe.label == "no":
            assert probe.context_score is not None
            as_hard = sum(score >= probe.context_score for score in scores[probe.strategy])
            if as_hard > hardest_count(len(scores[probe.strategy]), curation.hardest):
                return False
        if is_benchmark_image(probe.image) and not curation.keep_benchmark_images:
            return False
        return image_key(probe.image, curation.match_images) not in excluded

    waiting: dict[tuple[str, str], list[list[Probe]]] = defaultdict(list)
    for (strategy, split, _), group in sorted(groups.items(), reverse=True):
        if all(map(is_allowed, group)):
            waiting[strategy, split].append(group)
    chosen: list[Probe] = []

    def take(strategy: str, split: str) -> bool:
        while waiting[strategy, split]:
            group = waiting[strategy, split].pop()
            repeats = not set(map(_claim, chosen)).isdisjoint(map(_claim, group))
            most_asked = max(Counter(probe.object for probe in chosen + group).values())
            if not repeats and most_asked <= (curation.max_per_object or math.inf):
                chosen.extend(group)
                return True
        return False

    return chosen, take_turns(curation.mix, splits, curation.size, take)


def _claim(probe: Probe) -> tuple[str | None, ...]:
    """Under a classic strategy the anchor is no part of the question."""
    return probe.image, probe.object, probe.claim, probe.anchor if probe.claim else None
