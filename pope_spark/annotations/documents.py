"""Formats that cannot be split into lines. The driver streams them, and hands the records to the engine."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from pope_spark.annotations.discovery import Found
from pope_spark.annotations.formats.coco import read_coco
from pope_spark.annotations.formats.coco_results import read_detections
from pope_spark.annotations.formats.scene_graphs import read_gqa, read_visual_genome
from pope_spark.annotations.formats.voc import read_voc
from pope_spark.annotations.formats.yolo import read_yolo
from pope_spark.annotations.records import RECORD_SCHEMA, Parsed, Record, noting_used, to_batches
from pope_spark.annotations.source import ReadOptions, Source
from pope_spark.errors import InputError

if TYPE_CHECKING:
    from pope_spark.storage.scratch import Scratch

_FILE_READERS = {
    "coco": read_coco,
    "coco-panoptic": read_coco,
    "lvis": read_coco,
    "coco-results": read_detections,
    "visual-genome": read_visual_genome,
    "gqa": read_gqa,
}
_FOLDER_READERS = {"voc": read_voc, "yolo": read_yolo}


def parse_documents(found: Found, options: ReadOptions) -> Iterator[Parsed]:
    if found.format in _FOLDER_READERS:
        yield _FOLDER_READERS[found.format](found.location, found.files, options)
        return
    first = None
    for file in found.files:
        parsed = _FILE_READERS[found.format](file, options)
        first = first or (file, parsed.format)
        if parsed.format != first[1]:
            raise InputError(f"{first[0]} is {first[1]}, but {file} is {parsed.format}. Pass the files that you mean.")
        yield parsed


def document_source(scratch: Scratch, found: Found, options: ReadOptions) -> Source:
    name = str(found.location)
    parts: list[Parsed] = []
    used: set[str] = set()

    def records() -> Iterator[Record]:
        for parsed in parse_documents(found, options):
            parts.append(replace(parsed, records=()))
            yield from parsed.records

    rows = scratch.spool(noting_used(to_batches(records(), name), used), RECORD_SCHEMA)
    return Source(
        name,
        parts[0].format,
        rows.select("image", "objects", *sorted(used)),
        locate=lambda image: name,
        diagnose=lambda: None,  # every fault of the input showed while it was parsed
        negatives=parts[0].negatives,
        caveat=parts[0].caveat,
        shared_names=tuple(sorted({shared for part in parts for shared in part.shared_names})),
        notes=tuple(note for part in parts for note in part.notes),
    )
