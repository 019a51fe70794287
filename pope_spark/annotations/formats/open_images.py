"""Open Images: image-level labels, which verify absences, and boxes, which give areas."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.class_lists import read_class_descriptions
from pope_spark.annotations.columns import one_name_each, refuse_first
from pope_spark.annotations.formats.coco_results import score_thresholds
from pope_spark.annotations.formats.csv_tables import CsvDecoder
from pope_spark.annotations.source import ReadOptions
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.tabular import find_layout

_KEY_COLUMNS = ("imageid", "labelname")
_CORNERS = ("xmin", "xmax", "ymin", "ymax")
_NUMBER = r"^-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
CAVEAT = "Open Images checks only a few classes in each image, and its boxes and machine labels verify no absence"


def is_open_images(file: Location) -> bool:
    layout = find_layout(file, _KEY_COLUMNS)
    return layout is not None and set(_KEY_COLUMNS) <= set(layout.columns)


def read_classes(options: ReadOptions, place: Location) -> dict[str, str]:
    if options.categories is None:
        raise InputError(
            f"{place} holds Open Images annotations, whose classes are codes such as /m/01g317.\n"
            "Pass the class descriptions (such as oidv7-class-descriptions.csv) with --categories."
        )
    return read_class_descriptions(Location.parse(options.categories))


class OpenImages(CsvDecoder):
    """One file of labels or of boxes. The records hold class codes."""

    merges_rows = True

    def __init__(self, file: Location, options: ReadOptions, classes: Mapping[str, str]) -> None:
        super().__init__([file], options, (*_KEY_COLUMNS, "source", "confidence", *_CORNERS))
        self.codes = pa.array(list(classes), pa.string())
        self.has_boxes = any(corner in self.available for corner in _CORNERS)
        sample = self.take_sample([file])
        if "imageid" in self.where_types:
            self.where_types["imageid"] = pa.string()
        self.verifies = not self.has_boxes and not (len(sample) and self._from_machine(sample).all())

    def needed(self) -> Collection[str]:
        optional = [column for column in ("source", "confidence") if column in self.available]
        return [*_KEY_COLUMNS, *optional, *(_CORNERS if self.has_boxes else ["confidence"])]

    def records(self, cells: pa.RecordBatch) -> dict[str, pa.Array]:
        codes = pc.ascii_trim_whitespace(cells.column("labelname"))
        unknown = pc.invert(pc.is_in(codes, self.codes))
        refuse_first(unknown, codes, f"the class {{}} is not in {self.options.categories}. Pass the full class list.")
        confidence = _numbers(cells, "confidence") if "confidence" in cells.schema.names else np.ones(len(cells))
        guessed = self._from_machine(cells) | ((confidence != 0) & (confidence != 1))
        fit = present = confidence == 1
        if guessed.any():
            if self.options.min_score is None:
                cause = "the confidence {} is a model's, and verifies nothing. Use human labels, or set --min-score."
                refuse_first(guessed, pa.array(confidence), cause)
            unsure, sure = score_thresholds(self.options)
            fit, present = (np.where(guessed, confidence >= score, fit) for score in (sure, unsure))
        if self.has_boxes and self.options.min_area:
            left, right, top, bottom = (_numbers(cells, corner) for corner in _CORNERS)
            fit = fit & ((right - left) * (bottom - top) >= self.options.min_area)
        records = {"image": cells.column("imageid"), "objects": one_name_each(codes, fit)}
        if (present & ~fit).any():
            records["unfit"] = one_name_each(codes, present & ~fit)
        if not self.has_boxes:
            records["absent"] = one_name_each(codes, ~guessed & (confidence == 0))
        return records

    def _from_machine(self, cells: pa.RecordBatch) -> np.ndarray:
        if "source" not in cells.schema.names:
            return np.zeros(len(cells), bool)
        return np.asarray(pc.equal(pc.ascii_trim_whitespace(cells.column("source")), "machine"))


def with_names(batch: pa.RecordBatch, classes: Mapping[str, str], columns: Sequence[str]) -> pa.RecordBatch:
    """The batch with a name in the place of each code."""
    codes, names = pa.array(list(classes)), pa.array(list(classes.values()))
    for column in columns:
        lists = batch.column(column)
        if lists.null_count < len(lists):
            named = pa.ListArray.from_arrays(lists.offsets, names.take(pc.index_in(lists.values, codes)))
            batch = batch.set_column(batch.schema.get_field_index(column), column, named)
    return batch


def _numbers(cells: pa.RecordBatch, column: str) -> np.ndarray:
    text = cells.column(column)
    try:
        numbers = text.cast(pa.float64())
    except pa.ArrowInvalid:
        plain = pc.replace_substring(pc.utf8_trim_whitespace(text), ",", ".")
        numbers = pc.if_else(pc.match_substring_regex(plain, _NUMBER), plain, None).cast(pa.float64())
    values = np.asarray(numbers.to_numpy(zero_copy_only=False))
    # Some boxes reach a little past the frame; one in pixels reaches far past it.
    low, high = (0, 1) if column == "confidence" else (-0.5, 1.5)
    refuse_first(~((values >= low) & (values <= high)), text, f"{column} is {{}}, but must be a number from 0 to 1.")
    return values
