"""All the Open Images files of a run as one source, because its labels and its boxes describe the same images."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from pope_spark.annotations.formats.open_images import CAVEAT, OpenImages, read_classes, with_names
from pope_spark.annotations.frames import union
from pope_spark.annotations.records import LIST_COLUMNS, shared_names
from pope_spark.annotations.source import ReadOptions, Source
from pope_spark.annotations.text_sources import text_source
from pope_spark.annotations.text_tables import driver_batches, locate
from pope_spark.errors import InputError
from pope_spark.files.location import Location

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from pope_spark.storage.scratch import Scratch


def open_images_source(scratch: Scratch, files: Sequence[Location], options: ReadOptions) -> Source:
    classes = read_classes(options, files[0])
    decoders = {file: OpenImages(file, options, classes) for file in files}
    with_boxes = [file for file, decoder in decoders.items() if decoder.has_boxes]
    if options.min_area and not with_boxes:
        raise InputError(f"{files[0]} holds labels, which have no areas. For --min-area, also pass the boxes' file.")
    parts = {
        file: text_source(scratch, str(file), "open-images", decoder, [file]) for file, decoder in decoders.items()
    }
    boxes = [parts[file].records for file in with_boxes]
    labels = [part.records for file, part in parts.items() if file not in with_boxes]
    name = ", ".join(map(str, decoders))

    def locate_image(image: str | None) -> str:
        return next(filter(None, (locate(decoder, [file], image) for file, decoder in decoders.items())), name)

    def diagnose() -> None:
        for part in parts.values():
            part.diagnose()

    return Source(
        name,
        "open-images",
        _sized_by_boxes(union(labels), union(boxes)) if options.min_area and labels else union(labels + boxes),
        locate_image,
        diagnose,
        negatives="verified" if any(decoder.verifies for decoder in decoders.values()) else "unannotated",
        caveat=CAVEAT,
        class_names=classes,
        shared_names=shared_names(classes.values()),
        notes=(f"{len(labels)} file(s) of labels and {len(boxes)} of boxes",),
    )


def open_images_records(files: Sequence[Location], options: ReadOptions) -> Iterator[pa.RecordBatch]:
    """The records by name, without an engine."""
    classes = read_classes(options, files[0])
    decoders = {file: OpenImages(file, options, classes) for file in files}
    if options.min_area and not all(decoder.has_boxes for decoder in decoders.values()):
        raise InputError("--min-area on Open Images labels needs an engine. Run `ingest` first, and pass its table.")
    for file, decoder in decoders.items():
        for batch in driver_batches(decoder, [file]):
            yield with_names(batch, classes, LIST_COLUMNS)


def _sized_by_boxes(labels: DataFrame, boxes: DataFrame) -> DataFrame:
    """A label says nothing of size, so it must not make fit an object whose every box is too small."""
    from pyspark.sql import functions as F

    if "unfit" not in boxes.columns:
        return union([labels, boxes])
    image = F.trim("image")
    small = boxes.groupBy(image.alias("boxed_image")).agg(F.flatten(F.collect_list("unfit")).alias("small"))
    # The boxes' own rows still list every object that has a large box.
    unboxed = F.when(F.col("small").isNull(), F.col("objects")).otherwise(F.array_except("objects", "small"))
    joined = labels.join(small, image == F.col("boxed_image"), how="left")
    return union([joined.withColumn("objects", unboxed).drop("boxed_image", "small"), boxes])
