"""Join label files that have only an id for each question, such as AMBER's, to their questions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from pope_spark.errors import InputError
from pope_spark.files.rows.cells import text_table
from pope_spark.files.rows.sources import columns_hint
from pope_spark.files.rows.table import FieldPath, FieldSelection, Rows
from pope_spark.progress import log
from pope_spark.questions.coded import NONE, compact_ids, trimmed
from pope_spark.questions.prompts import normalise_question
from pope_spark.questions.question_files import (
    LABELS,
    bad_label_error,
    normalise_label,
    question_fields,
    resolve_label_field,
)
from pope_spark.questions.question_set import NOT_YES_OR_NO, QuestionSet
from pope_spark.questions.strategy_names import UNAMBIGUOUS_STRATEGIES, UNNAMED, normalise_strategy, strategy_in_name
from pope_spark.rules.english import counted

_IDENTIFYING_ROLES = ("question_id", "strategy", "image", "question")


def apply_labels_by_id(
    questions: QuestionSet, tables: Sequence[tuple[Rows, bool]], label_field: str | None, only_yes_no: bool
) -> QuestionSet:
    """Give each question the label that has its id. Each table is paired with whether the user named its file.

    A strategy, image or text beside a label must be its question's too. The labels of other ids are not checked,
    because a benchmark may keep those of its open questions in the same file.
    """
    rows_by_id = defaultdict(list)
    for row, question_id in enumerate(questions.question_id.cast(pa.string()).to_pylist()):
        if question_id is not None:
            rows_by_id[question_id].append(row)
    labels, unused = np.full(len(questions), NONE, np.int8), 0
    is_other_kind = np.zeros(len(questions), bool)
    for place, record in _label_records(tables, label_field):
        rows = [row for row in rows_by_id.get(record["question_id"], ()) if _agrees(questions, row, record)]
        if not rows:
            unused += 1
            continue
        if len(rows) > 1:
            raise InputError(
                f"{place}: this label could be for either of\n"
                f"  {questions.describe(rows[0])}\n  {questions.describe(rows[1])}\n"
                "Add each label's `image` and `question`, or its `category`."
            )
        label = LABELS.get(normalise_label(record["label"]))
        if label is None:
            if not only_yes_no:
                raise bad_label_error(place, record["label"])
            is_other_kind[rows[0]] = True
            continue
        if labels[rows[0]] not in (NONE, label):
            raise InputError(
                f"{place}: {questions.describe(rows[0])} is labelled both yes and no.\n"
                "Give --labels one set of label files."
            )
        labels[rows[0]] = label
    check_label_coverage(questions, np.flatnonzero((labels == NONE) & ~is_other_kind), unused, "They are joined by id.")
    return replace(questions, is_yes=labels == 1).leaving_out(is_other_kind, NOT_YES_OR_NO)


def check_label_coverage(questions: QuestionSet, unlabelled: np.ndarray, unused: int, how_joined: str) -> None:
    """Raise an error for questions without a label, and warn of labels without a question."""
    if len(unlabelled):
        raise InputError(
            f"--labels has no label for {len(unlabelled):,} of the {len(questions):,} questions, such as\n"
            + "".join(f"  {questions.describe(row)}\n" for row in unlabelled[:3])
            + f"Give the label files that these questions were made from. {how_joined}"
        )
    if unused:
        log.warning("%s to none of the questions, and will not be used.", counted(unused, "label", "belong"))


def _label_records(
    tables: Sequence[tuple[Rows, bool]], label_field: str | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each label's place, and its fields by role."""
    for rows, is_explicit in tables:
        fields = _label_fields(rows, is_explicit, label_field)
        if not fields:
            continue
        named_strategy = strategy_in_name(rows.location.name) if rows.location else None
        for block in rows.blocks(FieldSelection(fields)):
            table = text_table(replace(block, cells={role: block.cells[role] for role in fields if role != "label"}))
            columns = {role: trimmed(table[role]) for role in fields if role != "label"}
            columns["question_id"] = compact_ids(table["question_id"]).cast(pa.string())
            for row, (record, label) in enumerate(
                zip(pa.table(columns).to_pylist(), block.values("label"), strict=True)
            ):
                strategy = normalise_strategy(record.get("strategy") or "") or named_strategy
                yield block.place(row), record | {"strategy": strategy, "label": label}


def _label_fields(rows: Rows, is_explicit: bool, label_field: str | None) -> dict[str, FieldPath] | None:
    fields = question_fields(rows)
    has_label = rows.find_path(label_field) if label_field else fields.get("label")
    if "question_id" in fields and has_label:
        fields = resolve_label_field(rows, fields, label_field)
        return {role: fields[role] for role in (*_IDENTIFYING_ROLES, "label") if role in fields}
    if is_explicit:
        raise InputError(
            f"{rows.name} holds no labels, which need `{label_field or 'label'}` beside an `id`, or beside `image` and "
            f"`text`. Its fields are: {', '.join(rows.columns):.200}\n"
            f"--label-field names the field of the label.{columns_hint(rows)}"
        )
    log.info("Skipped %s, which holds no labels.", rows.name)
    return None


def _agrees(questions: QuestionSet, row: int, record: dict[str, Any]) -> bool:
    """Return whether the strategy, image and question that a label states are those of the question in `row`."""
    strategy = record["strategy"]
    # A `category` may also mean something other than a strategy.
    is_strategy = strategy in questions.strategies or strategy in UNAMBIGUOUS_STRATEGIES
    if is_strategy and questions.strategy[row] not in (strategy, UNNAMED):
        return False
    if record.get("image") and record["image"] != questions.image[row]:
        return False
    return not record.get("question") or normalise_question(record["question"]) == questions.normalised_question[row]
