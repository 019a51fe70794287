"""The `position` strategy: an image with A left of B is matched with one that has A right of B, and so for above.

A is the *subject*, which a probe stores as its `object`, and B is the *anchor*. Each must have exactly one instance in
the image, and their boxes must not overlap along the axis that is asked about.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

from pope_spark.registry import POSITION
from pope_spark.rules import matched_groups
from pope_spark.rules.draws import Purpose, mix, salt, text_hash
from pope_spark.rules.labels import Image
from pope_spark.rules.names import name_key
from pope_spark.rules.probes import Probe, SamplingContext

#: Only this many of an image's objects are compared, the largest ones, since the number of pairs is quadratic.
MAX_COMPARED_OBJECTS = 32


def sample(context: SamplingContext) -> Iterator[Probe]:
    """Yield the probes. Each two objects give an entry for each axis along which their boxes are apart."""
    entries = (each for image in context.candidates for each in _entries(image, context.settings.seed))
    return matched_groups.probes(POSITION, entries, context)


def side_of(subject: Any, anchor: Any, axis: int) -> Any:
    """Return the key in `POSITION_CLAIMS` of the claim that is true along `axis`, or 0 if the boxes overlap there.

    A box is (left, top, right, bottom), as integers or as arrays. `axis` is 0 for x and 1 for y.
    """
    is_before = subject[axis + 2] < anchor[axis]
    is_after = anchor[axis + 2] < subject[axis]
    # At most one holds. Multiplying by the flags works for arrays too, where an `if` would not.
    return (3 * axis + 1) * is_before + (3 * axis + 2) * is_after


def _entries(image: Image, seed: int) -> Iterator[matched_groups.Entry]:
    single = {name: boxes[0] for name, boxes in image.boxes.items() if len(boxes) == 1}
    largest = sorted(single, key=lambda name: (-single[name].area, name))[:MAX_COMPARED_OBJECTS]
    for first, second in combinations(sorted(largest), 2):
        # The subject depends on the names and not on the image, so that all images with these two can be matched.
        is_swapped = mix(mix(text_hash(first) ^ salt(seed, Purpose.SUBJECT)) ^ text_hash(second)) & 1
        subject, anchor = (second, first) if is_swapped else (first, second)
        for axis in range(2):
            value = side_of(single[subject], single[anchor], axis)
            if value and (name_key(subject), name_key(anchor), value) not in image.refuted:
                yield matched_groups.make_entry(seed, image, subject, value, anchor, axis)
