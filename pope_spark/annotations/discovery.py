"""Which files an `--input` means, and which format they are in."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pope_spark.annotations.columns import wanted_columns
from pope_spark.annotations.formats.open_images import is_open_images
from pope_spark.annotations.formats.scene_graphs import PICTURE_SIZES
from pope_spark.annotations.formats.voc import is_split_file
from pope_spark.annotations.formats.yolo import is_label_row
from pope_spark.annotations.formats.yolo_dataset import DESCRIPTION_SUFFIXES, PICTURE_SUFFIXES, is_description
from pope_spark.annotations.parquet_scan import PARQUET_SUFFIXES, is_parquet
from pope_spark.annotations.source import INPUT_FORMATS, ReadOptions
from pope_spark.errors import InputError
from pope_spark.files.folders import is_delta_table, suffix, visible_files
from pope_spark.files.json_stream import open_json
from pope_spark.files.location import Location
from pope_spark.files.tabular import column_key, find_layout
from pope_spark.files.text import open_text, read_start

_JSONL_SUFFIXES = (".jsonl", ".ndjson")
_LOOKED_AT = 100
_LONGEST_FIRST_LINE = 32 << 20
#: Files of one family in a folder are taken to share a format.
_FAMILIES = {
    "parquet": PARQUET_SUFFIXES,
    "json": (".json", ".jsonl", ".ndjson"),
    "csv": (".csv", ".tsv", ".tab"),
    "voc": (".xml",),
    "yolo": (*DESCRIPTION_SUFFIXES, ".txt"),
}
_FAMILY_OF_SUFFIX = {ending: family for family, endings in _FAMILIES.items() for ending in endings}
_FAMILY_OF_FORMAT = {"parquet": "parquet", "csv": "csv", "tsv": "csv", "open-images": "csv", "voc": "voc"}
_NOT_DATA = re.compile(r"(readme|licen[cs]e|notice)(\..*)?|.*\.(md|crc|cache)", re.IGNORECASE)


@dataclass(frozen=True)
class Found:
    """One input. COCO's relatives are all `coco` here, because only reading them through tells them apart."""

    format: str
    location: Location
    files: Sequence[Location]
    notes: tuple[str, ...] = ()


def detect(location: Location, options: ReadOptions) -> Found:
    try:
        if not location.exists():
            raise InputError(f"{location}: no such file or folder. Check the path.")
        if location.is_dir():
            return _detect_folder(location, options)
    except OSError as error:
        raise InputError(f"{location}: cannot be read ({error}).") from error
    if options.input_format == "delta":
        raise InputError(f"{location} is a file, but a Delta table is a folder that holds _delta_log.")
    return Found(options.input_format or _file_format(location, options), location, [location])


def _detect_folder(folder: Location, options: ReadOptions) -> Found:
    wanted = options.input_format
    if is_delta_table(folder) != (wanted == "delta") and wanted is not None:
        what = "no Delta table" if wanted == "delta" else "a Delta table, whose folder also holds deleted rows"
        raise InputError(f"{folder} is {what}. Leave out --input-format.")
    if is_delta_table(folder):
        return Found("delta", folder, [])
    families: dict[str, list[Location]] = defaultdict(list)
    for file in visible_files(folder):
        if suffix(file) not in PICTURE_SUFFIXES and not _NOT_DATA.fullmatch(file.name):
            families[_family(file)].append(file)
    if wanted is not None:
        family = "yolo" if wanted == "yolo" else _FAMILY_OF_FORMAT.get(wanted, "json")
        if files := families[family] or families["bare"] or families["yolo"]:
            return _chosen(wanted, folder, files, families)
        raise InputError(f"{folder} holds no {wanted} files. Check the path and --input-format.")

    candidates, refusals = [], []
    for files in (files for family, files in families.items() if family != "other"):
        try:
            candidates.append(Found(_family_format(files, options), folder, files))
        except InputError as refusal:
            refusals.append((files, refusal))
    formats = sorted({found.format for found in candidates})
    if len(formats) > 1:
        raise InputError(
            f"{folder} holds annotations in several formats: "
            + ", ".join(f"{found.format} ({found.files[0].name})" for found in candidates)
            + ".\nPass the files that you mean, or choose with --input-format."
        )
    if not formats:
        if refusals:
            raise max(refusals, key=lambda refusal: len(refusal[0]))[1]
        hint = f"To read {families['other'][0].name}, pass that file." if families["other"] else "Check the path."
        raise InputError(f"{folder} holds no annotation files. {hint}")
    return _chosen(formats[0], folder, [file for found in candidates for file in found.files], families)


def _family(file: Location) -> str:
    """Hive and Hadoop write `bare` names. `other` files, such as backups, are counted and never read."""
    is_bare = re.fullmatch(r"(\.c?[0-9]+)?", suffix(file))
    return _FAMILY_OF_SUFFIX.get(suffix(file), "bare" if is_bare else "other")


def _chosen(format: str, folder: Location, files: list[Location], families: dict[str, list[Location]]) -> Found:
    if format == "open-images":  # its class lists lie beside the annotations
        files = [file for file in files if is_open_images(file)] or files
    if format == "visual-genome":
        files = [file for file in files if file.name != PICTURE_SIZES] or files
    others = sorted({file for family in families.values() for file in family}.difference(files))
    notes = (f"{len(others):,} other file(s), such as {others[0].name}, were not read",) if others else ()
    return Found(format, folder, sorted(files), notes)


def _family_format(files: Sequence[Location], options: ReadOptions) -> str:
    if suffix(files[0]) in _FAMILIES["yolo"]:
        likely = sorted(files, key=lambda file: (suffix(file) == ".txt", not file.size()))
        for file in likely[:_LOOKED_AT]:
            start = read_start(file).strip()
            if is_description(file, start) or is_label_row(start):
                return "yolo"
        if not all(file.name.startswith("part-") for file in files):  # as Spark writes lines of text
            raise _unknown(files[0])
    # Writers leave empty parts, and other files may lie among the annotations; reading will name those.
    refusals = []
    filled = (file for file in files if file.size() or suffix(file) in PARQUET_SUFFIXES)
    for file in islice((file for file in filled if file.name != PICTURE_SIZES), _LOOKED_AT):
        try:
            return _file_format(file, options)
        except InputError as refusal:
            refusals.append(refusal)
    raise refusals[0] if refusals else InputError(f"{files[0]} holds no annotations.")


def _file_format(file: Location, options: ReadOptions) -> str:
    if is_parquet(file):
        return "parquet"
    start = read_start(file).strip()
    if not start:
        raise InputError(f"{file} is empty.")
    if start.startswith("<"):
        if "<annotation" not in start:
            raise _unknown(file)
        return "voc"
    if suffix(file) not in _FAMILIES["csv"] and start[0] in "[{":
        if _starts_with_whole_line(file):
            return "jsonl"
        return _array_format(file, options) if start[0] == "[" else _object_format(file, options)
    if suffix(file) in _JSONL_SUFFIXES:
        return "jsonl"
    if suffix(file) == ".json":
        raise InputError(f"{file}, line 1: broken JSON. It starts with {start[:40]!r}, not with {{ or [.")
    if is_description(file, start) or is_label_row(start):
        return "yolo"
    if is_split_file(file):
        return "voc"
    return _table_format(file, start, options)


def _table_format(file: Location, start: str, options: ReadOptions) -> str:
    # A table of names may borrow Open Images' header; its own class codes start with a slash.
    by_own_names = options.objects_column != ReadOptions.objects_column and "/m/" not in start
    if not by_own_names and is_open_images(file):
        return "open-images"
    wanted = wanted_columns(options)
    layout = find_layout(file, [*wanted["image"], *wanted["objects"]])
    if layout is not None:
        return "tsv" if layout.delimiter == "\t" else "csv"
    if suffix(file) not in _FAMILIES["csv"]:
        raise _unknown(file)
    first = start.partition("\n")[0][:200]
    raise InputError(
        f"{file}: no header row has the columns {options.image_column!r} and {options.objects_column!r}. "
        f"It starts with: {first}\nAdd a header, or name the columns with --image-column and --objects-column."
    )


def _array_format(file: Location, options: ReadOptions) -> str:
    with open_json(file) as stream:
        for entry in islice(stream.items(), _LOOKED_AT):
            if not isinstance(entry, dict):
                break
            if {"image_id", "category_id", "score"} <= entry.keys() and not _has_names(entry, options):
                return "coco-results"
            parts = [entry[key] for key in ("objects", "attributes", "relationships") if entry.get(key)]
            if entry.keys() & {"image_id", "id"} and any(map(_is_genome_list, parts)):
                return "visual-genome"
            if parts:
                break
    return "json"


def _object_format(file: Location, options: ReadOptions) -> str:
    record_keys = {column_key(name) for role in ("image", "objects") for name in wanted_columns(options)[role]}
    try:
        with open_json(file) as stream:
            for key in islice(stream.keys(), _LOOKED_AT):
                if column_key(key) in record_keys:
                    return "jsonl"
                if key in ("images", "annotations"):
                    return "coco"
                if stream.peek() != "{":
                    stream.skip()
                elif isinstance(stream.value().get("objects"), dict):
                    return "gqa"
    except InputError:
        if suffix(file) not in _JSONL_SUFFIXES:
            raise
    if suffix(file) in _JSONL_SUFFIXES:
        return "jsonl"
    raise _unknown(file)


def _starts_with_whole_line(file: Location) -> bool:
    """Whether the first line is a JSON value by itself, and more follows."""
    with open_text(file) as text:
        while (line := text.readline(_LONGEST_FIRST_LINE)).isspace():
            pass
        if not line.endswith("\n") or not text.read(1 << 16).strip():
            return False
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _has_names(entry: dict[str, Any], options: ReadOptions) -> bool:
    return any(isinstance(entry.get(name), str | list) for name in wanted_columns(options)["objects"])


def _is_genome_list(part: object) -> bool:
    marks = {"names", "object_names", "synsets", "object_id", "predicate"}
    return isinstance(part, list) and isinstance(part[0], dict) and bool(part[0].keys() & marks)


def _unknown(file: Location) -> InputError:
    return InputError(
        f"{file}: its format cannot be told from its content.\n"
        f"If it holds annotations, name the format with --input-format: {', '.join(INPUT_FORMATS)}."
    )
