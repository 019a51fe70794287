"""Decode a table's rows into records, on the driver or on an executor."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice, starmap
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.records import schema_for
from pope_spark.annotations.tables.finishing import finished_batches
from pope_spark.annotations.tables.header import Header, open_tables
from pope_spark.annotations.tables.row_filter import inferred_column, referenced_columns
from pope_spark.annotations.tables.verdict_columns import VERDICT_TYPES
from pope_spark.errors import InputError
from pope_spark.files.folders import for_each
from pope_spark.files.lines import filled
from pope_spark.files.location import Location
from pope_spark.files.rows.table import Block, FieldPath, FieldSelection, LineParser, RecordRows, Rows
from pope_spark.files.text import read_start
from pope_spark.kernels.image_ids import image_keys
from pope_spark.options.groups.reading import ReadOptions
from pope_spark.rules.names import WHITE_SPACE

_SMALL_FILE_BYTES, _POOLED_FILES, _POOLED_CHARACTERS = 64 << 10, 256, 1 << 20


class Decoder(ABC):
    """Decodes each row of a table. It is pickled and sent to the executors.

    A subclass sets `fields` and implements `records`. A decoded batch has the records' columns, those that
    `finishing.py` consumes, and those that `--where` needs, as `filter_0`, `filter_1` and so on.
    """

    #: Whether to merge consecutive rows of one image while reading, for formats with very many rows.
    merges_rows = False
    #: Whether a row is one of an image's objects, so that `--where` must not make it look unannotated.
    rows_are_objects = False
    #: These are passed on to `Source`.
    negatives = "unannotated"
    classes: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()

    def __init__(self, header: Header, options: ReadOptions) -> None:
        self.options, self.hints, self.available = options, header.first.hints, header.columns
        self.decimal_comma, self.partitions = header.decimal_comma, header.partitions
        #: The path of each cell that `records` reads. The image's id is called `image`.
        self.fields: dict[str, FieldPath] = {}
        self.required: dict[str, str] = {}
        #: The columns that `records` returns besides those of `schema_for`, and the `titles` of its `VerdictColumns`.
        self.added_types: dict[str, pa.DataType] = {}
        self.titles: Mapping[str, str] = {}
        self.where_types = {
            name: header.sampled_type((name,)) for name in referenced_columns(options.where, header.columns)
        }

    @abstractmethod
    def records(self, block: Block) -> dict[str, pa.Array]:
        """Return the records' columns for a block, with a value for each row. Columns that are left out become null."""

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([*schema_for(self.options), *self.added_types.items(), *self._filter_types.items()])

    @property
    def selection(self) -> FieldSelection:
        """The cells that are read from the files."""
        fields = {name: path for name, path in self._all_fields.items() if path[0] not in self.partitions.types}
        required = {name: advice for name, advice in self.required.items() if name in fields}
        return FieldSelection(fields, required, self._filter_types)

    @property
    def _all_fields(self) -> dict[str, FieldPath]:
        return self.fields | {
            name: (column,) for name, column in zip(self._filter_types, self.where_types, strict=True)
        }

    def partition_of(self, file: Location | None) -> dict[str, Any]:
        """Return the file's values of the partition columns that are read."""
        return self.partitions.values(file, [path[0] for path in self._all_fields.values()])

    def with_partition(self, block: Block, partition: Mapping[str, Any]) -> Block:
        """Add the cells that come from the file's path."""
        return self.partitions.added_to(block, self._all_fields, partition)

    def filtering_columns(self, partitions: Collection[str]) -> list[str] | None:
        """Return the columns by which `--where` may drop rows without marking them, or None if any may."""
        return [*partitions, ".".join(self.fields["image"])] if self.rows_are_objects else None

    @property
    def _filter_types(self) -> dict[str, pa.DataType]:
        return {f"filter_{index}": data_type for index, data_type in enumerate(self.where_types.values())}

    def check_columns(self, rows: Rows, columns: Iterable[str]) -> None:
        """Raise InputError if the file lacks a column. Cells are matched by each file's header, never by position."""
        if isinstance(rows, RecordRows):
            return
        for column in columns:
            if column not in rows.columns:
                raise InputError(
                    f"{rows.header_place}: there is no column {column!r}. Its columns are: {', '.join(rows.columns)}."
                )

    def decode(self, block: Block, partition: Mapping[str, Any]) -> pa.RecordBatch:
        block = self.with_partition(block, partition)
        with block.locating_errors():
            arrays = self.records(block)
            for name, kind in self._filter_types.items():
                arrays[name] = inferred_column(block, name, kind, self.decimal_comma, "--where")
        limit = self.options.max_record_bytes
        if block.sizes is not None and (block.sizes > limit).any():
            cause = "has a record of {:,} bytes, and the limit is {:,} (--max-record-bytes)"
            oversized = pa.array([cause.format(size, limit) if size > limit else None for size in block.sizes.tolist()])
            arrays["problem"] = pc.coalesce(oversized, arrays.get("problem", oversized))
        columns = [arrays.get(item.name, pa.nulls(len(block), item.type)) for item in self.schema]
        return pa.record_batch(columns, schema=self.schema)

    def compact(self, block: Block, partition: Mapping[str, Any]) -> pa.RecordBatch:
        """Decode a block, and merge consecutive rows of one image where `merges_rows` allows it."""
        batch = self.decode(block, partition)
        mergeable = self.merges_rows and not self.where_types and batch.column("problem").null_count == len(batch)
        return _merge_runs(batch) if mergeable and len(batch) else batch

    def decode_lines(
        self, batches: Iterable[pa.RecordBatch], parser: LineParser, partition: Mapping[str, Any]
    ) -> Iterator[pa.RecordBatch]:
        """Decode batches of text lines into records. This is the kernel that executors run."""
        for batch in batches:
            lines = batch.column(0).cast(pa.string())
            lines.validate(full=True)  # Spark passes on bytes that are not UTF-8
            lines, numbers = filled(pc.utf8_rtrim(pc.utf8_ltrim(lines, "\ufeff"), "\r"), np.arange(len(lines)))
            if len(lines):
                yield self.compact(parser(lines, numbers), partition)


@dataclass(frozen=True)
class Tables:
    """The tables of one input, and their decoder. Only the first table is open."""

    decoder: Decoder
    first: Rows
    others: Sequence[Location] = ()

    @property
    def files(self) -> list[Location]:
        return [self.first.location, *self.others] if self.first.location else []

    @property
    def line_parser(self) -> LineParser | None:
        return self.first.line_parser(self.decoder.selection)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the decoded rows."""
        decoder = self.decoder
        yield from starmap(decoder.compact, self._blocks([self.first]))
        runs = groupby(self.others, lambda file: (file.size() <= _SMALL_FILE_BYTES, decoder.partition_of(file)))
        for (is_small, partition), run in runs:
            while group := list(islice(run, _POOLED_FILES)):
                pooled = self._pooled(group, partition) if is_small and len(group) > 1 else None
                yield from starmap(decoder.compact, self._blocks(group)) if pooled is None else pooled

    def locate(self, image: str | None) -> str | None:
        """Return the place of the image's first row, or with None, of the first row that has no id."""
        for block, partition in self._blocks([self.first, *self.others]):
            ids = image_keys(self.decoder.decode(block, partition).column("image").fill_null(""))
            if (row := pc.index(ids, (image or "").strip(WHITE_SPACE)).as_py()) >= 0:
                return block.place(row)
        return None

    def _blocks(self, tables: Sequence[Rows | Location]) -> Iterator[tuple[Block, dict[str, Any]]]:
        selection = self.decoder.selection
        for rows in open_tables(tables, self.decoder.hints):
            self.decoder.check_columns(rows, [path[0] for path in selection.fields.values()])
            partition = self.decoder.partition_of(rows.location)
            yield from ((block, partition) for block in rows.blocks(selection))

    def _pooled(self, files: Sequence[Location], partition: Mapping[str, Any]) -> list[pa.RecordBatch] | None:
        """Parse tiny files together, to save calls to Arrow. Returns None if any file needs to be read alone."""
        if not (parser := self.line_parser):
            return None
        try:
            contents = for_each(partial(read_start, characters=_POOLED_CHARACTERS), files)
            if all(len(text) < _POOLED_CHARACTERS and parser.accepts(text.partition("\n")[0]) for text in contents):
                lines = pc.split_pattern(pa.array(contents), "\n").flatten()
                return list(self.decoder.decode_lines([pa.record_batch({"value": lines})], parser, partition))
        except InputError:
            pass
        return None


def table_batches(tables: Sequence[Tables], place: str) -> Iterator[pa.RecordBatch]:
    """Read the user tables of one input on the driver, and yield their records."""
    decoders = [each.decoder for each in tables]
    return finished_batches(
        lambda: (batch for each in tables for batch in each.batches()),
        any(VERDICT_TYPES.keys() & decoder.added_types.keys() for decoder in decoders),
        {role: title for decoder in decoders for role, title in decoder.titles.items()},
        decoders[0].options,
        place,
    )


def _merge_runs(batch: pa.RecordBatch) -> pa.RecordBatch:
    images = batch.column("image")
    # Rows without an id stay apart, so that each is counted.
    continues = pc.and_(pc.equal(images[1:], images[:-1]), pc.not_equal(images[1:], "")).fill_null(False)
    starts = np.flatnonzero(np.concatenate([[True], ~continues.to_numpy(zero_copy_only=False)]))
    bounds = pa.array(np.append(starts, len(batch)))
    columns = [
        pa.ListArray.from_arrays(column.offsets.take(bounds), column.values, column.type)
        if pa.types.is_list(column.type) and not column.null_count
        else column.take(starts)
        for column in batch.columns
    ]
    return pa.record_batch(columns, schema=batch.schema)
