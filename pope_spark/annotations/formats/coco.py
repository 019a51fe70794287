"""COCO instances and its relatives: Objects365, Roboflow exports, COCO panoptic and LVIS."""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pope_spark.annotations.areas import ROTATION_FIELDS, is_rotated, large_enough, rectangle_area, sides_from_corner
from pope_spark.annotations.formats.base import VERDICT_OPTIONS, Candidate
from pope_spark.annotations.formats.coco_fields import AnnotationFields, ImageFields
from pope_spark.annotations.formats.document import Document
from pope_spark.annotations.records import (
    MALFORMED,
    Instance,
    ParsedDocument,
    Record,
    id_text,
    instance_of,
    is_set,
    malformed,
    name_text,
    record_of,
    shared_names,
    wants_instances,
)
from pope_spark.annotations.side_files.class_lists import class_table
from pope_spark.annotations.tables.user_tables import records_key
from pope_spark.annotations.tables.verdicts import ABSENT, PRESENT, UNKNOWN
from pope_spark.arrays.batches import coded
from pope_spark.arrays.ragged import Array
from pope_spark.errors import InputError
from pope_spark.files.json_stream import open_json
from pope_spark.files.location import Location
from pope_spark.options.groups.reading import ReadOptions
from pope_spark.rules.names import name_key

_LVIS_CAVEAT = "LVIS checks only a few categories in each image"
#: Roboflow exports a file for each split, in folders of these names.
_SPLIT_FOLDERS = ("train", "valid", "val", "validation", "test")
_ROBOFLOW_FILE = "_annotations.coco.json"


class Coco(Document):
    """Reads all COCO variants. Only parsing a whole file tells them apart, so `matches` accepts any of them."""

    options = ("min_area", *VERDICT_OPTIONS)

    def matches(self, file: Candidate) -> bool:
        return any(key in ("images", "annotations") and key != records_key(file.options) for key, _ in file.members())

    def parse(self, location: Location, files: Sequence[Location], options: ReadOptions) -> ParsedDocument:
        document = CocoDocument(location, options)
        for section in ("images", "categories", "annotations"):
            if section not in document.sections:
                raise InputError(f"{location} has no {section!r}, so it labels nothing. Pass a COCO annotation file.")
        is_lvis = any(info.absent is not None for info in document.image_infos.values())
        variant = "coco-panoptic" if document.is_panoptic else "coco"
        if is_lvis:
            variant = "lvis"
        if options.input_format not in (None, "coco", variant):
            raise InputError(f"{location} is not {options.input_format} but {variant}. Leave out --input-format.")
        notes = document.judge()
        folder = location.parent.name.lower()
        is_split = folder in _SPLIT_FOLDERS and (len(files) > 1 or location.name == _ROBOFLOW_FILE)
        return ParsedDocument(
            _records(document, options.min_area, [folder] if is_split else None),
            options.input_format or variant,
            negatives="verified" if (options.input_format or variant) == "lvis" else "unannotated",
            caveat=_LVIS_CAVEAT if is_lvis else None,
            classes=tuple(dict.fromkeys(document.real_names())),
            shared_names=shared_names(document.real_names()),
            notes=list(notes),
            columns=document.image_fields.columns,
            image_columns=document.image_fields.read(f"{location}, 'images'"),
        )


class ImageInfo(NamedTuple):
    """One entry of a COCO file's `images`."""

    file_name: str
    size: tuple[Any, Any]
    area: float | None
    absent: tuple[str, ...] | None
    #: LVIS categories that are present, though not every instance of them is annotated.
    not_exhaustive: tuple[str, ...]


class ImageLabels(NamedTuple):
    info: ImageInfo
    #: The (category id, area) of each annotation that is present, and their boxes if those are wanted.
    present: list[tuple[str, float | None]]
    boxes: list[Instance] | None
    #: The category ids of the annotations that say no, and of those that are unsure.
    absent: list[str]
    unknown: list[str]


class CocoDocument:
    """A COCO file, read in one pass with its keys in any order. An annotation takes 16 bytes, or 56 with its box."""

    def __init__(self, location: Location, options: ReadOptions, with_annotations: bool = True) -> None:
        self.location = location
        self.image_infos: dict[str, ImageInfo] = {}
        self.is_panoptic = False
        self.with_boxes = with_annotations and wants_instances(options)
        self.image_fields, self._annotation_fields = ImageFields(options), AnnotationFields(options)
        #: Each annotation's state, unless all are present.
        self._states: Array | None = None
        #: For each annotation: four sides in pixels, and whether it is a crowd.
        self._boxes = array("d")
        self._stuff: set[str] = set()
        self._categories: list[tuple[str, str]] = []
        self._grouped: dict[str, set[str]] = defaultdict(set)
        self._file_names: set[str] = set()
        self._image_numbers: dict[str, int] = {}
        self._category_numbers: dict[str, int] = {}
        self._images, self._classes, self._areas = array("i"), array("i"), array("d")
        readers: dict[str, Callable[[Any], None]] = {"images": self._add_image, "categories": self._add_category}
        if with_annotations:
            readers["annotations"] = self._add_annotation
        self.sections = self._read(readers, options.max_record_bytes)
        self.names = class_table((str(location), *category) for category in self._categories)

    def _add_instance(self, image: str, entry: dict[str, Any]) -> None:
        category, area = id_text(entry["category_id"]), instance_area(entry)
        self._annotation_fields.add(len(self._images), entry)
        self._images.append(self._image_number(image))
        self._classes.append(self._category_numbers.setdefault(category, len(self._category_numbers)))
        self._areas.append(math.nan if area is None else area)
        if self.with_boxes:
            is_crowd = any(is_set(entry.get(flag)) for flag in ("iscrowd", "ignore", "isfake", "isreflected"))
            _, *box = instance_of("", instance_sides(entry), (1, 1), is_crowd)
            self._boxes.extend(math.nan if number is None else number for number in box)

    def real_names(self) -> list[str]:
        """Return the category names without Roboflow's dummy, an unused category that is another's supercategory."""
        unused = [key for key in self.names if key not in self._category_numbers]
        dummies = {key for key in unused if (group := self._grouped[self.names[key]]) and key not in group}
        return [name for key, name in self.names.items() if key not in dummies]

    def judge(self) -> tuple[str, ...]:
        """Apply the annotations' verdicts and scores, and return the notes on them."""
        self._check_references()
        images = [self.image_infos[image].file_name for image in self._image_numbers]
        names = [self.names[category] for category in self._category_numbers]
        self._states, notes = self._annotation_fields.states(
            coded(np.frombuffer(self._images, np.intc), pa.array(images, pa.string())),
            coded(np.frombuffer(self._classes, np.intc), pa.array(names, pa.string())),
            str(self.location),
        )
        return notes

    def instances(self) -> Iterator[ImageLabels]:
        """Yield each image with its annotations in file order. Call `judge` first."""
        categories = list(self._category_numbers)
        images = np.frombuffer(self._images, np.intc)
        order = np.argsort(images, kind="stable")
        classes, areas = np.frombuffer(self._classes, np.intc)[order], np.frombuffer(self._areas)[order]
        bounds = [0, *np.cumsum(np.bincount(images, minlength=len(self._image_numbers))).tolist()]
        for image, info in self.image_infos.items():
            number = self._image_numbers.get(image)
            rows = slice(0) if number is None else slice(bounds[number], bounds[number + 1])
            present: slice | Array = rows
            others: dict[int, list[str]] = {ABSENT: [], UNKNOWN: []}
            if self._states is not None:
                states = self._states[order[rows]]
                present = np.flatnonzero(states == PRESENT) + (rows.start or 0)
                others = {each: [categories[index] for index in classes[rows][states == each]] for each in others}
            pairs = zip(classes[present].tolist(), areas[present].tolist(), strict=True)
            labels = [(categories[index], None if math.isnan(area) else area) for index, area in pairs]
            boxes = self._with_boxes(info, labels, order[present]) if self.with_boxes else None
            yield ImageLabels(info, labels, boxes, others[ABSENT], others[UNKNOWN])

    def _with_boxes(self, info: ImageInfo, labels: list[tuple[str, float | None]], rows: Array) -> list[Instance]:
        boxes = np.frombuffer(self._boxes).reshape(-1, 5)[rows].tolist()
        return [
            instance_of(self.names[category], sides, info.size, crowd or category in self._stuff)
            for (category, _), (*sides, crowd) in zip(labels, boxes, strict=True)
        ]

    def _read(self, readers: dict[str, Callable[[Any], None]], limit: int) -> set[str]:
        sections = set()
        with open_json(self.location, limit) as stream:
            for key in stream.keys():  # noqa: SIM118 (not a dict)
                if key not in readers:
                    stream.skip()
                    continue
                sections.add(key)
                add = readers[key]
                for number, entry in enumerate(stream.items(), start=1):
                    try:
                        add(entry)
                    except MALFORMED as error:
                        raise malformed(f"{self.location}, entry {number} of {key!r}", error) from error
            stream.finish()
        return sections

    def _add_image(self, entry: dict[str, Any]) -> None:
        image = id_text(entry["id"])
        # LVIS v1 has only the URL, whose folder matters: its splits mix COCO's.
        from_url = "/".join((entry.get("coco_url") or "").split("/")[-2:])
        file_name = id_text(entry.get("file_name") or from_url or image)
        if image in self.image_infos or file_name in self._file_names:
            same = f"the id {image}" if image in self.image_infos else f"the file name {file_name!r}"
            raise ValueError(f"two images have {same}. Give each its own")
        self._file_names.add(file_name)
        self.image_fields.add(entry)
        absent = entry.get("neg_category_ids")
        self.image_infos[image] = ImageInfo(
            file_name,
            (entry.get("width"), entry.get("height")),
            rectangle_area(entry.get("width"), entry.get("height")),
            None if absent is None else tuple(map(id_text, absent)),
            tuple(map(id_text, entry.get("not_exhaustive_category_ids") or ())),
        )

    def _add_category(self, entry: dict[str, Any]) -> None:
        category = id_text(entry["id"])
        self._categories.append((category, name_text(entry["name"])))
        self._grouped[str(entry.get("supercategory"))].add(category)
        if entry.get("isthing") == 0:
            self._stuff.add(category)

    def _add_annotation(self, entry: dict[str, Any]) -> None:
        image = id_text(entry["image_id"])
        if "segments_info" in entry:
            self.is_panoptic = True
            self._image_number(image)
            for segment in entry["segments_info"]:
                self._add_instance(image, segment)
        elif "category_id" not in entry and "caption" in entry:
            raise ValueError("this is a file of captions, which name no objects. Pass the instances file")
        else:
            self._add_instance(image, entry)

    def _image_number(self, image: str) -> int:
        return self._image_numbers.setdefault(image, len(self._image_numbers))

    def _check_references(self) -> None:
        for image in self._image_numbers:
            if image not in self.image_infos:
                raise InputError(f"{self.location}: an annotation points to the image {image}, which 'images' lacks.")
        for category, number in self._category_numbers.items():
            if category not in self.names:
                image = list(self._image_numbers)[self._images[self._classes.index(number)]]
                raise InputError(
                    f"{self.location}, image {self.image_infos[image].file_name}: an annotation points to the category "
                    f"{category}, which 'categories' lacks."
                )


def instance_sides(entry: dict[str, Any]) -> Iterator[float]:
    """Yield left, top, right and bottom, or nothing for a rotated box.

    CVAT puts the rotation among the `attributes`. Other tools give it a field, or add it to `bbox` as a fifth number.
    """
    rotations = [entry[name] for name in ROTATION_FIELDS if name in entry]
    if isinstance(attributes := entry.get("attributes"), dict):
        rotations.append(attributes.get("rotation", 0))
    if len(entry["bbox"]) == 4 and not any(map(is_rotated, rotations)):
        yield from sides_from_corner(entry["bbox"])


def instance_area(entry: dict[str, Any]) -> float | None:
    """Return the mask's area, or else the box's, because exporters leave `area` out or write 0."""
    area = entry.get("area")
    if isinstance(area, int | float) and area > 0:
        return area
    box = entry.get("bbox")
    if isinstance(box, list) and len(box) >= 4:
        return rectangle_area(box[2], box[3])
    return 0.0 if area == 0 else None


def _records(document: CocoDocument, min_area: float, split: list[str] | None) -> Iterator[Record]:
    names = document.names
    keys = {category: name_key(name) for category, name in names.items()}
    for info, instances, boxes, denied, unsure in document.instances():
        try:
            for category in (*(info.absent or ()), *info.not_exhaustive):
                if category not in names:
                    raise ValueError(f"it points to the category {category}, which 'categories' lacks")
            present = [(category, large_enough(area, info.area, min_area)) for category, area in instances]
        except ValueError as error:
            raise malformed(f"{document.location}, image {info.file_name}", error) from error
        present += [(category, not min_area) for category in info.not_exhaustive]
        if boxes is not None:
            boxes += [Instance(names[category], crowd=True) for category in info.not_exhaustive]
        absent = None
        if info.absent is not None:
            # Where two classes share a name, present wins. One class that is listed as both stays a conflict.
            categories = {category for category, _ in present}
            present_keys = {keys[category] for category in categories.difference(info.absent)}
            absent = [names[category] for category in info.absent if keys[category] not in present_keys]
        objects = ((names[category], fit) for category, fit in present)
        if denied:
            absent = [*(absent or ()), *(names[category] for category in denied)]
        unknown = [names[category] for category in dict.fromkeys(unsure)] or None
        yield record_of(info.file_name, objects, absent, boxes, info.size)._replace(unknown=unknown, split=split)
