"""Decides from an image's boxes which objects can be counted and located with certainty.

An *instance* is one annotated occurrence of an object, with or without a box. `count` and `position` ask only about
objects whose instances leave no doubt, since a wrong label costs more than a missing probe.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from itertools import combinations
from typing import Any, NamedTuple, TypeVar

Name = TypeVar("Name", bound=Hashable)

#: Coordinates are integers from 0 to this, across the image's width or height, so that every comparison is exact.
GRID = 25_000
#: An instance must cover at least the image's area divided by this.
MIN_AREA_DIVISOR = 500
SIDES = ("left", "top", "right", "bottom")


class Box(NamedTuple):
    """A bounding box in units of `GRID`, measured from the image's top left corner."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def area(self) -> int:
        return (self.right - self.left) * (self.bottom - self.top)


def box_of(instance: Mapping[str, Any]) -> Box | None:
    """Return the instance's box, or None for a crowd or an instance without one. Its sides come as fractions."""
    if instance.get("crowd") or any(instance.get(side) is None for side in SIDES):
        return None
    return Box(*(round(min(max(instance[side], 0), 1) * GRID) for side in SIDES))


def is_large(width: Any, height: Any) -> Any:
    """Return whether a box is large enough, however its sides were rounded. It takes integers or arrays."""
    return (width > 1) & ((width - 1) * (height - 1) * MIN_AREA_DIVISOR >= GRID * GRID)


def countable_boxes(
    instances: Iterable[tuple[Name, Box | None]],
    askable: Iterable[Name],
    seen: Collection[Name],
    doubted: Collection[Name],
    above: Callable[[Iterable[Name]], set[Name]],
    below: Callable[[Iterable[Name]], set[Name]],
) -> dict[Name, list[Box]]:
    """Return all the boxes of each askable object that can be counted with certainty.

    An object is left out if one of its instances has no box or a small one, if two of its boxes may be duplicates, or
    if it is `doubted`. The hierarchy applies: a puppy's box is also a dog's.

    `instances` pairs each object with the result of `box_of`. `seen` holds the objects that the annotations call
    present, and `doubted` those that may have further instances. `above` and `below` return the ancestors and the
    descendants of some objects. Objects may be names or ids.
    """
    boxes: dict[Name, list[Box]] = defaultdict(list)
    with_instances, doubtful = set(), set(doubted)
    for name, box in instances:
        with_instances.add(name)
        if box is None or not is_large(box.right - box.left, box.bottom - box.top):
            doubtful.add(name)
        else:
            for each in {name} | above([name]):
                boxes[each].append(box)
    doubtful |= set(seen) - with_instances
    # Doubt about puppies is doubt about dogs. And an instance that is labelled "dog" may be one more puppy.
    doubtful |= above(doubtful) | below(with_instances.union(doubted))
    return {
        name: boxes[name]
        for name in askable
        if name not in doubtful and not any(_boxes_are_duplicates(*pair) for pair in combinations(boxes[name], 2))
    }


def may_be_duplicates(intersection: Any, area: Any, other_area: Any) -> Any:
    """Return whether two boxes may mark the same instance, given the area of their intersection and their own.

    They may if their IoU is at least 0.7, or if 90% of one lies in the other. It takes integers or arrays.
    """
    are_alike = 10 * intersection >= 7 * (area + other_area - intersection)
    return are_alike | (10 * intersection >= 9 * area) | (10 * intersection >= 9 * other_area)


def _boxes_are_duplicates(one: Box, other: Box) -> bool:
    width = max(min(one.right, other.right) - max(one.left, other.left), 0)
    height = max(min(one.bottom, other.bottom) - max(one.top, other.top), 0)
    return bool(may_be_duplicates(width * height, one.area, other.area))
