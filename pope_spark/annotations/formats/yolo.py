"""YOLO labels: a text file for each image, with a row for each instance."""

import math
import posixpath
from collections import Counter
from collections.abc import Sequence

from pope_spark.annotations.areas import MAX_COORDINATE, polygon_area
from pope_spark.annotations.formats.base import Candidate
from pope_spark.annotations.formats.document import Document
from pope_spark.annotations.formats.yolo_dataset import (
    DESCRIPTION_SUFFIXES,
    LABEL_ROW,
    Dataset,
    Item,
    find_dataset,
    is_description,
)
from pope_spark.annotations.records import (
    MALFORMED,
    ParsedDocument,
    Record,
    instance_of,
    malformed,
    record_of,
    shared_names,
    wants_instances,
)
from pope_spark.annotations.side_files.class_lists import class_source
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.text import numbered_lines
from pope_spark.options.groups.reading import ReadOptions
from pope_spark.rules.english import counted


class Yolo(Document):
    suffixes = (*DESCRIPTION_SUFFIXES, ".txt")
    spans_files = True

    def matches(self, file: Candidate) -> bool:
        return bool(LABEL_ROW.match(file.start)) or is_description(file.location, file.start)

    def parse(self, location: Location, files: Sequence[Location], options: ReadOptions) -> ParsedDocument:
        dataset = find_dataset(location, files, class_source(options.categories))
        notes = list(dataset.notes)
        if missing := sum(item.labels is None for item in dataset.items):
            if missing == len(dataset.items):
                raise InputError(f"{location}: none of its images has a label file. Check the folders.")
            notes.append(f"{counted(missing, 'image', 'have')} no label file, and so no object")
        if repeated := _repeated_name(dataset.items):
            notes.append(f"several images are named {repeated}, so ids include the folder")
        return ParsedDocument(
            (
                _record(image, item, dataset, options)
                for image, item in zip(_ids(dataset.items), dataset.items, strict=True)
            ),
            classes=tuple(dict.fromkeys(dataset.names.values())),
            shared_names=shared_names(dataset.names.values()),
            notes=notes,
        )


def _starts_with_a_box(numbers: list[float], dataset: Dataset) -> bool:
    """Return whether a row's numbers start with a box. Otherwise they are a polygon."""
    return len(numbers) == 4 or bool(dataset.keypoint_numbers) or _looks_like_a_pose(numbers)


def _looks_like_a_pose(numbers: list[float]) -> bool:
    """Return whether the box is followed by (x, y, visibility) triples. It serves where no `kpt_shape` says so."""
    visibilities = set(numbers[6::3])
    if len(numbers) % 3 != 1 or not visibilities <= {0, 1, 2}:
        return False
    return len(numbers) % 2 == 1 or 2 in visibilities  # a polygon's corner on the frame is 0 or 1 too


def _is_prediction(numbers: list[float], dataset: Dataset) -> bool:
    """Return whether a confidence, a tracker's id or both follow the box, the polygon or the keypoints."""
    if len(numbers) == 5:
        return True
    if dataset.keypoint_numbers:
        return len(numbers) - 4 - dataset.keypoint_numbers in (1, 2)
    if _starts_with_a_box(numbers, dataset):
        return False
    ends_in_an_id = numbers[-1].is_integer() and max(numbers[:-1]) <= MAX_COORDINATE < numbers[-1]
    return len(numbers) % 2 == 1 or ends_in_an_id


def _sides(numbers: list[float], dataset: Dataset) -> tuple[float, ...]:
    if _starts_with_a_box(numbers, dataset):
        x, y, width, height = numbers[:4]
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2])


def _repeated_name(items: Sequence[Item]) -> str | None:
    commonest = Counter(item.image_file.name for item in items).most_common(1)
    return next((name for name, count in commonest if count > 1), None)


def _ids(items: Sequence[Item]) -> list[str]:
    if _repeated_name(items) is None:
        return [item.image_file.name for item in items]
    common = posixpath.commonpath([item.image_file.path for item in items])
    return [posixpath.relpath(item.image_file.path, common) for item in items]


def _record(image: str, item: Item, dataset: Dataset, options: ReadOptions) -> Record:
    labels, instances = [], []
    lines = numbered_lines(item.labels, options.max_record_bytes) if item.labels else ()
    for number, line in lines:
        try:
            if line.strip():
                name, area = _parse_label(line, dataset)
                if options.min_area and area > 1.5:
                    raise ValueError("--min-area needs coordinates from 0 to 1, not pixels")
                labels.append((name, area >= options.min_area))
                if wants_instances(options):
                    sides = _sides(list(map(float, line.split()[1:])), dataset)
                    instances.append(instance_of(name, sides if max(sides) <= MAX_COORDINATE else (), (1, 1)))
        except MALFORMED as error:
            raise malformed(f"{item.labels}, line {number}", error) from error
    return record_of(image, labels, instances=instances)._replace(
        problem=item.problem, split=dataset.splits.get(item.image_file)
    )


def _parse_label(line: str, dataset: Dataset) -> tuple[str, float]:
    """Return the row's class name, and the fraction of the image that its box or polygon covers."""
    try:
        index, *numbers = map(float, line.split())
    except ValueError:
        index, numbers = math.nan, []
    if len(numbers) < 4 or not index.is_integer() or not all(map(math.isfinite, numbers)):
        raise ValueError(f"{line.strip()[:60]!r} is not a label. A row is: class x y width height")
    if _is_prediction(numbers, dataset):
        extra = "a sixth number" if len(numbers) == 5 else "an extra number after the corners or keypoints"
        raise ValueError(f"{extra} marks a model's prediction. Save those as COCO results, for --min-score")
    name = dataset.names.get(str(int(index)))
    if name is None:
        raise ValueError(f"the class {int(index)} is not among the {len(dataset.names)} names, which count from 0")
    if _starts_with_a_box(numbers, dataset):
        return name, abs(numbers[2] * numbers[3])
    return name, polygon_area(zip(numbers[::2], numbers[1::2], strict=True))
