"""Detect which fields of an answer file hold the model's answer, and which identify the question.

A role is what a field means: `text` (the answer), `question_id`, `row`, `strategy`, `prompt`, `image`, `object`,
`label` or `p_yes`. Ambiguous fields are judged on the whole file, so the order of its records does not matter.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.files.rows.cells import text_table
from pope_spark.files.rows.field_paths import holds_records, paths_in
from pope_spark.files.rows.table import FieldPath, FieldSelection, Rows, column_key
from pope_spark.questions.coded import NONE, EncodedColumn
from pope_spark.questions.question_files import LABEL_FIELDS, OBJECT_FIELDS, encode_labels
from pope_spark.rules.english import counted
from pope_spark.scoring.answer_notes import is_from_ask
from pope_spark.scoring.parsers.column import default_verdicts
from pope_spark.scoring.parsers.verdict import UNPARSED

#: The option that names the field of each role.
FIELD_OPTIONS = {"text": "answer", "question_id": "id", "image": "image", "prompt": "question", "p_yes": "probability"}
FIELD_OPTIONS_HINT = "--answer-field, --id-field, --image-field and --question-field name the fields."


class FileKind(NamedTuple):
    """What messages call the files of one option, and how they tell the user to name the fields."""

    flag: str
    #: What one record holds.
    noun: str
    #: What the option should be given.
    source: str
    fields_hint: str


ANSWERS = FileKind("--answers", "answer", "the model's output", FIELD_OPTIONS_HINT)

_ANSWER_NAMES = ("prediction", "response", "model_answer", "model_output", "output", "pred", "generated_text")
#: This is matched against a field's name after its spaces and punctuation are removed.
_ANSWER_NAME_PATTERN = re.compile(
    r"(model|pred|predicted|gen|generated|llm|vlm|lvlm|mllm|raw|final)(ans|answer|response|output|reply|prediction|pred|text)s?"
    r"|(predict|predicted|predictions|preds|responses|outputs|outputtext|responsetext|completion|generation|generated|reply)"
)
#: Harnesses disagree: `answer` may be the label, and `text` the question.
_AMBIGUOUS_NAMES = ("text", "answer", "ans")
_PROMPTS = ("question", "prompt", "input", "query")
_IDS = ("question_id", "qid", "index", "id")
_IMAGES = ("image_path", "image", "image_id", "file_name")
#: These names may mean something else, so they are used only if the file cannot be matched without them.
_FALLBACK_PROMPTS = ("instruction", "qs", "cur_prompt", "input_text", "question_text")
_FALLBACK_IDS = ("idx", "sample_id", "question_index", "questions_id")
_FALLBACK_IMAGES = (
    "file",
    "file_path",
    "image_file",
    "image_name",
    "image_source",
    "img",
    "img_path",
    "img_name",
    "img_id",
    "path",
)
_STRATEGIES = ("strategy", "category")
_VLMEVALKIT_INPUT = ("index", "question", "category")
_MODEL_OUTPUT_FIELDS = ("model", "model_id", "model_name", "answer_id", "p_yes")
_NOT_AN_ANSWER_NAME = re.compile(
    r"^(gt|gold|true|ref|expected|groundtruth|label|target|is|has)|correct|hit|match|split|fallback"
)
FIELD_NAMES = (*_ANSWER_NAMES, *_AMBIGUOUS_NAMES, "model_response", "label", *_PROMPTS, *_IDS, *_IMAGES, *_STRATEGIES)


def answer_fields(rows: Rows, field_names: Mapping[str, str], kind: FileKind = ANSWERS) -> dict[str, FieldPath] | None:
    """Return the path of the field for each role in `rows`, or None if the file has no answer field.

    `field_names` holds the fields that the user named, by role. They override detection, and the result is None if one
    of them is not in the file. Raises InputError if two fields could be the answer and they disagree.
    """
    chosen: dict[str, FieldPath | None] = {}
    for role, name in field_names.items():
        if role == "p_yes" and name == "none":  # the user turned probabilities off
            continue
        chosen[role] = rows.find_path(name)
    if "object" in chosen and not chosen["object"]:  # the option may be meant for the questions alone
        del chosen["object"]
    if is_from_ask(rows) and "left_out" in rows.columns and not chosen.get("text"):
        chosen["text"] = ("answer",)  # the questions that `ask` left out have none
    if None in chosen.values():
        return None
    is_lmms_eval_log = "filtered_resps" in rows.columns
    fields = (_lmms_eval_fields(rows) | chosen) if is_lmms_eval_log else _flat_fields(rows, chosen, kind)
    if "p_yes" not in field_names:
        fields["p_yes"] = rows.find("p_yes", "probs_yes")
    if not fields["text"]:
        return None
    return {role: path for role, path in fields.items() if path}


def may_be_labels(rows: Rows, fields: Mapping[str, FieldPath]) -> bool:
    """Return whether this looks like a benchmark's own file, in which `answer` holds the label."""
    if fields["text"] != rows.find("answer") or "label" in fields or rows.find(*_MODEL_OUTPUT_FIELDS):
        return False
    others = ["question_id" in fields, "strategy" in fields, rows.find(*_IMAGES, *_FALLBACK_IMAGES) is not None]
    return "prompt" in fields and sum(others) >= 2


def refuse_nested_fields(rows: Rows, fields: Mapping[str, FieldPath], kind: FileKind) -> None:
    """Raise an error that offers the paths into each field that holds objects in the place of one value."""
    problems = []
    for role, option in (FIELD_OPTIONS | {"text": kind.noun}).items():
        value = rows.first(fields[role]) if role in fields and not rows.is_text else None
        if holds_records(value):
            name = ".".join(fields[role])
            paths = ", ".join(paths_in(value, name, indexed=True))
            problems.append(
                f"{rows.name}: {name!r} must be one text or number, but has fields of its own.\n"
                f"Give --{option}-field the path of the right one: {paths:.600}"
            )
    if problems:
        raise InputError("\n".join(problems))


def _flat_fields(rows: Rows, chosen: Mapping[str, FieldPath | None], kind: FileKind) -> dict[str, FieldPath | None]:
    """Detect the roles that are not in `chosen`, for any layout but an lmms-eval log."""

    def find(*names: str) -> FieldPath | None:
        return next((path for path in map(rows.find, names) if path and path not in chosen.values()), None)

    fields = {
        "question_id": find(*_IDS),
        "strategy": find(*_STRATEGIES),
        "prompt": find(*_PROMPTS),
        "image": find(*_IMAGES),
        "label": find(*LABEL_FIELDS),
        **chosen,
    }
    if fields["image"] and rows.is_nested(fields["image"][0]) and "image" not in chosen:
        fields["image"] += ("path",)  # Hugging Face stores an image as a struct with a `path`
    text = find("text")
    has_other_answer_field = "text" in chosen or bool(find("answer", "ans") or _unambiguous_fields(rows))
    may_be_prompt = has_other_answer_field or not fields["prompt"]
    if text and may_be_prompt and _holds_mostly_prompts(_read_column(rows, text), any_wording=has_other_answer_field):
        # Here `text` is the question, as in POPE's own files, so it is no candidate for the answer.
        fields["prompt"] = fields["prompt"] or text
        text = None
    if not fields["question_id"]:
        fields["prompt"] = fields["prompt"] or find(*_FALLBACK_PROMPTS)
        fields["image"] = fields["image"] or find(*_FALLBACK_IMAGES)
        fields["question_id"] = None if fields["prompt"] else find(*_FALLBACK_IDS)
    if fields["prompt"] or fields["question_id"]:  # the object is only needed in the place of both
        fields["object"] = None
    else:
        fields["object"] = fields.get("object") or find(*OBJECT_FIELDS)
    if "text" not in chosen:
        ambiguous = [path for path in (text, find("answer"), find("ans")) if path]
        unambiguous = [path for path in _unambiguous_fields(rows) if path not in chosen.values()]
        fields["text"] = _choose_answer_field(rows, unambiguous, ambiguous, fields, kind)
    if not fields["label"] and fields["text"] != rows.find("answer"):
        fields["label"] = find("answer")
    return fields


def _unambiguous_fields(rows: Rows) -> list[FieldPath]:
    """Return the fields whose names can only mean a model's answer."""
    by_pattern = [(column,) for column in rows.columns if _ANSWER_NAME_PATTERN.fullmatch(column_key(column))]
    found = list(dict.fromkeys([*filter(None, map(rows.find, _ANSWER_NAMES)), *by_pattern]))
    return [path for path in found if _holds_text(rows, path)] or found[:1]


def _choose_answer_field(
    rows: Rows,
    unambiguous: list[FieldPath],
    ambiguous: list[FieldPath],
    fields: Mapping[str, FieldPath | None],
    kind: FileKind,
) -> FieldPath | None:
    """Choose the answer field. If the candidates disagree, take the one that cannot be a label, or raise an error."""
    candidates, unrecognized = [*unambiguous, *ambiguous], []
    if not unambiguous and rows.find("answer") in ambiguous:
        unrecognized = _other_yes_no_fields(rows, [*ambiguous, *fields.values()])
        if len(ambiguous) == 1 and not unrecognized and all(map(rows.find, _VLMEVALKIT_INPUT)):
            return None  # this is VLMEvalKit's input file, whose labels would score as a perfect model
    if len(candidates) + len(unrecognized) < 2:
        return candidates[0] if candidates else None
    texts = {path: _read_column(rows, path) for path in (*candidates, *unrecognized)}
    filled = [path for path in texts if texts[path].present.any()] or candidates[:1]
    verdicts = {path: default_verdicts(texts[path]) for path in filled}

    def first_disagreeing(paths: Sequence[FieldPath]) -> FieldPath | None:
        return next((path for path in paths if not np.array_equal(verdicts[path], verdicts[paths[0]])), None)

    if not first_disagreeing(filled):
        return filled[0]
    not_labels = [path for path in filled if path in unambiguous or not _holds_only_labels(texts[path])]
    finalists = not_labels if not_labels and not_labels[0] not in unrecognized else filled
    if other := first_disagreeing(finalists):
        differing = np.count_nonzero(verdicts[other] != verdicts[finalists[0]])
        raise InputError(
            f"{rows.name} has both `{finalists[0][0]}` and `{other[0]}`, and either could be the {kind.noun}. "
            f"They disagree in {counted(differing, 'record')}.\n{kind.fields_hint}"
        )
    return finalists[0]


def _other_yes_no_fields(rows: Rows, taken: Sequence[FieldPath | None]) -> list[FieldPath]:
    """Return the remaining fields, such as one named after a model, whose values mostly start with yes or no."""
    others = [(column,) for column in rows.columns if not _NOT_AN_ANSWER_NAME.search(column_key(column))]
    texts = [path for path in others if path not in taken and isinstance(rows.first(path), str)]
    starts = {
        path: pc.match_substring_regex(_read_column(rows, path, all_blocks=False).to_arrow(), r"(?i)^\W*(yes|no)\b")
        for path in texts
    }
    return [path for path, is_yes_or_no in starts.items() if 2 * is_yes_or_no.true_count >= len(is_yes_or_no)]


def _holds_text(rows: Rows, path: FieldPath) -> bool:
    value = rows.first(path)
    return isinstance(value[0] if isinstance(value, list) and len(value) == 1 else value, str | int | None)


def _read_column(rows: Rows, path: FieldPath, *, all_blocks: bool = True) -> EncodedColumn:
    blocks = islice(rows.blocks(FieldSelection({"text": path})), None if all_blocks else 1)
    return EncodedColumn.concat(
        [
            EncodedColumn.of(pa.array([], pa.string())),
            *(EncodedColumn.of(text_table(block)["text"]) for block in blocks),
        ]
    )


def _holds_only_labels(texts: EncodedColumn) -> bool:
    return bool(np.all((encode_labels(texts) != NONE) | ~texts.present))


def _holds_mostly_prompts(texts: EncodedColumn, any_wording: bool) -> bool:
    """Return whether most texts have a question mark and give no answer. With `any_wording`, no mark is needed."""
    pattern = "" if any_wording else "[?\uff1f]"
    is_prompt = texts.lookup(np.asarray(pc.match_substring_regex(texts.values, pattern), np.int8)) == 1
    if 2 * is_prompt.sum() <= len(texts):
        return False
    return bool(2 * np.count_nonzero(default_verdicts(texts.take(is_prompt)) == UNPARSED) > len(texts))


def _lmms_eval_fields(rows: Rows) -> dict[str, FieldPath | None]:
    """Return the fields of an lmms-eval log.

    Logs have `doc` up to version 0.3.5. Later versions keep the id inside each metric, except with --predict_only.
    """

    def first_of(*paths: FieldPath) -> FieldPath | None:
        return next(
            (path for path in paths if path[0] in rows.columns and isinstance(rows.first(path), str | int)), None
        )

    media = rows.first(("input_media",)) if "input_media" in rows.columns else None
    has_image_path = isinstance(media, list) and len(media) == 1 and not str(media[0]).startswith("data:")
    return {
        "text": ("filtered_resps",),
        "question_id": first_of(("doc", "question_id"), *((metric, "question_id") for metric in rows.columns)),
        "row": first_of(("doc_id",)),
        "strategy": first_of(*(("doc", name) for name in _STRATEGIES)),
        "prompt": first_of(("doc", "question"), ("input",)),
        "image": ("input_media",) if has_image_path else first_of(("doc", "image_path"), ("doc", "image")),
        "label": first_of(("target",)),
    }
