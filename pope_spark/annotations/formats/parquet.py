"""Parquet files. The driver reads only their footers; the tasks or the engine read the rows."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pope_spark.annotations.formats.base import USER_TABLE_OPTIONS, Candidate, DiscoveredInput, Format
from pope_spark.annotations.source import Source
from pope_spark.annotations.tables.class_columns import class_columns
from pope_spark.annotations.tables.decoder import Tables, table_batches
from pope_spark.annotations.tables.finishing import finished
from pope_spark.annotations.tables.header import Header
from pope_spark.annotations.tables.image_columns import with_same_kept
from pope_spark.annotations.tables.parquet_scan import scan
from pope_spark.annotations.tables.row_filter import LEFT_OUT, check_evaluation, column, referenced_columns
from pope_spark.annotations.tables.table_source import table_sources
from pope_spark.annotations.tables.typed_tables import decoded_rows, input_columns, input_frame
from pope_spark.annotations.tables.user_tables import UserColumns, folder_partitions, user_table_hints, user_tables
from pope_spark.execution.dataset import ArrowDataset, from_spark, union
from pope_spark.execution.file_splits import ParquetReader, row_group_splits
from pope_spark.files.folders import for_each
from pope_spark.files.location import Location
from pope_spark.files.rows.table import FieldSelection
from pope_spark.files.rows.typed_rows import PARQUET_SUFFIXES, check_sizes, is_parquet, open_parquet, parquet_rows
from pope_spark.options.groups.reading import ReadOptions

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from pope_spark.execution.context import ExecutionContext


class Parquet(Format):
    suffixes = PARQUET_SUFFIXES
    options = USER_TABLE_OPTIONS

    def matches(self, file: Candidate) -> bool:
        return is_parquet(file.location)

    def sources(self, execution: ExecutionContext, discovered: DiscoveredInput, options: ReadOptions) -> list[Source]:
        if tables := _class_tables(discovered, options):
            return table_sources(execution, str(discovered.location), self.name, tables)
        return [_Files(discovered.location, discovered.files, options).source(execution)]

    def batches(self, discovered: DiscoveredInput, options: ReadOptions) -> Iterator[pa.RecordBatch]:
        tables = (
            _class_tables(discovered, options) or _Files(discovered.location, discovered.files, options).on_driver()
        )
        return table_batches(tables, str(discovered.location))


def _class_tables(discovered: DiscoveredInput, options: ReadOptions) -> list[Tables]:
    """Open the files if they have a column for each class. The driver reads those."""
    if not class_columns(parquet_rows(discovered.files[0], user_table_hints(options)), options):
        return []
    return user_tables(discovered.files, options, folder_partitions(discovered.location, discovered.files, options))


class _Files:
    """One Parquet file, or the files of a folder, with a decoder for each of their schemas."""

    def __init__(self, location: Location, files: Sequence[Location], options: ReadOptions) -> None:
        self.name, self.options = str(location), options
        self.partitions = folder_partitions(location, files, options)
        self.by_schema: dict[pa.Schema, list[Location]] = defaultdict(list)
        for file, schema in zip(files, for_each(partial(_footer, options=options), files), strict=True):
            self.by_schema[schema].append(file)
        self.decoders = {
            schema: UserColumns(
                Header(parquet_rows(alike[0], user_table_hints(options)), partitions=self.partitions),
                replace(options, where=None),
            )
            for schema, alike in self.by_schema.items()
        }
        self.available = list(dict.fromkeys(name for decoder in self.decoders.values() for name in decoder.available))
        self.filtered = referenced_columns(options.where, self.available)
        #: The DataFrames on which `--where` is evaluated.
        self._scanned: list[DataFrame] = []

    def source(self, execution: ExecutionContext) -> Source:
        parts = []
        for schema, files in self.by_schema.items():
            # An engine reads those files together that have the same values of the partition columns in use.
            groups, decoder = defaultdict(list), self.decoders[schema]
            for file in files:
                values = decoder.partition_of(file) | decoder.partitions.values(file, self.filtered)
                groups[tuple(values.items())].append(file)
            parts += [self._rows(execution, schema, group, dict(values)) for values, group in groups.items()]
        rows = union(with_same_kept(parts, self.options.kept, self.name))
        source = Source(self.name, "parquet", rows, self._locate, self._diagnose, columns=tuple(self.available))
        titles = {role: title for decoder in self.decoders.values() for role, title in decoder.titles.items()}
        return finished(source, titles, self.options)

    def on_driver(self) -> list[Tables]:
        hints = user_table_hints(self.options)
        return [
            Tables(self.decoders[schema], parquet_rows(files[0], hints), files[1:])
            for schema, files in self.by_schema.items()
        ]

    def _rows(
        self, execution: ExecutionContext, schema: pa.Schema, files: list[Location], partition: Mapping[str, Any]
    ) -> ArrowDataset:
        decoder, where = self.decoders[schema], self.options.where
        inputs = input_columns(decoder)

        def through_spark() -> DataFrame:
            from pyspark.sql import functions as F
            from pyspark.sql.pandas.types import from_arrow_type

            needed = pa.schema(item for item in schema if item.name in (*inputs.values(), *self.filtered))
            frame = scan(execution, files, schema, needed, decoder.fields["image"][0])
            # With a partition's value as a constant, an engine sees that it need not read the files.
            added = [
                F.lit(partition[key]).cast(from_arrow_type(self.partitions.types[key]))
                if key in partition
                else F.lit(None)
                for key in self.filtered
                if key not in schema.names
            ]
            if added:
                keys = [key for key in self.filtered if key not in schema.names]
                frame = frame.select(
                    *map(column, frame.columns), *(each.alias(key) for each, key in zip(added, keys, strict=True))
                )
            self._scanned.append(frame)
            return input_frame(frame, decoder, where, self.name, self.available, decoder.partitions.types)

        if where is not None:
            frame = through_spark()
            return decoded_rows(from_spark(frame), decoder, self.name, partition, LEFT_OUT in frame.columns)
        reader = ParquetReader(pa.schema({alias: schema.field(name).type for alias, name in inputs.items()}), inputs)
        rows = execution.scan_parquet(reader, partial(row_group_splits, files), through_spark)
        return decoded_rows(rows, decoder, self.name, partition)

    def _diagnose(self) -> None:
        for tables in self.on_driver():
            deque(tables.batches(), maxlen=0)
            fields = FieldSelection({name: (name,) for name in self.filtered if name in tables.first.columns})
            for file in tables.files if fields.fields else ():
                deque(parquet_rows(file, tables.first.hints).blocks(fields), maxlen=0)
        for frame in self._scanned:
            check_evaluation(frame, self.options.where, self.name)

    def _locate(self, image: str | None) -> str | None:
        return next(filter(None, (tables.locate(image) for tables in self.on_driver())), None)


def _footer(file: Location, options: ReadOptions) -> pa.Schema:
    hints = user_table_hints(options)
    with open_parquet(file) as parquet:
        check_sizes(file, parquet, hints.headers, hints.parse_limit)
        return parquet.schema_arrow.remove_metadata()
