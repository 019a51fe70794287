"""Pascal VOC: an XML file for each image. The input is such a file, a folder of them, or a split's list of ids."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from pope_spark.annotations.areas import ROTATION_FIELDS, is_rotated, large_enough
from pope_spark.annotations.formats.base import Candidate
from pope_spark.annotations.formats.document import Document
from pope_spark.annotations.formats.image_ids import ImageIdResolver
from pope_spark.annotations.records import (
    Instance,
    ParsedDocument,
    Record,
    instance_of,
    is_set,
    reading,
    record_of,
    wants_instances,
)
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.rows.table import shown
from pope_spark.files.text import numbered_lines
from pope_spark.files.xml_documents import xml_records
from pope_spark.options.groups.reading import ReadOptions

_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


class Voc(Document):
    suffixes = (".xml",)
    options = ("min_area", "keep_difficult", "ids_from")
    spans_files = True

    def matches(self, file: Candidate) -> bool:
        return _is_split_file(file.location) or (file.start.startswith("<") and "<annotation" in file.start)

    def parse(self, location: Location, files: Sequence[Location], options: ReadOptions) -> ParsedDocument:
        if _is_split_file(location):
            files = _split_files(location)
        return ParsedDocument(_records(files, options))


def _is_split_file(file: Location) -> bool:
    return file.suffix == ".txt" and file.parent.parent.name == "ImageSets"


def _split_files(split: Location) -> list[Location]:
    return [split.parent.parent.parent / "Annotations" / f"{image}.xml" for image in _listed_ids(split)]


def _listed_ids(split: Location) -> list[str]:
    # A list for one class adds 1, 0 or -1 to each id.
    ids = (re.sub(r"\s+-?[01]$", "", line) for _, line in numbered_lines(split))
    return list(filter(None, dict.fromkeys(ids)))


def _fully_annotated(folder: Location) -> set[str]:
    """Return the ids in the lists for detection, which lie beside the folder of XML files."""
    lists = (folder.parent / "ImageSets" / "Main").children()
    return {image for file in lists if file.suffix == ".txt" and "_" not in file.name for image in _listed_ids(file)}


def _records(files: Sequence[Location], options: ReadOptions) -> Iterator[Record]:
    """Yield each file's record. In the images that VOC has only for actions, any object but a person is unknown."""
    ids = ImageIdResolver("<filename>", options.ids_from, files)
    fully_annotated = cache(_fully_annotated)
    names: set[str] = set()
    only_people = []
    for file in files:
        root = _parse(file, options.max_record_bytes)
        image = ids.of(file, _text(root, "filename"))
        with reading(str(file)):
            # Only the direct children: parts and the photographer also have a <name>.
            things = [thing for thing in root.findall("object") if not is_set(_text(thing, "deleted"))]
            labels = [_label(root, thing, options) for thing in things]
        size = _text(root, "size/width"), _text(root, "size/height")
        instances = [_instance(thing, size) for thing in things] if wants_instances(options) else None
        record = record_of(image, labels, instances=instances, size=size)
        names.update(name for name, _ in labels)
        has_actions = root.find("object/actions") is not None and {name for name, _ in labels} == {"person"}
        if has_actions and file.name.partition(".")[0] not in fully_annotated(file.parent):
            only_people.append(record)
        else:
            yield record
    yield from (record._replace(unknown=sorted(names - {"person"}) or None) for record in only_people)


def _instance(thing: Any, size: Sequence[str]) -> Instance:
    sides = [] if _is_rotated(thing) else [_text(thing, f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")]
    return instance_of(_text(thing, "name"), sides, size, is_set(_text(thing, "difficult")))


def _is_rotated(thing: Any) -> bool:
    """CVAT puts the rotation among the <attributes>. Other tools give it an element in the object or in its box."""
    rotations = [element.text for name in ROTATION_FIELDS for element in thing.iter(name)]
    rotations += [_text(each, "value") for each in thing.iter("attribute") if _text(each, "name") == "rotation"]
    return any(map(is_rotated, rotations))


def _label(root: Any, thing: Any, options: ReadOptions) -> tuple[str, bool]:
    name, difficult = _text(thing, "name"), _text(thing, "difficult").lower()
    if not name:
        raise ValueError("an <object> has no <name>. Give it one")
    if difficult not in _FLAGS:
        raise ValueError(f"<difficult> is {shown(difficult)}, but it must be 0 or 1")
    fit = options.keep_difficult or not _FLAGS[difficult]
    if options.min_area:
        left, top, right, bottom = (_number(thing, f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax"))
        area = (right - left + 1) * (bottom - top + 1)  # both ends are pixels of the box
        fit = fit and large_enough(area, _number(root, "size/width") * _number(root, "size/height"), options.min_area)
    return name, fit


def _text(element: Any, path: str) -> str:
    return str(element.findtext(path, "")).strip()


def _number(element: Any, path: str) -> float:
    try:
        return float(_text(element, path))
    except ValueError:
        raise ValueError(f"--min-area needs a number in <{path}>, but it holds {_text(element, path)!r}") from None


def _parse(file: Location, limit: int) -> Any:
    (root,) = xml_records(file, 0, limit)
    if root.tag != "annotation":
        raise InputError(f"{file} is not Pascal VOC: its root is <{root.tag}>, not <annotation>.")
    return root
