"""`Format`, the interface of an annotation format, and `Candidate`, the view of a file that detection uses."""

from __future__ import annotations

import itertools
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from itertools import islice
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pope_spark.annotations.source import Source
from pope_spark.annotations.tables.columns import column_candidates
from pope_spark.errors import InputError
from pope_spark.files.json_stream import array_items, open_json
from pope_spark.files.location import Location
from pope_spark.files.rows.sources import CSV_SUFFIXES
from pope_spark.files.rows.table import column_key
from pope_spark.files.text import read_start
from pope_spark.options.groups.reading import ReadOptions
from pope_spark.registry import INPUT_FORMATS

if TYPE_CHECKING:
    from pope_spark.execution.context import ExecutionContext

#: How many files of a folder, or entries of a file, detection looks at.
SNIFF_LIMIT = 100
#: The reading options of a format whose objects may have a verdict or a score.
VERDICT_OPTIONS = ("label_column", "score_column", "min_score", "unsure_score")
#: The reading options of a user table, which is one whose columns the user names.
USER_TABLE_OPTIONS = (
    "image_column",
    "objects_column",
    "absent_column",
    "separator",
    "box_format",
    "where",
    *VERDICT_OPTIONS,
)


@dataclass(frozen=True)
class DiscoveredInput:
    """One `--input` after discovery: its format, the path that the user gave, and the files to read.

    `files` is empty if `Format.matches_folder` matched. `notes` are added to the source's notes.
    """

    format: Format
    location: Location
    files: Sequence[Location]
    notes: tuple[str, ...] = ()


class Format(ABC):
    """Detects and reads one annotation format.

    To add a format, subclass this in a module of `formats/`, and list the class in `registry.INPUT_FORMATS`. If the
    driver can parse it file by file, subclass `Document`, which needs only `matches` and `parse`.

    One instance serves every input, so it must keep no state. Detection tries the formats in the registry's order and
    takes the first match, so a specific format must come before a general one.
    """

    #: The suffixes of its files. In a folder, all files with one of these suffixes are assumed to share a format.
    suffixes: tuple[str, ...] = ()
    #: Other formats' `suffixes`, whose files it also reads when `--input-format` names it.
    other_suffix_groups: tuple[tuple[str, ...], ...] = ()
    #: The fields of `ReadOptions` that it uses. Setting an option that none of the inputs uses is an error.
    options: tuple[str, ...] = ()
    #: The names of files that lie among its annotation files, but hold no annotations.
    companions: tuple[str, ...] = ()
    #: Whether all its inputs describe the same images, and so make one source.
    joins_inputs = False

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def matches(self, file: Candidate) -> bool:
        """Return whether the file's content is in this format.

        This is called on files of every kind, so it must be cheap, and return False for content that it does not
        recognise. `--input-format` bypasses it.
        """

    def matches_folder(self, folder: Location) -> bool:
        """Return whether the folder as a whole is in this format, as a Delta table is.

        Such a folder has a log or an index that says what it holds, so discovery does not list its files.
        """
        return False

    def annotation_files(self, files: list[Location]) -> list[Location]:
        """Return those of a folder's files that hold annotations. If the result is empty, all of them are read."""
        return [file for file in files if file.name not in self.companions]

    @abstractmethod
    def sources(self, execution: ExecutionContext, discovered: DiscoveredInput, options: ReadOptions) -> list[Source]:
        """Open the input on an engine, as one source for each list of classes that its files declare.

        Bad input raises InputError, either here or, if the records are read lazily, from `Source.diagnose`.
        """

    @abstractmethod
    def batches(self, discovered: DiscoveredInput, options: ReadOptions) -> Iterator[pa.RecordBatch]:
        """Read the same records as `sources` on the driver, without an engine.

        The batches have the columns of `Source.records`, and their lists hold names, never class ids.
        """


@cache
def all_formats() -> dict[str, Format]:
    """Return an instance of each registered format by name, in the order of detection."""
    formats = {}
    for name, class_path in INPUT_FORMATS.items():
        module, _, class_name = class_path.partition(".")
        formats[name] = getattr(import_module(f"{__package__}.{module}"), class_name)(name)
    return formats


@dataclass
class Candidate:
    """A file whose format is being detected. Its properties are read lazily, and cached for the next format."""

    location: Location
    options: ReadOptions

    @cached_property
    def start(self) -> str:
        """The start of the file as text, without leading or trailing white space. It is never empty."""
        if not (start := read_start(self.location).strip()):
            raise InputError(f"{self.location} is empty.")
        return start

    @cached_property
    def json_shape(self) -> str | None:
        """ "lines" for JSON Lines, "array" for one array, "object" for one other object, or None if it is not JSON."""
        if self.start[0] not in "[{" or self.location.suffix in CSV_SUFFIXES:
            return "lines" if self.location.suffix in (".jsonl", ".ndjson") else None
        if self.start[0] == "[":
            return "array"
        return "lines" if self._has_whole_first_line() or self._starts_as_record() else "object"

    @cached_property
    def entries(self) -> list[dict[str, Any]]:
        """The first objects of a JSON array. It is empty for any other file."""
        if self.json_shape != "array":
            return []
        entries = islice(array_items(self.location, self.options.max_record_bytes), SNIFF_LIMIT)
        return list(itertools.takewhile(lambda entry: isinstance(entry, dict), entries))

    def members(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield the first (key, value) pairs of a JSON object. A value that is not an object is given as `{}`."""
        return self._members() if self.json_shape == "object" else iter(())

    def _members(self) -> Iterator[tuple[str, dict[str, Any]]]:
        with open_json(self.location, self.options.max_record_bytes) as stream:
            for key in islice(stream.keys(), SNIFF_LIMIT):
                is_object = stream.peek() == "{"
                yield key, stream.value() if is_object else {}
                if not is_object:
                    stream.skip()

    def _starts_as_record(self) -> bool:
        names = column_candidates(self.options)
        columns = names["image"] + names["objects"]
        record_keys = {column_key(key) for name in columns for key in (name, name.partition(".")[0])}
        has_lines_suffix = self.location.suffix in (".jsonl", ".ndjson")
        # A broken line of a JSON Lines file is reported later, with its line number.
        with suppress(InputError) if has_lines_suffix else nullcontext():
            for key, value in self._members():
                if (
                    column_key(key) in record_keys
                    or key in ("images", "annotations")
                    or isinstance(value.get("objects"), dict)
                ):
                    return column_key(key) in record_keys
        return has_lines_suffix

    def _has_whole_first_line(self) -> bool:
        """Return whether the first line is a complete JSON value, and more lines follow."""
        first, _, rest = self.start.partition("\n")
        try:
            return bool(rest) and json.loads(first) is not None
        except (ValueError, RecursionError):
            return False
