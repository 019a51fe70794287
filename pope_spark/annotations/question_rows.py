"""The rows of question files, for the options that take one in the place of a list."""

from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.parquet_scan import is_parquet, open_parquet
from pope_spark.annotations.records import reading
from pope_spark.annotations.small_tables import is_json, json_values, plain_lines
from pope_spark.errors import InputError
from pope_spark.files.folders import suffix, visible_files
from pope_spark.files.json_stream import load_json
from pope_spark.files.location import Location
from pope_spark.files.tabular import column_key, find_layout, read_rows

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".parquet")
#: How many folders below an export's own its question files may lie.
_EXPORT_DEPTH = 3


def question_files(location: Location) -> list[Location]:
    if not location.is_dir():
        return [location]
    return [file for file in visible_files(location) if suffix(file) in _SUFFIXES]


def question_rows(
    file: Location, wanted: Collection[str], bare_column: str | None = None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row's place, and its wanted fields. A list of bare values counts as the column `bare_column`."""
    names = {column_key(name): name for name in wanted}
    if is_parquet(file):
        with open_parquet(file) as parquet:
            columns = [name for name in parquet.schema_arrow.names if column_key(name) in names]
            rows = (row for batch in parquet.iter_batches(1024, columns=columns) for row in batch.to_pylist())
            for number, row in enumerate(rows, start=1):
                yield f"{file}, row {number}", {names[column_key(key)]: value for key, value in row.items()}
    elif is_json(file):
        for place, value in json_values(file):
            record = value if isinstance(value, dict) else {bare_column or "": value}
            yield place, {names[column_key(key)]: item for key, item in record.items() if column_key(key) in names}
    elif bare_column is None or find_layout(file, wanted):
        yield from ((f"{file}, line {line}", dict(row)) for line, row in read_rows(file, wanted))
    else:
        yield from ((f"{file}, line {line}", {bare_column: text}) for line, text in plain_lines(file))


def export_images(location: Location) -> list[str] | None:
    """The images of an export, or of one of its files, by the ids of the build. None for anything else."""
    folder = location
    for _ in range(_EXPORT_DEPTH + 1):
        if _is_export(folder):
            manifest = folder / "manifest" / "manifest.json"
            with reading(str(manifest)):
                files = {folder / path: strategy for path, strategy in load_json(manifest)["files"].items()}
            return _manifest_images(folder, files.get(location)) if location in (folder, *files) else None
        folder = folder.parent
    return None


def _is_export(folder: Location) -> bool:
    try:
        return all((folder / "manifest" / name).exists() for name in ("manifest.json", "questions.parquet"))
    except OSError:  # a folder above the user's file may be closed to them, or the file is no folder
        return False


def _manifest_images(folder: Location, strategy: str | None) -> list[str]:
    file = folder / "manifest" / "questions.parquet"
    images: list[str] = []
    with open_parquet(file) as parquet:
        if not {"image", "strategy"} <= set(parquet.schema_arrow.names):
            raise InputError(f"{file} is damaged. Export the questions again.")
        for batch in parquet.iter_batches(columns=["image", "strategy"]):
            if strategy is not None:
                batch = batch.filter(pc.equal(batch.column("strategy").cast(pa.string()), strategy))
            images += pc.unique(batch.column("image")).to_pylist()
    return images
