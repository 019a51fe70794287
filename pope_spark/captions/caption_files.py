"""Read captions with the reader of answer files."""

from collections.abc import Container, Mapping
from typing import Any, NamedTuple

import numpy as np

from pope_spark.errors import InputError
from pope_spark.files.rows.json_rows import JsonLineRows, JsonStreamRows, record_lists
from pope_spark.files.rows.sources import existing, open_rows, table_files, tables_in_memory
from pope_spark.files.rows.table import ReadHints, Rows, column_key
from pope_spark.kernels.image_ids import image_keys
from pope_spark.scoring.answer_fields import FileKind, answer_fields
from pope_spark.scoring.answers import Answers, read_answers
from pope_spark.scoring.parsers.assistant_turn import extract_assistant_turn
from pope_spark.scoring.parsers.column import unfinished_reasoning_rows
from pope_spark.scoring.parsers.reasoning import remove_reasoning
from pope_spark.scoring.shared_stems import refuse_shared_stems

MODEL_CAPTIONS = FileKind(
    "--captions", "caption", "the model's output", "--caption-field and --image-field name the fields."
)
REFERENCE_CAPTIONS = FileKind(
    "--reference-captions", "caption", "a file of captions", "name its fields `image_id` and `caption`."
)


class Captions(NamedTuple):
    """The records of caption files. The lists follow the rows of `answers`."""

    #: Each caption's image, as its key under `--match-images`.
    images: list[str]
    #: Without reasoning and an echoed prompt. A text is empty if that leaves nothing.
    texts: list[str]
    answers: Answers

    @property
    def prompt(self) -> str | None:
        """Return the prompt, if every record gives the same one."""
        prompts = self.answers.prompt
        return prompts[0] if len(prompts.values) == 1 else None

    @property
    def images_to_describe(self) -> int:
        """Return how many images `ask` was to describe, or 0 if the files do not say."""
        counts = self.answers.notes["images_to_describe"]
        return sum(int(counts[file.rows.stop - 1] or 0) for file in self.answers.files)


def read_captions(
    given: Any,
    kind: FileKind,
    match_images: str,
    limit: int,
    fields: Mapping[str, str],
    columns: tuple[str, ...] = (),
    used_images: Container[str] | None = None,
) -> Captions:
    """Read the files or tables of one option. `fields` may name the fields of the roles `text` and `image`.

    If only some images' captions are needed, `used_images` has their keys.
    """
    hints = ReadHints(("caption", "image_id"), limit, given_columns=columns)
    named = fields if "text" in fields else {**_coco_fields(existing(given, kind.flag), kind, hints), **fields}
    answers = read_answers(given, limit, named, given_columns=columns, kind=kind)
    for file in answers.files:
        if file.is_from_ask and not file.is_from_describe:
            raise InputError(
                f"{file.table.name} holds answers to questions, and no captions.\n"
                "Score it with `score`, or get captions with `ask --describe`."
            )
    if len(lacking := np.flatnonzero(~answers.image.present)):
        place = answers.place(lacking[0])
        raise InputError(
            f"{place}: this caption has no image ({len(lacking):,} in all).\nIf it has, {kind.fields_hint}"
        )
    spelled = answers.image.to_arrow()
    images = image_keys(spelled, match_images).to_pylist()
    refuse_shared_stems(spelled.unique().to_pylist(), match_images, used_images or set(images), kind.flag)
    texts = list(map(_own_words, answers.text.to_arrow().to_pylist(), answers.prompt.to_arrow().to_pylist()))
    for file in answers.files:
        for row in unfinished_reasoning_rows(answers.text.take(file.rows)):
            texts[file.rows.start + row] = ""
    return Captions(images, texts, answers)


def _own_words(text: str | None, prompt: str | None) -> str:
    """Return what the model says of the image, without its reasoning and the prompt that it echoes."""
    turn = extract_assistant_turn(text or "", None).strip().removeprefix(prompt or "")
    return remove_reasoning(turn)[0].strip()


def _coco_fields(items: list[Any], kind: FileKind, hints: ReadHints) -> dict[str, str]:
    """Return the fields of COCO's layouts, if the first table has one: its results, or its annotations file."""
    for file in table_files(items):
        rows = open_rows(file, hints)
        if isinstance(rows, JsonLineRows | JsonStreamRows) and "annotations" in record_lists(
            file, hints.max_record_bytes
        ):
            return {"text": "annotations.caption", "image": "annotations.image_id"}
        return _caption_field(rows, kind)
    tables = tables_in_memory(items, hints, kind.flag)
    return _caption_field(tables[0], kind) if tables else {}


def _caption_field(rows: Rows, kind: FileKind) -> dict[str, str]:
    """Choose the field `caption`, unless another field could hold the model's text too.

    In that case `caption` may be a reference that a person wrote, which would score almost perfectly.
    """
    caption = rows.find("caption")
    if caption is None:
        return {}
    rivals = [column for column in rows.columns if column_key(column).endswith("caption") and (column,) != caption]
    if (fields := answer_fields(rows, {}, kind)) and fields["text"] != rows.find("text"):
        rivals.append(fields["text"][0])
    if rivals:
        raise InputError(
            f"{rows.name} has both `{caption[0]}` and `{rivals[0]}`, and either could be the caption.\n"
            f"{kind.fields_hint}"
        )
    return {"text": "caption"}
