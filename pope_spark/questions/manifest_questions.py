"""Read an export's questions from its manifest, which has more columns than the harness's own files."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.files.encoding import using_encoding
from pope_spark.files.location import Location
from pope_spark.files.rows.sources import open_rows
from pope_spark.files.rows.table import ReadHints, Rows
from pope_spark.questions.attributes import export_attributes
from pope_spark.questions.coded import NONE, EncodedColumn
from pope_spark.questions.manifest import Manifest
from pope_spark.questions.question_files import has_questions, question_fields, read_question_tables
from pope_spark.questions.question_set import QuestionSet

_TEXT_COLUMNS = ("strategy", "image", "image_path", "question", "object", "anchor", "claim", "split")


def read_manifest_questions(
    manifest: Manifest, paths: Collection[Location], hints: ReadHints, attributes: Collection[str]
) -> QuestionSet:
    """Return the questions that `paths` select in one export, after checking that their files were not edited."""
    parts = [
        QuestionSet(
            source=EncodedColumn.constant(str(manifest.folder), batch.num_rows),
            question_id=pa.chunked_array([batch["question_id"]]),
            row=np.asarray(batch["row"], np.int32),
            is_yes=np.asarray(pc.equal(batch["label"], "yes")),
            pair=np.asarray(batch["pair"].fill_null(NONE), np.int32),
            labelled_by=manifest.labelled_by,
            attributes={},
            left_out=EncodedColumn.constant(None, batch.num_rows),
            **{name: EncodedColumn.of(batch[name]) for name in _TEXT_COLUMNS},
        )
        for batch in manifest.batches(paths, [*_TEXT_COLUMNS, "question_id", "row", "label", "pair"])
    ]
    if not parts:
        raise InputError(f"The export {manifest.folder} holds no questions. Export them again.")
    questions = QuestionSet.concat(parts)
    for file, strategy in manifest.files.items():
        is_selected = any(path in (file, file.parent) or path not in manifest.files for path in paths)
        if is_selected and file.exists() and not file.is_dir():
            with using_encoding(None):  # an export is UTF-8, whatever --encoding says
                _check_unchanged(open_rows(file, hints), strategy, questions)
    return replace(questions, attributes=export_attributes(manifest, paths, attributes))


def _check_unchanged(file: Rows, strategy: str | None, questions: QuestionSet) -> None:
    """Raise `InputError` if the file's ids or labels differ from the manifest's.

    Otherwise a user who corrects a label in place would silently be scored against the old label.
    """
    fields = question_fields(file)
    if not has_questions(file, fields) or "label" not in fields or "question_id" not in fields:
        return
    codes = [code for code, name in enumerate(questions.strategies) if strategy in (None, name)]
    rows = np.isin(questions.strategy.codes, codes)
    # Pack each (id, label) into one integer, so that the two sides can be compared after a sort.
    expected = np.sort(np.asarray(questions.question_id)[rows] * 2 + questions.is_yes[rows])
    tables = read_question_tables(file, {role: fields[role] for role in ("question_id", "label")})
    try:
        found = [np.asarray(table["question_id"].cast(pa.int64())) * 2 + np.asarray(table["label"]) for table in tables]
    except pa.ArrowInvalid:
        found = []
    if not found or not np.array_equal(np.sort(np.concatenate(found)), expected):
        raise InputError(
            f"{file.name} differs from the export's manifest in its ids or labels: it was changed after the export.\n"
            "To use it as it is now, copy it out of the export's folder. Otherwise, export again."
        )
