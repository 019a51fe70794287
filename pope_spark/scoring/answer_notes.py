"""Read what an answer file notes beside each answer: whether it was cut off or left out, and how it was asked for."""

from collections.abc import Mapping

import numpy as np

from pope_spark.files.rows.table import FieldPath, RecordRows, Rows
from pope_spark.models.request_types import TOKEN_LIMITS
from pope_spark.questions.coded import EncodedColumn, Mask
from pope_spark.questions.completions import CUT_OFF_REASONS
from pope_spark.questions.prompts import normalise_question

#: These are fields of `ask`, which only some lines may have.
_ASK_NOTES = ("cut_off", "served_model", "left_out", "image_sha256", "images_to_describe")
NOTES = (*_ASK_NOTES, "finish_reason", "max_tokens")


def is_from_ask(rows: Rows) -> bool:
    """Return whether `ask` wrote the file, or the requests that it answers, or it lists what `ask --batch` left out."""
    return "asked_with" in rows.columns or set(rows.columns) == {"image", "question", "left_out"}


def note_fields(rows: Rows, answer: FieldPath) -> dict[str, FieldPath]:
    """Return the field of each note that the file may have. `answer` is the field of the answer."""
    names = _ASK_NOTES if is_from_ask(rows) else ("cut_off", "served_model")
    fields: dict[str, FieldPath] = {
        name: (name,) for name in names if name in rows.columns or isinstance(rows, RecordRows)
    }
    # In a chat completion, the reason stands beside the answer or beside one of its parents.
    beside = [(*answer[:depth], name) for depth in range(len(answer)) for name in ("finish_reason", "stop_reason")]
    if reason := next((path for path in beside if path[0] in rows.columns and _is_text(rows, path)), None):
        fields["finish_reason"] = reason
    if is_from_ask(rows):
        limits = [*(("asked_with", "request_param", name) for name in TOKEN_LIMITS), ("asked_with", "max_tokens")]
        if limit := next((path for path in limits if isinstance(rows.first(path), int)), None):
            fields["max_tokens"] = limit
    return fields


def is_cut_off(notes: Mapping[str, EncodedColumn]) -> Mask:
    """Return a mask of the answers that their file marks as ended by the token limit."""

    def is_one_of(note: str, *values: str) -> Mask:
        return notes[note].map(lambda text: text if text.lower() in values else None).present

    return np.asarray(is_one_of("cut_off", "true", "1") | is_one_of("finish_reason", *CUT_OFF_REASONS))


def replaced_by_later_lines(image: EncodedColumn, question: EncodedColumn, notes: Mapping[str, EncodedColumn]) -> Mask:
    """Return a mask of the lines in a file of `ask` that no longer count.

    `ask` only ever appends. A question's last line replaces an answer that was cut off, or that is about other image
    bytes, and it decides whether the question is left out.
    """
    texts, digests = question.map(normalise_question), notes["image_sha256"].distinct().codes
    keys = image.distinct().codes.astype(np.int64) * (len(texts.values) + 1) + texts.codes
    _, from_the_end, key_of_line = np.unique(keys[::-1], return_index=True, return_inverse=True)
    last = (len(keys) - 1 - from_the_end)[key_of_line[::-1]]
    is_left_out = notes["left_out"].present
    is_outdated = is_cut_off(notes) | is_left_out | is_left_out[last] | (digests != digests[last])
    return np.asarray(is_outdated & (last != np.arange(len(keys))))


def _is_text(rows: Rows, path: FieldPath) -> bool:
    return isinstance(rows.first(path), str)
