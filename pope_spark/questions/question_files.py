"""Find question files and their fields: exports, POPE, RePOPE and LLaVA files, and any table with such fields.

Every option that takes a question file reads it through this module.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.files.folders import is_delta_table
from pope_spark.files.location import Location
from pope_spark.files.rows.cells import text_table
from pope_spark.files.rows.sources import existing, open_rows, table_files, tables_in_memory
from pope_spark.files.rows.table import FieldPath, FieldSelection, ReadHints, Rows
from pope_spark.progress import log
from pope_spark.questions.coded import NONE, EncodedColumn, Ints, compact_ids, trimmed
from pope_spark.questions.manifest import Manifest, find_manifest
from pope_spark.rules.wording import questions

LABEL_FIELDS = ("label", "ground_truth", "gt", "gt_answer", "gt_ans", "gt_label", "correct_answer")
OBJECT_FIELDS = ("object", "object_name")
#: The accepted field names for each part of a question, in order of preference.
_FIELD_NAMES = {
    "question_id": ("question_id", "index", "id"),
    "image": ("image_path", "image_source", "image", "images", "image_id", "file_name"),
    "question": ("question", "prompt", "text", "query"),
    "label": (*LABEL_FIELDS, "answer"),
    "strategy": ("strategy", "category"),
    "object": OBJECT_FIELDS,
    "anchor": ("anchor",),
    "pair": ("pair",),
    "slot": ("slot",),
    "claim": ("claim",),
    "split": ("split",),
}
#: The image of a text-only question.
NO_IMAGE = "(no image)"
QUESTION_HEADERS = [name for names in _FIELD_NAMES.values() for name in names]
LABELS = {
    **dict.fromkeys(("yes", "present", "true", "1", "1.0"), 1),
    **dict.fromkeys(("no", "absent", "false", "0", "0.0"), 0),
}


@dataclass
class QuestionSources:
    """The inputs of one option, divided into exports and plain tables."""

    #: Each export, with those of its paths that were given.
    exports: list[tuple[Manifest, set[Location]]]
    #: Every other table, and whether the user named it explicitly rather than through its folder.
    tables: list[tuple[Rows, bool]]


def question_sources(inputs: Any, flag: str, hints: ReadHints) -> QuestionSources:
    """Resolve an option's paths and in-memory tables to exports and plain tables. `flag` names it in errors."""
    items = existing(inputs, flag)
    exports: dict[Location, tuple[Manifest, set[Location]]] = {}

    def add_if_exported(path: Location) -> bool:
        if manifest := find_manifest(path):
            exports.setdefault(manifest.folder, (manifest, set()))[1].add(path)
        return manifest is not None

    paths = [item for item in items if isinstance(item, Location) and not add_if_exported(item)]
    for path in paths:
        if is_delta_table(path / "runs"):
            raise InputError(
                f"{path} is a build's folder, whose questions have no ids until they are exported.\n"
                "Give the folder that `pope-spark export` wrote, or give this one to --tables."
            )
    tables = [
        (open_rows(file, hints), is_explicit)
        for file, is_explicit in table_files(paths).items()
        if not add_if_exported(file)
    ]
    tables += [(rows, True) for rows in tables_in_memory(items, hints, flag)]
    return QuestionSources(list(exports.values()), tables)


def question_fields(rows: Rows) -> dict[str, FieldPath]:
    """Map each part of a question (`image`, `question`, `label`, ...) that the table has to the path of its field."""
    fields = {role: path for role, names in _FIELD_NAMES.items() if (path := rows.find(*names))}
    if "object" in fields and (image := rows.find("image")) and not rows.is_nested(image[0]):
        # In a table of probes, `image` is the id, and `image_path` is only the location of the file.
        fields["image"] = image
    # In a third-party file, `claim` and `split` may mean something else.
    if "object" not in fields:
        fields.pop("claim", None)
    if not fields.keys() >= {"object", "anchor"}:
        fields.pop("split", None)
    if "image" in fields and rows.is_nested(fields["image"][0]):
        fields["image"] += ("path",)  # Hugging Face stores an image as a struct of `bytes` and `path`
    return fields


def resolve_label_field(rows: Rows, fields: dict[str, FieldPath], label_field: str | None) -> dict[str, FieldPath]:
    """Return `fields` with the label field that `--label-field` names, or check that the default one is unambiguous.

    If a table has several candidate fields, they must agree. The exception is `answer`, which may hold a model's
    answers: a difference there gives only a warning.
    """
    if label_field:
        path = rows.find_path(label_field)
        if not path:
            raise InputError(
                f"{rows.name} has no field {label_field!r} (--label-field). It has: {', '.join(rows.columns):.200}"
            )
        return fields | {"label": path}

    candidates = {name: path for name in _FIELD_NAMES["label"] if (path := rows.find(name))}
    if len(candidates) < 2:
        return fields
    preferred, *others = candidates
    for table in map(text_table, rows.blocks(FieldSelection(candidates))):
        labels = encode_labels(EncodedColumn.of(table[preferred]))
        for name in others:
            other_labels = encode_labels(EncodedColumn.of(table[name]))
            differing = np.flatnonzero((other_labels != labels) & (other_labels != NONE))
            if not len(differing):
                continue
            cause = f"{rows.where} {table['number'][int(differing[0])]}: `{preferred}` and `{name}` disagree"
            if name != "answer":
                raise InputError(f"{cause}, and either could be the label. Choose one with --label-field.")
            log.warning("%s. The label is taken from `%s`; --label-field names another.", cause, preferred)
            return fields
    return fields


def has_questions(rows: Rows, fields: Mapping[str, FieldPath]) -> bool:
    """Return whether the table is a question file, rather than an answer file or a statistics file."""
    is_answer = rows.find("prompt") and rows.find("text") and "label" not in fields
    if is_answer or "image" not in fields or "question" not in fields:
        return False
    # POPE's statistics files have a key for each object, and objects may be called "image" and "text".
    return isinstance(rows.first(fields["question"]), str | None)


def read_question_tables(
    rows: Rows, fields: dict[str, FieldPath], allow_text_only: bool = False, only_yes_no: bool = False
) -> Iterator[pa.Table]:
    """Yield the file's questions, trimmed and validated. `label` becomes a boolean, and `pair` an integer.

    With `only_yes_no`, any other label is no error, and becomes null.
    """
    for table in map(text_table, rows.blocks(FieldSelection(fields))):
        columns = {name: trimmed(table[name]) for name in fields}
        if allow_text_only:
            columns["image"] = columns["image"].fill_null(NO_IMAGE)
        for name in ("image", "question" if "question" in fields else "object"):
            if name in columns and columns[name].null_count:
                number = table["number"].filter(pc.is_null(columns[name]))[0]
                hint = " `score` takes questions without an image under --allow-text-only." if name == "image" else ""
                raise InputError(
                    f"{rows.where} {number}: {fields[name][0]!r} is empty or missing.\n"
                    f"Fill it in, or remove the question.{hint}"
                )
        if "label" in columns:
            labels = EncodedColumn.of(columns["label"])
            known = _yes_no_labels(labels) if only_yes_no else _checked_labels(rows, labels, table["number"])
            columns["label"] = pa.array(known == 1, mask=known == NONE)
        if "pair" in columns:
            pairs = compact_ids(columns["pair"])
            try:
                columns["pair"] = pairs.cast(pa.int32())
            except pa.ArrowInvalid as error:
                raise InputError(f"{rows.name}: 'pair' must hold integers ({error}).") from error
        yield one_row_per_strategy(pa.table(columns))


def questions_about(objects: pa.ChunkedArray, template: str) -> pa.Array:
    """Return the question about each object, for a file that has no text of its own."""
    names = EncodedColumn.of(trimmed(objects))
    return names.map(lambda name: questions([name], template)[0]).to_arrow().cast(pa.string())


def normalise_label(label: object) -> str:
    """Normalise a label's spelling to the form of the keys of `LABELS`."""
    return str(label).strip().lower().removesuffix(".")


def encode_labels(labels: EncodedColumn) -> Ints:
    """Convert labels to 1 for yes, 0 for no, and `NONE` for anything else."""
    numbers = [LABELS.get(normalise_label(label), NONE) for label in labels.values.to_pylist()]
    return labels.lookup(np.array(numbers, np.int8))


def one_row_per_strategy(table: pa.Table) -> pa.Table:
    """Explode a comma-separated `strategy` into one row for each strategy.

    VLMEvalKit stores a question that several strategies share only once, as in `adversarial,popular`.
    """
    if "strategy" not in table.column_names or not pc.any(pc.match_substring(table["strategy"], ",")).as_py():
        return table
    lists = pc.split_pattern(table["strategy"].fill_null("").combine_chunks(), ",")
    repeated = table.drop_columns("strategy").take(pc.list_parent_indices(lists))
    return repeated.append_column("strategy", pc.list_flatten(lists))


def _yes_no_labels(labels: EncodedColumn) -> Ints:
    """Encode the labels of a file with several kinds of question. Beside yes and no, a 1 or a 0 is a count."""
    in_words = encode_labels(labels.map(lambda label: label if normalise_label(label).isalpha() else None))
    return in_words if np.any(in_words != NONE) else encode_labels(labels)


def _checked_labels(rows: Rows, labels: EncodedColumn, numbers: pa.ChunkedArray) -> Ints:
    known = encode_labels(labels)
    bad = np.flatnonzero(known == NONE)
    if len(bad):
        raise bad_label_error(f"{rows.where} {numbers[int(bad[0])]}", labels[bad[0]])
    return known


def bad_label_error(place: str, label: object) -> InputError:
    found = "empty or missing" if label is None else f"{label!r:.60}"
    return InputError(
        f"{place}: the label is {found}, but must be yes or no.\n"
        "Correct it. If the file has questions of other kinds too, --only-yes-no leaves them out."
    )
