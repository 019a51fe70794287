"""LabelMe: a JSON file for each image."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from pope_spark.annotations.areas import (
    ROTATION_FIELDS,
    bounding_box,
    bounding_box_area,
    is_rotated,
    large_enough,
    polygon_area,
    rectangle_area,
)
from pope_spark.annotations.formats.base import Candidate
from pope_spark.annotations.formats.document import Document
from pope_spark.annotations.formats.image_ids import ImageIdResolver
from pope_spark.annotations.records import (
    CROWD_FLAGS,
    Instance,
    ParsedDocument,
    Record,
    instance_of,
    name_text,
    reading,
    record_of,
    wants_instances,
)
from pope_spark.files.json_stream import load_json
from pope_spark.files.location import Location
from pope_spark.files.rows.table import column_key
from pope_spark.options.groups.reading import ReadOptions

#: Rectangles that are given by their four corners, at any angle. The second name is X-AnyLabeling's.
_ORIENTED = ("oriented_rectangle", "rotation")


class LabelMe(Document):
    options = ("min_area", "ids_from")
    spans_files = True

    def matches(self, file: Candidate) -> bool:
        return any(key == "shapes" for key, _ in file.members())

    def parse(self, location: Location, files: Sequence[Location], options: ReadOptions) -> ParsedDocument:
        return ParsedDocument(_records(files, options))


def _records(files: Sequence[Location], options: ReadOptions) -> Iterator[Record]:
    ids = ImageIdResolver("imagePath", options.ids_from, files)
    for file in files:
        with reading(str(file)):
            content = load_json(file, options.max_record_bytes)
            size = content.get("imageWidth"), content.get("imageHeight")
            area = rectangle_area(*size)
            shapes = [shape for shape in content["shapes"] if shape["label"] not in ("__ignore__", "_background_")]
            labels = [
                (name_text(shape["label"]), not options.min_area or large_enough(_area(shape), area, options.min_area))
                for shape in shapes
            ]
            instances = _instances(shapes, size) if wants_instances(options) else None
            # The path is relative to the label file, so its folders are not part of the id.
            named = name_text(content.get("imagePath") or "").replace("\\", "/").rpartition("/")[2]
        yield record_of(ids.of(file, named), labels, instances=instances, size=size)


def _area(shape: dict[str, Any]) -> float:
    kind, points = shape.get("shape_type") or "polygon", shape["points"]
    if kind == "circle":
        return math.pi * math.dist(*points) ** 2
    return polygon_area(points) if kind in ("polygon", *_ORIENTED) else bounding_box_area(points)


def _instances(shapes: list[dict[str, Any]], size: Sequence[Any]) -> list[Instance]:
    """Return an instance for each shape.

    Shapes with the same label and group may be one instance or several, so they are marked as crowds.
    """
    parts = Counter((shape["label"], str(shape.get("group_id"))) for shape in shapes)
    instances = []
    for shape in shapes:
        name, group, flags = shape["label"], shape.get("group_id"), shape.get("flags") or {}
        is_crowd = any(flags[flag] for flag in flags if column_key(flag) in CROWD_FLAGS)
        is_part = group is not None and parts[name, str(group)] > 1
        instances.append(instance_of(name, _sides(shape), size, is_crowd or is_part))
    return instances


def _is_upright(corners: Any) -> bool:
    return math.isclose(polygon_area(corners), bounding_box_area(corners), rel_tol=1e-3)


def _sides(shape: dict[str, Any]) -> Iterator[float]:
    """Yield left, top, right and bottom, or nothing for a shape that is rotated or has no area."""
    kind, points = shape.get("shape_type") or "polygon", shape["points"]
    if kind == "rectangle" and any(is_rotated(shape.get(name)) for name in ROTATION_FIELDS):
        return
    if kind == "circle":
        (x, y), radius = points[0], math.dist(*points)
        yield from (x - radius, y - radius, x + radius, y + radius)
    elif kind in ("polygon", "rectangle", "mask") or (kind in _ORIENTED and _is_upright(points)):
        yield from bounding_box(points)
