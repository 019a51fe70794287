"""Finds the objects that can be counted with certainty, as `rules/instances.py` does, for a batch of images."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.ragged import Array, Ragged, is_among, run_starts, sorted_unique
from pope_spark.kernels.boxes import CROWD, sides_of
from pope_spark.kernels.label_codes import ABSENT, FIT, STATE_BITS
from pope_spark.kernels.labels import Images, corrections_of, look_up_codes, relatives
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
    return Ragged(staged_values.offsets // 2, name_index.objects[entries], name_index.size), staged_values.values[1::2]


def seen_objects(staged: pa.RecordBatch, name_index: NameIndex) -> Ragged:
    """Return each image's objects that the annotations call present, before any correction or trimming."""
    entries = look_up_codes(staged, name_index)
    is_seen = name_index.codes.to_numpy()[entries.values] & STATE_BITS != ABSENT
    return Ragged(entries.offsets, name_index.objects[entries.values], name_index.size).where(is_seen)


def corrected_objects(staged: pa.RecordBatch, name_index: NameIndex) -> Ragged:
    """Return each image's objects whose label `--corrections` changes, as `rules.corrections.changed_objects` does."""
    rows, places = corrections_of(staged, name_index)
    corrections = name_index.corrections.take(places)
    corrected = Ragged.from_rows(rows[corrections.rows], corrections.values >> 2, len(staged), name_index.size)
    if not len(corrected.values):
        return corrected
    is_seen = is_among(corrected.keys, sorted_unique(seen_objects(staged, name_index).keys))
    return corrected.where(corrections.values & STATE_BITS != np.where(is_seen, FIT, ABSENT))


def without_refuted(entries: Entries, images: Images, name_index: NameIndex) -> Entries:
    """Leave out the entries that a correction of a claim contradicts."""
    rows, places = corrections_of(images.staged, name_index)
    refuted = {row: name_index.refuted[place] for row, place in zip(rows.tolist(), places.tolist(), strict=True)}
    if not any(refuted.values()):
        return entries
    is_kept = np.ones(len(entries.rows), bool)
    for index in np.flatnonzero(np.isin(entries.rows, rows)):
        entry = (int(entries.objects[index]), int(entries.anchors[index]), int(entries.values[index]))
        is_kept[index] = entry not in refuted[int(entries.rows[index])]
    return Entries(*(column[is_kept] for column in entries))


def countable_objects(images: Images, name_index: NameIndex, most: int) -> CountableObjects:
    """Return the objects that `rules.instances.countable_boxes` accepts, if they have at most `most` instances."""
    # A set of (image, object) pairs is held as a sorted array of `row * size + object`.
    objects, boxes = staged_instances(images.staged, name_index)
    left, top, right, bottom = sides_of(boxes)
    keys, with_instances = objects.keys, sorted_unique(objects.keys)
    seen = seen_objects(images.staged, name_index).keys
    corrected = corrected_objects(images.staged, name_index).keys
    is_doubtful = (boxes >= CROWD) | ~is_large(right - left, bottom - top)
    doubtful = np.concatenate([keys[is_doubtful], seen[~is_among(seen, with_instances)], corrected])
    below = relatives(np.concatenate([with_instances, corrected]), name_index.descendants)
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
