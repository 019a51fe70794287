"""Read Hugging Face datasets and other tables that hold images: their files, features, ids and image bytes."""

from __future__ import annotations

import json
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.files.folders import IMAGE_SUFFIXES, is_delta_table, relative_parts, visible_files
from pope_spark.files.json_stream import load_json
from pope_spark.files.location import Location, is_path
from pope_spark.files.rows.cells import texts
from pope_spark.files.rows.memory_rows import memory_rows
from pope_spark.files.rows.sources import open_rows
from pope_spark.files.rows.table import BadRow, Block, FieldPath, FieldSelection, ReadHints, Rows
from pope_spark.files.rows.typed_rows import PARQUET_SUFFIXES, TypedRows, is_parquet

METADATA_FILE = "metadata.jsonl"
_SPLIT = re.compile(r"(?:^|/)(?:([^/]+?)-[0-9]{5}(?:-of-[0-9]{5})?[^/]*$|(train|validation|valid|val|dev|test)\b)")
_ID_COLUMNS = ("image", "file_name", "path", "image_id", "id")
_IMAGES_PER_BLOCK = 64


@dataclass(frozen=True)
class Part:
    """One file or in-memory table of a dataset, and the split that it belongs to."""

    rows: Rows
    split: str = "train"
    #: For a `metadata.jsonl`: the path of its folder within the dataset.
    prefix: str = ""
    #: Whether the dataset names the split. If not, `split` serves only to number the rows.
    is_split_named: bool = True


@dataclass(frozen=True)
class DataSet:
    """A dataset's parts, and the rule that gives each row its image id."""

    name: str
    parts: Sequence[Part]
    image_column: str = "image"
    #: Whether the image id is always `split/row`, even if a column names the image.
    by_row: bool = False

    def blocks(self, fields_of: Callable[[Rows], Mapping[str, FieldPath]]) -> Iterator[tuple[Part, Block, pa.Array]]:
        """Yield the fields that `fields_of` chooses for each part, with each row's image id.

        The id is the image's file name, or else the value of an id column, or else `split/row`. An id that repeats is
        an error.
        """
        seen: set[str] = set()
        before: Counter[str] = Counter()
        for part in self.parts:
            naming = self._id_fields(part.rows)
            # If no field is wanted, read a small one, only to count the rows.
            fields = {**fields_of(part.rows), **naming} or replace(self, by_row=False)._id_fields(part.rows)
            for block in part.rows.blocks(FieldSelection(fields or _image_fields(part.rows))):
                numbers = pa.array(np.arange(len(block)) + before[part.split]).cast(pa.string())
                before[part.split] += len(block)
                with block.locating_errors():
                    given = [self._ids(part, block, field) for field in naming]
                    ids = pc.coalesce(*given, pc.binary_join_element_wise(part.split, numbers, "/"))
                    _refuse_repeats(ids, seen)
                yield part, block, ids

    def images(self, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, bytes | Location | None]]:
        """Yield each wanted image's id, with its bytes or the file that its row names."""
        for _, block, ids in self.blocks(_image_fields if self.has_bytes else _file_fields):
            for row, image in enumerate(ids.to_pylist()):
                if is_wanted(image):
                    content, path = (_cell(block, field, row) for field in ("bytes", "file"))
                    yield image, content or (Location.parse(path) if path else None)

    def with_ids_matching(self, images: Collection[str]) -> DataSet:
        """Return this dataset with the id rule that produces `images`, whichever options their build had.

        Only ids are read. If no rule produces them all, the dataset is returned unchanged.
        """
        columns = [path[0] for name in _ID_COLUMNS[1:] if (path := self.parts[0].rows.find(name))]
        for choice in (self, *(replace(self, image_column=name) for name in columns), replace(self, by_row=True)):
            with suppress(InputError):  # ids of this kind repeat
                known = {image for _, _, ids in choice.blocks(lambda _: {}) for image in ids.to_pylist()}
                if known.issuperset(images):
                    return choice
        return self

    @property
    def has_bytes(self) -> bool:
        return bool(_image_fields(self.parts[0].rows))

    def _id_fields(self, rows: Rows) -> dict[str, FieldPath]:
        named = self.image_column != DataSet.image_column
        if named and not rows.find(self.image_column):
            raise InputError(f"{rows.name}: there is no column {self.image_column!r} (--image-column).")
        image_fields = _image_fields(rows)
        found = [path for name in ([self.image_column] if named else _ID_COLUMNS) if (path := rows.find(name))]
        found = [path for path in found if path != image_fields.get("bytes", ())[:1] and not rows.is_nested(path[0])]
        if self.by_row:
            return {}
        paths = found
        if "file" in image_fields and not (named and found):
            paths = [image_fields["file"], *found]
        return {f"id {number}": path for number, path in enumerate(paths)}

    def _ids(self, part: Part, block: Block, field: str) -> pa.Array:
        ids, column = pc.utf8_trim_whitespace(texts(block, field)), block.wanted.fields[field][-1]
        if column == "path" and self.image_column != "path":  # its folders are those of the machine that made it
            ids = pc.replace_substring_regex(ids, r"^.*[/\\]", "")
        if column == "file_name" and part.prefix:
            ids = pc.binary_join_element_wise(part.prefix, ids, "/")
        return pc.if_else(pc.equal(ids, ""), None, ids)


def is_saved_to_disk(folder: Location) -> bool:
    marks = (["dataset_dict.json"], ["state.json", "dataset_info.json"])
    return folder.is_dir() and any(all((folder / name).exists() for name in names) for names in marks)


def data_set_at(location: Location, files: Sequence[Location], hints: ReadHints) -> DataSet:
    """Open the dataset at `location`, whose Parquet, Arrow or metadata files are `files`.

    A `save_to_disk` folder and a Delta table list their own files, so `files` may then be empty.
    """
    if is_saved_to_disk(location):
        return DataSet(str(location), list(_saved_parts(location, hints)))
    top = location if location.is_dir() else location.parent
    parts = []
    for file in sorted(files) or [location]:
        relative_path = "/".join(relative_parts(file, top))
        rows = _arrow_rows(file, hints) if file.suffix == ".arrow" else open_rows(file, hints)
        found = list(_SPLIT.finditer(f"{top.name}/{relative_path}"))
        split = Part.split
        if found:
            shard_prefix, usual_name = found[-1].groups()
            split = shard_prefix or usual_name
        parts.append(
            Part(rows, split, posixpath.dirname(relative_path) if file.name == METADATA_FILE else "", bool(found))
        )
    return DataSet(str(location), parts)


def data_set_in_memory(given: Any, name: str, hints: ReadHints) -> DataSet:
    splits = given if isinstance(given, Mapping) else {getattr(given, "split", None): given}
    return DataSet(name, [_part(memory_rows(each, name, hints), split) for split, each in splits.items()])


def _part(rows: Rows, split: object) -> Part:
    return Part(rows, str(split)) if split else Part(rows, is_split_named=False)


def packed_images(given: Any) -> DataSet | None:
    """Return the dataset whose rows hold the images, or None if `given` is a folder of image files."""
    hints = ReadHints((), block_rows=_IMAGES_PER_BLOCK, max_record_bytes=1 << 30)
    if not is_path(given):
        found = data_set_in_memory(given, "the data set", hints)
    elif not (location := Location.parse(given)).is_dir():
        if not (location.exists() and is_parquet(location)):
            return None
        found = data_set_at(location, [], hints)
    elif is_saved_to_disk(location) or is_delta_table(location):
        found = data_set_at(location, [], hints)
    elif any(file.suffix in IMAGE_SUFFIXES for file in location.children()):
        return None
    else:
        files = [file for file in visible_files(location) if file.suffix in PARQUET_SUFFIXES]
        found = data_set_at(location, files, hints) if files else DataSet("", [])
        return found if files and found.has_bytes else None
    if not found.has_bytes and not _file_fields(found.parts[0].rows):
        raise InputError(f"{found.name} holds no images: no column has bytes, and none is named `path`.")
    return found


def class_names(rows: Rows, path: FieldPath) -> list[str] | None:
    """Return the names of the `ClassLabel` feature at `path`, looking inside lists, or None if there is none."""
    stored = (rows.schema.metadata or {}).get(b"huggingface") if isinstance(rows, TypedRows) else None
    feature = json.loads(stored or "{}").get("info", {}).get("features", {})
    for key in (*path, "names"):
        while isinstance(feature, list) or (isinstance(feature, dict) and "feature" in feature and "_type" in feature):
            feature = feature[0] if isinstance(feature, list) else feature["feature"]
        feature = feature.get(key) if isinstance(feature, dict) else None
    return feature if isinstance(feature, list) else None


def _image_fields(rows: Rows) -> dict[str, FieldPath]:
    """Return the fields of the column that holds image bytes, preferring the one named `image`."""
    columns = sorted(rows.schema if isinstance(rows, TypedRows) else (), key=lambda item: item.name != "image")
    for item in columns:
        if item.type in (pa.binary(), pa.large_binary(), pa.binary_view()):
            return {"bytes": (item.name,)}
        if isinstance(item.type, pa.StructType) and {"bytes", "path"} <= {each.name for each in item.type}:
            return {"bytes": (item.name, "bytes"), "file": (item.name, "path")}
    return {}


def _file_fields(rows: Rows) -> dict[str, FieldPath]:
    return {"file": path} if (path := rows.find("path", "file_name")) else {}


def _cell(block: Block, field: str, row: int) -> Any:
    cells = block.cells.get(field)
    if cells is None:
        return None
    return cells[row] if isinstance(cells, list) else cells[row].as_py()


def _refuse_repeats(ids: pa.Array, seen: set[str]) -> None:
    for row, image in enumerate(ids.to_pylist()):
        if image in seen:
            raise BadRow(
                row,
                f"a second image has the id {image!r}.\n"
                "Set --image-column to a column of distinct ids, or use --ids-from row.",
            )
        seen.add(image)


def _saved_parts(folder: Location, hints: ReadHints) -> Iterator[Part]:
    listing = folder / "dataset_dict.json"
    has_splits = listing.exists()
    try:
        splits = {name: folder / name for name in load_json(listing)["splits"]} if has_splits else {None: folder}
        for name, place in splits.items():
            state = load_json(place / "state.json")
            for file in state["_data_files"]:
                yield _part(_arrow_rows(place / file["filename"], hints), name or state.get("_split"))
    except (KeyError, TypeError, FileNotFoundError) as error:
        raise InputError(f"{folder} is not a whole `save_to_disk` folder ({error!r}). Save it again.") from error


def _arrow_rows(file: Location, hints: ReadHints) -> TypedRows:
    @contextmanager
    def opened() -> Iterator[pa.RecordBatchReader]:
        try:  # memory-mapped, so that the image bytes stay on the disk until they are used
            with pa.memory_map(file.path) if file.is_local else file.open_input() as source:
                yield pa.ipc.open_stream(source)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{file} is missing, corrupt or cut short ({error}). Save it again.") from error

    def read(_: list[FieldPath]) -> Iterator[pa.RecordBatch]:
        with opened() as reader:
            yield from reader

    with opened() as reader:
        return TypedRows(file, hints, "arrow", reader.schema, read)
