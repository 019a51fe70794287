"""Read captions with the reader of answer files."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pope_spark.errors import InputError
from pope_spark.files.rows.json_rows import JsonLineRows, JsonStreamRows, record_lists
from pope_spark.files.rows.sources import existing, open_rows, table_files, tables_in_memory
from pope_spark.files.rows.table import ReadHints, Rows, column_key
from pope_spark.kernels.image_ids import image_keys
from pope_spark.scoring.answer_fields import FIELD_OPTIONS_HINT, answer_fields
from pope_spark.scoring.answers import Answers, read_answers

_FIELD_ADVICE = "--caption-field and --image-field name the fields."
#: What the messages of the answers' reader call things, and what `chair` calls them.
_WORDS = {
    FIELD_OPTIONS_HINT: _FIELD_ADVICE,
    "the model's answer": "the caption",
    "--answer-field": "--caption-field",
    "no answers": "no captions",
    "No answers": "No captions",
}


class Captions(NamedTuple):
    #: Each caption's image, as its key under `--match-images`.
    images: list[str]
    texts: list[str]
    answers: Answers


def read_captions(
    given: Any, flag: str, match_images: str, limit: int, fields: Mapping[str, str], columns: tuple[str, ...] = ()
) -> Captions:
    """Read the files or tables of the option `flag`. `fields` may name the fields of the roles `text` and `image`."""
    items = existing(given, flag)
    hints = ReadHints(("caption", "image_id"), limit, given_columns=columns)
    try:
        named = fields if "text" in fields else {**_coco_fields(items, flag, hints), **fields}
        answers = read_answers(given, limit, named, given_columns=columns)
    except InputError as error:
        raise InputError(_reworded(str(error), flag)) from error
    for file in answers.files:
        if file.is_from_ask and not file.is_from_describe:
            raise InputError(
                f"{file.table.name} holds answers to questions, and no captions.\n"
                "Score it with `score`, or get captions with `ask --describe`."
            )
    if len(lacking := np.flatnonzero(~answers.image.present)):
        message = f"{answers.place(lacking[0])}: this caption has no image ({len(lacking):,} in all).\n{_FIELD_ADVICE}"
        raise InputError(_reworded(message, flag))
    images = image_keys(answers.image.to_arrow(), match_images).to_pylist()
    return Captions(images, [text or "" for text in answers.text.to_arrow().to_pylist()], answers)


def _reworded(message: str, flag: str) -> str:
    for theirs, ours in _WORDS.items():
        message = message.replace(theirs, ours)
    if flag != "--captions":  # the options that name fields do not apply to it
        message = message.replace("the model's output", "a file of captions")
        message = message.replace(_FIELD_ADVICE, "name its fields `image_id` and `caption`.")
    return message.replace("--answers", flag)


def _coco_fields(items: list[Any], flag: str, hints: ReadHints) -> dict[str, str]:
    """Return the fields of COCO's layouts, if the first table has one: its results, or its annotations file."""
    for file in table_files(items):
        rows = open_rows(file, hints)
        if isinstance(rows, JsonLineRows | JsonStreamRows) and "annotations" in record_lists(
            file, hints.max_record_bytes
        ):
            return {"text": "annotations.caption", "image": "annotations.image_id"}
        return _caption_field(rows)
    tables = tables_in_memory(items, hints, flag)
    return _caption_field(tables[0]) if tables else {}


def _caption_field(rows: Rows) -> dict[str, str]:
    """Choose the field `caption`, unless another field could hold the model's text too.

    In that case `caption` may be a reference that a person wrote, which would score almost perfectly.
    """
    caption = rows.find("caption")
    if caption is None:
        return {}
    rivals = [column for column in rows.columns if column_key(column).endswith("caption") and (column,) != caption]
    if (fields := answer_fields(rows, {})) and fields["text"] != rows.find("text"):
        rivals.append(fields["text"][0])
    if rivals:
        raise InputError(
            f"{rows.name} has both `{caption[0]}` and `{rivals[0]}`, and either could be the caption.\n{_FIELD_ADVICE}"
        )
    return {"text": "caption"}
