"""CVAT for images 1.1: one XML file, with an element for each image."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from pope_spark.annotations.areas import (
    bounding_box,
    bounding_box_area,
    is_rotated,
    large_enough,
    polygon_area,
    rectangle_area,
    sides_from_corner,
)
from pope_spark.annotations.formats.base import Candidate
from pope_spark.annotations.formats.document import Document
from pope_spark.annotations.records import (
    CROWD_FLAGS,
    Instance,
    ParsedDocument,
    Record,
    id_text,
    instance_of,
    is_set,
    reading,
    record_of,
    wants_instances,
)
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.rows.table import column_key
from pope_spark.files.xml_documents import xml_records
from pope_spark.options.groups.reading import ReadOptions


class Cvat(Document):
    suffixes = (".xml",)

    def matches(self, file: Candidate) -> bool:
        return bool(re.match(r"(?s)(<[?!].*?>\s*)*+<annotations[\s>]", file.start))

    def parse(self, location: Location, files: Sequence[Location], options: ReadOptions) -> ParsedDocument:
        return ParsedDocument(_records(location, options), classes=_classes(location, options))


def _classes(location: Location, options: ReadOptions) -> tuple[str, ...] | None:
    """Return the labels that <meta> declares. It comes before the images."""
    elements = takewhile(
        lambda each: each.tag not in ("image", "track"), xml_records(location, 1, options.max_record_bytes)
    )
    labels = (label for element in elements for label in element.iterfind(".//labels/label"))
    # The points of a skeleton are labels too, with a parent.
    names = (label.findtext("name", "").strip() for label in labels if not label.findtext("parent"))
    return tuple(dict.fromkeys(filter(None, names))) or None


def _records(location: Location, options: ReadOptions) -> Iterator[Record]:
    seen: set[str] = set()
    for element in xml_records(location, 1, options.max_record_bytes):
        if element.tag == "track":
            raise InputError(f"{location} holds the tracks of a video. Export the task as CVAT for images.")
        if element.tag != "image":
            continue
        with reading(f"{location}, <image> {len(seen) + 1}"):
            if (image := id_text(element.attrib["name"])) in seen:
                raise ValueError(f"two images have the name {image!r}. Give each its own")
            seen.add(image)
            size = element.get("width"), element.get("height")
            area = rectangle_area(*size)
            labels = [(shape.attrib["label"], _is_fit(shape, area, options.min_area)) for shape in element]
            instances = _instances(element) if wants_instances(options) else None
            record = record_of(image, labels, instances=instances, size=size)
        yield record


def _is_fit(shape: Any, image_area: float | None, min_area: float) -> bool:
    """Return whether the shape passes `--min-area`. A tag has no size, so it always passes."""
    if not min_area or shape.tag == "tag":
        return True
    if shape.tag == "ellipse":
        area = math.pi * float(shape.attrib["rx"]) * float(shape.attrib["ry"])
    elif shape.tag == "mask":  # runs of unset and set pixels alternate
        area = sum(map(float, shape.attrib["rle"].split(",")[1::2]))
    elif "xtl" in shape.attrib:
        area = bounding_box_area([(shape.attrib[f"x{end}"], shape.attrib[f"y{end}"]) for end in ("tl", "br")])
    else:
        points = _points(shape)
        area = polygon_area(points) if shape.tag == "polygon" else bounding_box_area(points)
    return large_enough(area, image_area, min_area)


def _points(shape: Any) -> list[list[str]]:
    return [point.split(",") for part in shape.iter() for point in part.get("points", "").split(";") if point]


def _instances(image: Any) -> list[Instance]:
    shapes = [shape for shape in image if shape.tag != "tag"]
    parts = Counter((shape.get("label"), shape.get("group_id", "0")) for shape in shapes)
    instances = []
    for shape in shapes:
        name, group = shape.get("label"), shape.get("group_id", "0")
        flags = (each.text for each in shape.findall("attribute") if column_key(each.get("name", "")) in CROWD_FLAGS)
        is_crowd = any(map(is_set, flags)) or (group != "0" and parts[name, group] > 1)
        instances.append(instance_of(name, _sides(shape), (image.get("width"), image.get("height")), is_crowd))
    return instances


def _sides(shape: Any) -> Iterator[Any]:
    """Yield left, top, right and bottom, or nothing for a shape that is rotated or has no area."""
    given = shape.attrib
    if is_rotated(given.get("rotation")):
        return
    if shape.tag == "box":
        yield from (given[side] for side in ("xtl", "ytl", "xbr", "ybr"))
    elif shape.tag == "mask":
        yield from sides_from_corner(given[part] for part in ("left", "top", "width", "height"))
    elif shape.tag == "ellipse":
        x, y, radius_x, radius_y = (float(given[part]) for part in ("cx", "cy", "rx", "ry"))
        yield from (x - radius_x, y - radius_y, x + radius_x, y + radius_y)
    elif shape.tag == "polygon":
        yield from bounding_box(_points(shape))
