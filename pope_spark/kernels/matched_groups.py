"""The matching of `count` and `position` on arrays. `rules/matched_groups.py` explains the method and its terms.

The kernels run in this order:

1. `count_objects_and_entries` counts the entries, from which the driver plans the shards.
2. `route_entries` assigns the entries to shards, and the rows are repartitioned by `shard`.
3. `match_entries` matches the entries of each shard.
4. `write_group_questions` turns each matched group into four probes.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pope_spark.arrays.batches import Batches, batch_of, constant, regrouped
from pope_spark.arrays.ragged import Array, Ragged, run_starts
from pope_spark.execution import counter_names
from pope_spark.execution.counters import COUNTER_SCHEMA, TaskCounters, with_counters
from pope_spark.kernels.hashes import U64, draws, mix
from pope_spark.kernels.image_selection import Selection, candidates
from pope_spark.kernels.labels import Images
from pope_spark.kernels.name_index import NameIndex
from pope_spark.rules.claims import ClaimWording
from pope_spark.rules.draws import Purpose
from pope_spark.rules.matched_groups import LEVELS, ROUNDS, VALUES, lower_value, quota

_INT, _LONG, _TEXT = pa.int32(), pa.int64(), pa.string()
#: An entry in its shard. `size` is the size class of the image's other objects, and `context` the rarest of them.
#: Here and in `MATCHED_GROUPS`, an `anchor` or a `context` of -1 means none.
ENTRIES = pa.schema(
    {"shard": _LONG, "priority": _LONG, "image": _TEXT}
    | dict.fromkeys(("object", "anchor", "value", "size", "context"), _INT)
)
#: A matched group. The image `low` has the value `value`, and the image `high` has the next. `rank` is the group's
#: number within its shard.
MATCHED_GROUPS = with_counters(
    **dict.fromkeys(("object", "anchor", "value", "context"), _INT),
    shard=_LONG,
    rank=_LONG,
    low=_TEXT,
    high=_TEXT,
    fallback=pa.bool_(),
)
#: A probe of `count` or `position`.
GROUP_PROBES = pa.schema(
    dict.fromkeys(("image", "strategy", "object", "label", "question", "anchor", "context", "claim"), _TEXT)
    | {"fallback": pa.bool_(), "pair": _LONG}
)


class Entries(NamedTuple):
    """The entries of a batch of images, as parallel arrays. `rows` indexes the batch, and an anchor of -1 is none."""

    rows: Array
    objects: Array
    values: Array
    anchors: Array
    axes: Array


#: Returns one strategy's entries: `count_entries` or `position_entries`, with its other arguments bound.
EntryFinder = Callable[[Images, NameIndex], Entries]


@dataclass(frozen=True)
class Router:
    """What every task needs to assign entries to shards."""

    seed: int
    #: The hash of each object's name.
    name_hashes: Array
    #: Each object's rank by frequency. The rarest has the rank 0.
    rarity_ranks: Array
    #: Object i has the shards from `first_shards[i]` to just before `first_shards[i + 1]`.
    first_shards: Array
    #: Each `object * VALUES + value` that has too many entries, and the highest priority that is tried for it.
    crowded: Array
    thresholds: Array


def count_objects_and_entries(
    batches: Batches, name_index: NameIndex, selection: Selection, find: EntryFinder
) -> Iterator[pa.RecordBatch]:
    """Read staged rows, and count the candidate images' objects (`PRESENT`) and entries (`ENTRIES`)."""
    counters = TaskCounters()
    for images in candidates(batches, name_index, selection):
        entries = find(images, name_index)
        counters.add_ids(counter_names.PRESENT, images.present.values, name_index.kept)
        counters.add_ids(counter_names.ENTRIES, entries.objects * VALUES + entries.values, name_index.kept * VALUES)
    yield from counters.batches(COUNTER_SCHEMA)


def route_entries(
    batches: Batches, name_index: NameIndex, selection: Selection, find: EntryFinder, router: Router
) -> Iterator[pa.RecordBatch]:
    """Read staged rows, and yield an `ENTRIES` row for each entry that takes part in the matching."""
    by_rarity = np.argsort(router.rarity_ranks)
    name_hashes = np.append(router.name_hashes, U64(0))  # the anchor -1 selects this 0
    entry_thresholds = np.full(name_index.kept * VALUES, 2**63 - 1)
    entry_thresholds[router.crowded] = router.thresholds
    for images in candidates(batches, name_index, selection):
        found = find(images, name_index)
        topics = name_hashes[found.objects] ^ mix(name_hashes[found.anchors] + found.axes.astype(U64))
        random_keys = draws(router.seed, images.hashes, Purpose.MATCHED_GROUP)[found.rows]
        priorities = (mix(random_keys ^ topics) >> U64(1)).view(np.int64)
        tried = np.flatnonzero(priorities <= entry_thresholds[found.objects * VALUES + found.values])
        rows, objects, values, anchors, _ = (column[tried] for column in found)
        priorities = priorities[tried]

        ranks = images.present.take(rows).renumbered(router.rarity_ranks, name_index.kept)
        scenes = Ragged(ranks.offsets, by_rarity[ranks.values])
        others = scenes.where((scenes.values != objects[scenes.rows]) & (scenes.values != anchors[scenes.rows]))
        first, shards = router.first_shards[objects], np.diff(router.first_shards)[objects]
        columns = {
            "shard": first + (priorities >> 1) % shards,
            "priority": priorities,
            "image": images.ids.take(rows),
            "object": objects,
            "anchor": anchors,
            "value": values,
            "size": np.frexp(others.lengths)[1],  # the exponent is `int.bit_length`
            "context": np.where(others.lengths > 0, np.append(others.values, -1)[others.offsets[:-1]], -1),
        }
        yield batch_of(ENTRIES, columns)


def match_entries(batches: Batches, first_shards: Array, wanted: int | None) -> Iterator[pa.RecordBatch]:
    """Read `ENTRIES` rows, and yield `MATCHED_GROUPS`: at most `wanted` for each object, or all if that is None.

    A task must get all the entries of its shards, and holds them in memory. It counts the groups of each shard
    (`MATCHED_GROUPS`) and the `FALLBACKS`.
    """
    if not (held := list(filter(len, batches))):
        return
    entries = pa.Table.from_batches(held).sort_by([("priority", "ascending"), ("image", "ascending")])
    shards, priorities, objects, anchors, values, sizes, contexts = (
        entries[name].to_numpy().astype(np.int64) for name in ENTRIES.names if name != "image"
    )
    by_anchor = _number_pairs(shards, anchors)
    by_size = _number_pairs(by_anchor, sizes)
    by_context = _number_pairs(by_size, contexts)
    strata = [by_context, by_size, by_anchor]  # one for each level

    matches, waiting = [], np.arange(len(entries))
    for level, round_ in product(range(LEVELS), range(ROUNDS)):
        lower = lower_value(values[waiting], priorities[waiting], round_)
        lows, highs = _zip_low_and_high(strata[level][waiting] * VALUES + lower, values[waiting] > lower)
        matches.append((waiting[lows], waiting[highs], np.full(len(lows), level)))
        waiting = np.delete(waiting, np.concatenate([lows, highs]))
    lows, highs, levels = map(np.concatenate, zip(*matches, strict=True))

    # Order each shard's groups round-robin by value, best first, and keep the shard's quota.
    order = np.lexsort((lows, levels))
    order = order[np.argsort(rank_within_group((shards * VALUES + values)[lows[order]]), kind="stable")]
    ranks = rank_within_group(shards[lows[order]])
    first, shard_counts = first_shards[objects[lows[order]]], np.diff(first_shards)[objects[lows[order]]]
    is_wanted = ranks < quota(wanted, shards[lows[order]] - first, shard_counts)
    lows, highs, levels = (each[order[is_wanted]] for each in (lows, highs, levels))

    images = entries["image"].combine_chunks()
    numbers = {"shard": shards, "object": objects, "anchor": anchors, "value": values}
    columns = {
        "rank": ranks[is_wanted],
        "low": images.take(lows),
        "high": images.take(highs),
        "context": np.where(levels == 0, contexts[lows], -1),
        "fallback": levels > 0,
    }
    yield batch_of(MATCHED_GROUPS, columns | {name: column[lows] for name, column in numbers.items()})
    counters = TaskCounters()
    counters.add_ids(counter_names.MATCHED_GROUPS, shards[lows], first_shards[-1])
    counters.add(counter_names.FALLBACKS, np.count_nonzero(levels))
    yield from counters.batches(MATCHED_GROUPS)


def write_group_questions(
    batches: Batches, strategy: str, names: pa.Array, claims: Mapping[int, str], wording: ClaimWording, starts: Array
) -> Iterator[pa.RecordBatch]:
    """Read `MATCHED_GROUPS` rows, and yield four `GROUP_PROBES` rows for each.

    `names` is indexed by object id, and `claims` maps a value to its text. `starts` has the `pair` number of the first
    group of each shard.
    """
    claim_texts = pa.array([claims.get(value, "") for value in range(VALUES)])
    for batch in regrouped(batches):
        objects, anchors, values, contexts = (
            batch[name].to_numpy().astype(np.int64) for name in ("object", "anchor", "value", "context")
        )
        common_columns = {
            "strategy": constant(strategy, len(batch)),
            "object": names.take(objects),
            "anchor": names.take(pa.array(anchors, mask=anchors < 0)),
            "context": names.take(pa.array(contexts, mask=contexts < 0)),
            "fallback": batch["fallback"],
            "pair": starts[batch["shard"].to_numpy()] + batch["rank"].to_numpy(),
        }
        # Each distinct question is worded once.
        topics = _number_pairs(objects * VALUES + values, anchors)
        distinct = np.stack([objects, anchors, values], axis=1)[np.unique(topics, return_index=True)[1]].tolist()
        for asked in range(2):
            texts = pa.array([wording.question(name, anchor, value + asked) for name, anchor, value in distinct])
            question = {"question": texts.take(topics), "claim": claim_texts.take(values + asked)}
            for shown, side in enumerate(("low", "high")):
                label = constant("yes" if shown == asked else "no", len(batch))
                yield batch_of(GROUP_PROBES, {"image": batch[side], "label": label, **common_columns, **question})


def _number_pairs(first: Array, second: Array) -> Array:
    """Number the distinct (first, second) pairs from 0, and return the number of each pair."""
    return np.asarray(pa.array(first * 2**32 + second + 1).dictionary_encode().indices.to_numpy(), np.int64)


def rank_within_group(groups: Array) -> Array:
    """Return for each item how many earlier items belong to the same group."""
    order = np.argsort(groups, kind="stable")
    turns = np.empty(len(groups), np.int64)
    turns[order] = Ragged(np.append(np.flatnonzero(run_starts(groups[order])), len(groups)), order).positions
    return turns


def _zip_low_and_high(groups: Array, is_high: Array) -> tuple[Array, Array]:
    """Pair the n-th low entry of each group with its n-th high one, and return the indices of the lows and highs."""
    keys = 2 * groups + is_high
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(run_starts(keys[order]))
    runs, keys = Ragged(np.append(starts, len(keys)), order), keys[order[starts]]
    lows = np.flatnonzero((keys[:-1] & 1 == 0) & (keys[1:] == keys[:-1] + 1))
    lengths = np.minimum(runs.lengths[lows], runs.lengths[lows + 1])
    both = Ragged.from_lengths(lengths, np.empty(lengths.sum()))
    return runs.nth(lows[both.rows], both.positions), runs.nth(lows[both.rows] + 1, both.positions)
