"""Read the columns that describe an image rather than its objects: `part`, `split`, `split_key`, `size` and `kept`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.records import NAMES, record_type
from pope_spark.annotations.tables.box_columns import SIZE_COLUMNS, image_sizes
from pope_spark.annotations.tables.header import Header
from pope_spark.annotations.tables.lists import as_text, cell_items, chosen_items, lists_of, null_where, without_nan
from pope_spark.annotations.tables.row_filter import inferred_column
from pope_spark.arrays.batches import Batches
from pope_spark.arrays.ragged import list_lengths
from pope_spark.errors import InputError
from pope_spark.execution.dataset import ArrowDataset
from pope_spark.files.rows.cells import decoded, is_text
from pope_spark.files.rows.table import Block, Cells, FieldPath
from pope_spark.options.groups.reading import ReadOptions

#: The option that names each of these columns.
NAMING_FLAGS = {"part": "--stats-by", "split_key": "--split-by"}
#: The columns that are read without being named.
USUAL_NAMES: Mapping[str, tuple[str, ...]] = {"part": ("source", "dataset"), "split": ("split",)}
_WIDER = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.null(): pa.string(),
}


@dataclass(frozen=True)
class ImageColumns:
    """A table's columns of this kind, and how to decode them. It is pickled and sent to executors."""

    #: The cells that `read` needs.
    fields: Mapping[str, FieldPath]
    #: The records' columns that `read` returns.
    schema: pa.Schema
    decimal_comma: bool | None = None

    @property
    def kept_type(self) -> dict[str, pa.DataType]:
        """The type of `kept` by that name, if there is such a column."""
        return {item.name: item.type for item in self.schema if item.name == "kept"}

    def read(self, block: Block) -> dict[str, pa.Array]:
        return {item.name: self._column(block, item) for item in self.schema}

    def _column(self, block: Block, item: pa.Field) -> pa.Array:
        if item.name == "size":
            return image_sizes(block.cells["width"], block.cells["height"])
        if item.name == "kept":
            return pa.StructArray.from_arrays([self._kept(block, each) for each in item.type], fields=list(item.type))
        return text_lists(block.cells[item.name], in_lower_case=item.name == "split")

    def _kept(self, block: Block, item: pa.Field) -> pa.Array:
        role = f"kept {item.name}"
        cells = block.cells[role]
        if not isinstance(cells, list) and self.decimal_comma is None and _kept_type(cells.type) == item.type:
            return without_nan(cells.cast(decoded(cells.type)).cast(item.type, safe=False))
        return without_nan(inferred_column(block, role, item.type, self.decimal_comma, "--keep-columns"))


def image_columns(
    header: Header, options: ReadOptions, usual_names: Mapping[str, tuple[str, ...]] = USUAL_NAMES
) -> ImageColumns:
    """Find the columns that the options ask for. A kept column may be missing, since another input may have it."""
    fields: dict[str, FieldPath] = {}
    for role in filter(options.wanted.__contains__, ("part", "split", "split_key")):
        if role in options.named:
            fields[role] = _named_column(header, options.named[role], NAMING_FLAGS[role])
            continue
        found = list(filter(None, map(header.find, usual_names.get(role, ()))))
        if usable := [path for path in found if header.shape_of(path) != "record"]:
            fields[role] = usable[0]
        elif role in usual_names and header.is_open_ended and not found:
            fields[role] = usual_names[role][:1]
    schema = [pa.field(role, record_type(role)) for role in fields]

    if "size" in options.wanted and options.box_format:
        # Beside fractions, a plain `width` may be the box's.
        choices = 1 if options.box_format.endswith("-shares") else 2
        sides = {role: path for role, names in SIZE_COLUMNS.items() if (path := header.find(*names[:choices]))}
        if len(sides) == 2:
            fields |= sides
            schema.append(pa.field("size", record_type("size")))

    kept = {}
    for name in options.kept:
        if path := header.find(name):
            fields[f"kept {name}"], kept[name] = path, _kept_type(given := header.type_of(path))
            if kept[name] is None:
                raise InputError(
                    f"{header.place}: --keep-columns cannot keep {name!r}, whose type is {given}.\n"
                    "Convert it to text, a number, a boolean, a date or a timestamp."
                )
    if kept:
        schema.append(pa.field("kept", pa.struct(kept)))
    return ImageColumns(fields, pa.schema(schema), header.decimal_comma)


def _named_column(header: Header, name: str, flag: str) -> FieldPath:
    if not (path := header.find(name)):
        raise no_such_column(header.place, name, flag, header.columns)
    if header.shape_of(path) == "record":
        raise InputError(f"{header.place}: {flag} needs values or lists of values, and {name!r} holds neither.")
    return path


def no_such_column(place: str, name: str, flag: str, columns: Sequence[str]) -> InputError:
    listed = (
        f"Its columns are: {', '.join(columns):.500}." if columns else "Only tables and COCO's images have columns."
    )
    return InputError(f"{place}: there is no column {name!r} for {flag}. {listed}")


def text_lists(cells: Cells, in_lower_case: bool = False) -> pa.Array:
    """Return each cell's values as a list of text, or null if it has none."""
    lengths, items = cell_items(cells)
    values = pc.utf8_lower(as_text(items)) if in_lower_case else as_text(items)
    lists = lists_of(lengths, values)
    if values.null_count:
        lists = chosen_items(lists, np.asarray(values.is_valid()))
    return null_where(lists, list_lengths(lists) == 0).cast(NAMES)


def _kept_type(kind: pa.DataType) -> pa.DataType | None:
    """Return the type in which a column is kept, which every engine and Delta have, or None if there is none."""
    kind = _WIDER.get(decoded(kind), decoded(kind))
    if is_text(kind):
        return pa.string()
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", "UTC")
    if pa.types.is_decimal(kind):
        return pa.decimal128(kind.precision, kind.scale) if 0 <= kind.scale <= kind.precision <= 38 else None
    is_simple = pa.types.is_signed_integer(kind) or pa.types.is_floating(kind) or kind in (pa.bool_(), pa.date32())
    return kind if is_simple else None


def with_same_kept(datasets: Sequence[ArrowDataset], names: Sequence[str], place: str) -> list[ArrowDataset]:
    """Give the datasets one type of `kept`, with those of `names` that any of them has."""
    structs = [each.schema.field("kept").type for each in datasets if "kept" in each.schema.names]
    fields = []
    for name in names:
        if types := list(dict.fromkeys(item.type for struct in structs for item in struct if item.name == name)):
            fields.append(pa.field(name, _common_type(name, types, place)))
    if not fields:
        return list(datasets)
    kept, conformed = pa.field("kept", pa.struct(fields)), []
    for dataset in datasets:
        schema = pa.schema([*(item for item in dataset.schema if item.name != "kept"), kept])
        conformed.append(
            dataset if kept in list(dataset.schema) else dataset.map_batches(_conform, schema, schema=schema)
        )
    return conformed


def _common_type(name: str, types: Sequence[pa.DataType], place: str) -> pa.DataType:
    try:
        merged = pa.unify_schemas([pa.schema({name: kind}) for kind in types], promote_options="permissive")
        common = _kept_type(merged.field(name).type)
    except pa.ArrowException:
        common = None
    if common is None:
        listed = " and ".join(map(str, types))
        raise InputError(f"{place}: the column {name!r} of --keep-columns has the types {listed}. Give it one.")
    return common


def _conform(batches: Batches, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    fields = list(schema.field("kept").type)
    for batch in batches:
        given = {}
        if "kept" in batch.schema.names:
            given = dict(zip((item.name for item in batch["kept"].type), batch["kept"].flatten(), strict=True))
        values = [given.get(item.name, pa.nulls(len(batch))).cast(item.type, safe=False) for item in fields]
        kept = pa.StructArray.from_arrays(values, fields=fields)
        if "left_out" in schema.names:
            kept = null_where(kept, np.asarray(batch["left_out"].fill_null(False)))
        yield pa.record_batch([*map(batch.column, schema.names[:-1]), kept], names=schema.names)
