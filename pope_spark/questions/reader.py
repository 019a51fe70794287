"""Read the inputs of `--questions` and `--labels` into one set of labelled questions."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.files.rows.sources import columns_hint, names_of
from pope_spark.files.rows.table import ReadHints, Rows
from pope_spark.progress import log
from pope_spark.questions.attributes import attribute_fields, file_attributes, probe_attributes
from pope_spark.questions.coded import NONE, EncodedColumn, Ints, compact_ids, positions
from pope_spark.questions.id_labels import apply_labels_by_id, check_label_coverage
from pope_spark.questions.manifest_questions import read_manifest_questions
from pope_spark.questions.memory import MemoryCheck
from pope_spark.questions.question_files import (
    QUESTION_HEADERS,
    QuestionSources,
    has_questions,
    question_fields,
    question_sources,
    questions_about,
    read_question_tables,
    resolve_label_field,
)
from pope_spark.questions.question_set import NOT_YES_OR_NO, QuestionSet
from pope_spark.questions.strategy_names import UNNAMED, normalise_strategy, strategy_in_name
from pope_spark.rules.wording import DEFAULT_TEMPLATE, asked_object


@dataclass(frozen=True)
class _Reading:
    """How to read a question file. `read_questions` explains the fields."""

    hints: ReadHints
    template: str
    label_field: str | None
    needs_labels: bool
    allow_text_only: bool
    only_yes_no: bool
    attributes: Collection[str]
    field_names: Mapping[str, str]


def read_questions(
    inputs: Any,
    labels: Any = None,
    template: str = DEFAULT_TEMPLATE,
    max_record_bytes: int = ReadHints.max_record_bytes,
    label_field: str | None = None,
    needs_labels: bool = True,
    given_columns: tuple[str, ...] = (),
    allow_text_only: bool = False,
    attributes: Collection[str] = (),
    only_yes_no: bool = False,
    field_names: Mapping[str, str] | None = None,
) -> QuestionSet:
    """Read question files into one set. Raise `InputError` if they hold no questions or an invalid one.

    Args:
        inputs: One or more files, folders, exports or in-memory tables.
        labels: Question files whose labels replace those of `inputs`, joined on strategy, image and question.
            Files that lack the image or the question are joined by id.
        template: The question template, used to extract the object where a file has no `object` field.
        max_record_bytes: The size limit for one record.
        label_field: The name of the label field, or None to detect it.
        needs_labels: Whether a file without labels is an error. If not, its `is_yes` is all false.
        given_columns: The names of the columns of tables without a header.
        allow_text_only: Whether a question may lack an image. Its image is then `NO_IMAGE`.
        attributes: The names of further columns to read, where a file has them.
        only_yes_no: Whether a question with another label than yes or no is marked in `left_out`, and is no error.
        field_names: The field of the `image`, `question` or `object`, for a file that has it under no usual name.
    """
    field_names = field_names or {}
    headers = (*QUESTION_HEADERS, *filter(None, [label_field]), *field_names.values())
    hints = ReadHints(headers, max_record_bytes, given_columns=given_columns)
    has_own_labels = needs_labels and labels is None
    reading = _Reading(
        hints, template, label_field, has_own_labels, allow_text_only, only_yes_no, attributes, field_names
    )
    questions = _read(question_sources(inputs, "--questions", hints), names_of(inputs, "--questions"), reading)
    if labels is None:
        return questions
    sources = question_sources(labels, "--labels", hints)
    if not sources.exports and not any(has_questions(rows, question_fields(rows)) for rows, _ in sources.tables):
        return apply_labels_by_id(questions, sources.tables, label_field, only_yes_no)
    labelled = _read(sources, names_of(labels, "--labels"), replace(reading, needs_labels=True, attributes=()))
    return _apply_labels(questions, labelled)


def probes_as_questions(probes: Iterable[pa.RecordBatch], source: str, attributes: Collection[str] = ()) -> QuestionSet:
    """Convert a run's probes to questions, which have no ids and no defined order. `source` names the run in errors."""
    parts = []
    for table in map(pa.table, probes):
        is_yes = pc.equal(table["label"], "yes")
        part = _question_set(table.drop_columns("label").append_column("label", is_yes), source, UNNAMED)
        parts.append(replace(part, attributes=probe_attributes(table, attributes)))
    if not parts:
        raise InputError(f"{source} has no probes.")
    return QuestionSet.concat(parts)


def _read(sources: QuestionSources, name: str, reading: _Reading) -> QuestionSet:
    memory = MemoryCheck()
    memory.add(sum(len(batch) for manifest, paths in sources.exports for batch in manifest.batches(paths, ["row"])))
    parts = [read_manifest_questions(*export, reading.hints, reading.attributes) for export in sources.exports]
    for rows, is_explicit in sources.tables:
        parts += _read_table(rows, is_explicit, reading, memory)
    if not sum(map(len, parts)):
        raise InputError(
            f"No questions in {name}.\n"
            "Give an export's folder, or files whose records have `image`, `text` and `label`."
        )
    return QuestionSet.concat(parts) if len(parts) > 1 else parts[0]


def _read_table(rows: Rows, is_explicit: bool, reading: _Reading, memory: MemoryCheck) -> Iterator[QuestionSet]:
    named = {role: path for role, name in reading.field_names.items() if (path := rows.find_path(name))}
    fields = named | question_fields(rows)
    # A file of corrections looks the same, so one that was only found in a folder does not count.
    has_only_objects = is_explicit and fields.keys() & {"image", "object", "question", "claim"} == {"image", "object"}
    parts = []
    if has_only_objects or has_questions(rows, fields):
        if reading.needs_labels:
            fields = resolve_label_field(rows, fields, reading.label_field)
            if "label" not in fields:
                raise InputError(
                    f"{rows.name} has no `label` field.\n"
                    "--label-field names the field of the label, and --labels takes separate label files."
                )
        named_strategy = strategy_in_name(rows.location.name) if rows.location else None
        wanted = fields | attribute_fields(rows, reading.attributes)
        for table in memory.counting(read_question_tables(rows, wanted, reading.allow_text_only, reading.only_yes_no)):
            if has_only_objects:
                table = table.append_column("question", questions_about(table["object"], reading.template))
            parts.append(_question_set(table, rows.name, named_strategy or UNNAMED))
    if not parts:
        if is_explicit:
            found = f"Its fields are: {', '.join(rows.columns):.200}" if rows.columns else "It is empty."
            raise InputError(
                f"{rows.name} holds no questions, which need `image`, and `text`, `question` or `object`.\n{found}\n"
                f"For `score`, --image-field, --question-field and --object-field name others.{columns_hint(rows)}"
            )
        log.info("Skipped %s, which holds no questions.", rows.name)
        return
    questions = QuestionSet.concat(parts)
    questions = replace(questions, row=_rows_within_strategy(questions))
    if "object" not in fields:
        questions = replace(questions, object=questions.question.map(lambda text: asked_object(text, reading.template)))
        if "anchor" not in fields:
            questions = replace(questions, anchor=_infer_anchors(questions))
    yield questions


def _infer_anchors(questions: QuestionSet) -> EncodedColumn:
    """Infer anchors from the original POPE layout, where each yes is followed by the no that was chosen for it.

    In any other layout, the anchors stay unknown.
    """
    is_yes, image = questions.is_yes, questions.image.codes
    alternates = is_yes[::2].all() and not is_yes[1::2].any() and np.array_equal(image[::2], image[1::2])
    return questions.object.take(np.arange(len(questions)) // 2 * 2) if alternates else questions.anchor


def _question_set(table: pa.Table, source: str, default_strategy: str) -> QuestionSet:
    rows, columns = table.num_rows, table.column_names

    def text(name: str) -> EncodedColumn:
        return EncodedColumn.of(table[name]) if name in columns else EncodedColumn.constant(None, rows)

    strategy = (
        EncodedColumn.of(table["strategy"].fill_null("")) if "strategy" in columns else EncodedColumn.constant("", rows)
    )
    ids = compact_ids(table["question_id"]) if "question_id" in columns else pa.nulls(rows, pa.int64())
    is_of_probes = {"object", "anchor", "slot"} <= set(columns)
    labels = table["label"] if "label" in columns else pa.repeat(False, rows)
    return QuestionSet(
        source=EncodedColumn.constant(source, rows),
        strategy=strategy.map(lambda name: normalise_strategy(name) or default_strategy),
        question_id=pa.chunked_array([ids]),
        row=np.zeros(rows, np.int32),
        image=text("image"),
        image_path=text("image") if is_of_probes else EncodedColumn.constant(None, rows),
        question=text("question"),
        is_yes=np.asarray(labels.fill_null(False), bool),
        object=text("object"),
        anchor=text("anchor"),
        claim=text("claim"),
        split=text("split"),
        left_out=EncodedColumn.constant(None, rows),
        pair=np.asarray(table["pair"].fill_null(NONE)) if "pair" in columns else np.full(rows, NONE, np.int32),
        attributes=file_attributes(table),
    ).leaving_out(np.asarray(labels.is_null(), bool), NOT_YES_OR_NO)


def _rows_within_strategy(questions: QuestionSet) -> Ints:
    rows = np.zeros(len(questions), np.int32)
    for code in range(len(questions.strategies)):
        members = np.flatnonzero(questions.strategy.codes == code)
        rows[members] = np.arange(len(members))
    return rows


def _apply_labels(questions: QuestionSet, labels: QuestionSet) -> QuestionSet:
    """Give each question its label from `labels`.

    The join is on strategy, image and text, because LLaVA's question ids differ from those of its label files.
    """
    parts = (
        EncodedColumn.concat([questions.strategy, labels.strategy]).distinct(),
        EncodedColumn.concat([questions.image, labels.image]).distinct(),
        EncodedColumn.concat([questions.normalised_question, labels.normalised_question]).distinct(),
    )
    # One integer key for each row, the questions first. Each key is then looked up among the labels' keys.
    keys = np.ravel_multi_index([part.codes for part in parts], [len(part.values) for part in parts])
    first = positions(pa.array(keys), pa.array(keys[len(questions) :]))
    found, first_of_label = first[: len(questions)], first[len(questions) :]
    conflicts = np.flatnonzero(labels.is_yes != labels.is_yes[first_of_label])
    if len(conflicts):
        row = conflicts[0]
        raise InputError(
            f"{labels.source[row]} and {labels.source[first_of_label[row]]} label one question both yes and no: "
            f"{labels.describe(row)}.\nGive --labels one set of label files."
        )
    unused = len(np.setdiff1d(first_of_label, found))
    check_label_coverage(questions, np.flatnonzero(found == NONE), unused, "Each is named after its strategy.")
    labelled = replace(questions, is_yes=labels.is_yes[found], labelled_by=labels.labelled_by)
    return labelled.leaving_out(labels.left_out.present[found], NOT_YES_OR_NO)
