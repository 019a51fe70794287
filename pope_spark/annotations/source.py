"""What a command asks of the readers, and what it gets back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pope_spark.errors import InputError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

TABLE_FORMATS = ("parquet", "delta", "jsonl", "json", "csv", "tsv", "open-images")
DOCUMENT_FORMATS = ("coco", "coco-panoptic", "coco-results", "lvis", "visual-genome", "gqa", "voc", "yolo")
INPUT_FORMATS = TABLE_FORMATS + DOCUMENT_FORMATS

#: The properties in which a Delta table keeps `Source.negatives` and `Source.caveat` of what was ingested.
NEGATIVES_PROPERTY = "pope_spark.negatives"
CAVEAT_PROPERTY = "pope_spark.caveat"


@dataclass(frozen=True)
class ReadOptions:
    """The flags that say how to read the annotations. Each field is the flag of the same name."""

    input_table: str | None = None
    input_format: str | None = None
    where: str | None = None
    image_column: str = "image"
    objects_column: str = "objects"
    absent_column: str | None = None
    categories: str | None = None
    min_score: float | None = None
    unsure_score: float | None = None
    min_area: float = 0.0
    keep_difficult: bool = False
    max_record_bytes: int = 16 * 1024 * 1024

    def check(self) -> None:
        if self.input_format not in (None, *INPUT_FORMATS):
            raise InputError(f"--input-format is {self.input_format!r}. Choose from: {', '.join(INPUT_FORMATS)}.")
        if self.where is not None and not self.where.strip():
            raise InputError("--where is empty. Give a SQL condition, or leave it out.")
        if not 0 <= self.min_area <= 1:
            raise InputError(f"--min-area is {self.min_area}, but it is a share of the picture, from 0 to 1.")
        if self.min_score is not None and not 0 <= self.min_score < float("inf"):
            raise InputError(f"--min-score is {self.min_score}, but it must be a number from 0 up.")
        if self.unsure_score is not None and not (
            self.min_score is not None and 0 <= self.unsure_score <= self.min_score
        ):
            raise InputError(f"--unsure-score is {self.unsure_score}, but it must lie between 0 and --min-score.")
        if self.max_record_bytes < 1:
            raise InputError(f"--max-record-bytes is {self.max_record_bytes}, but it must be at least 1.")


@dataclass(frozen=True)
class Source:
    """One `--input`, opened. Nothing after this knows its format.

    A row of `records` says something about one image, and an image may have many rows:

    - `image` (string): the id, not yet trimmed; null or blank if the row has none.
    - `objects` (array of string): present and fit to ask about, in listed order.
    - `unfit` (array of string, optional column): present, but not to be asked about on this row's word.
    - `absent` (array of string, optional column): verified absent.
    - `problem` (string, optional column): why the row is past a limit; `--max-bad-rows` may forgive it.

    Lists and names may be null, and names are not yet normalised.
    """

    name: str
    format: str
    records: DataFrame
    #: Where an image, or with None a row without an id, stands: "a.jsonl, line 7". Called only to word an error.
    locate: Callable[[str | None], str]
    #: Called after the engine failed on `records`. Raises the InputError that explains it, if the input is at fault.
    diagnose: Callable[[], None]
    #: The default of `--negatives` for this format.
    negatives: str = "unannotated"
    #: Why "not annotated" does not mean "absent" in this format, if it does not.
    caveat: str | None = None
    #: If not empty, the lists hold class ids, and this names every one of them.
    class_names: Mapping[str, str] = field(default_factory=dict)
    #: Names that several classes of the dataset bear.
    shared_names: tuple[str, ...] = ()
    #: Facts for the closing summary, such as a pinned Delta version or a count of missing label files.
    notes: tuple[str, ...] = ()
