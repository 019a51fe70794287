"""The `balanced` strategy on arrays. `rules/balanced.py` explains the method and its terms.

The kernels run in this order:

1. `count_candidates` counts the images and their objects.
2. `sample_candidates` feeds the pair counting of `kernels/pairs.py`, and `sum_clue_strengths` turns the result into the
   strength of each clue.
3. `route_images` assigns the images to shards, and the rows are repartitioned by `shard`.
4. `match_shards` matches all the objects of a shard at once, as `rules.balanced.match_pairs` does one by one.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.batches import Batches, batch_of
from pope_spark.arrays.ragged import Array, Ragged, list_of, run_starts
from pope_spark.execution import counter_names
from pope_spark.execution.counters import COUNTER_SCHEMA, TaskCounters
from pope_spark.kernels.hashes import U64, draws, mix, unsigned
from pope_spark.kernels.image_selection import Selection, candidates
from pope_spark.kernels.labels import Images
from pope_spark.kernels.name_index import NameIndex
from pope_spark.rules.balanced import LEVELS, sharing_probability
from pope_spark.rules.draws import Purpose

_IDS = list_of(pa.int32())
_MAX_CLUES = max(LEVELS)
#: An image as a candidate in one shard. `size` is its number of objects, and `clues` the strongest of them. `asked`
#: holds the objects for which it may be the "yes". In the row with `is_no` it may also be a "no": for its `listed`
#: objects if negatives are verified, and otherwise for all objects but those.
SHARD_CANDIDATES = pa.schema(
    {"shard": pa.int64(), "image": pa.string(), "hash": pa.int64(), "size": pa.int32(), "is_no": pa.bool_()}
    | dict.fromkeys(("clues", "asked", "listed"), _IDS)
)
#: A matched pair, as in `rules.balanced.Pair`. `yes` and `no` are image ids.
MATCHES = pa.schema(
    {"object": pa.int32(), "level": pa.int32(), "priority": pa.int64()}
    | {"yes": pa.string(), "no": pa.string(), "context": pa.int32()}
)


@dataclass(frozen=True)
class Matcher:
    """What every task needs to route and match images. The arrays are indexed by object id."""

    seed: int
    verified: bool
    shards: int
    #: The hash of the object's name.
    name_hashes: Array
    #: The object's rank as a clue. The strongest has the rank 0.
    clue_ranks: Array
    #: The number of shards over which the images with this object as their context are spread.
    parts: Array
    #: The highest priority that is tried as a "yes", or -1 if the object is not in the vocabulary.
    thresholds: Array

    def priorities(self, image_hashes: Array, asked: Ragged) -> Array:
        """Return the priority of each image as a "yes" for each of its `asked` objects, as one flat array."""
        random_keys = draws(self.seed, image_hashes, Purpose.BALANCED_YES)
        return (mix(random_keys[asked.rows] ^ self.name_hashes[asked.values]) >> U64(1)).view(np.int64)


def count_candidates(batches: Batches, name_index: NameIndex, selection: Selection) -> Iterator[pa.RecordBatch]:
    """Read staged rows, and count the candidate images (`IMAGES`) and their objects (`PRESENT`)."""
    counters = TaskCounters()
    for images in candidates(batches, name_index, selection):
        counters.add(counter_names.IMAGES, len(images))
        counters.add_ids(counter_names.PRESENT, images.present.values, name_index.kept)
    yield from counters.batches(COUNTER_SCHEMA)


def sample_candidates(batches: Batches, name_index: NameIndex, selection: Selection, stride: int) -> Iterator[Images]:
    """Read staged rows, and yield a seeded sample of one in `stride` of the candidate images."""

    def sampled(batch: pa.RecordBatch) -> pa.RecordBatch:
        return batch.filter(draws(selection.seed, unsigned(batch["hash"]), Purpose.BALANCED_CLUES) % U64(stride) == 0)

    return candidates(map(sampled, batches), name_index, selection)


def sum_clue_strengths(chunks: Batches, counts: Array, rarities: Array) -> Iterator[pa.RecordBatch]:
    """Read the sample's ranked `pairs.CHUNKS`, and count `CLUE_STRENGTHS` as `rules.balanced.clue_strengths` does.

    `counts` has each object's number of images, scaled down to the sample, and `rarities` its `rules.balanced.rarity`.
    """
    strengths = np.zeros(len(counts), np.int64)
    for batch in chunks:
        anchors, others = batch["anchor"].to_numpy(), Ragged.from_arrow(batch["objects"])
        shared = sharing_probability(batch["counts"].flatten().to_numpy(), np.repeat(counts[anchors], others.lengths))
        np.add.at(strengths, anchors, rarities[anchors] * others.sums(rarities[others.values] * shared))
    counters = TaskCounters()
    counters.add_by_id(counter_names.CLUE_STRENGTHS, strengths)
    yield from counters.batches(COUNTER_SCHEMA)


def route_images(
    batches: Batches, name_index: NameIndex, selection: Selection, matcher: Matcher
) -> Iterator[pa.RecordBatch]:
    """Read staged rows, and yield `SHARD_CANDIDATES` rows, which place each candidate image in one or two shards.

    The shard depends on the image's context. That is its best clue, except when the best clue is itself asked about:
    then it is the second best, and the image needs a second row.
    """
    by_strength = np.argsort(matcher.clue_ranks)
    for images in candidates(batches, name_index, selection):
        ranks = images.present.renumbered(matcher.clue_ranks, name_index.kept)
        clues = Ragged(ranks.offsets, by_strength[ranks.values]).where(ranks.positions <= _MAX_CLUES)
        best_clues = _padded(clues)
        asked = images.askable
        asked = asked.where(matcher.priorities(images.hashes, asked) <= matcher.thresholds[asked.values])
        is_best = asked.values == best_clues[asked.rows, 0]
        for is_no, contexts in ((True, best_clues[:, 0]), (False, best_clues[:, 1])):
            # The "no" row takes every question but the one about the best clue, which goes to the second row.
            asked_here = asked.where(is_best != is_no)
            may_be_no = np.full(len(images), is_no) & (matcher.verified | ~images.is_blank)
            columns = {
                "shard": _shards(images.hashes, contexts, matcher),
                "image": images.ids,
                "hash": images.staged["hash"],
                "size": images.present.lengths,
                "is_no": may_be_no,
                "clues": clues.to_arrow(pa.int32()),
                "asked": asked_here.to_arrow(pa.int32()),
            }
            if is_no:
                columns["listed"] = (images.absent if matcher.verified else images.barred).to_arrow(pa.int32())
            yield batch_of(SHARD_CANDIDATES, columns).filter((asked_here.lengths > 0) | may_be_no)


def match_shards(batches: Batches, matcher: Matcher) -> Iterator[pa.RecordBatch]:
    """Read `SHARD_CANDIDATES` rows, and yield `MATCHES`. A task holds all the rows of its shards in memory."""
    if held := list(filter(len, batches)):
        roles = pa.Table.from_batches(held)
        for shard in pc.unique(roles["shard"]):
            yield from _match_shard(roles.filter(pc.equal(roles["shard"], shard)), matcher).to_batches()


def _match_shard(shard: pa.Table, matcher: Matcher) -> pa.Table:
    # The sorts below are stable, so this breaks every tie by image id.
    roles = shard.take(pc.sort_indices(shard["image"])).combine_chunks().to_batches()[0]
    hashes, sizes = unsigned(roles["hash"]), roles["size"].to_numpy()
    best_clues = _padded(Ragged.from_arrow(roles["clues"]))

    asked = Ragged.from_arrow(roles["asked"])
    priorities = matcher.priorities(hashes, asked)
    in_order = np.argsort(priorities, kind="stable")
    yes_rows, objects, priorities = asked.rows[in_order], asked.values[in_order].astype(np.int64), priorities[in_order]
    # A scene is an image's best clues without the asked object. Each image has few variants of it, stacked in blocks:
    # one without each of its best clues, one for a "yes" about any other object, and a last one for it as a "no".
    is_asked = best_clues[yes_rows, :_MAX_CLUES] == objects[:, None]
    variants = np.where(is_asked.any(axis=1), is_asked.argmax(axis=1), _MAX_CLUES)
    scenes = np.concatenate(
        [np.delete(best_clues, variant, axis=1) for variant in (*range(_MAX_CLUES + 1), _MAX_CLUES)]
    )
    scene_sizes = np.concatenate([np.tile(np.maximum(sizes - 1, 0), _MAX_CLUES + 1), sizes])
    size_classes = np.frexp(scene_sizes)[1]  # the exponent is `int.bit_length`
    yes_scenes = variants * len(best_clues) + yes_rows

    no_rows = np.flatnonzero(roles["is_no"].to_numpy(zero_copy_only=False))
    no_rows = no_rows[np.argsort(draws(matcher.seed, hashes[no_rows], Purpose.BALANCED_NO), kind="stable")]
    listed = Ragged.from_arrow(roles["listed"]).take(no_rows)
    pool = _NegativePool(
        listed.rows, listed.values.astype(np.int64), len(no_rows), len(matcher.thresholds), matcher.verified
    )

    matches = []
    waiting = np.arange(len(objects))
    for level, clues in enumerate(LEVELS):
        strata = _strata(scenes[:, :clues], size_classes)
        trying = waiting[scene_sizes[yes_scenes[waiting]] > 0] if clues else waiting
        no_strata = strata[(_MAX_CLUES + 1) * len(best_clues) + no_rows]
        matched, no_indices = pool.assign(objects[trying], strata[yes_scenes[trying]], priorities[trying], no_strata)
        yes_indices = trying[matched]
        waiting = np.setdiff1d(waiting, yes_indices, assume_unique=True)
        contexts = scenes[yes_scenes[yes_indices], 0] if clues else np.full(len(yes_indices), -1)
        matches.append((yes_indices, no_rows[no_indices], np.full(len(yes_indices), level), contexts))

    yes_indices, no_indices, levels, contexts = map(np.concatenate, zip(*matches, strict=True))
    columns = {
        "object": objects[yes_indices],
        "level": levels,
        "priority": priorities[yes_indices],
        "yes": roles["image"].take(yes_rows[yes_indices]),
        "no": roles["image"].take(no_indices),
        "context": pa.array(contexts, pa.int32(), mask=contexts < 0),
    }
    return pa.Table.from_batches([batch_of(MATCHES, columns)])


class _NegativePool:
    """The images that can still be a "no", for every object at once.

    `images` and `objects` are parallel arrays. If negatives are verified, they list the (image, object) pairs that are
    available. Otherwise they list those that are not: the barred ones, and those that are already used.
    """

    def __init__(self, images: Array, objects: Array, image_count: int, object_count: int, verified: bool) -> None:
        self._images, self._objects = images, objects
        self._image_count, self._object_count, self._verified = image_count, object_count, verified

    def assign(self, objects: Array, strata: Array, priorities: Array, no_strata: Array) -> tuple[Array, Array]:
        """Give each "yes" an unused "no" image of its stratum, for as long as there are any.

        `objects`, `strata` and `priorities` describe the "yes" candidates, in order of priority. `no_strata` has the
        stratum of each "no" image. Return the indices of the matched candidates, and those of their "no" images.
        """
        # Sort the "no" images by stratum, so that each stratum is a range of places.
        order = np.argsort(no_strata, kind="stable")
        places = np.empty(self._image_count, np.int64)
        places[order] = np.arange(self._image_count)
        keys = self._objects * self._image_count + places[self._images]
        listed = Ragged.from_keys(np.sort(keys), self._object_count, self._image_count)
        per_stratum = Ragged.from_rows(no_strata, order, max(strata.max(initial=0), no_strata.max(initial=0)) + 1)

        # The "yes" candidates with one object and stratum compete for the same images.
        groups = objects * len(per_stratum) + strata
        grouped = np.argsort(groups, kind="stable")
        firsts = np.flatnonzero(run_starts(groups[grouped]))
        members = Ragged(np.append(firsts, len(grouped)), grouped)
        group_heads = grouped[firsts]
        # Number each object's free images from 0. A stratum is then a range of these numbers.
        edges = per_stratum.offsets[strata[group_heads]], per_stratum.offsets[strata[group_heads] + 1]
        low, high = (listed.count_below(objects[group_heads], edge) for edge in edges)
        if not self._verified:
            low, high = edges[0] - low, edges[1] - high
        free = (high - low)[members.rows]
        is_matched = members.positions < free
        matched, group, free = grouped[is_matched], members.rows[is_matched], free[is_matched]
        # As in the rule, a group starts at an image that its first priority selects, and wraps round.
        numbers = low[group] + (priorities[group_heads][group] % free + members.positions[is_matched]) % free
        nth_free = listed.nth if self._verified else listed.nth_missing
        taken_places = nth_free(objects[matched], numbers)

        # An image is a "no" only once for each object.
        if self._verified:
            is_left = ~np.isin(keys, objects[matched] * self._image_count + taken_places)
            self._images, self._objects = self._images[is_left], self._objects[is_left]
        else:
            self._images = np.concatenate([self._images, order[taken_places]])
            self._objects = np.concatenate([self._objects, objects[matched]])
        return matched, order[taken_places]


def _shards(image_hashes: Array, contexts: Array, matcher: Matcher) -> Array:
    """Return each image's shard, as `rules.balanced._shard` does. A context of -1 means none."""
    shards = U64(matcher.shards)
    first = np.where(contexts < 0, U64(0), matcher.name_hashes[contexts] % shards)
    parts = np.where(contexts < 0, matcher.shards, matcher.parts[contexts]).astype(U64)
    spread = draws(matcher.seed, image_hashes, Purpose.BALANCED_SHARD) % parts
    return np.asarray((first + spread) % shards).view(np.int64)


def _padded(clues: Ragged) -> Array:
    """Return the clues as a matrix with a row for each image, padded with -1."""
    top = np.full((len(clues), _MAX_CLUES + 1), -1)
    top[clues.rows, clues.positions] = clues.values
    return top


def _strata(contexts: Array, sizes: Array) -> Array:
    """Number the strata: two rows get the same small number if their contexts and their sizes are equal."""
    strata = sizes.astype(np.int64)
    for column in contexts.T:
        strata = pa.array(strata * 2**32 + column + 1).dictionary_encode().indices.to_numpy().astype(np.int64)
    return strata
