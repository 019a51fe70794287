"""Question files without a manifest: POPE's, RePOPE's, LLaVA's, and tables with the same fields."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.questions.coded import NONE, Coded, Ints, compact_ids, trimmed
from pope_spark.scoring.records.fields import FieldPath, Records, find_field, value_at

_SPELLINGS = {
    "question_id": ("question_id", "index", "id"),
    "image": ("image_path", "image_source", "image", "image_id", "file_name"),
    "question": ("question", "prompt", "text"),
    "label": ("label", "ground_truth", "answer"),
    "strategy": ("strategy", "category"),
    "object": ("object",),
    "anchor": ("anchor",),
    "pair": ("pair",),
}
FIELD_NAMES = [name for names in _SPELLINGS.values() for name in names]
_LABELS = {"yes": 1, "true": 1, "1": 1, "no": 0, "false": 0, "0": 0}


def question_fields(record: dict[str, Any]) -> dict[str, FieldPath] | None:
    """Where a record keeps each part of a question, or None if it is no question."""
    fields = {role: path for role, names in _SPELLINGS.items() if (path := find_field(record, *names))}
    if find_field(record, "object") and (image := find_field(record, "image")):
        fields["image"] = image  # in a table of probes, `image` is the id and `image_path` only where the picture lies
    is_answer = find_field(record, "prompt") and find_field(record, "text") and "label" not in fields
    if is_answer or "image" not in fields or "question" not in fields:
        return None
    # POPE's statistics files have a key for each object, and objects may be called "image" and "text".
    return fields if isinstance(value_at(record, fields["question"]), str | None) else None


def question_tables(records: Records, fields: dict[str, FieldPath]) -> Iterator[pa.Table]:
    """The file's questions, trimmed and checked. `label` becomes a boolean, and `pair` a number."""
    for table in records.read(fields):
        columns = {name: trimmed(table[name]) for name in fields}
        for name in ("image", "question", "label"):
            if name in columns and columns[name].null_count:
                number = table["number"].filter(pc.is_null(columns[name]))[0]
                raise InputError(
                    f"{records.location}, {records.unit} {number}: {fields[name][0]!r} is empty or missing.\n"
                    "Fill it in, or remove the question."
                )
        if "label" in columns:
            columns["label"] = pa.array(_checked_labels(records, Coded.of(columns["label"]), table["number"]) == 1)
        if "pair" in columns:
            pairs = compact_ids(columns["pair"])
            try:
                columns["pair"] = pairs.cast(pa.int32())
            except pa.ArrowInvalid as error:
                raise InputError(f"{records.location}: 'pair' must hold whole numbers ({error}).") from error
        yield one_row_per_strategy(pa.table(columns))


def label_numbers(labels: Coded) -> Ints:
    """1 for yes, 0 for no, and NONE for anything else."""
    numbers = [_LABELS.get(label.strip().lower(), NONE) for label in labels.values.to_pylist()]
    return labels.lookup(np.array(numbers, np.int8))


def one_row_per_strategy(table: pa.Table) -> pa.Table:
    """VLMEvalKit stores a question that several strategies share once, under `adversarial,popular`."""
    if "strategy" not in table.column_names or not pc.any(pc.match_substring(table["strategy"], ",")).as_py():
        return table
    lists = pc.split_pattern(table["strategy"].fill_null("").combine_chunks(), ",")
    repeated = table.drop_columns("strategy").take(pc.list_parent_indices(lists))
    return repeated.append_column("strategy", pc.list_flatten(lists))


def _checked_labels(records: Records, labels: Coded, numbers: pa.ChunkedArray) -> Ints:
    known = label_numbers(labels)
    bad = np.flatnonzero(known == NONE)
    if len(bad):
        raise InputError(
            f"{records.location}, {records.unit} {numbers[int(bad[0])]}: the label is {labels[bad[0]]!r:.60}, "
            "but must be yes or no.\nCorrect it, or remove the question."
        )
    return known
