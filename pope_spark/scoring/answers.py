"""From the paths given to `--answers` to one table of what the model said."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.progress import log
from pope_spark.questions.coded import NONE, Coded, Ints, alike_ids, compact_ids, trimmed
from pope_spark.questions.manifest_reader import find_manifest
from pope_spark.questions.question_files import label_numbers, one_row_per_strategy
from pope_spark.questions.strategy_names import strategy_spelling
from pope_spark.scoring.answer_fields import FIELD_NAMES, answer_fields
from pope_spark.scoring.records.fields import FieldPath, Records
from pope_spark.scoring.records.opening import Paths, given_locations, is_delta_table, open_records, record_files

_TEXT_COLUMNS = ("text", "strategy", "prompt", "image")
#: VLMEvalKit's working copy of the predictions, which may be left from an earlier run.
_WORKING_COPY = "_auxmatch."


@dataclass(frozen=True)
class AnswerFile:
    location: Location
    unit: str
    #: Its part of `Answers`.
    rows: slice


@dataclass(frozen=True)
class Answers:
    """The records of all files, one file after another. What a file lacks is null, or NONE."""

    files: list[AnswerFile]
    #: The line or row in its file.
    number: Ints
    text: Coded
    question_id: pa.ChunkedArray
    #: lmms-eval's `doc_id`.
    row: Ints
    strategy: Coded
    prompt: Coded
    image: Coded
    #: The label as the harness knew it: 1 for yes.
    label: Ints

    def __len__(self) -> int:
        return len(self.number)

    def place(self, row: int | np.integer) -> str:
        file = next(file for file in self.files if row < file.rows.stop)
        return f"{file.location}, {file.unit} {self.number[row]}"

    def describe(self, row: int | np.integer) -> str:
        """Where an answer stands and what it says it answers, for a message."""
        number, prompt, image = self.question_id[int(row)].as_py(), self.prompt[row], self.image[row]
        known = [
            self.strategy[row],
            None if number is None else f"id {number!s:.60}",
            None if prompt is None else f"{prompt!r:.120}",
            None if image is None else f"about {image:.200}",
        ]
        return f"{self.place(row)} ({', '.join(filter(None, known))})".removesuffix(" ()")


def read_answers(paths: Paths) -> Answers:
    locations = given_locations(paths, "--answers")
    named: dict[Location, bool] = {}  # whether the user named the file, or only its folder
    for location in locations:
        if location.is_dir() and not is_delta_table(location):
            named = {file: False for file in record_files(location) if _WORKING_COPY not in file.name} | named
        else:
            named[location] = True
    files, parts, start = [], [], 0
    for location in sorted(named):
        records = open_records(location, FIELD_NAMES)
        fields = _fields(records, named[location])
        if fields is not None:
            read = list(_parts(records, fields))
            files.append(AnswerFile(location, records.unit, slice(start, start + sum(map(len, read)))))
            parts += read
            start = files[-1].rows.stop
    if not parts:
        raise InputError(f"No answers in {', '.join(map(str, locations))}.\nGive the files that the model's run wrote.")
    ids = alike_ids([part.question_id for part in parts])
    texts = {name: Coded.concat([getattr(part, name) for part in parts]) for name in _TEXT_COLUMNS}
    return Answers(
        files,
        number=np.concatenate([part.number for part in parts]),
        text=texts["text"],
        question_id=pa.chunked_array([chunk for part in ids for chunk in part.chunks], ids[0].type),
        row=np.concatenate([part.row for part in parts]),
        strategy=texts["strategy"].map(strategy_spelling),
        prompt=texts["prompt"].distinct(),
        image=texts["image"],
        label=np.concatenate([part.label for part in parts]),
    )


def _fields(records: Records, named: bool) -> dict[str, FieldPath] | None:
    """None for a file that is rightly passed over."""
    location = records.location
    if records.first is None:
        log.warning("%s is empty.", location)
        return None
    fields = answer_fields(records.first, location)
    # An export keeps its labels under `answer`, and they would score as a perfect model.
    if (
        fields
        and fields["text"] == ("answer",)
        and (manifest := find_manifest(location))
        and location in manifest.files
    ):
        fields = None
    if fields is None and named:
        raise InputError(
            f"{location} holds no answers. Its fields are: {', '.join(records.first):.200}\n"
            "Give --answers the model's output. If this is it, rename the field with what it said to `prediction`."
        )
    if fields is None:
        log.info("Skipped %s, which holds no answers.", location)
    return fields


def _parts(records: Records, fields: dict[str, FieldPath]) -> Iterator[Answers]:
    without_text = 0
    for table in records.read(fields):
        without_text += table["text"].null_count
        yield _part(one_row_per_strategy(table), records)
    if without_text:
        log.warning(
            "%s: %s records have no `%s`, and count as empty answers.",
            records.location,
            f"{without_text:,}",
            fields["text"][0],
        )


def _part(table: pa.Table, records: Records) -> Answers:
    rows, has = table.num_rows, table.column_names

    def text(name: str) -> Coded:
        if name not in has:
            return Coded.constant(None, rows)
        coded = Coded.of(table[name])
        values = Coded.of(trimmed(coded.values))
        return Coded(coded.lookup(values.codes), values.values)

    try:
        row = np.asarray(pc.cast(table["row"], pa.int32()).fill_null(NONE)) if "row" in has else None
    except pa.ArrowInvalid as error:
        raise InputError(f"{records.location}: `doc_id` must hold whole numbers ({error}).") from error
    return Answers(
        files=[],
        number=np.asarray(table["number"]).astype(np.int32),
        text=Coded.of(table["text"].fill_null("")),
        question_id=pa.chunked_array(
            [compact_ids(table["question_id"]) if "question_id" in has else pa.nulls(rows, pa.int64())]
        ),
        row=np.broadcast_to(np.int32(NONE), rows) if row is None else row,
        strategy=text("strategy"),
        prompt=text("prompt"),
        image=text("image"),
        label=label_numbers(text("label")).astype(np.int8),
    )
