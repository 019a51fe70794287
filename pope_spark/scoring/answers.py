"""Read the files given to `--answers` into one set of columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.rows.cells import text_table
from pope_spark.files.rows.field_paths import is_index
from pope_spark.files.rows.json_rows import JsonLineRows, JsonStreamRows, record_lists
from pope_spark.files.rows.sources import columns_hint, existing, names_of, open_rows, table_files, tables_in_memory
from pope_spark.files.rows.table import FieldPath, FieldSelection, ReadHints, RecordRows, Rows
from pope_spark.progress import log
from pope_spark.questions.coded import (
    NONE,
    EncodedColumn,
    Ints,
    Mask,
    compact_ids,
    composite_ids,
    trimmed,
    unify_id_types,
)
from pope_spark.questions.manifest import find_manifest
from pope_spark.questions.question_files import encode_labels, one_row_per_strategy, questions_about
from pope_spark.questions.question_set import QuestionSet
from pope_spark.questions.strategy_names import normalise_strategy
from pope_spark.rules.wording import DEFAULT_TEMPLATE
from pope_spark.scoring.answer_fields import (
    ANSWERS,
    FIELD_NAMES,
    FIELD_OPTIONS,
    FileKind,
    answer_fields,
    may_be_labels,
    refuse_nested_fields,
)
from pope_spark.scoring.answer_notes import NOTES, is_cut_off, is_from_ask, note_fields, replaced_by_later_lines
from pope_spark.scoring.batch_results import BatchResults
from pope_spark.scoring.bootstrap import Floats

_TEXT_COLUMNS = ("text", "strategy", "prompt", "image")
_NUMBER_COLUMNS = ("number", "row", "label", "p_yes")
#: With several id fields, the role of each but the first starts with this.
_ID_PART = "question_id "
#: VLMEvalKit's working copy of the predictions, which may be left from an earlier run.
_WORKING_COPY = "_auxmatch."
#: The keys under which the logs of lmms-eval and of Inspect hold their records.
_LMMS_EVAL_RECORDS, _INSPECT_RECORDS = "logs", "samples"


@dataclass(frozen=True)
class AnswerFile:
    """One answer file, and the fields that were detected in it."""

    table: Rows
    #: The rows of `Answers` that came from this file.
    rows: slice
    fields: dict[str, FieldPath]
    #: Whether it looks like a benchmark's own file, and the user did not name the answer field.
    may_be_labels: bool

    @property
    def is_from_ask(self) -> bool:
        return is_from_ask(self.table)

    @property
    def is_from_describe(self) -> bool:
        """Return whether it holds the captions that `ask --describe` asked for."""
        return self.is_from_ask and bool(self.table.first(("asked_with", "describe")))


@dataclass(frozen=True)
class Answers:
    """The records of all answer files, concatenated. What a file lacks is null, or NONE in an integer column."""

    files: list[AnswerFile]
    #: The record's line or row number in its file.
    number: Ints
    #: Null where the record has no answer.
    text: EncodedColumn
    question_id: pa.ChunkedArray
    #: lmms-eval's `doc_id`.
    row: Ints
    strategy: EncodedColumn
    prompt: EncodedColumn
    image: EncodedColumn
    #: The label that the harness logged: 1 for yes, 0 for no.
    label: Ints
    #: The model's probability of yes, or NaN if it gave none.
    p_yes: Floats
    #: A column for each of `answer_notes.NOTES`.
    notes: Mapping[str, EncodedColumn]

    @classmethod
    def concat(cls, parts: Sequence[Answers], files: list[AnswerFile]) -> Answers:
        ids = unify_id_types([part.question_id for part in parts])
        columns: dict[str, Any] = {
            **{name: EncodedColumn.concat([getattr(part, name) for part in parts]) for name in _TEXT_COLUMNS},
            **{name: np.concatenate([getattr(part, name) for part in parts]) for name in _NUMBER_COLUMNS},
        }
        return cls(
            files,
            question_id=pa.chunked_array([chunk for part in ids for chunk in part.chunks], ids[0].type),
            notes={name: EncodedColumn.concat([part.notes[name] for part in parts]) for name in NOTES},
            **columns,
        )

    def __len__(self) -> int:
        return len(self.number)

    @cached_property
    def is_cut_off(self) -> Mask:
        return is_cut_off(self.notes)

    def place(self, row: int | np.integer) -> str:
        """Return the file and line of an answer, for a message."""
        file = next(file for file in self.files if row < file.rows.stop)
        return f"{file.table.where} {self.number[row]}"

    def fields_used(self) -> dict[str, str | None]:
        """Return the name of the field that was used for each role. If files differ, commas separate their names."""
        names = {
            option: dict.fromkeys(".".join(file.fields[role]) for file in self.files if role in file.fields)
            for role, option in FIELD_OPTIONS.items()
            if role != "p_yes"
        }
        first = self.files[0].fields
        names["id"] |= dict.fromkeys(".".join(first[role]) for role in first if role.startswith(_ID_PART))
        return {option: ", ".join(found) or None for option, found in names.items()}

    def recorded_model(self) -> str:
        """Return the model that `ask` recorded, or raise InputError unless all files name the same one."""
        models = {file.table.first(("asked_with", "model")) if file.is_from_ask else None for file in self.files}
        if None in models:
            raise InputError("To store a score, give both --model and --scores. Only `ask` records the model's name.")
        if len(models) > 1:
            names = ", ".join(sorted(map(repr, models)))
            raise InputError(f"The answers are from several models: {names:.400}.\nScore each alone, or give --model.")
        return str(models.pop())

    def describe(self, row: int | np.integer) -> str:
        """Describe an answer's location and the question that it refers to, for a message."""
        number, prompt, image = self.question_id[int(row)].as_py(), self.prompt[row], self.image[row]
        known = [
            self.strategy[row],
            None if number is None else f"id {number!s:.60}",
            None if prompt is None else f"{prompt!r:.120}",
            None if image is None else f"about {image:.200}",
        ]
        return f"{self.place(row)} ({', '.join(filter(None, known))})".removesuffix(" ()")


def id_roles(names: Sequence[str]) -> dict[str, str]:
    """Return the entries of `field_names` for the fields that make up an id."""
    return {f"{_ID_PART}{at}" if at else "question_id": name for at, name in enumerate(names)}


def read_answers(
    sources: Any,
    max_record_bytes: int,
    field_names: Mapping[str, str],
    questions: QuestionSet | None = None,
    given_columns: tuple[str, ...] = (),
    template: str = DEFAULT_TEMPLATE,
    kind: FileKind = ANSWERS,
) -> Answers:
    """Read all answers. The result has at least one row.

    Args:
        sources: Files, folders or tables in memory. A file without answers is skipped if it was found in a folder, and
            is an error if the user named it.
        max_record_bytes: The size limit for one record.
        field_names: The fields that the user named, by role.
        questions: The questions, which are needed only to resolve the request ids in a batch API's results.
        given_columns: The names of the columns of tables without a header.
        template: Gives the question of an answer that has only its object.
        kind: What messages call these files.
    """
    batch_results = BatchResults(questions)
    headers = (*FIELD_NAMES, *field_names.values())
    hints = ReadHints(headers, max_record_bytes, wrapper=_LMMS_EVAL_RECORDS, given_columns=given_columns)
    items = existing(sources, kind.flag)
    tables = [
        (_open_answers(file, hints, field_names.get("text", "")), is_explicit)
        for file, is_explicit in table_files(items).items()
        if is_explicit or _WORKING_COPY not in file.name
    ]
    tables += [(rows, True) for rows in tables_in_memory(items, hints, kind.flag)]
    files, parts, start = [], [], 0
    for rows, is_explicit in tables:
        rows = batch_results.unwrap(rows)
        fields = _detect_fields(rows, is_explicit, _within_records(rows, field_names), kind)
        if not fields:
            continue
        blocks = _read_blocks(rows, fields, template)
        if not blocks:
            continue
        stop = start + sum(map(len, blocks))
        could_be_labels = "text" not in field_names and may_be_labels(rows, fields)
        files.append(AnswerFile(rows, slice(start, stop), fields, could_be_labels))
        parts += blocks
        start = stop
    if not parts:
        raise InputError(f"No {kind.noun}s in {names_of(items, kind.flag)}.\nGive {kind.flag} {kind.source}.")
    answers = Answers.concat(parts, files)
    return replace(answers, strategy=answers.strategy.map(normalise_strategy), prompt=answers.prompt.distinct())


def _open_answers(file: Location, hints: ReadHints, answer_field: str) -> Rows:
    """Open an answer file. In a single JSON object, the records are the list that `answer_field` leads through."""
    rows = open_rows(file, hints)
    if not isinstance(rows, JsonLineRows | JsonStreamRows):
        return rows
    lists = record_lists(file, hints.max_record_bytes)
    first, *keys = answer_field.split(".")
    if first in lists and keys and not is_index(keys[0]):
        return open_rows(file, replace(hints, wrapper=first))
    if _INSPECT_RECORDS in lists:
        return open_rows(file, replace(hints, wrapper=_INSPECT_RECORDS))
    return rows


def _within_records(rows: Rows, field_names: Mapping[str, str]) -> Mapping[str, str]:
    """Shorten paths such as `samples.id`, which start at the list that holds the records."""
    wrapper = rows.hints.wrapper
    if wrapper in rows.columns:
        return field_names
    return {role: name.removeprefix(f"{wrapper}.") for role, name in field_names.items()}


def _no_answers_error(rows: Rows, field_names: Mapping[str, str], kind: FileKind) -> InputError:
    named = [name for role, name in field_names.items() if (role, name) != ("p_yes", "none") and role != "object"]
    lacking = [name for name in named if not rows.find_path(name)] or named
    in_fields = " in " + " and ".join(map(repr, lacking)) if lacking else ""
    found = rows.columns
    if isinstance(rows, RecordRows):
        # The lists of a lone record probably hold the answers, so a path should lead through all of their items.
        found = rows.field_names(indexed=len(list(islice(rows.numbered(), 2))) > 1)
    return InputError(
        f"{rows.name} holds no {kind.noun}s{in_fields}. Its fields are: {', '.join(found):.600}\n"
        f"Give {kind.flag} {kind.source}. If this is it, {kind.fields_hint}{columns_hint(rows)}"
    )


def _detect_fields(
    records: Rows, is_explicit: bool, field_names: Mapping[str, str], kind: FileKind
) -> dict[str, FieldPath] | None:
    """Return the file's fields by role, or None to skip it. `is_explicit` says that the user named this file."""
    location = records.location
    if not records.columns:
        log.warning("%s is empty.", records.name)
        return None
    fields = answer_fields(records, field_names, kind)
    # An export keeps its labels under `answer`, and they would score as a perfect model.
    if fields and fields["text"] == ("answer",) and location:
        manifest = find_manifest(location)
        if manifest and location in manifest.files:
            fields = None
    if fields is None and is_explicit:
        raise _no_answers_error(records, field_names, kind)
    if fields is None:
        log.info("Skipped %s, which holds no %ss.", records.name, kind.noun)
    else:
        refuse_nested_fields(records, fields, kind)
    return fields


def _read_blocks(records: Rows, fields: dict[str, FieldPath], template: str) -> list[Answers]:
    wanted = FieldSelection(fields | note_fields(records, fields["text"]))
    blocks = []
    for table in map(text_table, records.blocks(wanted)):
        if "object" in fields:
            table = table.append_column("prompt", questions_about(table["object"], template))
        blocks.append(_block_answers(one_row_per_strategy(table), records))
    if not blocks or not is_from_ask(records):
        return blocks
    lines = Answers.concat(blocks, [])
    kept = ~replaced_by_later_lines(lines.image, lines.prompt, lines.notes)
    columns: dict[str, Any] = {
        **{name: getattr(lines, name).take(kept) for name in _TEXT_COLUMNS},
        **{name: getattr(lines, name)[kept] for name in _NUMBER_COLUMNS},
    }
    notes = {name: column.take(kept) for name, column in lines.notes.items()}
    return [Answers([], question_id=lines.question_id.filter(kept), notes=notes, **columns)]


def _block_answers(table: pa.Table, records: Rows) -> Answers:
    rows, columns = table.num_rows, table.column_names

    def text(name: str) -> EncodedColumn:
        if name not in columns or table[name].null_count == rows:
            return EncodedColumn.constant(None, rows)
        coded = EncodedColumn.of(table[name])
        values = EncodedColumn.of(trimmed(coded.values))
        return EncodedColumn(coded.lookup(values.codes), values.values)

    try:
        row = np.asarray(pc.cast(table["row"], pa.int32()).fill_null(NONE)) if "row" in columns else None
    except pa.ArrowInvalid as error:
        raise InputError(f"{records.name}: `doc_id` must hold integers ({error}).") from error
    ids = compact_ids(table["question_id"]) if "question_id" in columns else pa.nulls(rows, pa.int64())
    if parts := [table[name] for name in columns if name.startswith(_ID_PART)]:
        ids = composite_ids([table["question_id"], *parts])
    return Answers(
        files=[],
        number=np.asarray(table["number"]).astype(np.int32),
        # A table of text cannot tell an empty answer from none.
        text=text("text") if records.is_text else EncodedColumn.of(table["text"]),
        question_id=pa.chunked_array([ids]),
        row=np.broadcast_to(np.int32(NONE), rows) if row is None else row,
        strategy=text("strategy"),
        prompt=text("prompt"),
        image=text("image"),
        label=encode_labels(text("label")).astype(np.int8),
        p_yes=_probabilities(table, records),
        notes={name: text(name) for name in NOTES},
    )


def _probabilities(table: pa.Table, records: Rows) -> Floats:
    if "p_yes" not in table.column_names:
        return np.full(len(table), np.nan, np.float32)
    texts = pc.replace_substring(trimmed(table["p_yes"]), ",", ".")
    is_number = pc.match_substring_regex(texts, r"^([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$")
    values = np.asarray(pc.if_else(is_number, texts, None).cast(pa.float64()).to_numpy(), np.float64)
    is_null = np.asarray(pc.is_in(pc.utf8_lower(texts), pa.array([None, "nan", "null", "none", "na"])))
    is_bad = ~(values <= 1) & ~is_null  # a text that is not a number is NaN here, and fails the comparison
    if is_bad.any():
        row = int(is_bad.argmax())
        raise InputError(
            f"{records.where} {table['number'][row]}: the probability is {table['p_yes'][row].as_py()!r:.60}, not a "
            "number from 0 to 1. Fix it, or set --probability-field to another field or to `none`."
        )
    return values
