"""A detector's output in COCO's results format: an array of detections, with names and images from a companion."""

from collections import defaultdict
from collections.abc import Iterator

from pope_spark.annotations.formats.coco import CocoDocument, instance_area
from pope_spark.annotations.records import (
    MALFORMED,
    Parsed,
    Record,
    id_text,
    large_enough,
    malformed,
    record_of,
    shared_names,
    shown,
)
from pope_spark.annotations.source import ReadOptions
from pope_spark.errors import InputError
from pope_spark.files.json_stream import array_items
from pope_spark.files.location import Location
from pope_spark.files.text import read_start


def score_thresholds(options: ReadOptions) -> tuple[float, float]:
    """From the first score a detection is too likely for a "no"; from the second it is a "yes"."""
    if options.min_score is None:
        raise InputError("Detections include very unlikely ones. Say which to believe with --min-score, such as 0.5.")
    return options.min_score / 2 if options.unsure_score is None else options.unsure_score, options.min_score


def read_detections(location: Location, options: ReadOptions) -> Parsed:
    if options.categories is None or options.min_score is None:
        raise InputError(
            f"{location} holds detection results, which name neither classes nor pictures, and include unlikely ones.\n"
            "Pass the dataset's COCO annotation file with --categories, and a threshold with --min-score."
        )
    companion = Location.parse(options.categories)
    is_object = read_start(companion).lstrip().startswith("{")
    document = CocoDocument(companion, with_annotations=False) if is_object else None
    if document is None or not document.names:
        raise InputError(f"{companion} has no 'categories'. Pass a COCO annotation or image-info file.")
    return Parsed(
        "coco-results",
        _records(location, document, options),
        caveat="these are a detector's results, and it misses objects",
        shared_names=shared_names(document.real_names()),
    )


def _records(location: Location, document: CocoDocument, options: ReadOptions) -> Iterator[Record]:
    unsure, sure = score_thresholds(options)
    found: dict[str, dict[str, bool]] = defaultdict(dict)
    for number, entry in enumerate(array_items(location), start=1):
        try:
            image, category, score = id_text(entry["image_id"]), id_text(entry["category_id"]), entry["score"]
            picture = document.pictures.get(image)
            if document.pictures and picture is None:
                raise ValueError(f"the image {image} is not in {document.location}. Pass the file of the same split")
            if category not in document.names:
                raise ValueError(
                    f"the category {category} is not in {document.location}. "
                    "Some tools write a class's position in the place of its id"
                )
            if isinstance(score, bool) or not isinstance(score, int | float) or score != score:
                raise ValueError(f"the score {shown(score)} is no number")
            objects, name = found[image], document.names[category]
            if score >= unsure:
                area = picture.area if picture else None
                fit = score >= sure and large_enough(instance_area(entry), area, options.min_area)
                objects[name] = fit or objects.get(name, False)
        except MALFORMED as error:
            raise malformed(f"{location}, detection {number}", error) from error
    for image in document.pictures or list(found):
        file_name = document.pictures[image].file_name if document.pictures else image
        yield record_of(file_name, found.pop(image, {}).items())
