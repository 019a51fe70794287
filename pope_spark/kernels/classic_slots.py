"""The picks of `rules/classic.py` for a batch of images. Each step fills one slot for all the images at once.

`slot_counts` is always each image's number of slots. Picks are matrices of object ids, with a row for each image and a
column for each slot, and -1 where an image has fewer slots.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pope_spark.arrays.ragged import Array, Ragged
from pope_spark.kernels.hashes import U64, draws
from pope_spark.kernels.labels import Images
from pope_spark.rules.draws import Purpose


@dataclass(frozen=True)
class Order:
    """The objects that can be negatives, in the order in which a strategy goes through them."""

    objects: Array
    #: Each object's place in `objects`, or -1.
    places: Array
    #: Subset i has the places from `starts[i]` to just before `starts[i + 1]`.
    starts: Array

    @classmethod
    def of(cls, objects: Array, subsets: Array, subset_count: int) -> Order:
        """Build the order from object ids that are sorted by subset. `subsets` has the subset of every object."""
        places = np.full(len(subsets), -1)
        places[objects] = np.arange(len(objects))
        return cls(objects, places, np.searchsorted(subsets[objects], np.arange(subset_count + 1)))


class EligibleNegatives:
    """Each image's possible negatives in a given order, as in `rules.classic.possible_negatives`.

    Verified negatives are few, and are listed. Otherwise nearly every object is possible, so the barred ones are listed
    instead. `counts` has each image's number of possible negatives.
    """

    def __init__(self, images: Images, order: Order, verified: bool) -> None:
        self._order = order
        self._verified = verified
        listed = images.absent if verified else images.barred
        unchanged = np.array_equal(order.places, np.arange(listed.width))
        self._listed = listed if unchanged else listed.renumbered(order.places, len(order.objects))
        self._starts = order.starts[images.subsets]
        self.counts = self._listed.lengths if verified else np.diff(order.starts)[images.subsets] - self._listed.lengths

    def nth(self, rows: Array, n: Array | int) -> Array:
        """Return the n-th possible negative, counting from 0, of each of these images."""
        places = self._listed.nth(rows, n) if self._verified else self._listed.nth_missing(rows, n + self._starts[rows])
        return np.asarray(self._order.objects[places])


@dataclass(frozen=True)
class Rankings:
    """The top of each of several co-occurrence rankings, as rows of object ids with the best first."""

    tops: Ragged
    #: For each ranking, whether it goes on beyond its top.
    is_truncated: Array

    def places(self, rankings: Array, objects: Array) -> Array:
        """Return for each i the place of `objects[i]` in the top of ranking `rankings[i]`, or -1."""
        keys, places = self._index
        queries = rankings * self.tops.width + objects
        found = np.searchsorted(keys, queries)
        return np.where(keys[found] == queries, places[found], -1)

    @cached_property
    def _index(self) -> tuple[Array, Array]:
        order = np.argsort(self.tops.keys)
        return np.append(self.tops.keys[order], 2**63 - 1), np.append(self.tops.positions[order], -1)


def pick_positives(images: Images, slot_counts: Array, seed: int, first: bool) -> Array:
    """Return each slot's anchor: a seeded sample of the askable objects, or with `first` the first listed."""
    picks = _no_picks(slot_counts)
    indices = _draw_distinct(images, slot_counts, images.askable.lengths, seed, Purpose.POSITIVE)
    for slot, rows in _slots(slot_counts):
        picks[rows, slot] = images.listed.nth(rows, slot) if first else images.askable.nth(rows, next(indices))
    return picks


def pick_random(images: Images, slot_counts: Array, by_name: EligibleNegatives, seed: int) -> Array:
    """Return the `random` negatives: a seeded sample without replacement."""
    picks = _no_picks(slot_counts)
    indices = _draw_distinct(images, slot_counts, by_name.counts, seed, Purpose.RANDOM_NEGATIVE)
    for slot, rows in _slots(slot_counts):
        picks[rows, slot] = by_name.nth(rows, next(indices))
    return picks


def pick_popular(slot_counts: Array, by_frequency: EligibleNegatives) -> Array:
    """Return the `popular` negatives: slot n gets the image's n-th most frequent possible negative."""
    picks = _no_picks(slot_counts)
    for slot, rows in _slots(slot_counts):
        picks[rows, slot] = by_frequency.nth(rows, slot)
    return picks


def pick_adversarial(
    images: Images, slot_counts: Array, popular: Array, rankings: Rankings, ranking_ids: Array, verified: bool
) -> tuple[Array, Array, Array]:
    """Return the `adversarial` negatives, a mask of the fallbacks, and a mask of the pending images.

    An image is pending if the top of a cut ranking held no negative for it. Its picks must then be discarded. `popular`
    is the result of `pick_popular`, and `ranking_ids` has the index in `rankings` for each image and slot.
    """
    picks = _no_picks(slot_counts)
    fallback = np.zeros(picks.shape, bool)
    ran_out = np.zeros(len(images), bool)
    best_partner = _best_absent if verified else _first_unbarred
    for slot, rows in _slots(slot_counts):
        picks[rows, slot] = best_partner(images, rows, rankings, ranking_ids[rows, slot], picks[rows, :slot])
        unfilled = rows[picks[rows, slot] < 0]
        ran_out[unfilled] |= rankings.is_truncated[ranking_ids[unfilled, slot]]
        fallback[unfilled, slot] = True
        # At most `slot` of the popular picks are taken, so one of the first `slot + 1` is free.
        choices = popular[unfilled, : slot + 1]
        is_free = ~_is_taken(choices, picks[unfilled, :slot])
        picks[unfilled, slot] = choices[np.arange(len(unfilled)), is_free.argmax(axis=1)]
    return picks, fallback, ran_out


def _first_unbarred(images: Images, rows: Array, rankings: Rankings, ranking_ids: Array, taken: Array) -> Array:
    """Return the best object in each image's ranking that is neither barred nor taken, or -1.

    It tries the first object of every ranking, then the second for the images that still have none, and so on.
    """
    best = np.full(len(rows), -1)
    cursors, ends = rankings.tops.offsets[ranking_ids], rankings.tops.offsets[ranking_ids + 1]
    searching = np.flatnonzero(cursors < ends)
    cursors = cursors[searching]
    while len(searching):
        candidates = rankings.tops.values[cursors]
        is_rejected = images.barred.contains(rows[searching], candidates)
        for earlier in taken.T:
            is_rejected |= earlier[searching] == candidates
        best[searching] = np.where(is_rejected, -1, candidates)
        continuing = np.flatnonzero(is_rejected & (cursors + 1 < ends[searching]))
        searching, cursors = searching[continuing], cursors[continuing] + 1
    return best


def _best_absent(images: Images, rows: Array, rankings: Rankings, ranking_ids: Array, taken: Array) -> Array:
    """Return each image's best-ranked verified absence that is not taken, or -1.

    Absences are few and can be at any rank, so each is looked up in the ranking.
    """
    absent = images.absent.take(rows)
    places = rankings.places(ranking_ids[absent.rows], absent.values)
    usable = (places >= 0) & ~_is_taken(absent.values[:, None], taken[absent.rows])[:, 0]
    scored = Ragged(absent.offsets, places * absent.width + absent.values).where(usable)
    best = np.full(len(rows), -1)
    if len(nonempty := np.flatnonzero(scored.lengths)):
        best[nonempty] = np.minimum.reduceat(scored.values, scored.offsets[nonempty]) % absent.width
    return best


def _draw_distinct(images: Images, slot_counts: Array, counts: Array, seed: int, purpose: Purpose) -> Iterator[Array]:
    """Sample without replacement: yield, for each slot, an index into each image's list of `counts` items.

    The rule removes each pick from the list before the next draw. This maps each draw back to the full list.
    """
    drawn = _no_picks(slot_counts)
    for slot, rows in _slots(slot_counts):
        index = (draws(seed, images.hashes[rows], purpose, slot) % (counts[rows] - slot).astype(U64)).astype(np.int64)
        drawn[rows, slot] = index
        for earlier in reversed(range(slot)):  # undo the removals, last first
            index += index >= drawn[rows, earlier]
        yield index


def _is_taken(candidates: Array, taken: Array) -> Array:
    is_taken = np.zeros(candidates.shape, bool)
    for column in taken.T:
        is_taken |= candidates == column[:, None]
    return is_taken


def _slots(slot_counts: Array) -> Iterator[tuple[int, Array]]:
    """Yield each slot's number with the rows of the images that have that slot."""
    for slot in range(slot_counts.max(initial=0)):
        yield slot, np.flatnonzero(slot_counts > slot)


def _no_picks(slot_counts: Array) -> Array:
    return np.full((len(slot_counts), slot_counts.max(initial=0)), -1, np.int32)
