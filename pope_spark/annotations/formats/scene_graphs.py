"""Visual Genome's objects, attributes and relationships, and GQA's scene graphs, which are cleaned from them."""

from collections.abc import Iterator, Sequence
from typing import Any

from pope_spark.annotations.areas import large_enough, rectangle_area, sides_from_corner
from pope_spark.annotations.formats.base import Candidate
from pope_spark.annotations.formats.document import Document
from pope_spark.annotations.records import (
    ParsedDocument,
    Record,
    id_text,
    instance_of,
    name_text,
    reading,
    record_of,
    wants_instances,
)
from pope_spark.annotations.source import Source
from pope_spark.errors import InputError
from pope_spark.files.json_stream import array_items, open_json
from pope_spark.files.location import Location
from pope_spark.options.groups.reading import ReadOptions

IMAGE_SIZES_FILE = "image_data.json"
_GENOME_KEYS = {"names", "object_names", "synsets", "object_id", "predicate"}
_CAVEAT = "{} names objects freely and marks only some of those in each image"
_NO_ABSENCES = (
    "{} names objects freely and marks only some of those in each image, so a name that it does not list may well be "
    "there. Annotations with a fixed list of classes or verified absences would help, and so would WordNet as "
    "--hierarchy."
)


class VisualGenome(Document):
    companions = (IMAGE_SIZES_FILE,)

    def matches(self, file: Candidate) -> bool:
        for entry in file.entries:
            if parts := [entry[key] for key in ("objects", "attributes", "relationships") if entry.get(key)]:
                firsts = [part[0] for part in parts if isinstance(part, list) and isinstance(part[0], dict)]
                return bool(entry.keys() & {"image_id", "id"}) and any(first.keys() & _GENOME_KEYS for first in firsts)
        return False

    def parse(self, location: Location, files: Sequence[Location], options: ReadOptions) -> ParsedDocument:
        return ParsedDocument(
            _genome_records(location, options),
            caveat=_CAVEAT.format("Visual Genome"),
            cannot_prove_absence=_NO_ABSENCES.format("Visual Genome"),
        )


class Gqa(Document):
    def matches(self, file: Candidate) -> bool:
        return any(isinstance(graph.get("objects"), dict) for _, graph in file.members())

    def parse(self, location: Location, files: Sequence[Location], options: ReadOptions) -> ParsedDocument:
        return ParsedDocument(
            _gqa_records(location, options),
            caveat=_CAVEAT.format("GQA"),
            cannot_prove_absence=_NO_ABSENCES.format("GQA"),
        )


def _gqa_records(location: Location, options: ReadOptions) -> Iterator[Record]:
    seen: set[str] = set()
    with open_json(location, options.max_record_bytes) as stream:
        for key in stream.keys():  # noqa: SIM118 (not a dict)
            graph = stream.value()
            with reading(f"{location}, image {key}"):
                size = graph.get("width"), graph.get("height")
                record = _record(_new_id(key, seen), list(graph["objects"].values()), size, options)
            yield record
        stream.finish()


def _genome_records(location: Location, options: ReadOptions) -> Iterator[Record]:
    wants_sizes = (wants_instances(options) or "size" in options.wanted) and (
        location.parent / IMAGE_SIZES_FILE
    ).exists()
    sizes = _image_sizes(location) if options.min_area or wants_sizes else {}
    seen: set[str] = set()
    for number, entry in enumerate(array_items(location, options.max_record_bytes), start=1):
        with reading(f"{location}, entry {number}"):
            image = _new_id(_genome_id(entry), seen)
            if "relationships" in entry and "objects" not in entry:
                things = [relation[end] for relation in entry["relationships"] for end in ("subject", "object")]
            else:
                things = entry["attributes" if "attributes" in entry and "objects" not in entry else "objects"]
            record = _record(image, things, sizes.get(image, (None, None)), options)
        yield record


def _image_sizes(location: Location) -> dict[str, tuple[Any, Any]]:
    sizes = location.parent / IMAGE_SIZES_FILE
    if not sizes.exists():
        raise InputError(f"{location} has no image sizes, which --min-area needs. Put {IMAGE_SIZES_FILE} beside it.")
    with reading(str(sizes)):
        return {_genome_id(entry): (entry["width"], entry["height"]) for entry in array_items(sizes)}


def _genome_id(entry: dict[str, Any]) -> str:
    return id_text(entry["id" if "id" in entry and "image_id" not in entry else "image_id"])  # v1.0 says `id`


def _new_id(key: str, seen: set[str]) -> str:
    image = id_text(key)
    if image in seen:
        raise ValueError(f"two images have the id {image}. Give each its own")
    seen.add(image)
    return image


def _record(image: str, things: list[dict[str, Any]], size: tuple[Any, Any], options: ReadOptions) -> Record:
    labels, instances = [], []
    min_area, area = options.min_area, rectangle_area(*size)
    for thing in things:
        fit = not min_area or large_enough(rectangle_area(thing.get("w"), thing.get("h")), area, min_area)
        names = thing["names"] if "names" in thing else thing["object_names" if "object_names" in thing else "name"]
        for name in map(name_text, names if isinstance(names, list) else [names]):
            labels.append((name, fit))
            if wants_instances(options):
                instances.append(instance_of(name, sides_from_corner(map(thing.get, "xywh")), size))
    return record_of(image, labels, instances=instances, size=size)


def marks_only_some_instances(source: Source) -> bool:
    """Return whether the source is a scene graph, also after `ingest`."""
    return _CAVEAT.format("") in (source.caveat or "")
