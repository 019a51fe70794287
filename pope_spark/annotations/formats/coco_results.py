"""A detector's output in COCO's results format. Class names and images come from the file in `--categories`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pope_spark.annotations.areas import large_enough
from pope_spark.annotations.formats.base import Candidate
from pope_spark.annotations.formats.coco import CocoDocument, ImageInfo, instance_area, instance_sides
from pope_spark.annotations.formats.document import Document
from pope_spark.annotations.records import (
    MALFORMED,
    Instance,
    ParsedDocument,
    Record,
    id_text,
    instance_of,
    malformed,
    record_of,
    shared_names,
    wants_instances,
)
from pope_spark.annotations.side_files.class_lists import class_source
from pope_spark.annotations.tables.columns import column_candidates
from pope_spark.errors import InputError
from pope_spark.files.json_stream import array_items
from pope_spark.files.location import Location
from pope_spark.files.rows.table import shown
from pope_spark.files.text import read_start
from pope_spark.options.groups.reading import ReadOptions

_CAVEAT = "these are a detector's results, and it misses objects"


class CocoResults(Document):
    options = ("min_area", "min_score", "unsure_score")

    def matches(self, file: Candidate) -> bool:
        first = file.entries[0] if file.entries else {}
        has_names = any(isinstance(first.get(name), str | list) for name in column_candidates(file.options)["objects"])
        return {"image_id", "category_id", "score"} <= first.keys() and not has_names

    def parse(self, location: Location, files: Sequence[Location], options: ReadOptions) -> ParsedDocument:
        if options.categories is None or options.min_score is None:
            needed = []
            if options.categories is None:
                needed.append("the dataset's COCO annotation file with --categories")
            if options.min_score is None:
                needed.append("a threshold with --min-score")
            raise InputError(
                f"{location} holds detection results, which name neither classes nor images, "
                f"and include unlikely ones.\nPass {', and '.join(needed)}."
            )
        companion = class_source(options.categories)
        if not isinstance(companion, Location):
            names = companion or {}
            return ParsedDocument(_records(location, names, {}, options), caveat=_CAVEAT, classes=tuple(names.values()))
        is_object = read_start(companion).lstrip().startswith("{")
        document = CocoDocument(companion, options, with_annotations=False) if is_object else None
        if document is None or not document.names:
            raise InputError(f"{companion} has no 'categories'. Pass a COCO annotation or image-info file.")
        return ParsedDocument(
            _records(location, document.names, document.image_infos, options),
            caveat=_CAVEAT,
            classes=tuple(dict.fromkeys(document.names.values())),
            shared_names=shared_names(document.real_names()),
        )


def score_thresholds(options: ReadOptions) -> tuple[float, float]:
    """Return the (unsure, sure) scores. From `unsure` a detection rules out a "no", and from `sure` it is a "yes"."""
    if options.min_score is None:
        raise InputError("Detections include very unlikely ones. Say which to believe with --min-score, such as 0.5.")
    return options.min_score / 2 if options.unsure_score is None else options.unsure_score, options.min_score


def _records(
    location: Location, names: Mapping[str, str], image_infos: Mapping[str, ImageInfo], options: ReadOptions
) -> Iterator[Record]:
    unsure, sure = score_thresholds(options)
    objects_by_image: dict[str, dict[str, bool]] = defaultdict(dict)
    boxes: dict[str, list[Instance]] = defaultdict(list)
    for number, entry in enumerate(array_items(location, options.max_record_bytes), start=1):
        try:
            image, category, score = id_text(entry["image_id"]), id_text(entry["category_id"]), entry["score"]
            info = image_infos.get(image)
            if image_infos and info is None:
                raise ValueError(
                    f"the image {image} is not in {options.categories!s:.200}. Pass the file of the same split"
                )
            if category not in names:
                raise ValueError(
                    f"the category {category} is not in {options.categories!s:.200}. "
                    "Some tools write a class's position instead of its id"
                )
            if isinstance(score, bool) or not isinstance(score, int | float) or score != score:
                raise ValueError(f"the score {shown(score)} is not a number")
            objects, name = objects_by_image[image], names[category]
            if score >= unsure:
                area = info.area if info else None
                fit = score >= sure and large_enough(instance_area(entry), area, options.min_area)
                objects[name] = fit or objects.get(name, False)
                if wants_instances(options):
                    sides, size = instance_sides(entry), info.size if info else ()
                    boxes[image].append(instance_of(name, sides, size, score < sure))
        except MALFORMED as error:
            raise malformed(f"{location}, detection {number}", error) from error
    for image in image_infos or list(objects_by_image):
        file_name, size = (image_infos[image].file_name, image_infos[image].size) if image_infos else (image, ())
        yield record_of(file_name, objects_by_image.pop(image, {}).items(), instances=boxes.pop(image, []), size=size)
