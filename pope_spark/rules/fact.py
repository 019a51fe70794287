"""The `fact` strategy: two images in which two facts about the same objects have opposite answers.

In one image the person rides the horse and does not feed it, and in the other the reverse. Both facts are asked about
both images, so neither the question nor the image gives the answer away.

The facts with one anchor, or the attributes of one object, are a *topic*. Each image offers every true fact with every
false one about the same objects. The offers of the same two facts are a *stratum*, whose two sides are paired off in
order of a seeded *priority*. The smallest strata go first, so that rare predicates are asked before the facts that they
need are used up. `kernels/fact.py` does the same on arrays.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby, product
from typing import NamedTuple

from pope_spark.registry import FACT
from pope_spark.rules.draws import Purpose, draw, mix, text_hash
from pope_spark.rules.facts import Fact
from pope_spark.rules.labels import Image
from pope_spark.rules.matched_groups import quota
from pope_spark.rules.names import name_key
from pope_spark.rules.probes import Probe, SamplingContext

#: A topic's facts are matched in shards of about this size, so that no task grows with the data.
SHARD_FACTS = 200_000
#: An image offers at most this many true facts about the same objects, since the offers are quadratic.
MAX_TRUE_FACTS = 16
#: So many facts take part for each group that is wanted.
_FACTS_PER_GROUP = 200


class _Offer(NamedTuple):
    priority: int
    image: str
    true: Fact
    false: Fact


def shard_counts(facts: int, wanted: int | None) -> tuple[int, int]:
    """Return how many shards a topic's facts are divided into, and how many of those are matched."""
    shards = -(-facts // SHARD_FACTS)
    return shards, shards if wanted is None else min(shards, -(-_FACTS_PER_GROUP * wanted // SHARD_FACTS))


def sample(context: SamplingContext) -> Iterator[Probe]:
    """Yield four probes for each group."""
    wanted, numbers = context.settings.pairs_per_object, Counter[str]()
    by_topic: dict[tuple[str, bool], list[_Offer]] = defaultdict(list)
    for image in context.candidates:
        for offer in _offers(image, context.settings.seed):
            by_topic[_topic(offer.true)].append(offer)
    for _, offers in sorted(by_topic.items()):
        offers.sort()
        shards, matched = shard_counts(len({(each.image, fact) for each in offers for fact in each[2:]}), wanted)
        for shard in range(matched):
            groups = _match(each for each in offers if each.priority % shards == shard)
            for group in groups[: quota(wanted, shard, matched)]:
                name, anchor, _ = group[0].true
                for shown, asked in product(group, repeat=2):
                    label, claim = "yes" if shown is asked else "no", asked.true.predicate
                    yield Probe(
                        shown.image, FACT.name, None, name, label, anchor or None, False, numbers[name], None, claim
                    )
                numbers[name] += 1


def _topic(fact: Fact) -> tuple[str, bool]:
    return name_key(fact.anchor or fact.object), bool(fact.anchor)


def _keys(fact: Fact) -> list[str]:
    return list(map(name_key, fact))


def _offers(image: Image, seed: int) -> Iterator[_Offer]:
    for _, same in groupby(sorted(image.facts, key=_keys), lambda fact: fact[:2]):
        facts = list(same)
        priority = mix(draw(seed, image.id, Purpose.MATCHED_GROUP) ^ text_hash(_topic(facts[0])[0])) >> 1
        true, false = ([fact for fact in facts if image.facts[fact] == side] for side in (True, False))
        yield from (_Offer(priority, image.id, *both) for both in product(true[:MAX_TRUE_FACTS], false))


def _match(offers: Iterable[_Offer]) -> list[tuple[_Offer, _Offer]]:
    """Match the offers of one shard, which come in order of priority. The groups take turns by stratum."""
    strata: dict[tuple[str, ...], tuple[list[_Offer], list[_Offer]]] = defaultdict(lambda: ([], []))
    for offer in offers:
        true, false = _keys(offer.true), _keys(offer.false)
        strata[(*min(true, false), max(true, false)[2])][true > false].append(offer)
    used: set[tuple[str, Fact]] = set()
    numbered = []
    for key in sorted(strata, key=lambda key: (min(map(len, strata[key])), key)):
        free = [[each for each in side if used.isdisjoint(product([each.image], each[2:]))] for side in strata[key]]
        for turn, group in enumerate(zip(*free, strict=False)):
            used.update((each.image, fact) for each in group for fact in each[2:])
            numbered.append((turn, group[0].priority, group[0].image, key, group))
    return [each[-1] for each in sorted(numbered)]
