"""What a command asks of the readers, and what it gets back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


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
