"""A Hugging Face data set: Parquet files, a `save_to_disk` folder, `metadata.jsonl` files, or a `Dataset`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, groupby
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.formats.base import VERDICT_OPTIONS, Candidate, DiscoveredInput, Format
from pope_spark.annotations.records import schema_for
from pope_spark.annotations.side_files.class_lists import class_source, read_class_lines
from pope_spark.annotations.source import Source
from pope_spark.annotations.table_properties import class_set
from pope_spark.annotations.tables.box_columns import box_columns
from pope_spark.annotations.tables.class_columns import class_columns
from pope_spark.annotations.tables.columns import column_candidates, kind_of, name_lists
from pope_spark.annotations.tables.finishing import finished, finished_batches
from pope_spark.annotations.tables.header import Header, Partitions
from pope_spark.annotations.tables.image_columns import (
    USUAL_NAMES,
    image_columns,
    no_such_column,
    text_lists,
    with_same_kept,
)
from pope_spark.annotations.tables.table_source import files_name, from_driver
from pope_spark.annotations.tables.user_tables import user_table_hints, without_unfit
from pope_spark.annotations.tables.verdict_columns import VERDICT_TYPES, verdict_columns
from pope_spark.arrays.batches import batch_of
from pope_spark.arrays.ragged import Ragged, list_lengths
from pope_spark.errors import InputError
from pope_spark.execution.dataset import union
from pope_spark.files.data_sets import METADATA_FILE, DataSet, Part, class_names, data_set_at, is_saved_to_disk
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
    options = ("image_column", "objects_column", "absent_column", "ids_from", "box_format", *VERDICT_OPTIONS)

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

    def sources(self, execution: ExecutionContext, discovered: DiscoveredInput, options: ReadOptions) -> list[Source]:
        return data_set_sources(
            execution, data_set_at(discovered.location, discovered.files, user_table_hints(options)), options
        )

    def batches(self, discovered: DiscoveredInput, options: ReadOptions) -> Iterator[pa.RecordBatch]:
        return data_set_batches(data_set_at(discovered.location, discovered.files, user_table_hints(options)), options)


def needs_this_reader(rows: Rows, options: ReadOptions) -> bool:
    """Return whether the rows use Hugging Face features, such as nested objects, numbered classes or images."""
    if not (objects := _objects_column(rows, options)) or rows.find("predicate"):
        return False
    if options.objects_column.count(".") > 1 and not rows.find(options.objects_column):
        return False  # the table formats follow a path to any depth
    image, first = rows.find(options.image_column), rows.first(objects)
    first = next(iter(first), None) if isinstance(first, list) else first
    kind = rows.schema.field(objects[0]).type if isinstance(rows, TypedRows) else None
    are_names = isinstance(first, str | None) if kind is None else kind_of("objects", kind) is not None
    is_plain = are_names and image is not None and not rows.is_nested(image[0])
    is_marked = _has_features(rows) or kind is None or "struct<" in str(kind)
    return is_marked and not is_plain and not class_columns(rows, options)


def _has_features(rows: Rows) -> bool:
    return isinstance(rows, TypedRows) and b"huggingface" in (rows.schema.metadata or {})


def data_set_sources(execution: ExecutionContext, data_set: DataSet, options: ReadOptions) -> list[Source]:
    layouts, datasets = _layouts(data_set, options), defaultdict(list)
    decoded = _decoded(data_set, layouts, options)
    for (classes, schema), run in groupby(decoded, lambda each: (class_set(each[0].classes), each[0].schema)):
        datasets[classes].append(from_driver(execution, (batch for _, batch in run), schema))
    if not datasets:
        raise InputError(f"{data_set.name} holds no records.")
    sources = []
    for classes, parts in datasets.items():
        own = {part: layout for part, layout in layouts.items() if class_set(layout.classes) == classes}
        name = data_set.name if len(datasets) == 1 else files_name([part.rows.name for part in own])
        source = Source(
            name,
            "huggingface",
            union(with_same_kept(parts, options.kept, name)),
            classes=next(iter(own.values())).classes,
            columns=tuple(dict.fromkeys(column for part in own for column in part.rows.columns)),
            notes=(f"splits: {', '.join(dict.fromkeys(part.split for part in own))}",),
        )
        sources.append(finished(source, _titles(own), options))
    return sources


def data_set_batches(data_set: DataSet, options: ReadOptions) -> Iterator[pa.RecordBatch]:
    layouts = _layouts(data_set, options)
    return finished_batches(
        lambda: (batch for _, batch in _decoded(data_set, layouts, options)),
        any(layout.verdicts.paths for layout in layouts.values()),
        _titles(layouts),
        options,
        data_set.name,
    )


def _layouts(data_set: DataSet, options: ReadOptions) -> dict[Part, _Layout]:
    if options.ids_from not in (None, "row"):
        raise InputError(f"--ids-from {options.ids_from} is for VOC and LabelMe. A data set takes `row`.")
    files = [part.rows.location for part in data_set.parts if part.rows.location]
    partitions = Partitions.of(Location.parse(data_set.name), files, ()) if files else None
    return {part: _Layout(Header(part.rows, partitions=partitions), options) for part in data_set.parts}


def _titles(layouts: dict[Part, _Layout]) -> dict[str, str]:
    return {role: title for layout in layouts.values() for role, title in layout.verdicts.titles.items()}


def _decoded(
    data_set: DataSet, layouts: dict[Part, _Layout], options: ReadOptions
) -> Iterator[tuple[_Layout, pa.RecordBatch]]:
    data_set = replace(data_set, image_column=options.image_column, by_row=options.ids_from == "row")
    fields = {part.rows: layout.stored_fields for part, layout in layouts.items()}
    for part, block, ids in data_set.blocks(fields.__getitem__):
        with block.locating_errors():
            records = {"image": ids, **layouts[part].records(block)}
        if "split" in options.wanted and part.is_split_named:
            own = text_lists(pa.repeat(part.split, len(block)), in_lower_case=True)
            records["split"] = pc.coalesce(records.get("split", own), own)
        yield layouts[part], batch_of(layouts[part].schema, records)


class _Layout:
    """The columns that hold names and boxes in one part of a data set.

    The objects may be a struct of lists, a list of structs, or plain values.
    """

    def __init__(self, header: Header, options: ReadOptions) -> None:
        rows = header.first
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
        path = (*column, *filter(None, [self._key]))
        self._classes = _class_table(class_names(rows, path), options)
        self.classes = tuple(self._classes.values()) or None
        # Inside an object, `width` and `height` are the size of its box, not of the image.
        self._inner = [name for name in self._inner if name not in ("width", "height")]
        self._boxes = box_columns([*dict.fromkeys([*self._inner, *rows.columns])], False, options, rows.name)
        outer = {
            role: name for role, name in (self._boxes.columns if self._boxes else {}).items() if name not in self._inner
        }
        self._outer = list(outer)
        names = {role: header.find(*column_candidates(options)[role]) for role in ("unfit", "absent", "unknown")}
        if options.absent_column and not names["absent"]:
            raise no_such_column(rows.name, options.absent_column, "--absent-column", header.columns)
        self._name_fields = {role: found for role, found in names.items() if found}
        # A data set's `source` need not be about its labels. Plain files come here only for their nested objects.
        usual_names = {"split": USUAL_NAMES["split"]} if _has_features(rows) else USUAL_NAMES
        self._image_columns = image_columns(header, options, usual_names)
        self.verdicts = verdict_columns(header, path, options)
        self._fields = {"objects": column, **{f"box_{role}": (name,) for role, name in outer.items()}}
        self._fields |= {**self._name_fields, **self._image_columns.fields, **self.verdicts.fields}
        self._partitions = header.partitions
        self._partition = header.partitions.values(rows.location, [path[0] for path in self._fields.values()])
        self.stored_fields = {role: path for role, path in self._fields.items() if path[0] not in self._partition}
        added = {role: VERDICT_TYPES[role] for role in self.verdicts.paths} | self._image_columns.kept_type
        self.schema = pa.schema([*schema_for(options), *added.items()])

    def records(self, block: Block) -> dict[str, pa.Array]:
        block = self._partitions.added_to(block, self._fields, self._partition)
        objects = block.cells["objects"]
        names = self._named(_as_lists(_field(objects, self._key) if self._key else objects))
        records = {role: name_lists(block, role) for role in self._name_fields}
        records["objects"] = without_unfit(names, records["unfit"]) if "unfit" in records else names
        if self._boxes:
            cells = {
                role: block.cells[f"box_{role}"] if role in self._outer else _field(objects, name)
                for role, name in self._boxes.columns.items()
            }
            records |= self._boxes.read(cells, names)
        return records | self._image_columns.read(block) | self.verdicts.read(block.cells, names)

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
