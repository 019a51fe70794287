"""User tables: tables whose columns the user names, with a row for each image or for each image and object."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.records import LIST_COLUMNS, NAMES, record_type, wants_instances
from pope_spark.annotations.table_properties import class_set
from pope_spark.annotations.tables.box_columns import BOX_HEADERS, box_columns, rows_hold_instances
from pope_spark.annotations.tables.class_columns import ID_COLUMNS, ClassColumns, class_columns
from pope_spark.annotations.tables.columns import choose_columns, column_candidates, image_ids, kind_of, name_lists
from pope_spark.annotations.tables.decoder import Decoder, Tables
from pope_spark.annotations.tables.finishing import WORKING_TYPES
from pope_spark.annotations.tables.header import Header, Partitions, open_tables
from pope_spark.annotations.tables.image_columns import image_columns
from pope_spark.annotations.tables.list_cells import is_bare_list, is_bracketed, split_cells
from pope_spark.annotations.tables.lists import as_text, joined_lists, lists_of, null_where, shape_of
from pope_spark.annotations.tables.other_kinds import labels_of_other_kinds, typed_items
from pope_spark.annotations.tables.row_filter import text_type
from pope_spark.annotations.tables.separators import split_names
from pope_spark.annotations.tables.verdict_columns import verdict_columns
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.rows.cells import refuse_first, texts
from pope_spark.files.rows.field_paths import FieldPath, is_index
from pope_spark.files.rows.json_rows import record_lists
from pope_spark.files.rows.sources import open_rows
from pope_spark.files.rows.table import Block, FieldSelection, ReadHints, RecordRows, Rows
from pope_spark.options.groups.reading import ReadOptions
from pope_spark.rules.names import name_key

#: With more repeated ids than this for each cell that looks like a list, those cells may well be single names.
_REPEATS_PER_LIST = 4
_AMBIGUOUS_CELL = (
    "is {} one name or several? Most rows hold one name.\n"
    'Write such cells as lists, like ["dog", "cat"], or give --separator: the character, or `none`.'
)


def user_table_hints(options: ReadOptions) -> ReadHints:
    """Return the hints that help a row reader to find a user table's header."""
    names = [name for names in column_candidates(options).values() for name in names]
    if options.box_format:
        names += BOX_HEADERS
    return ReadHints(names, options.max_record_bytes, skips_bad_rows=True, given_columns=options.given_columns)


def folder_partitions(folder: Location, files: Sequence[Location], options: ReadOptions) -> Partitions:
    return Partitions.of(folder, files, [name for names in column_candidates(options).values() for name in names])


def user_tables(
    tables: Sequence[Rows | Location], options: ReadOptions, partitions: Partitions | None = None
) -> list[Tables]:
    """Open the first table, and choose the decoder for its layout: a column of names, or a column for each class.

    The result has one item, unless the files have a column for each class, and differ in their classes.
    """
    hints = user_table_hints(options)
    if isinstance(tables[0], Location) and (wrapper := _wrapper(tables[0], options)):
        options = _inside(wrapper, options)
        hints = replace(user_table_hints(options), wrapper=wrapper)
    first = _opened(tables[0], hints, options)
    others = [table for table in tables[1:] if isinstance(table, Location)]
    if not (columns := class_columns(first, options)):
        return [Tables(UserColumns(Header(first, others, partitions), options), first, others)]
    by_columns = defaultdict(list)
    for rows in (first, *(_opened(file, first.hints, options) for file in others)):
        by_columns[class_set(rows.columns)].append(rows)
    opened = []
    for rows, *alike in by_columns.values():
        files = [each.location for each in alike if each.location]
        own = columns if rows is first else class_columns(rows, options) or columns
        opened.append(Tables(ClassColumns(Header(rows, files, partitions), options, own), rows, files))
    return opened


def _opened(table: Rows | Location, hints: ReadHints, options: ReadOptions) -> Rows:
    rows = next(open_tables([table], hints))
    if rows.is_text and rows.location and not rows.find(options.image_column):
        by_id = open_rows(rows.location, replace(rows.hints, headers=ID_COLUMNS))
        return by_id if class_columns(by_id, options) else rows
    return rows


def records_key(options: ReadOptions) -> str | None:
    """Return `samples` for the paths `samples.file` and `samples.tags`, which may lead through a list of records."""
    key, *rest = options.image_column.split(".")
    return key if rest and not is_index(rest[0]) and options.objects_column.startswith(f"{key}.") else None


def _wrapper(file: Location, options: ReadOptions) -> str | None:
    """Return the key under which a JSON file's one object holds the records, if the column options lead there."""
    key = records_key(options)
    return key if key and key in record_lists(file, options.max_record_bytes) else None


def _inside(wrapper: str, options: ReadOptions) -> ReadOptions:
    names = ("image_column", "objects_column", "absent_column", "label_column", "score_column")
    paths = {name: getattr(options, name) for name in names}
    return replace(options, **{name: path.removeprefix(f"{wrapper}.") for name, path in paths.items() if path})


class UserColumns(Decoder):
    """Decodes a table that has a column of names. If it also has a column `predicate`, its rows are facts."""

    def __init__(self, header: Header, options: ReadOptions) -> None:
        named = (options.where, options.absent_column, options.named, options.kept)
        if any(named) or not header.first.columns:
            header.add_keys_of_other_files()
        super().__init__(header, options)
        first = header.first
        if not self.available:
            raise InputError(f"{first.name} holds no records.")
        self.fields = choose_columns(header, options)
        objects, facts = self.fields["objects"], _fact_columns(header, options)
        if facts:
            self.fields = {"image": self.fields["image"], "objects": objects}
        elif header.is_open_ended:
            for role in ("unfit", "absent", "unknown"):
                if (path := column_candidates(options)[role][:1]) not in self.fields.values():
                    self.fields.setdefault(role, path)
        self._name_roles = [role for role in self.fields if role != "image"]
        self.rows_are_objects = header.shape_of(objects) == "value" and options.separator in (None, "none")
        #: For each column of text that holds names: whether `dog, cat` is two of them. None if that is ambiguous.
        self._bare_lists: dict[str, bool | None] = {}
        if first.is_text:
            self._inspect_text_sample(header)
        self.rows_are_objects &= not facts

        #: In records without a schema, a path that leads nowhere may hide an object. These are the objects' `type`s.
        self._object_kinds: set[str | None] | None = None
        if len(objects) > 1 and isinstance(first, RecordRows):
            cells = next(first.blocks(FieldSelection({"": objects[:1]}))).values("")
            items = (item for cell in cells for item in typed_items(cell, objects[1:]))
            self._object_kinds = {kind for kind, _, has_field in items if has_field}
            if self._object_kinds - {None}:
                self.fields["holder"] = objects[:1]
        else:
            self.required = {"objects": "Write [] for an image without objects."}

        has_instances = wants_instances(options) and rows_hold_instances(first)
        self._boxes = None if facts else box_columns(first.columns, has_instances, options, header.place)
        self._image_columns = image_columns(header, options)
        self._verdicts = verdict_columns(header, objects, options, bool(facts))
        if facts and "verdict" not in self._verdicts.titles:
            raise InputError(
                f"{header.place} has a column `predicate`, but no `label`, so it has no false facts.\n"
                "Add a column `label` that says yes, no or unknown of each fact, or name it with --label-column."
            )
        self.titles, self._facts = self._verdicts.titles, list(facts)
        self.fields |= {**facts, **self._image_columns.fields, **self._verdicts.fields}
        self.fields |= {f"box_{role}": (name,) for role, name in (self._boxes.columns if self._boxes else {}).items()}
        self.added_types = {role: WORKING_TYPES[role] for role in (*self._verdicts.paths, *facts)}
        self.added_types |= self._image_columns.kept_type
        id_type = header.declared_type(self.fields["image"])
        self._has_float_ids = id_type is not None and kind_of("image", id_type) == "float"

    @property
    def given_schema(self) -> pa.Schema:
        """The columns that `records` returns for a table that has types."""
        names = ["image", *self._name_roles, *self._image_columns.schema.names]
        names += ["problem"] if self._boxes or self._has_float_ids else []
        names += ["instances"] if self._boxes else []
        return pa.schema({name: record_type(name) for name in names if name != "kept"} | self.added_types)

    def records(self, block: Block) -> dict[str, pa.Array]:
        records = image_ids(block) | {role: self._names(block, role) for role in self._name_roles}
        problems = [records.get("problem")]
        if self._object_kinds is not None:
            lacking, labels = self._unreached_objects(block, self._object_kinds)
            problems.append(pc.if_else(lacking, f"lacks {block.column('objects')!r}, or one of its objects does", None))
            if len(labels.flatten()):
                records["unknown"] = joined_lists([records["unknown"], labels]) if "unknown" in records else labels
        if self._boxes:
            cells = {role: block.cells[f"box_{role}"] for role in self._boxes.columns}
            boxes = self._boxes.read(cells, records["objects"])
            records["instances"] = boxes["instances"]
            problems.append(boxes.get("problem"))
        if found := [each for each in problems if each is not None]:
            records["problem"] = pc.coalesce(*found)
        if "unfit" in records:
            records["objects"] = without_unfit(records["objects"], records["unfit"])
        records |= {role: as_text(texts(block, role)) for role in self._facts}
        return records | self._image_columns.read(block) | self._verdicts.read(block.cells, records["objects"])

    def _names(self, block: Block, role: str) -> pa.Array:
        if role in self._bare_lists:
            cells = texts(block, role).fill_null("")
            if self._bare_lists[role] is None:
                refuse_first(is_bare_list(cells), cells, _AMBIGUOUS_CELL)
            names = split_cells(cells, bool(self._bare_lists[role]))
        else:
            names = name_lists(block, role, keeps_text_whole=self.options.separator is not None)
        return split_names(names, self.options.separator) if role in LIST_COLUMNS else names

    def _unreached_objects(self, block: Block, kinds: set[str | None]) -> tuple[pa.Array, pa.Array]:
        """Return whether each row has an object without a name, and the labels in its items of other kinds."""
        is_whole = [
            isinstance(names, str) or (names is not None and None not in names) for names in block.values("objects")
        ]
        labels: list[list[str] | None] = [[] if whole else None for whole in is_whole]
        if "holder" in block.cells:
            for row, holder in enumerate(block.values("holder")):
                if not is_whole[row]:
                    labels[row] = labels_of_other_kinds(holder, self.fields["objects"][1:], kinds)
        lists = pa.array(labels, NAMES)
        return lists.is_null(), lists

    def check_columns(self, rows: Rows, columns: Iterable[str]) -> None:
        """Also reject a file with a column that the first file lacks, since its values would be lost."""
        if rows.is_text and not set(rows.columns) <= set(self.available):
            header = Header(rows, partitions=self.partitions)
            chosen = choose_columns(header, self.options)
            chosen |= _fact_columns(header, self.options)
            chosen |= verdict_columns(header, chosen["objects"], self.options).fields
            for path in (*chosen.values(), *image_columns(header, self.options).fields.values()):
                if path[0] not in self.available:
                    raise InputError(
                        f"{rows.name} has the column {path[0]!r}, unlike the files before it. Pass it on its own."
                    )
        super().check_columns(rows, columns)

    def _inspect_text_sample(self, header: Header) -> None:
        fields = {role: path for role, path in self.fields.items() if path[0] not in self.partitions.types}
        blocks = header.sample(fields)
        sample = {role: pa.chunked_array([texts(each, role) for each in blocks], pa.string()) for role in fields}
        if (
            self.where_types.get(image := self.fields["image"][0], pa.int64()) != pa.int64()
        ):  # an id such as 1e5 is text
            self.where_types[image] = pa.string()
        if "objects" in sample and text_type(sample["objects"].combine_chunks()) != pa.string():
            raise InputError(
                f"{header.place}: the column {fields['objects'][0]!r} holds numbers or flags, but it must hold names.\n"
                'Name another with --objects-column. Write a name that is a number as a list: ["7"].'
            )
        repeats = len(sample["image"]) - pc.count_distinct(sample["image"]).as_py() if "image" in sample else 0
        for role in sample.keys() - {"image"}:  # a cell is a list, unless the table has a row for each object
            column, lists = fields[role][0], pc.sum(is_bare_list(sample[role]), min_count=0).as_py()
            sounds_plural = column.endswith("s") and not column.endswith("ss")
            is_one_name = role == "objects" and not sounds_plural and (repeats or not lists)
            if is_one_name or self.options.separator:
                self._bare_lists[role] = False
            else:
                self._bare_lists[role] = None if lists * _REPEATS_PER_LIST < repeats else True
            if role == "objects":
                listed = pc.sum(is_bracketed(sample[role]), min_count=0).as_py() + (
                    lists if self._bare_lists[role] else 0
                )
                self.rows_are_objects &= not listed or listed * _REPEATS_PER_LIST < repeats


def _fact_columns(header: Header, options: ReadOptions) -> dict[str, FieldPath]:
    """Return the paths of `predicate` and `anchor`, or nothing if this is not a table of facts."""
    if not (predicate := header.find("predicate")):
        return {}
    anchor = header.find("anchor")
    if header.find("subject") and not anchor and options.objects_column == ReadOptions.objects_column:
        raise InputError(
            f"{header.place} has a column `subject`. In a table of facts, `object` is the subject, and `anchor` the "
            "other object of a relation.\nRename them so."
        )
    return {"predicate": predicate, **({"anchor": anchor} if anchor else {})}


def without_unfit(objects: pa.Array, unfit: pa.Array) -> pa.Array:
    """Make null the names that their own row also calls unfit. The others keep their places, beside their scores."""
    if not len(unfit.flatten()) or not len(objects.flatten()):
        return objects
    names, barred = shape_of(objects), shape_of(unfit)
    encoded = pa.concat_arrays([objects.flatten(), unfit.flatten()]).fill_null("").dictionary_encode()
    keys = pa.array(map(name_key, encoded.dictionary.to_pylist())).dictionary_encode().indices.to_numpy()
    pairs = np.concatenate([names.rows, barred.rows]) * len(keys) + keys[encoded.indices.to_numpy()]
    is_unfit = np.isin(pairs[: len(names.rows)], pairs[len(names.rows) :])
    return lists_of(names.lengths, null_where(objects.flatten(), is_unfit)) if is_unfit.any() else objects
