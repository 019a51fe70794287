"""The matching that `count` and `position` share.

An *entry* is one true claim about an image, such as "exactly 2" dogs. The claim is held as a small integer, its *value*
(see `rules/claims.py`). Two entries form a *matched group* if they are about the same objects and their values differ
by one. Both claims are then asked about both images, which gives four probes. Each image and each question gets one
"yes" and one "no", so neither gives the answer away. A run's summary calls the groups `couples`.

An entry has a seeded random *priority*, and the lowest goes first. Matching prefers images with similar scenes, and
relaxes that level by level. `kernels/matched_groups.py` does the same on arrays.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

from pope_spark.registry import Strategy
from pope_spark.rules.draws import MASK, Purpose, draw, mix, text_hash
from pope_spark.rules.labels import Image
from pope_spark.rules.probes import Probe, SamplingContext

#: Every entry's value is below this.
VALUES = 32
#: An object's entries are matched in shards of about this size, so that no task grows with the data.
SHARD_ENTRIES = 200_000
#: At level 0, matched images share their rarest other object (the context) and their size class: 0, 1, 2 to 3, 4 to 7
#: other objects, and so on. At level 1 they share only the size class, and at level 2 nothing.
LEVELS = 3
#: The attempts at each level. See `lower_value`.
ROUNDS = 3
_MAX_PRIORITY = 2**63 - 1


class Entry(NamedTuple):
    """One true claim about an image. `others` holds the image's objects besides `object` and `anchor`."""

    priority: int
    image: str
    object: str
    anchor: str | None
    value: int
    others: frozenset[str]


class MatchedGroup(NamedTuple):
    """Two entries, of which `high` has the value of `low` plus one. Any level but 0 is a fallback."""

    level: int
    low: Entry
    high: Entry
    context: str | None


def make_entry(seed: int, image: Image, name: str, value: int, anchor: str | None = None, axis: int = 0) -> Entry:
    """Return an entry with its priority. For a position, `anchor` is the other object and `axis` 0 (x) or 1 (y)."""
    topic = text_hash(name) ^ mix((0 if anchor is None else text_hash(anchor)) + axis & MASK)
    priority = mix(draw(seed, image.id, Purpose.MATCHED_GROUP) ^ topic) >> 1
    return Entry(priority, image.id, name, anchor, value, image.present - {name, anchor})


def entries_to_try(entries: int, wanted: int | None) -> int:
    """Return how many of the entries with one object and value take part in the matching.

    `wanted` is the number of groups wanted for each object, or None for all. Many times that number take part, since
    most may find no close match.
    """
    return entries if wanted is None else min(entries, 20 * wanted + 1_000)


def priority_threshold(entries: int, wanted: int | None) -> int:
    """Return the priority up to which entries take part. They are uniform, so about `entries_to_try` do."""
    return _MAX_PRIORITY * entries_to_try(entries, wanted) // max(entries, 1)


def shard_count(entries: int) -> int:
    """Return how many shards this many entries need."""
    return -(-entries // SHARD_ENTRIES)


def quota(wanted: int | None, shard: Any, shards: Any) -> Any:
    """Return how many of an object's `wanted` groups come from this one of its shards. It takes integers or arrays."""
    return _MAX_PRIORITY if wanted is None else wanted // shards + (shard < wanted % shards)


def lower_value(value: Any, priority: Any, round_: int) -> Any:
    """Return the lower value of the group that an entry tries to join in this round.

    An entry with the value n can match n - 1 or n + 1. In round 0 its priority decides at random, which spreads the
    entries over both. The next two rounds try each direction in turn. It takes integers or arrays.
    """
    if round_ == 0:
        return value - (priority & 1)
    return value - ((value + round_ - 1) & 1)


def probes(strategy: Strategy, entries: Iterable[Entry], context: SamplingContext) -> Iterator[Probe]:
    """Match the entries of each object, and yield four probes for each group."""
    assert strategy.claims
    wanted = context.settings.pairs_per_object
    counts = Counter(name for image in context.candidates for name in image.present)
    by_object: dict[str, list[Entry]] = defaultdict(list)
    for each in sorted(entries, key=lambda each: (each.priority, each.image)):
        by_object[each.object].append(each)
    for name, object_entries in sorted(by_object.items()):
        sizes = Counter(each.value for each in object_entries)
        object_entries = [
            each for each in object_entries if each.priority <= priority_threshold(sizes[each.value], wanted)
        ]
        shards = shard_count(sum(entries_to_try(size, wanted) for size in sizes.values()))
        groups: list[MatchedGroup] = []
        for shard in range(shards):
            matched = _match([each for each in object_entries if (each.priority >> 1) % shards == shard], counts)
            groups += _round_robin(matched)[: quota(wanted, shard, shards)]
        for number, (level, low, high, context_object) in enumerate(groups):
            for shown, asked in product((low, high), repeat=2):
                label = "yes" if shown is asked else "no"
                claim = strategy.claims[asked.value]
                yield Probe(
                    shown.image, strategy.name, None, name, label, low.anchor, level > 0, number, context_object, claim
                )


def _match(waiting: list[Entry], counts: Mapping[str, int]) -> list[MatchedGroup]:
    """Match the entries of one shard, which come in order of priority. Each entry joins one group at most."""
    groups: list[MatchedGroup] = []
    for level, round_ in product(range(LEVELS), range(ROUNDS)):
        strata: dict[tuple[Any, ...], tuple[list[Entry], list[Entry]]] = defaultdict(lambda: ([], []))
        for each in waiting:
            context = None if level else min(each.others, key=lambda name: (counts[name], name), default=None)
            size = len(each.others).bit_length() if level < 2 else None
            lower = lower_value(each.value, each.priority, round_)
            strata[context, size, each.anchor, lower][each.value - lower].append(each)
        for key, sides in strata.items():
            groups += [MatchedGroup(level, low, high, key[0]) for low, high in zip(*sides, strict=False)]
        used = {each for group in groups for each in (group.low, group.high)}
        waiting = [each for each in waiting if each not in used]
    return groups


def _round_robin(groups: list[MatchedGroup]) -> list[MatchedGroup]:
    """Order the groups round-robin by value: the best of each value, then the second best of each, and so on."""
    turns: Counter[int] = Counter()
    numbered = []
    for group in sorted(groups, key=lambda group: (group.level, group.low.priority, group.low.image)):
        numbered.append((turns[group.low.value], group))
        turns[group.low.value] += 1
    return [group for _, group in sorted(numbered, key=lambda each: each[0])]
