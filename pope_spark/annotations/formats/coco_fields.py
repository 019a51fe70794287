"""The fields that users add to a COCO file's images and annotations. They are read as a table's columns are."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.tables.header import Header
from pope_spark.annotations.tables.image_columns import image_columns
from pope_spark.annotations.tables.lists import one_name_each
from pope_spark.annotations.tables.verdict_columns import candidate_names, value_lists
from pope_spark.annotations.tables.verdicts import decide, survey
from pope_spark.arrays.batches import batch_of
from pope_spark.arrays.ragged import Array
from pope_spark.files.rows.field_paths import value_at
from pope_spark.files.rows.memory_rows import memory_rows
from pope_spark.files.rows.table import FieldSelection, ReadHints, column_key
from pope_spark.options.groups.reading import ReadOptions


class ImageFields:
    """Collects the fields of `images` that the options name."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        names = [*options.named.values(), *options.kept]
        self._wanted = {column_key(part) for name in names for part in (name, name.partition(".")[0])}
        self._is_wanted: dict[str, bool] = {}
        self._entries: list[dict[str, Any]] = []

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self._is_wanted)

    def add(self, entry: dict[str, Any]) -> None:
        if not entry.keys() <= self._is_wanted.keys():
            self._is_wanted |= {key: column_key(key) in self._wanted for key in entry}
        if self._wanted:
            self._entries.append({key: value for key, value in entry.items() if self._is_wanted[key]})

    def read(self, place: str) -> pa.Table | None:
        """Return the records' `part`, `split_key` and `kept`, with a row for each image."""
        if not self._entries:
            return None
        header = Header(memory_rows(self._entries, place, ReadHints(())))
        header.columns = list(self.columns)
        columns = image_columns(header, replace(self._options, box_format=None), usual_names={})
        if not columns.fields:
            return None
        batches = []
        for block in header.first.blocks(FieldSelection(columns.fields)):
            with block.locating_errors():
                batches.append(batch_of(columns.schema, columns.read(block)))
        return pa.Table.from_batches(batches)


class AnnotationFields:
    """Collects the annotations' verdicts and scores. Most files have none, and then this holds nothing."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._paths = {
            name: (role, tuple(name.split("."))) for role, names in candidate_names(options).items() for name in names
        }
        self._keys = frozenset(path[0] for _, path in self._paths.values())
        self._values: dict[str, list[Any]] = {}

    def add(self, number: int, entry: dict[str, Any]) -> None:
        if self._keys.isdisjoint(entry):
            return
        for name, (_, path) in self._paths.items():
            if (value := value_at(entry, path)) is not None or (len(path) == 1 and name in entry):
                values = self._values.setdefault(name, [])
                values += [None] * (number - len(values))
                values.append(str(value) if isinstance(value, list) else value)

    def states(self, images: pa.Array, names: pa.Array, place: str) -> tuple[Array | None, tuple[str, ...]]:
        """Return the state of each annotation, or None if all are present, and the notes for the source."""
        columns: dict[str, pa.Array] = {}
        titles: dict[str, str] = {}
        for name, (role, _) in self._paths.items():
            if (values := self._values.get(name)) is not None:
                lists = value_lists(role, values + [None] * (len(images) - len(values)), np.ones(len(images)))
                columns[role] = pc.coalesce(columns.get(role, lists), lists)
                titles.setdefault(role, name)
        batches = []
        if columns:
            columns |= {"image": images.cast(pa.string()), "objects": one_name_each(names.cast(pa.string()))}
            batches.append(pa.record_batch(columns))
        verdicts = decide(survey(batches), titles, self._options, place)
        return verdicts.states(batches[0]) if verdicts.titles else None, verdicts.notes
