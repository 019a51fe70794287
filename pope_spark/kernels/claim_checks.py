"""Checks `count` and `position` probes against the boxes, for `verify`.

It applies `rules/instances.py` to one image at a time, so that a fault in the sampling kernels cannot hide itself.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa

from pope_spark.arrays.batches import Batches, batch_of
from pope_spark.arrays.ragged import Ragged
from pope_spark.kernels.boxes import CROWD, sides_of
from pope_spark.kernels.instances import doubted_objects, listed_objects, staged_instances
from pope_spark.kernels.label_codes import FIT, UNFIT
from pope_spark.kernels.labels import read_images
from pope_spark.kernels.name_index import NameIndex
from pope_spark.rules.claims import COUNT_CLAIMS
from pope_spark.rules.instances import Box, countable_boxes
from pope_spark.rules.names import name_key

WRONG_CLAIMS = pa.schema(dict.fromkeys(("strategy", "image", "object", "anchor", "claim", "label"), pa.string()))

_HOLDS: dict[str, Callable[[Box, Box], bool]] = {
    "left of": lambda subject, anchor: subject.right < anchor.left,
    "right of": lambda subject, anchor: subject.left > anchor.right,
    "above": lambda subject, anchor: subject.bottom < anchor.top,
    "below": lambda subject, anchor: subject.top > anchor.bottom,
}


def find_wrong_claims(batches: Batches, name_index: NameIndex, objects: Mapping[str, int]) -> Iterator[pa.RecordBatch]:
    """Yield, as `WRONG_CLAIMS`, the probes whose label the boxes do not prove.

    An input row has the columns of `WRONG_CLAIMS`, joined with its image's staged `labels`, `boxes` and `problem`.
    Those are null if the annotations lack the image. `objects` maps a name key to its object id.
    """

    def related(links: Ragged) -> Callable[[Iterable[int]], set[int]]:
        lists = links.to_arrow(pa.int64()).to_pylist()
        return lambda names: {relative for name in names for relative in lists[name]}

    above, below = related(name_index.ancestors), related(name_index.descendants)
    for images in read_images(batches, name_index):
        names, packed_boxes = staged_instances(images.staged, name_index)
        boxes: list[Box | None] = []
        for packed_box, *sides in np.stack([packed_boxes, *sides_of(packed_boxes)], 1).tolist():
            boxes.append(None if packed_box >= CROWD else Box(*sides))
        instances = list(zip(names.values.tolist(), boxes, strict=True))
        listed = listed_objects(images, name_index, FIT, UNFIT)
        sets = (images.askable, listed, doubted_objects(images, listed, name_index))
        askable, seen, doubted = (each.to_arrow(pa.int64()).to_pylist() for each in sets)
        probes, is_wrong = images.staged.select(WRONG_CLAIMS.names), images.is_bad.copy()
        for row, probe in enumerate(probes.to_pylist()):
            asked = [objects.get(name_key(probe[role]), -1) for role in ("object", "anchor")]
            image_instances = instances[names.offsets[row] : names.offsets[row + 1]]
            countable = countable_boxes(
                image_instances, set(asked) & set(askable[row]), seen[row], doubted[row], above, below
            )
            answer = _answer(probe["claim"], *(countable.get(name, []) for name in asked))
            is_wrong[row] |= answer is None or answer != probe["label"]
        yield batch_of(WRONG_CLAIMS, dict(zip(probes.schema.names, probes.filter(is_wrong).columns, strict=True)))


def _answer(claim: str | None, subjects: list[Box], anchors: list[Box]) -> str | None:
    """Return the right label for a claim about objects with these boxes, or None if they prove neither."""
    if claim in _HOLDS and len(subjects) == len(anchors) == 1:
        holds = _HOLDS[claim]
        if holds(subjects[0], anchors[0]):
            return "yes"
        return "no" if holds(anchors[0], subjects[0]) else None
    if subjects and claim in COUNT_CLAIMS.values():
        return "yes" if claim == f"exactly {len(subjects)}" else "no"
    return None
