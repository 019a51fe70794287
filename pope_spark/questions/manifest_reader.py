"""The questions of an export, from the manifest that it wrote beside them."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.text import open_binary, open_text
from pope_spark.questions.coded import NONE, Coded
from pope_spark.questions.question_files import FIELD_NAMES, question_fields, question_tables
from pope_spark.questions.question_set import QuestionSet
from pope_spark.scoring.records.opening import open_records

NEWEST_FORMAT = 1

_DEEPEST_FILE = 3
_BATCH_ROWS = 500_000
_TEXT_COLUMNS = ("strategy", "image", "image_path", "question", "object", "anchor")


@dataclass(frozen=True)
class Manifest:
    folder: Location
    #: Each file or folder of the export that holds questions, and its strategy if it has only one.
    files: dict[Location, str | None]
    strategies: tuple[str, ...]

    def questions(self, paths: Collection[Location]) -> QuestionSet:
        """The questions that some paths of this export stand for."""
        strategies = {name for path in paths for name in self._strategies_of(path)}
        parts = list(self._parts(sorted(strategies)))
        if not parts:
            raise InputError(f"The export {self.folder} holds no questions. Export them again.")
        questions = QuestionSet.concat(parts)
        for file in self.files:
            is_meant = any(path in (file, file.parent) or path not in self.files for path in paths)
            if is_meant and file.exists() and not file.is_dir():
                self._check_unchanged(file, questions)
        return questions

    def _strategies_of(self, location: Location) -> Collection[str]:
        strategy = self.files.get(location)
        return self.strategies if strategy is None else (strategy,)

    def _check_unchanged(self, file: Location, questions: QuestionSet) -> None:
        """Someone who corrects a label in place must not be scored against the manifest's old one."""
        records = open_records(file, FIELD_NAMES)
        fields = question_fields(records.first or {}) or {}
        if "label" not in fields or "question_id" not in fields:
            return
        codes = [code for code, name in enumerate(questions.strategies) if name in self._strategies_of(file)]
        rows = np.isin(questions.strategy.codes, codes)
        expected = np.sort(np.asarray(questions.question_id)[rows] * 2 + questions.is_yes[rows])
        tables = question_tables(records, {role: fields[role] for role in ("question_id", "label")})
        try:
            found = [np.asarray(t["question_id"].cast(pa.int64())) * 2 + np.asarray(t["label"]) for t in tables]
        except pa.ArrowInvalid:
            found = []
        if not found or not np.array_equal(np.sort(np.concatenate(found)), expected):
            raise InputError(
                f"{file} has other questions or labels than the export's manifest: it was changed after the export.\n"
                "To use it as it is now, copy it out of the export's folder. Else export again."
            )

    def _parts(self, strategies: Collection[str]) -> Iterator[QuestionSet]:
        location = self.folder / "manifest" / "questions.parquet"
        columns = [*_TEXT_COLUMNS, "question_id", "row", "label", "pair"]
        try:
            with open_binary(location) as file:
                for batch in pq.ParquetFile(file).iter_batches(_BATCH_ROWS, columns=columns):
                    if len(strategies) < len(self.strategies):
                        batch = batch.filter(pc.is_in(batch["strategy"], pa.array(strategies, pa.string())))
                    yield QuestionSet(
                        source=Coded.constant(str(self.folder), batch.num_rows),
                        question_id=pa.chunked_array([batch["question_id"]]),
                        row=np.asarray(batch["row"], np.int32),
                        is_yes=np.asarray(pc.equal(batch["label"], "yes")),
                        pair=np.asarray(batch["pair"].fill_null(NONE), np.int32),
                        **{name: Coded.of(batch[name]) for name in _TEXT_COLUMNS},
                    )
        except (pa.ArrowInvalid, OSError, KeyError) as error:
            raise InputError(f"{location} is damaged ({error}). Export the questions again.") from error


def find_manifest(location: Location) -> Manifest | None:
    """The manifest of the export that this path is, or that lists this path."""
    folder = location
    for _ in range(_DEEPEST_FILE + 1):
        manifest = _read_manifest(folder)
        if manifest is not None:
            own = folder / "manifest"
            return manifest if location in (folder, own, *manifest.files) or location.parent == own else None
        folder = folder.parent
    return None


def _read_manifest(folder: Location) -> Manifest | None:
    location = folder / "manifest" / "manifest.json"
    try:
        if not location.exists():
            return None
    except OSError:  # a folder above the user's files may be closed to them
        return None
    try:
        with open_text(location) as text:
            content = json.load(text)
        if "format_version" not in content:  # some other program's manifest
            return None
        if content["format_version"] > NEWEST_FORMAT:
            raise InputError(
                f"{location} has format version {content['format_version']}, but this release reads up to "
                f"{NEWEST_FORMAT}.\nUpgrade pope-spark."
            )
        files = {folder / path: strategy for path, strategy in content["files"].items()}
        return Manifest(folder, files, tuple(content["strategies"]))
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(f"{location} is damaged ({error!r}). Export the questions again.") from error
