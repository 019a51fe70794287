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
from pope_spark.evaluation.columns import NONE, Coded
from pope_spark.evaluation.question_set import QuestionSet
from pope_spark.files.location import Location
from pope_spark.files.text import open_binary, open_text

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

    def strategies_of(self, location: Location) -> Collection[str]:
        strategy = self.files.get(location)
        return self.strategies if strategy is None else (strategy,)

    def questions(self, strategies: Collection[str]) -> Iterator[QuestionSet]:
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
