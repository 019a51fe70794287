"""The records that every reader yields, and what the readers of documents share."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from pope_spark.errors import InputError
from pope_spark.files.rows.table import shown
from pope_spark.rules.names import clean_image_id, clean_name, name_key

NAMES = pa.list_(pa.string())
LIST_COLUMNS = ("objects", "unfit", "absent")
OPTIONAL_COLUMNS = ("absent", "problem", "unfit")
RECORD_SCHEMA = pa.schema([("image", pa.string()), *((column, NAMES) for column in LIST_COLUMNS)])
WITH_PROBLEMS = RECORD_SCHEMA.append(pa.field("problem", pa.string()))
_BATCH_ROWS = 20_000


class Record(NamedTuple):
    image: str
    objects: Sequence[str]
    unfit: Sequence[str] | None = None
    absent: Sequence[str] | None = None
    problem: str | None = None


class Box(NamedTuple):
    image: str
    name: str
    #: Left, top, right and bottom, as shares of the picture.
    sides: tuple[float, ...]


@dataclass
class Parsed:
    """Annotations that the driver reads. The other fields are those of `Source`."""

    records: Iterable[Record]
    #: If only reading the file through tells its format from that of its relatives.
    format: str | None = None
    negatives: str = "unannotated"
    caveat: str | None = None
    shared_names: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)


def record_of(image: str, instances: Iterable[tuple[str, bool]], absent: Sequence[str] | None = None) -> Record:
    """An image's record from its (name, fit to ask about) instances. One fit instance makes its object fit."""
    fit: dict[str, bool] = {}
    for name, is_fit in instances:
        fit[name] = is_fit or fit.get(name, False)
    unfit = [name for name, is_fit in fit.items() if not is_fit]
    return Record(image, [name for name, is_fit in fit.items() if is_fit], unfit or None, absent)


def to_batches(records: Iterable[Record], name: str) -> Iterator[pa.RecordBatch]:
    records = iter(records)
    while rows := list(islice(records, _BATCH_ROWS)):
        try:
            yield pa.record_batch([list(column) for column in zip(*rows, strict=True)], schema=WITH_PROBLEMS)
        except UnicodeEncodeError as error:
            raise InputError(f"{name}: {error.object!a} holds half of a surrogate pair. Mend that text.") from None


def noting_used(batches: Iterable[pa.RecordBatch], used: set[str]) -> Iterator[pa.RecordBatch]:
    """Pass the batches on, and add to `used` the optional columns that hold anything. The others cost time later."""
    for batch in batches:
        present = set(OPTIONAL_COLUMNS).intersection(batch.schema.names)
        used.update(column for column in present if batch.column(column).null_count < len(batch))
        yield batch


def id_text(value: object) -> str:
    """An id of a document as text, so that 2 and "2" are the same. Raises ValueError if there is none."""
    if type(value) is int:
        return str(value)
    try:
        text = clean_image_id(value)
    except InputError:
        text = ""
    if not text:
        raise ValueError(f"{shown(value)} is no id; an id is text or a whole number")
    return text


def name_text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{shown(value)} is no name; a name is text")
    return value


def shared_names(class_names: Iterable[str]) -> tuple[str, ...]:
    """The names that several classes bear."""
    names = [(name_key(name), clean_name(name)) for name in class_names]
    counts = Counter(key for key, _ in names)
    spellings = dict(sorted(names, reverse=True))
    return tuple(sorted(spellings[key] for key, count in counts.items() if count > 1))


#: What a missing key or a value of the wrong type raises while an entry of a document is taken apart.
MALFORMED = (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError)


def malformed(place: str, error: Exception) -> InputError:
    if isinstance(error, KeyError):
        return InputError(f"{place}: the field {error} is missing. Add it, or check --input-format.")
    if isinstance(error, ValueError):
        return InputError(f"{place}: {error}.")
    return InputError(f"{place}: a field has the wrong type ({error}). Mend it, or check --input-format.")


@contextmanager
def reading(place: str) -> Iterator[None]:
    """Report a malformed entry as the input's fault."""
    try:
        yield
    except MALFORMED as error:
        raise malformed(place, error) from error
