"""A Hugging Face data set: Parquet files, a `save_to_disk` folder, `metadata.jsonl` files, or a `Dataset`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.formats.base import Candidate, DiscoveredInput, Format
from pope_spark.annotations.records import schema_for, track_used_columns
from pope_spark.annotations.side_files.class_lists import class_source, read_class_lines
from pope_spark.annotations.source import Source
from pope_spark.annotations.tables.box_columns import box_columns
from pope_spark.annotations.tables.class_columns import class_columns
from pope_spark.annotations.tables.columns import kind_of
from pope_spark.annotations.tables.user_tables import user_table_hints
from pope_spark.arrays.batches import batch_of
from pope_spark.arrays.ragged import Ragged, list_lengths
from pope_spark.errors import InputError
from pope_spark.files.data_sets import METADATA_FILE, DataSet, class_names, data_set_at, is_saved_to_disk
from pope_spark.files.location import Location
from pope_spark.files.rows.cells import is_text, typed_array
from pope_spark.files.rows.sources import JSON_SUFFIXES, open_rows
from pope_spark.files.rows.table import BadRow, Block, Cells, FieldPath, Rows, find_column, value_at
from pope_spark.files.rows.typed_rows import PARQUET_SUFFIXES, TypedRows, is_parquet
from pope_spark.options.groups.reading import ReadOptions

if TYPE_CHECKING:
    from pope_spark.execution.context import ExecutionContext

_OBJECTS = ("objects", "object", "annotations", "labels", "label")
_NAMES = ["category_name", "class_name", "name", "names", "category", "categories", "label", "labels", "class"]
_NAMES += ["category_id", "class_id"]


class HuggingFace(Format):
    suffixes = (".arrow",)
    other_suffix_groups = (PARQUET_SUFFIXES, JSON_SUFFIXES)
    options = ("image_column", "objects_column", "ids_from", "box_format")

    def matches(self, file: Candidate) -> bool:
        """Leave plain tables to the table formats, so that they are read the same way whichever tool wrote them."""
        location = file.location
        if location.name != METADATA_FILE and not is_parquet(location):
            return location.suffix in self.suffixes
        return needs_this_reader(open_rows(location, user_table_hints(file.options)), file.options)

    def matches_folder(self, folder: Location) -> bool:
        return is_saved_to_disk(folder)

    def annotation_files(self, files: list[Location]) -> list[Location]:
        return [file for file in files if file.name == METADATA_FILE]

    def source(self, execution: ExecutionContext, discovered: DiscoveredInput, options: ReadOptions) -> Source:
        return data_set_source(
            execution, data_set_at(discovered.location, discovered.files, user_table_hints(options)), options
        )

    def batches(self, discovered: DiscoveredInput, options: ReadOptions) -> Iterator[pa.RecordBatch]:
        return data_set_batches(data_set_at(discovered.location, discovered.files, user_table_hints(options)), options)


def needs_this_reader(rows: Rows, options: ReadOptions) -> bool:
    """Return whether the rows use Hugging Face features, such as nested objects, numbered classes or images."""
    if not (objects := _objects_column(rows, options)):
        return False
    if options.objects_column.count(".") > 1 and not rows.find(options.objects_column):
        return False  # the table formats follow a path to any depth
    image, first = rows.find(options.image_column), rows.first(objects)
    first = next(iter(first), None) if isinstance(first, list) else first
    kind = rows.schema.field(objects[0]).type if isinstance(rows, TypedRows) else None
    are_names = isinstance(first, str | None) if kind is None else kind_of("objects", kind) is not None
    has_features = isinstance(rows, TypedRows) and b"huggingface" in (rows.schema.metadata or {})
    is_plain = are_names and image is not None and not rows.is_nested(image[0])
    is_marked = has_features or kind is None or "struct<" in str(kind)
    return is_marked and not is_plain and not class_columns(rows, options)


def data_set_source(execution: ExecutionContext, data_set: DataSet, options: ReadOptions) -> Source:
    used: set[str] = set()
    rows = execution.from_batches(track_used_columns(data_set_batches(data_set, options), used), schema_for(options))
    splits = ", ".join(dict.fromkeys(part.split for part in data_set.parts))
    return Source(
        data_set.name, "huggingface", rows.select("image", "objects", *sorted(used)), notes=(f"splits: {splits}",)
    )


def data_set_batches(data_set: DataSet, options: ReadOptions) -> Iterator[pa.RecordBatch]:
    if options.ids_from not in (None, "row"):
        raise InputError(f"--ids-from {options.ids_from} is for VOC and LabelMe. A data set takes `row`.")
    data_set = replace(data_set, image_column=options.image_column, by_row=options.ids_from == "row")
    layout_of = cache(partial(_Layout, options=options))
    for part, block, ids in data_set.blocks(lambda rows: layout_of(rows).fields):
        with block.locating_errors():
            yield batch_of(schema_for(options), {"image": ids, **layout_of(part.rows).records(block)})


class _Layout:
    """The columns that hold names and boxes in one part of a data set.

    The objects may be a struct of lists, a list of structs, or plain values.
    """

    def __init__(self, rows: Rows, options: ReadOptions) -> None:
        self._place = rows.name
        if not (column := _objects_column(rows, options)):
            raise InputError(
                f"{rows.name} has no column of objects. It has: {', '.join(rows.columns):.200}.\n"
                "Set --objects-column to the right one, or to a path such as `objects.category`."
            )
        self._inner = _inner_fields(rows, column)
        named = options.objects_column.removeprefix(column[0])[1:] if "." in options.objects_column else None
        keys = (find_column(self._inner, name, rows.name) for name in ([named] if named else _NAMES))
        self._key = next(filter(None, keys), None)
        if self._inner and not self._key:
            raise InputError(
                f"{rows.name}: which of {', '.join(self._inner):.200} holds the class? "
                f"Name it, as in --objects-column {column[0]}.{self._inner[0]}."
            )
        self._classes = _class_table(class_names(rows, (*column, *filter(None, [self._key]))), options)
        # Inside an object, `width` and `height` are the size of its box, not of the image.
        self._inner = [name for name in self._inner if name not in ("width", "height")]
        self._boxes = box_columns([*dict.fromkeys([*self._inner, *rows.columns])], False, options, rows.name)
        outer = {
            role: name for role, name in (self._boxes.columns if self._boxes else {}).items() if name not in self._inner
        }
        self.fields = {"objects": column, **{role: (name,) for role, name in outer.items()}}

    def records(self, block: Block) -> dict[str, pa.Array]:
        objects = block.cells["objects"]
        classes = _field(objects, self._key) if self._key else objects
        names = self._named(_as_lists(classes))
        if self._boxes is None:
            return {"objects": names}
        cells = {
            role: block.cells[role] if role in self.fields else _field(objects, name)
            for role, name in self._boxes.columns.items()
        }
        return {"objects": names, **self._boxes.read(cells, names)}

    def _named(self, lists: pa.Array) -> pa.Array:
        values, shape = lists.flatten(), Ragged.from_lengths(list_lengths(lists), np.empty(len(lists.flatten())))
        if len(values) and not is_text(values.type):
            if not self._classes:
                raise InputError(
                    f"{self._place}: the classes are numbers, and no feature names them. Give --categories."
                )
            indices = pc.index_in(values.cast(pa.string()), pa.array(list(self._classes)))
            for position in np.flatnonzero(indices.is_null())[:1].tolist():
                cause = "A split without labels has -1; leave it out."
                raise BadRow(
                    shape.rows[position], f"the class {values[position]} is none of the {len(self._classes):,}. {cause}"
                )
            values = pa.array(list(self._classes.values())).take(indices)
        return shape.with_values(values.cast(pa.string()))


def _objects_column(rows: Rows, options: ReadOptions) -> FieldPath | None:
    given = options.objects_column
    return rows.find(*(_OBJECTS if given == ReadOptions.objects_column else (given, given.partition(".")[0])))


def _inner_fields(rows: Rows, column: FieldPath) -> list[str]:
    if isinstance(rows, TypedRows):
        kind = rows.schema.field(column[0]).type
        kind = getattr(kind, "value_type", kind)
        return [item.name for item in kind] if isinstance(kind, pa.StructType) else []
    cells = (record[""] for _, record in rows.records({"": column}))
    first = next(filter(None, cells), None)
    first = first[0] if isinstance(first, list) else first
    return list(first) if isinstance(first, dict) else []


def _field(objects: Cells, key: str) -> Cells:
    """Extract one field from each row's objects, however they are nested."""
    if isinstance(objects, list):
        return [
            [value_at(each, (key,)) for each in cell] if isinstance(cell, list) else value_at(cell, (key,))
            for cell in objects
        ]
    if isinstance(objects.type, pa.StructType):
        return pc.struct_field(objects, key)
    return Ragged.from_lengths(list_lengths(objects), np.empty(0)).with_values(pc.struct_field(objects.flatten(), key))


def _as_lists(classes: Cells) -> pa.Array:
    if isinstance(classes, list):
        lists = [cell if isinstance(cell, list | None) else [cell] for cell in classes]
        kind = pa.string() if isinstance(next(chain.from_iterable(filter(None, lists)), ""), str) else pa.int64()
        return typed_array(lists, pa.list_(kind), "the classes {value} must be all names, or all numbers.")
    if hasattr(classes, "value_lengths"):
        return classes
    return Ragged.from_lengths(np.asarray(classes.is_valid()), np.empty(0)).with_values(classes.drop_null())


def _class_table(features: list[str] | None, options: ReadOptions) -> dict[str, str]:
    given = class_source(options.categories)
    if isinstance(given, Location):
        return read_class_lines(given)
    return given or {str(number): name for number, name in enumerate(features or ())}
