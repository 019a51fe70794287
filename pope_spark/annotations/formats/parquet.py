"""Parquet files. The driver reads only their footers; the engine reads the rows."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa

from pope_spark.annotations.formats.base import USER_TABLE_OPTIONS, Candidate, DiscoveredInput, Format
from pope_spark.annotations.records import record_type
from pope_spark.annotations.source import Source
from pope_spark.annotations.tables.box_columns import box_columns, holds_instances
from pope_spark.annotations.tables.class_columns import class_columns
from pope_spark.annotations.tables.columns import choose_columns, column_kind, nested_paths
from pope_spark.annotations.tables.dataframes import frame_source, project, with_instances
from pope_spark.annotations.tables.decoder import Tables
from pope_spark.annotations.tables.parquet_scan import scan
from pope_spark.annotations.tables.row_filter import apply_where, check_evaluation, column, referenced_columns
from pope_spark.annotations.tables.table_source import table_source
from pope_spark.annotations.tables.user_tables import user_table_hints, user_tables
from pope_spark.execution.dataset import ArrowDataset, from_spark, union
from pope_spark.execution.file_splits import ParquetReader, row_group_splits
from pope_spark.files.folders import for_each, relative_parts
from pope_spark.files.location import Location
from pope_spark.files.rows.table import FieldSelection
from pope_spark.files.rows.typed_rows import PARQUET_SUFFIXES, check_sizes, is_parquet, open_parquet, parquet_rows
from pope_spark.options.groups.reading import ReadOptions

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from pope_spark.execution.context import ExecutionContext

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Parquet(Format):
    suffixes = PARQUET_SUFFIXES
    options = USER_TABLE_OPTIONS

    def matches(self, file: Candidate) -> bool:
        return is_parquet(file.location)

    def source(self, execution: ExecutionContext, discovered: DiscoveredInput, options: ReadOptions) -> Source:
        if class_columns(first := parquet_rows(discovered.files[0], user_table_hints(options)), options):
            return table_source(
                execution, str(discovered.location), self.name, user_tables([first, *discovered.files[1:]], options)
            )
        files = _Files(discovered.location, discovered.files, options)
        if nested_paths(first, options):
            return frame_source(files.whole(execution), str(discovered.location), self.name, options)
        return files.source(execution)

    def batches(self, discovered: DiscoveredInput, options: ReadOptions) -> Iterator[pa.RecordBatch]:
        return (
            batch
            for file in _Files(discovered.location, discovered.files, options).on_driver()
            for batch in file.batches()
        )


class _Files:
    """One Parquet file, or the files of a folder. Subfolders named `key=value` are partition columns."""

    def __init__(self, location: Location, files: Sequence[Location], options: ReadOptions) -> None:
        self.location = location
        self.files = files
        self.options = options

    def source(self, execution: ExecutionContext) -> Source:
        name = str(self.location)
        groups = self._groups()
        available = list(dict.fromkeys(item for schema, _ in groups for item in schema.names))
        available += sorted({key for file in self.files for key in self._partition(file)}.difference(available))
        filtered = referenced_columns(self.options.where, available)
        numeric = {key for key in filtered if self._is_numeric_partition(key)}
        scanned: list[DataFrame] = []

        def records_of(schema: pa.Schema, files: list[Location]) -> ArrowDataset:
            columns, kinds = self._columns(files[0], schema)
            boxes = box_columns(schema.names, holds_instances(schema), self.options, str(files[0]))
            read = columns | {
                f"box_{role}": stored_name for role, stored_name in (boxes.columns if boxes else {}).items()
            }
            needed = dict.fromkeys([*filtered, *read.values()])
            stored = pa.schema(item for item in schema if item.name in needed)

            def through_spark() -> DataFrame:
                frame = scan(execution, files, schema, stored, columns["image"])
                if added := [key for key in needed if key not in schema.names]:
                    frame = self._with_partition(frame, files[0], added, numeric)
                scanned.append(frame)
                return project(apply_where(frame, self.options.where, name, available), columns, kinds, boxes)

            # Tasks can read the files themselves if the columns need no more than renaming.
            are_lists = all(kind == "list" for role, kind in kinds.items() if role != "image")
            if kinds["image"] != "text" or not are_lists or self.options.where is not None or len(stored) < len(read):
                return with_instances(from_spark(through_spark()), boxes)
            types = {role: record_type(role) if role in columns else schema.field(read[role]).type for role in read}
            reader = ParquetReader(pa.schema(types), stored_names=read)
            return with_instances(
                execution.scan_parquet(reader, partial(row_group_splits, files), through_spark), boxes
            )

        records = union(records_of(schema, files) for (schema, _), files in groups.items())

        def diagnose() -> None:
            for file in self.on_driver():
                deque(file.batches(), maxlen=0)
                deque(
                    file.first.blocks(
                        FieldSelection({name: (name,) for name in filtered if name in file.first.columns})
                    ),
                    maxlen=0,
                )
            for frame in scanned:
                check_evaluation(frame, self.options.where, name)

        def locate(image: str | None) -> str | None:
            return next(filter(None, (file.locate(image) for file in self.on_driver())), None)

        return Source(name, "parquet", records, locate, diagnose)

    def whole(self, execution: ExecutionContext) -> DataFrame:
        """Return the files as one DataFrame with every column, for paths into nested ones."""
        frames = []
        keys = sorted({key for file in self.files for key in self._partition(file)})
        numeric = set(filter(self._is_numeric_partition, keys))
        groups = defaultdict(list)
        for file, schema in zip(self.files, for_each(partial(_footer, options=self.options), self.files), strict=True):
            groups[schema, tuple(self._partition(file).items())].append(file)
        for (schema, _), files in groups.items():
            frame = scan(execution, files, schema, schema, self.options.image_column)
            added = [key for key in keys if key not in schema.names]
            frames.append(self._with_partition(frame, files[0], added, numeric))
        return reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), frames)

    def on_driver(self) -> Iterator[Tables]:
        options = replace(self.options, where=None)
        for file in self.files:
            yield user_tables([parquet_rows(file, user_table_hints(options), self._partition(file))], options)

    def _groups(self) -> dict[tuple[pa.Schema, tuple[str | None, ...]], list[Location]]:
        """Group the files that an engine can read together: same schema, and same values of the partitions in use."""
        schemas = for_each(partial(_footer, options=self.options), self.files)
        keys = sorted({key for file in self.files for key in self._partition(file)})
        in_use = set(referenced_columns(self.options.where, keys))
        by_schema: dict[pa.Schema, list[Location]] = defaultdict(list)
        for file, schema in zip(self.files, schemas, strict=True):
            by_schema[schema].append(file)
        groups = defaultdict(list)
        for schema, files in by_schema.items():
            used = in_use.union(self._columns(files[0], schema)[0].values()).intersection(keys)
            for file in files:
                groups[schema, tuple(self._partition(file).get(key) for key in keys if key in used)].append(file)
        return groups

    def _columns(self, file: Location, schema: pa.Schema) -> tuple[dict[str, str], dict[str, str]]:
        types = dict.fromkeys(self._partition(file), pa.string()) | dict(zip(schema.names, schema.types, strict=True))
        names = schema.names + [key for key in types if key not in schema.names]
        columns = choose_columns(names, self.options, str(file))
        return columns, {role: column_kind(role, name, types[name], str(file)) for role, name in columns.items()}

    def _partition(self, file: Location) -> dict[str, str | None]:
        if "=" not in file.path:
            return {}
        pairs = (part.split("=", 1) for part in relative_parts(file, self.location)[:-1] if "=" in part)
        return {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs}

    def _is_numeric_partition(self, key: str) -> bool:
        values = {self._partition(file).get(key) for file in self.files} - {None}
        is_id = key == self.options.image_column  # 007 is the month 7, but not the image 7
        return bool(values) and not is_id and all(re.fullmatch(r"-?[0-9]{1,18}", str(value)) for value in values)

    def _with_partition(self, frame: DataFrame, file: Location, keys: list[str], numeric: set[str]) -> DataFrame:
        """Add the columns that the files lack, with the partition's value or null."""
        from pyspark.sql import functions as F

        partition = self._partition(file)
        added = [
            (F.lit(partition[key]).cast("long" if key in numeric else "string") if key in partition else F.lit(None))
            for key in keys
        ]
        return frame.select(*map(column, frame.columns), *(v.alias(key) for key, v in zip(keys, added, strict=True)))


def _footer(file: Location, options: ReadOptions) -> pa.Schema:
    hints = user_table_hints(options)
    with open_parquet(file) as parquet:
        check_sizes(file, parquet, hints.headers, hints.parse_limit)
        return parquet.schema_arrow.remove_metadata()
