"""The base class of formats that cannot be split into lines. The driver streams their records to the engine."""

from __future__ import annotations

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

import pyarrow as pa

from pope_spark.annotations.formats.base import DiscoveredInput, Format
from pope_spark.annotations.records import ParsedDocument, schema_for, to_batches
from pope_spark.annotations.source import Source
from pope_spark.annotations.table_properties import class_set
from pope_spark.annotations.tables.image_columns import with_same_kept
from pope_spark.annotations.tables.table_source import files_name, from_driver
from pope_spark.annotations.unused_options import OptionUse
from pope_spark.errors import InputError
from pope_spark.execution.dataset import ArrowDataset, union
from pope_spark.files.location import Location
from pope_spark.files.rows.sources import JSON_SUFFIXES
from pope_spark.options.groups.reading import ReadOptions

if TYPE_CHECKING:
    from pope_spark.execution.context import ExecutionContext


class Document(Format):
    """A format that the driver parses in Python. A subclass implements `matches` and `parse`.

    `formats/labelme.py` is a short example, and `annotations/records.py` has the helpers that build records.
    """

    suffixes: tuple[str, ...] = JSON_SUFFIXES
    options: tuple[str, ...] = ("min_area",)
    #: Whether `parse` is called once for the whole input, rather than once for each file.
    spans_files = False

    @abstractmethod
    def parse(self, location: Location, files: Sequence[Location], options: ReadOptions) -> ParsedDocument:
        """Parse one file, or with `spans_files` the whole input.

        `location` is that file, or the path that the user gave. `files` always lists all files of the input.

        Make the result's `records` a generator, so that a large file is streamed. Its other fields must be complete on
        return, and those that hold one value are taken from the first file. Fill `Record.instances` if
        `wants_instances(options)`. Raise InputError for bad content, most simply through `records.reading`.
        """

    def sources(self, execution: ExecutionContext, discovered: DiscoveredInput, options: ReadOptions) -> list[Source]:
        datasets: dict[object, list[ArrowDataset]] = defaultdict(list)
        files: dict[object, dict[Location, ParsedDocument]] = defaultdict(dict)

        def batches(run: Iterable[tuple[Location, ParsedDocument]], classes: object) -> Iterator[pa.RecordBatch]:
            for location, parsed in run:
                files[classes][location] = replace(parsed, records=(), image_columns=None)
                yield from _batches(location, parsed, options)

        documents = self._documents(discovered, options)
        for (classes, schema), run in groupby(
            documents, lambda each: (class_set(each[1].classes), _schema(each[1], options))
        ):
            datasets[classes].append(from_driver(execution, batches(run, classes), schema))
        sources = []
        for key, by_file in files.items():
            name = str(discovered.location) if len(files) == 1 else files_name(list(by_file))
            first, parts = next(iter(by_file.values())), by_file.values()
            sources.append(
                Source(
                    name,
                    first.format or self.name,
                    union(with_same_kept(datasets[key], options.kept, name)),
                    negatives=first.negatives,
                    caveat=first.caveat,
                    cannot_prove_absence=first.cannot_prove_absence,
                    classes=first.classes,
                    columns=tuple(dict.fromkeys(column for part in parts for column in part.columns)),
                    shared_names=tuple(sorted({shared for part in parts for shared in part.shared_names})),
                    notes=tuple(note for part in parts for note in part.notes),
                )
            )
        return sources

    def batches(self, discovered: DiscoveredInput, options: ReadOptions) -> Iterator[pa.RecordBatch]:
        for location, parsed in self._documents(discovered, options):
            yield from _batches(location, parsed, options)

    def _documents(
        self, discovered: DiscoveredInput, options: ReadOptions
    ) -> Iterator[tuple[Location, ParsedDocument]]:
        formats = []
        locations = [discovered.location] if self.spans_files else discovered.files
        use = OptionUse(dict.fromkeys(self.options, len(locations)))
        for location in locations:
            parsed = use.call(partial(self.parse, location, discovered.files), options)
            formats.append(parsed.format)
            if parsed.format != formats[0]:
                raise InputError(
                    f"{discovered.files[0]} is {formats[0]}, but {location} is {parsed.format}. "
                    "Pass the files that you mean."
                )
            yield location, parsed


def _schema(parsed: ParsedDocument, options: ReadOptions) -> pa.Schema:
    added = parsed.image_columns.schema if parsed.image_columns is not None else ()
    return pa.schema({item.name: item.type for item in (*schema_for(options), *added)})


def _batches(location: Location, parsed: ParsedDocument, options: ReadOptions) -> Iterator[pa.RecordBatch]:
    schema, added, start = _schema(parsed, options), parsed.image_columns, 0
    for batch in to_batches(parsed.records, str(location), schema):
        for name in added.column_names if added is not None else ():
            values = added[name].slice(start, len(batch)).combine_chunks()  # type: ignore[index]
            batch = batch.set_column(schema.get_field_index(name), schema.field(name), values)
        start += len(batch)
        yield batch
