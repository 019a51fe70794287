"""The `fact` strategy on arrays. `rules/fact.py` explains the method and its terms.

`count_facts` counts each topic's facts, from which the driver plans the shards. `route_facts` assigns them to shards,
`match_facts` matches each shard, and `write_fact_questions` turns each group into four probes.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pope_spark.arrays.batches import Batches, batch_of, constant, regrouped
from pope_spark.arrays.ragged import Array, Ragged
from pope_spark.execution import counter_names
from pope_spark.execution.counters import COUNTER_SCHEMA, TaskCounters, counter_batch, with_counters
from pope_spark.kernels.facts import FactIndex, Facts, run_bounds
from pope_spark.kernels.hashes import U64, draws, mix
from pope_spark.kernels.image_selection import Selection, candidates
from pope_spark.kernels.labels import Images
from pope_spark.kernels.matched_groups import GROUP_PROBES, rank_within_group
from pope_spark.kernels.name_index import NameIndex
from pope_spark.registry import FACT
from pope_spark.rules.draws import Purpose
from pope_spark.rules.facts import FactWording

_INT, _LONG, _TEXT = pa.int32(), pa.int64(), pa.string()
_ABOUT = ("shard", "object", "anchor")
#: A fact in its shard.
ROUTED_FACTS = pa.schema(
    {"shard": _LONG, "priority": _LONG, "image": _TEXT, "is_true": pa.bool_()}
    | dict.fromkeys(("object", "anchor", "predicate"), _INT)
)
#: A matched group. Each image has the predicate of its own side, and lacks the other. `rank` is the group's number
#: among those of its shard and object.
FACT_GROUPS = with_counters(
    **dict.fromkeys(("object", "anchor", "low_predicate", "high_predicate"), _INT),
    shard=_LONG,
    rank=_LONG,
    low=_TEXT,
    high=_TEXT,
)


@dataclass(frozen=True)
class FactReader:
    """Finds the facts that the candidate images offer. A topic is `(subset * names + name) * 2 + has an anchor`."""

    name_index: NameIndex
    selection: Selection
    fact_index: FactIndex
    #: The hash of each name's key.
    name_hashes: Array
    max_true_facts: int

    def offered(self, batches: Batches, counters: TaskCounters) -> Iterator[tuple[Images, Facts, Array]]:
        """Yield the images of each batch, their facts, and the facts' topics. It counts the `DISPUTED_FACTS`."""
        for images in candidates(batches, self.name_index, self.selection):
            facts, disputed = self.fact_index.resolved(images.staged)
            counters.add(counter_names.DISPUTED_FACTS, disputed)
            same = Ragged(run_bounds(np.stack(facts[:3])), facts.is_true.astype(np.int64))
            true_facts, earlier = same.sums(same.values), np.cumsum(same.values) - same.values
            is_offered = ((true_facts > 0) & (true_facts < same.lengths))[same.rows]
            is_offered &= ~facts.is_true | (earlier - earlier[same.offsets[same.rows]] < self.max_true_facts)
            facts = Facts(*(column[is_offered] for column in facts))
            has_anchor = facts.anchors >= 0
            names = images.subsets[facts.rows] * len(self.name_hashes) + np.where(
                has_anchor, facts.anchors, facts.objects
            )
            yield images, facts, names * 2 + has_anchor


@dataclass(frozen=True)
class Shards:
    """The plan for the topics that have facts, in ascending order."""

    topics: Array
    #: How many shards each topic has. Topic i's first ones are matched, as `firsts[i]` to just before `firsts[i + 1]`.
    counts: Array
    firsts: Array
    #: The most groups of each matched shard.
    quotas: Array


def count_facts(batches: Batches, reader: FactReader, topics: int) -> Iterator[pa.RecordBatch]:
    """Read staged rows, and count each topic's offered facts as `ENTRIES`, and the `DISPUTED_FACTS`."""
    counters = TaskCounters()
    for _, _, found in reader.offered(batches, counters):
        counters.add_ids(counter_names.ENTRIES, found, topics)
    yield from counters.batches(COUNTER_SCHEMA)


def route_facts(batches: Batches, reader: FactReader, shards: Shards, seed: int) -> Iterator[pa.RecordBatch]:
    """Read staged rows, and yield a `ROUTED_FACTS` row for each fact that takes part in the matching."""
    for images, facts, topics in reader.offered(batches, TaskCounters()):
        random_keys = draws(seed, images.hashes, Purpose.MATCHED_GROUP)[facts.rows]
        priorities = (mix(random_keys ^ reader.name_hashes[topics // 2 % len(reader.name_hashes)]) >> U64(1)).view(
            np.int64
        )
        places = np.searchsorted(shards.topics, topics)
        numbers = shards.firsts[places] + priorities % shards.counts[places]
        columns = {
            "shard": numbers,
            "priority": priorities,
            "image": images.ids.take(facts.rows),
            "is_true": facts.is_true,
            "object": facts.objects,
            "anchor": facts.anchors,
            "predicate": facts.predicates,
        }
        yield batch_of(ROUTED_FACTS, columns).filter(numbers < shards.firsts[places + 1])


def match_facts(batches: Batches, quotas: Array, names: int) -> Iterator[pa.RecordBatch]:
    """Read `ROUTED_FACTS` rows, and yield `FACT_GROUPS`.

    A task must get all the facts of its shards, and holds them in memory. It counts the `MATCHED_GROUPS` of each
    `shard * names + object`.
    """
    if not (held := list(filter(len, batches))):
        return
    sorting = ("priority", "image", *_ABOUT, "is_true")
    facts = pa.Table.from_batches(held).sort_by([(name, "ascending") for name in sorting])
    images = facts["image"].combine_chunks()
    image_numbers = images.dictionary_encode().indices.to_numpy()
    about = np.stack([facts[name].to_numpy().astype(np.int64) for name in _ABOUT])
    predicates = facts["predicate"].to_numpy().astype(np.int64)

    true, false = _offers(run_bounds(np.vstack([about, image_numbers])), facts["is_true"].to_numpy())
    low, high = np.sort([predicates[true], predicates[false]], axis=0)
    strata = np.vstack([about[:, true], low, high])
    is_high = predicates[true] == high
    order = np.lexsort((is_high, *strata[::-1]))
    true, false, is_high, strata = true[order], false[order], is_high[order], strata[:, order]
    lows, highs, turns = _pair_off(true, false, is_high, run_bounds(strata))

    # The offers are in the order of their strata, which so breaks the last ties.
    order = np.lexsort((lows, image_numbers[true[lows]], facts["priority"].to_numpy()[true[lows]], turns))
    order = order[rank_within_group(strata[0, lows[order]]) < quotas[strata[0, lows[order]]]]
    shards, objects, anchors, low, high = strata[:, lows[order]]
    columns = {"shard": shards, "object": objects, "anchor": anchors, "low_predicate": low, "high_predicate": high}
    columns |= {"low": images.take(true[lows[order]]), "high": images.take(true[highs[order]])}
    yield batch_of(FACT_GROUPS, columns | {"rank": rank_within_group(shards * names + objects)})
    keys, counts = np.unique(shards * names + objects, return_counts=True)
    yield counter_batch(FACT_GROUPS, counter_names.MATCHED_GROUPS, keys, pa.repeat("", len(keys)), counts)


def _offers(bounds: Array, is_true: Array) -> tuple[Array, Array]:
    """Return the indices of each true fact with each false one of its run. In a run, the false ones come first."""
    runs = Ragged(bounds, ~is_true)
    true = np.flatnonzero(is_true)
    offers = Ragged.from_lengths(runs.sums(runs.values.astype(np.int64))[runs.rows[true]], np.empty(0))
    true = np.repeat(true, offers.lengths)
    return true, bounds[runs.rows[true]] + np.arange(len(true)) - np.repeat(offers.offsets[:-1], offers.lengths)


def _pair_off(true: Array, false: Array, is_high: Array, bounds: Array) -> tuple[Array, Array, Array]:
    """Pair the two sides of each stratum, the smallest first. Return each group's two offers, and its turn."""
    starts, stops = bounds[:-1], bounds[1:]
    middles = stops - Ragged(bounds, is_high).sums(is_high.astype(np.int64))
    sizes = np.minimum(middles - starts, stops - middles)
    is_free = np.ones(max(true.max(), false.max()) + 1, bool)
    groups = [np.zeros((3, 0), np.int64)]
    for start, middle, stop in np.stack([starts, middles, stops], axis=1)[
        np.argsort(sizes, kind="stable")[np.sort(sizes) > 0]
    ].tolist():
        free = start + np.flatnonzero(is_free[true[start:stop]] & is_free[false[start:stop]])
        lows = int(np.searchsorted(free, middle))
        if count := min(lows, len(free) - lows):
            group = np.stack([free[:count], free[lows : lows + count], np.arange(count)])
            is_free[true[group[:2]]] = is_free[false[group[:2]]] = False
            groups.append(group)
    low_offers, high_offers, turns = np.hstack(groups)
    return low_offers, high_offers, turns


def write_fact_questions(
    batches: Batches, names: pa.Array, predicates: list[str], wording: FactWording, keys: Array, starts: Array
) -> Iterator[pa.RecordBatch]:
    """Read `FACT_GROUPS` rows, and yield four `GROUP_PROBES` rows for each.

    `starts` has the `pair` number of the first group of each of the `keys`, which are `shard * names + object`.
    """
    claims = pa.array(predicates, pa.string())
    for batch in regrouped(batches):
        shards, objects, anchors = (batch[name].to_numpy().astype(np.int64) for name in _ABOUT)
        common_columns = {
            "strategy": constant(FACT.name, len(batch)),
            "object": names.take(objects),
            "anchor": names.take(pa.array(anchors, mask=anchors < 0)),
            "fallback": np.zeros(len(batch), bool),
            "pair": starts[np.searchsorted(keys, shards * len(names) + objects)] + batch["rank"].to_numpy(),
        }
        for asked in ("low", "high"):
            asked_predicates = batch[f"{asked}_predicate"].to_numpy()
            # Each distinct question is worded once.
            numbers = (objects * (len(names) + 1) + anchors + 1) * len(predicates) + asked_predicates
            _, firsts, places = np.unique(numbers, return_index=True, return_inverse=True)
            distinct = np.stack([objects, anchors, asked_predicates], axis=1)[firsts].tolist()
            texts = [wording.question(name, anchor, predicates[predicate]) for name, anchor, predicate in distinct]
            question = {"question": pa.array(texts, pa.string()).take(places), "claim": claims.take(asked_predicates)}
            for shown in ("low", "high"):
                label = constant("yes" if shown == asked else "no", len(batch))
                yield batch_of(GROUP_PROBES, {"image": batch[shown], "label": label, **common_columns, **question})
