"""Read and write an export's manifest, which links its question ids to the run and to the probes' columns.

`manifest.json` describes the export and lists its files. `questions.parquet` has one row for each question. A sharded
export has those rows in several Parquet files, which `manifest.json` lists as `question_tables`.
"""

import json
import posixpath
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import and_, or_
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pope_spark.errors import InputError
from pope_spark.files.atomic_write import atomic_write
from pope_spark.files.location import Location
from pope_spark.files.text import read_whole

#: Only a sharded export gets the newer version, since it is the one that earlier releases cannot read.
FORMAT_VERSION, SHARDED_FORMAT_VERSION = 1, 2
#: The maximum depth of a question file below the export's folder.
_MAX_FILE_DEPTH = 3
MANIFEST_FOLDER = "manifest"
MANIFEST_FILE = f"{MANIFEST_FOLDER}/manifest.json"
QUESTIONS_FILE = f"{MANIFEST_FOLDER}/questions.parquet"
#: Exports that earlier releases made with `--holdout` have no `file_splits`. These names tell a file's split.
_HOLDOUT_FILES = {"train.jsonl": "train", "holdout.jsonl": "holdout", "train": "train", "holdout": "holdout"}
_OPTIONAL_COLUMNS = pa.schema(
    {
        "split": pa.string(),
        "claim": pa.string(),
        "template": pa.string(),
        "context_score": pa.float64(),
        "area": pa.float64(),
    }
)


@dataclass(frozen=True)
class Manifest:
    """The parsed `manifest.json` of the export in `folder`."""

    folder: Location
    #: Each file or folder of the export that holds questions, and its strategy if it has only one.
    files: dict[Location, str | None]
    strategies: tuple[str, ...]
    #: Every file of the export, as a path below `folder`.
    written: frozenset[str]
    #: The split of each of `files` that has only one.
    file_splits: Mapping[Location, str | None] = field(default_factory=dict)
    #: The Parquet files that have a row for each question, in the export's order.
    question_tables: Sequence[str] = (QUESTIONS_FILE,)
    #: The models that made the labels, if any did.
    labelled_by: tuple[str, ...] = ()

    def batches(self, paths: Collection[Location], columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """Yield `columns` of the questions that `paths` select.

        A file of one strategy or one split selects only its own questions, and any other path of the export selects
        them all. An optional column that the export does not have is filled with nulls.
        """
        selected = {(self.files.get(path), self.file_splits.get(path)) for path in paths}
        rows_before: Counter[str] = Counter()
        for name in self.question_tables:
            try:
                for batch in self._read(self.folder / name, {*columns, "strategy", "split"}):
                    if "row" in columns and "row" not in batch.schema.names:
                        batch = batch.append_column("row", _row_numbers(batch["strategy"], rows_before))
                    if (None, None) not in selected:
                        batch = batch.filter(reduce(or_, (_matches(*each) for each in selected)))
                    yield batch.select(columns)
            except (pa.ArrowInvalid, OSError, KeyError) as error:
                raise InputError(f"{self.folder / name} is damaged ({error}). Export the questions again.") from error

    def column_names(self) -> list[str]:
        """Return the columns of the question tables, which include the user's own."""
        with (self.folder / self.question_tables[0]).open_input() as file:
            return list(pq.read_schema(file).names)

    def _read(self, table: Location, columns: set[str]) -> Iterator[pa.RecordBatch]:
        with table.open_input() as file:
            stored = pq.ParquetFile(file)
            names = stored.schema_arrow.names
            for batch in stored.iter_batches(500_000, columns=[name for name in names if name in columns]):
                for item in _OPTIONAL_COLUMNS:
                    if item.name in columns and item.name not in names:
                        batch = batch.append_column(item, pa.nulls(len(batch), item.type))
                yield batch


def _matches(strategy: str | None, split: str | None) -> pc.Expression:
    wanted = {"strategy": strategy, "split": split}
    return reduce(and_, (pc.field(name) == value for name, value in wanted.items() if value))


def _row_numbers(strategies: pa.Array, rows_before: Counter[str]) -> pa.Array:
    """Return each question's position within its strategy, which shards do not store, and update `rows_before`."""
    encoded, numbers = strategies.dictionary_encode(), np.empty(len(strategies), np.int64)
    for code, strategy in enumerate(encoded.dictionary.to_pylist()):
        rows = np.flatnonzero(encoded.indices.to_numpy() == code)
        numbers[rows] = np.arange(len(rows)) + rows_before[strategy]
        rows_before[strategy] += len(rows)
    return pa.array(numbers)


def find_manifest(location: Location) -> Manifest | None:
    """Return the manifest of the export that `location` belongs to, or None.

    A location belongs to an export if it is its folder, its manifest, or a question file that the manifest lists.
    """
    folder = location
    for _ in range(_MAX_FILE_DEPTH + 1):
        if manifest := read_manifest(folder):
            manifest_folder = (folder / MANIFEST_FILE).parent
            belongs = location in (folder, manifest_folder, *manifest.files) or location.parent == manifest_folder
            return manifest if belongs else None
        folder = folder.parent
    return None


def read_manifest(folder: Location, allow_unfinished: bool = False) -> Manifest | None:
    """Return the manifest of the export in `folder`, or None if the folder is not an export.

    Raise `InputError` if the manifest is damaged, comes from a newer release, or is marked as unfinished. With
    `allow_unfinished`, an unfinished manifest is returned, and lists no question files.
    """
    location = folder / MANIFEST_FILE
    try:
        if not location.exists():
            return None
    except OSError:  # the user may have no permission to read a parent folder
        return None
    try:
        content = json.loads(read_whole(location, encoding="utf-8"))
        if "format_version" not in content:  # some other program's manifest
            return None
        if content["format_version"] > SHARDED_FORMAT_VERSION:
            raise InputError(
                f"{location} has format version {content['format_version']}, but this release reads up to "
                f"{SHARDED_FORMAT_VERSION}.\nUpgrade pope-spark."
            )
        if content.get("unfinished") and not allow_unfinished:
            raise InputError(f"The export to {folder} was stopped halfway, or is still running. Export again.")
        files = {} if content.get("unfinished") else content["files"]
        by_name = {path: _HOLDOUT_FILES.get(posixpath.basename(path)) for path in files}
        return Manifest(
            folder,
            {folder / path: strategy for path, strategy in files.items()},
            tuple(content.get("strategies", ())),
            frozenset(content.get("written", ())),
            file_splits={folder / path: split for path, split in content.get("file_splits", by_name).items()},
            question_tables=tuple(content.get("question_tables", [QUESTIONS_FILE])),
            labelled_by=tuple(content.get("labelled_by", ())),
        )
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InputError(f"{location} is damaged ({error!r}). Export the questions again.") from error


def write_manifest(folder: Path, metadata: Mapping[str, Any], written: Collection[str]) -> dict[str, Any]:
    """Write `manifest.json` with `metadata`, and return its content.

    `written` lists the export's other files, which tells a later export what it may replace.
    """
    version = SHARDED_FORMAT_VERSION if "question_tables" in metadata else FORMAT_VERSION
    manifest = {"format_version": version, **metadata, "written": sorted({*written, MANIFEST_FILE})}
    (folder / MANIFEST_FOLDER).mkdir(exist_ok=True)
    (folder / MANIFEST_FILE).write_bytes(json.dumps(manifest, indent=2).encode() + b"\n")
    return manifest


def mark_unfinished(folder: Location, written: Collection[str]) -> None:
    """Replace the manifest with one that readers refuse. `written` lists the files that a retry may replace."""
    with atomic_write(folder / MANIFEST_FILE) as temporary, temporary.create() as file:
        file.write(
            json.dumps({"format_version": FORMAT_VERSION, "unfinished": True, "written": sorted(written)}).encode()
        )
