"""CVAT for images 1.1: one XML file, with an element for each image."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pope_spark.annotations.areas import large_enough, outline_area, picture_area, span_area
from pope_spark.annotations.documents import Document
from pope_spark.annotations.format import Candidate
from pope_spark.annotations.records import Parsed, Record, id_text, reading, record_of
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.xml_documents import xml_records
from pope_spark.options.groups import ReadOptions


class Cvat(Document):
    suffixes = (".xml",)

    def claims(self, file: Candidate) -> bool:
        return bool(re.match(r"(?s)(<[?!].*?>\s*)*+<annotations[\s>]", file.start))

    def parse(self, location: Location, files: Sequence[Location], options: ReadOptions) -> Parsed:
        return Parsed(_records(location, options))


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
            area = picture_area(element.get("width"), element.get("height"))
            record = record_of(
                image, [(shape.attrib["label"], _is_fit(shape, area, options.min_area)) for shape in element]
            )
        yield record


def _is_fit(shape: Any, picture: float | None, min_area: float) -> bool:
    """A tag has no size, and so is never too small."""
    if not min_area or shape.tag == "tag":
        return True
    if shape.tag == "ellipse":
        area = math.pi * float(shape.attrib["rx"]) * float(shape.attrib["ry"])
    elif shape.tag == "mask":  # runs of unset and of set pixels take turns
        area = sum(map(float, shape.attrib["rle"].split(",")[1::2]))
    elif "xtl" in shape.attrib:
        area = span_area([(shape.attrib[f"x{end}"], shape.attrib[f"y{end}"]) for end in ("tl", "br")])
    else:
        points = [point.split(",") for part in shape.iter() for point in part.get("points", "").split(";") if point]
        area = outline_area(points) if shape.tag == "polygon" else span_area(points)
    return large_enough(area, picture, min_area)
