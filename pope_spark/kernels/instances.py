"""Finds the objects that can be counted with certainty, as `rules/instances.py` does, for a batch of images."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.ragged import Array, Ragged, is_among, run_starts, sorted_unique
from pope_spark.kernels.boxes import CROWD, sides_of
from pope_spark.kernels.label_codes import ABSENT, FIT, STATE_BITS, UNFIT, UNKNOWN
from pope_spark.kernels.labels import Images, corrections_in, corrections_of, look_up_codes, objects_of, relatives
from pope_spark.kernels.matched_groups import Entries
from pope_spark.kernels.name_index import NameIndex
from pope_spark.registry import BOXES
from pope_spark.rules.instances import is_large, may_be_duplicates


class CountableObjects(NamedTuple):
    """Parallel arrays with an item for each image and countable object, sorted by row and then by object id."""

    rows: Array
    objects: Array
    #: The object's number of instances.
    counts: Array
    #: One of the object's packed boxes.
    boxes: Array


def staged_instances(staged: pa.RecordBatch, name_index: NameIndex) -> tuple[Ragged, Array]:
    """Return the object ids of each image's instances, and their packed boxes as a parallel flat array."""
    staged_values = Ragged.from_arrow(staged[BOXES])
    entries = pc.index_in(pa.array(staged_values.values[::2], pa.int64()), name_index.codes).to_numpy()
    objects = objects_of(Ragged(staged_values.offsets // 2, entries), name_index.subset_numbers(staged), name_index)
    return objects, staged_values.values[1::2]


def listed_objects(images: Images, name_index: NameIndex, *states: int) -> Ragged:
    """Return each image's objects that the annotations give one of these states, before any correction or trimming."""
    entries = look_up_codes(images.staged, name_index)
    has_state = np.isin(name_index.codes.to_numpy() & STATE_BITS, states)[entries.values]
    return objects_of(entries, images.subsets, name_index).where(has_state)


def doubted_objects(images: Images, seen: Ragged, name_index: NameIndex) -> Ragged:
    """Return each image's objects that may have further instances, as `rules.labels.with_boxes` finds them."""
    if name_index.is_plain:
        return seen.where(np.zeros(len(seen.values), bool))
    corrected, states = corrections_in(images.staged, images.subsets, name_index)
    changed = corrected.keys[states != np.where(is_among(corrected.keys, sorted_unique(seen.keys)), FIT, ABSENT)]
    unknown = listed_objects(images, name_index, UNKNOWN).keys
    doubted = [changed, unknown, relatives(np.concatenate([seen.keys, unknown]), name_index.doubts)]
    return Ragged.from_keys(sorted_unique(np.concatenate(doubted)), len(images), name_index.size)


def without_refuted(entries: Entries, images: Images, name_index: NameIndex) -> Entries:
    """Leave out the entries that a correction of a claim contradicts."""
    rows, places = corrections_of(images.staged, name_index)
    refuted = set()
    for row, place in zip(rows.tolist(), places.tolist(), strict=True):
        for name, anchor, value in name_index.refuted[place]:
            ids = name_index.in_subsets(images.subsets, np.array([row, row]), np.array([name, anchor])).tolist()
            refuted.add((row, ids[0], -1 if anchor < 0 else ids[1], value))
    if not refuted:
        return entries
    is_kept = np.ones(len(entries.rows), bool)
    columns = entries.rows, entries.objects, entries.anchors, entries.values
    for index in np.flatnonzero(np.isin(entries.rows, rows)):
        is_kept[index] = tuple(int(column[index]) for column in columns) not in refuted
    return Entries(*(column[is_kept] for column in entries))


def countable_objects(images: Images, name_index: NameIndex, most: int) -> CountableObjects:
    """Return the objects that `rules.instances.countable_boxes` accepts, if they have at most `most` instances."""
    # A set of (image, object) pairs is held as a sorted array of `row * size + object`.
    objects, boxes = staged_instances(images.staged, name_index)
    left, top, right, bottom = sides_of(boxes)
    keys, with_instances = objects.keys, sorted_unique(objects.keys)
    listed = listed_objects(images, name_index, FIT, UNFIT)
    seen, doubted = listed.keys, doubted_objects(images, listed, name_index).keys
    is_doubtful = (boxes >= CROWD) | ~is_large(right - left, bottom - top)
    doubtful = np.concatenate([keys[is_doubtful], seen[~is_among(seen, with_instances)], doubted])
    below = relatives(np.concatenate([with_instances, doubted]), name_index.descendants)
    doubtful = sorted_unique(np.concatenate([doubtful, relatives(doubtful, name_index.ancestors), below]))
    if len(name_index.ancestors.values):  # a puppy's box is also a dog's
        above = name_index.ancestors.take(objects.values)
        keys = np.concatenate([keys, objects.rows[above.rows] * name_index.size + above.values])
        boxes = np.concatenate([boxes, boxes[above.rows]])

    order = np.argsort(keys)
    keys, boxes = keys[order], boxes[order]
    starts = np.flatnonzero(run_starts(keys))
    groups, keys = Ragged(np.append(starts, len(keys)), boxes), keys[starts]
    askable = images.askable.rows * name_index.size + images.askable.values
    chosen = np.flatnonzero((groups.lengths <= most) & is_among(keys, askable) & ~is_among(keys, doubtful))
    chosen = chosen[~_has_duplicates(groups.take(chosen))]
    rows, ids = np.divmod(keys[chosen], name_index.size)
    return CountableObjects(rows, ids, groups.lengths[chosen], groups.nth(chosen, 0))


def _has_duplicates(boxes: Ragged) -> Array:
    """Return for each row of packed boxes whether two of them may mark the same instance."""
    firsts, seconds = boxes.pairs()
    one, other = sides_of(boxes.values[firsts]), sides_of(boxes.values[seconds])
    width, height = (
        (np.minimum(one[axis + 2], other[axis + 2]) - np.maximum(one[axis], other[axis])).clip(0) for axis in range(2)
    )
    areas = ((right - left) * (bottom - top) for left, top, right, bottom in (one, other))
    duplicates = firsts[may_be_duplicates(width * height, *areas)]
    return np.bincount(boxes.rows[duplicates], minlength=len(boxes)) > 0
