"""The records that every reader yields, and helpers for building them from documents."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from pope_spark.annotations.areas import rectangle_area, to_fractions
from pope_spark.errors import InputError
from pope_spark.files.rows.table import shown
from pope_spark.kernels.staged_columns import STAGED_COLUMNS
from pope_spark.options.groups.reading import ReadOptions
from pope_spark.rules.names import clean_image_id, clean_name, name_key

NAMES = pa.list_(pa.string())
LIST_COLUMNS = ("objects", "unfit", "absent", "unknown")
RECORD_SCHEMA = pa.schema([("image", pa.string()), *((column, NAMES) for column in LIST_COLUMNS)])
WITH_PROBLEMS = RECORD_SCHEMA.append(pa.field("problem", pa.string()))
FACT = pa.struct([(name, pa.string()) for name in ("object", "predicate", "anchor", "label")])
#: The type of each column that `Source` describes, except `kept`, whose type is the input's.
RECORD_TYPES = {
    **dict(zip(WITH_PROBLEMS.names, WITH_PROBLEMS.types, strict=True)),
    "left_out": pa.bool_(),
    "facts": pa.list_(FACT),
    **dict.fromkeys(("part", "split", "split_key"), NAMES),
    "size": pa.list_(pa.float64()),
}
#: The columns that records have only if `ReadOptions.wanted` names them.
EXTRA_FIELDS = {
    each.source.name: each.source for each in STAGED_COLUMNS.values() if each.source.name not in RECORD_TYPES
}
EXTRA_FIELDS |= {name: pa.field(name, RECORD_TYPES[name]) for name in ("part", "split", "split_key", "size")}
#: The flags by which data sets say that an annotation is not a single, certain instance, as `column_key` spells them.
CROWD_FLAGS = ("crowd", "iscrowd", "isgroupof", "difficult", "ignore")
_BATCH_ROWS = 20_000


class Instance(NamedTuple):
    """One occurrence of an object, with its box as fractions of the image. It mirrors `kernels.boxes.INSTANCE`."""

    object: str
    left: float | None = None
    top: float | None = None
    right: float | None = None
    bottom: float | None = None
    crowd: bool = False


class Record(NamedTuple):
    """One row of `Source.records`, which describes the fields."""

    image: str
    objects: Sequence[str]
    unfit: Sequence[str] | None = None
    absent: Sequence[str] | None = None
    problem: str | None = None
    instances: Sequence[Instance] | None = None
    #: The image's width and height in pixels, as the annotations give them. It is kept only if it is wanted.
    size: Sequence[float] | None = None
    unknown: Sequence[str] | None = None
    split: Sequence[str] | None = None


@dataclass
class ParsedDocument:
    """The result of `Document.parse`: records, which may be lazy, and metadata that is passed on to `Source`."""

    records: Iterable[Record]
    #: The format's name, if only parsing tells it from related formats, as with LVIS and COCO.
    format: str | None = None
    negatives: str = "unannotated"
    caveat: str | None = None
    cannot_prove_absence: str | None = None
    classes: tuple[str, ...] | None = None
    shared_names: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)
    #: The file's fields that describe an image, and the records' columns that were read from them, row for row.
    columns: tuple[str, ...] = ()
    image_columns: pa.Table | None = None


def record_of(
    image: str,
    objects: Iterable[tuple[str, bool]],
    absent: Sequence[str] | None = None,
    instances: Sequence[Instance] | None = None,
    size: Sequence[Any] = (),
) -> Record:
    """Build an image's record from (name, is fit to ask about) pairs.

    An object goes into `objects` if any of its pairs is fit, and into `unfit` otherwise. `size` is the image's
    (width, height) as the file gives it.
    """
    fit: dict[str, bool] = {}
    for name, is_fit in objects:
        fit[name] = is_fit or fit.get(name, False)
    unfit = [name for name, is_fit in fit.items() if not is_fit]
    askable = [name for name, is_fit in fit.items() if is_fit]
    pixels = list(map(float, size)) if size and (rectangle_area(*size) or 0) > 0 else None
    return Record(image, askable, unfit or None, absent, None, instances, pixels)


def wants_instances(options: ReadOptions) -> bool:
    """Return whether the caller needs boxes, and not only names."""
    return "instances" in options.wanted


def schema_for(options: ReadOptions) -> pa.Schema:
    return pa.schema([*WITH_PROBLEMS, *(item for name, item in EXTRA_FIELDS.items() if name in options.wanted)])


def record_type(column: str) -> pa.DataType:
    return RECORD_TYPES[column] if column in RECORD_TYPES else EXTRA_FIELDS[column].type


def instance_of(name: str, sides: Iterable[Any], size: Sequence[Any], crowd: object = False) -> Instance:
    """Build an instance from (left, top, right, bottom) in pixels and the image's (width, height).

    `sides` may be a generator that raises. A malformed box gives an instance without a box, which only a build that
    needs boxes reports.
    """
    try:
        left, top, right, bottom = to_fractions(sides, *size)
    except MALFORMED:
        return Instance(name, crowd=bool(crowd))
    if math.isnan(left + top + right + bottom):
        return Instance(name, crowd=bool(crowd))
    return Instance(name, left, top, right, bottom, bool(crowd))


def is_set(flag: object) -> bool:
    return str(flag).strip().lower() in ("1", "1.0", "true", "yes")


def to_batches(records: Iterable[Record], name: str, schema: pa.Schema = WITH_PROBLEMS) -> Iterator[pa.RecordBatch]:
    """Convert records to Arrow batches. `name` identifies the input in errors."""
    records = iter(records)
    while rows := list(islice(records, _BATCH_ROWS)):
        columns = dict(zip(Record._fields, zip(*rows, strict=True), strict=True))
        try:
            yield pa.record_batch([list(columns.get(each, [None] * len(rows))) for each in schema.names], schema=schema)
        except UnicodeEncodeError as error:
            raise InputError(f"{name}: {error.object!a} holds half of a surrogate pair. Fix that text.") from None


def optional_columns(schema: pa.Schema) -> list[str]:
    """Return the columns that are dropped if they hold no value, since they would cost time in later stages."""
    always = ("image", "objects", "kept", "predicate")
    return [name for name in schema.names if name not in always and not name.startswith("filter_")]


def track_unused_columns(batches: Iterable[pa.RecordBatch], unused: set[str]) -> Iterator[pa.RecordBatch]:
    """Pass the batches through, and remove from `unused` each column that holds a value."""
    for batch in batches:
        unused -= {column for column in unused if batch.column(column).null_count < len(batch)}
        yield batch


def id_text(value: object) -> str:
    """Return an id as text, so that 2 and "2" are equal. Raises ValueError for an empty or invalid id."""
    if type(value) is int:
        return str(value)
    try:
        text = clean_image_id(value)
    except InputError:
        text = ""
    if not text:
        raise ValueError(f"{shown(value)} is not an id; an id is text or a whole number")
    return text


def name_text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{shown(value)} is not a name; a name is text")
    return value


def shared_names(class_names: Iterable[str]) -> tuple[str, ...]:
    """Return the names that more than one class has, sorted."""
    names = [(name_key(name), clean_name(name)) for name in class_names]
    counts = Counter(key for key, _ in names)
    spellings = dict(sorted(names, reverse=True))
    return tuple(sorted(spellings[key] for key, count in counts.items() if count > 1))


#: What a missing key or a value of the wrong type raises while an entry of a document is parsed.
MALFORMED = (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError)


def malformed(place: str, error: Exception) -> InputError:
    """Convert one of the `MALFORMED` errors to an InputError that starts with `place`."""
    if isinstance(error, KeyError):
        return InputError(f"{place}: the field {error} is missing. Add it, or check --input-format.")
    if isinstance(error, ValueError):
        return InputError(f"{place}: {error}.")
    return InputError(f"{place}: a field has the wrong type ({error}). Fix it, or check --input-format.")


@contextmanager
def reading(place: str) -> Iterator[None]:
    """Report any `MALFORMED` error in the block as an InputError at `place`."""
    try:
        yield
    except MALFORMED as error:
        raise malformed(place, error) from error
