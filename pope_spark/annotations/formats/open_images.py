"""Open Images: image-level labels, which verify absences, and boxes, which give areas."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.formats.base import Candidate, DiscoveredInput, Format
from pope_spark.annotations.formats.coco_results import score_thresholds
from pope_spark.annotations.records import LIST_COLUMNS, shared_names
from pope_spark.annotations.side_files.class_lists import read_class_descriptions
from pope_spark.annotations.source import Source
from pope_spark.annotations.tables.decoder import Decoder, Tables
from pope_spark.annotations.tables.finishing import finished
from pope_spark.annotations.tables.header import Header, open_tables
from pope_spark.annotations.tables.lists import one_name_each
from pope_spark.annotations.tables.table_source import decoded_source
from pope_spark.execution.dataset import ArrowDataset, from_spark, union
from pope_spark.files.rows.cells import refuse_first, texts
from pope_spark.files.rows.sources import CSV_SUFFIXES
from pope_spark.files.rows.table import Block, ReadHints, Rows
from pope_spark.rules.english import counted

if TYPE_CHECKING:
    from pope_spark.execution.context import ExecutionContext
from pope_spark.annotations.areas import MAX_COORDINATE
from pope_spark.annotations.records import wants_instances
from pope_spark.arrays.ragged import Array
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.rows.csv_layout import find_layout
from pope_spark.kernels.boxes import INSTANCE, INSTANCES, instances_column
from pope_spark.options.groups.reading import ReadOptions

_KEY_COLUMNS = ("imageid", "labelname")
_CORNERS = ("xmin", "xmax", "ymin", "ymax")
#: A box with one of these does not show a single real instance.
_NOT_INSTANCE_FLAGS = ("isgroupof", "isdepiction")
_NUMBER = r"^-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
_NEEDS_CLASSES = (
    "the classes are codes, such as {}.\n"
    "Pass the class descriptions (such as oidv7-class-descriptions.csv) with --categories."
)
_CAVEAT = "Open Images checks only a few classes in each image, and its boxes and machine labels verify no absence"
_ONLY_BOXES = (
    "Open Images boxes only a few classes in each image, so a name without a box may well be there. Also pass its "
    "image-level labels, which verify absences."
)


class OpenImages(Format):
    suffixes = CSV_SUFFIXES
    options = ("min_area", "min_score", "unsure_score", "where")
    joins_inputs = True

    def matches(self, file: Candidate) -> bool:
        # A table of names may reuse this header, but Open Images' class codes start with a slash.
        has_user_names = file.options.objects_column != ReadOptions.objects_column and "/m/" not in file.start
        return not (has_user_names or file.json_shape) and _has_key_columns(file.location)

    def annotation_files(self, files: list[Location]) -> list[Location]:
        return list(filter(_has_key_columns, files))  # its class lists lie beside the annotations

    def sources(self, execution: ExecutionContext, discovered: DiscoveredInput, options: ReadOptions) -> list[Source]:
        classes, files = _open(discovered, options)
        parts = [decoded_source(execution, tables.first.name, self.name, tables) for tables in files.values()]
        boxes = [part.records for part, decoder in zip(parts, files, strict=True) if decoder.has_boxes]
        labels = [part.records for part, decoder in zip(parts, files, strict=True) if not decoder.has_boxes]
        if options.min_area and not boxes:
            raise InputError(
                f"{discovered.files[0]} holds labels, which have no areas. For --min-area, also pass the boxes' file."
            )

        # Other data sets borrow this layout, but have neither its codes nor its ids.
        is_genuine = bool(classes) or any(decoder.has_original_ids for decoder in files)

        def diagnose() -> None:
            for part in parts:
                part.diagnose()

        source = Source(
            ", ".join(part.name for part in parts),
            self.name,
            _sized_by_boxes(union(labels), union(boxes)) if options.min_area and labels else union(labels + boxes),
            lambda image: next(filter(None, (part.locate(image) for part in parts)), None),
            diagnose,
            negatives="verified" if any(decoder.verifies for decoder in files) else "unannotated",
            caveat=_CAVEAT if is_genuine else None,
            cannot_prove_absence=_ONLY_BOXES if is_genuine and not labels else None,
            classes=tuple(dict.fromkeys(classes.values())) or None,
            class_names=classes,
            shared_names=shared_names(classes.values()),
            notes=(f"{counted(len(labels), 'file')} of labels and {len(boxes)} of boxes",),
        )
        # The decoders have applied the scores, so only what `--where` left out remains.
        return [finished(source, {}, ReadOptions())]

    def batches(self, discovered: DiscoveredInput, options: ReadOptions) -> Iterator[pa.RecordBatch]:
        classes, files = _open(discovered, options)
        if options.min_area and not all(decoder.has_boxes for decoder in files):
            raise InputError(
                "--min-area on Open Images labels needs an engine. Run `ingest` first, and pass its table."
            )
        return (_with_names(batch, classes) for tables in files.values() for batch in tables.batches())


def require_hierarchy(sources: Sequence[Source]) -> None:
    """Refuse Open Images' boxes, also in a table of `ingest`. Call it for `count` or `position` without a hierarchy."""
    cause = "Open Images boxes only the most specific class, so a Person and a Man would count as exactly one person"
    for source in sources:
        if _CAVEAT in (source.caveat or ""):
            raise InputError(
                f"{source.name}: `count` and `position` need --hierarchy. {cause}.\n"
                "Pass --hierarchy bbox_labels_600_hierarchy.json, with the class descriptions in --categories."
            )


def _has_key_columns(file: Location) -> bool:
    layout = find_layout(file, _KEY_COLUMNS)
    return layout is not None and set(_KEY_COLUMNS) <= set(layout.columns)


def _open(discovered: DiscoveredInput, options: ReadOptions) -> tuple[dict[str, str], dict[_LabelsOrBoxes, Tables]]:
    classes = {} if options.categories is None else read_class_descriptions(options.categories)
    headers = (*_KEY_COLUMNS, "source", "confidence", *_CORNERS, *_NOT_INSTANCE_FLAGS)
    hints = ReadHints(headers, options.max_record_bytes, skips_bad_rows=True)
    tables = open_tables(dict.fromkeys(discovered.files), hints)
    by_decoder = {}
    for rows in tables:
        decoder = _LabelsOrBoxes(rows, options, classes)
        by_decoder[decoder] = Tables(decoder, rows)
    return classes, by_decoder


class _LabelsOrBoxes(Decoder):
    """Decodes one file of labels or boxes.

    The records hold class codes. Without a class list, they hold the names that some tools write instead of codes.
    """

    merges_rows = rows_are_objects = True

    def __init__(self, rows: Rows, options: ReadOptions, classes: Mapping[str, str]) -> None:
        header = Header(rows)
        super().__init__(header, options)
        self.codes = pa.array(list(classes), pa.string())
        self.has_boxes = any(corner in self.available for corner in _CORNERS)
        self._gives_instances = self.has_boxes and wants_instances(options)
        wanted = ["source", "confidence"]
        if self._gives_instances:
            wanted += _NOT_INSTANCE_FLAGS
        optional = [column for column in wanted if column in self.available]
        self._columns = list(
            dict.fromkeys([*_KEY_COLUMNS, *optional, *(_CORNERS if self.has_boxes else ["confidence"])])
        )
        self.check_columns(rows, self._columns)
        self.fields = {name: (name,) for name in self._columns} | {"image": ("imageid",)}
        blocks = header.sample({"source": ("source",)}) if "source" in self.available else []
        is_machine = [self._from_machine(pa.record_batch({"source": texts(each, "source")})).all() for each in blocks]
        if "imageid" in self.where_types:
            self.where_types["imageid"] = pa.string()
        self.has_original_ids = bool(re.fullmatch("[0-9a-f]{16}", str(rows.first(("imageid",))).strip()))
        self.verifies = not self.has_boxes and not (is_machine and all(is_machine))

    def records(self, block: Block) -> dict[str, pa.Array]:
        cells = pa.record_batch({name: texts(block, name) for name in self._columns})
        codes = pc.ascii_trim_whitespace(cells.column("labelname"))
        if len(self.codes):
            unknown = pc.invert(pc.is_in(codes, self.codes))
            refuse_first(
                unknown, codes, f"the class {{}} is not in {self.options.categories!s:.200}. Pass the full class list."
            )
        else:
            refuse_first(pc.starts_with(codes, "/"), codes, _NEEDS_CLASSES)
        confidence = (
            _numbers(cells, "confidence", self.has_boxes) if "confidence" in cells.schema.names else np.ones(len(cells))
        )
        is_predicted = self._from_machine(cells) | ((confidence != 0) & (confidence != 1))
        fit = present = confidence == 1
        if is_predicted.any():
            if self.options.min_score is None:
                cause = "the confidence {} is a model's, and verifies nothing. Use human labels, or set --min-score."
                refuse_first(is_predicted, pa.array(confidence), cause)
            unsure, sure = score_thresholds(self.options)
            fit, present = (np.where(is_predicted, confidence >= score, fit) for score in (sure, unsure))
        records = {"instances": self._instances(cells, codes, present, fit)} if self._gives_instances else {}
        if self.has_boxes and self.options.min_area:
            left, right, top, bottom = (_numbers(cells, corner) for corner in _CORNERS)
            fit = fit & ((right - left) * (bottom - top) >= self.options.min_area)
        records |= {"image": cells.column("imageid"), "objects": one_name_each(codes, fit)}
        if (present & ~fit).any():
            records["unfit"] = one_name_each(codes, present & ~fit)
        if not self.has_boxes:
            records["absent"] = one_name_each(codes, ~is_predicted & (confidence == 0))
        return records

    def _instances(self, cells: pa.RecordBatch, codes: pa.Array, present: Array, is_sure: Array) -> pa.Array:
        left, right, top, bottom = (_numbers(cells, corner) for corner in _CORNERS)
        is_crowd = ~is_sure
        for flag in set(_NOT_INSTANCE_FLAGS).intersection(cells.schema.names):
            is_crowd |= np.asarray(pc.equal(pc.ascii_trim_whitespace(cells.column(flag)), "1").fill_null(False))
        sides = np.stack([left, top, right, bottom], axis=1)
        return instances_column(present, codes.filter(present), sides[present], is_crowd[present])

    def _from_machine(self, cells: pa.RecordBatch) -> np.ndarray:
        if "source" not in cells.schema.names:
            return np.zeros(len(cells), bool)
        return np.asarray(pc.equal(pc.ascii_trim_whitespace(cells.column("source")), "machine"))


def _with_names(batch: pa.RecordBatch, classes: Mapping[str, str]) -> pa.RecordBatch:
    """Replace each class code in the batch with its name."""
    if not classes:
        return batch
    codes, names = pa.array(list(classes)), pa.array(list(classes.values()))
    for column in LIST_COLUMNS:
        lists = batch.column(column)
        if lists.null_count < len(lists):
            named = pa.ListArray.from_arrays(lists.offsets, names.take(pc.index_in(lists.values, codes)))
            batch = batch.set_column(batch.schema.get_field_index(column), column, named)
    if "instances" in batch.schema.names and not (lists := batch.column("instances")).null_count:
        objects, *others = lists.values.flatten()
        instances = pa.StructArray.from_arrays(
            [names.take(pc.index_in(objects, codes)), *others], fields=list(INSTANCE)
        )
        named = pa.ListArray.from_arrays(lists.offsets, instances, INSTANCES)
        batch = batch.set_column(batch.schema.get_field_index("instances"), "instances", named)
    return batch


def _numbers(cells: pa.RecordBatch, column: str, one_if_empty: bool = False) -> np.ndarray:
    text = cells.column(column)
    if one_if_empty:  # a box that a person drew
        text = pc.if_else(pc.equal(pc.ascii_trim_whitespace(text), "").fill_null(True), "1", text)
    try:
        numbers = text.cast(pa.float64())
    except pa.ArrowInvalid:
        plain = pc.replace_substring(pc.utf8_trim_whitespace(text), ",", ".")
        numbers = pc.if_else(pc.match_substring_regex(plain, _NUMBER), plain, None).cast(pa.float64())
    values = np.asarray(numbers.to_numpy(zero_copy_only=False))
    # Some boxes reach a little past the frame; one in pixels reaches far past it.
    low, high = (0, 1) if column == "confidence" else (1 - MAX_COORDINATE, MAX_COORDINATE)
    refuse_first(~((values >= low) & (values <= high)), text, f"{column} is {{}}, but must be a number from 0 to 1.")
    return values


def _sized_by_boxes(labels: ArrowDataset, boxes: ArrowDataset) -> ArrowDataset:
    """Combine labels and boxes under `--min-area`.

    A label has no size, so it must not make an object fit when all of that object's boxes are too small.
    """
    from pyspark.sql import functions as F

    if "unfit" not in boxes.schema.names:
        return union([labels, boxes])
    image = F.trim("image")
    small = boxes.to_spark().groupBy(image.alias("boxed_image")).agg(F.flatten(F.collect_list("unfit")).alias("small"))
    # The boxes' own rows still list every object that has a large box.
    unboxed = F.when(F.col("small").isNull(), F.col("objects")).otherwise(F.array_except("objects", "small"))
    joined = labels.to_spark().join(small, image == F.col("boxed_image"), how="left")
    return union([from_spark(joined.withColumn("objects", unboxed).drop("boxed_image", "small")), boxes])
