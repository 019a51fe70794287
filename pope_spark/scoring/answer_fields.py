"""Which field of a record is the model's answer, and which say what it was asked."""

from pope_spark.errors import InputError
from pope_spark.files.rows.table import FieldPath, Rows

_ONLY_ANSWERS = ("prediction", "response", "model_answer", "model_output", "output", "pred", "generated_text")
_PROMPTS = ("question", "prompt", "input")
_IDS = ("question_id", "qid", "index", "id")
_IMAGES = ("image_path", "image", "image_id", "file_name")
_STRATEGIES = ("strategy", "category")
_VLMEVALKIT_INPUT = ("index", "question", "category")
FIELD_NAMES = (*_ONLY_ANSWERS, "answer", "text", "label", *_PROMPTS, *_IDS, *_IMAGES, *_STRATEGIES)


def answer_fields(rows: Rows) -> dict[str, FieldPath] | None:
    """The paths to `text`, and to any of `question_id`, `row`, `strategy`, `prompt`, `image` and `label`."""
    fields = _lmms_eval_fields(rows) if "filtered_resps" in rows.columns else _flat_fields(rows)
    return {role: path for role, path in fields.items() if path} if fields["text"] else None


def _flat_fields(rows: Rows) -> dict[str, FieldPath | None]:
    """Harnesses disagree: `answer` may be the label, and `text` the question."""
    text, answer = rows.find("text"), rows.find("answer")
    prompt, label = rows.find(*_PROMPTS), rows.find("label")
    if said := rows.find(*_ONLY_ANSWERS):
        prompt, label = prompt or text, label or answer
    elif text and answer and prompt:
        raise InputError(
            f"{rows.name} has both `text` and `answer` beside `{prompt[0]}`, and either could be what the model said.\n"
            "Rename the model's answer to `prediction`."
        )
    elif answer and all(rows.find(name) for name in _VLMEVALKIT_INPUT):
        said = None  # its labels would score as a perfect model
    elif answer:
        said, prompt = answer, prompt or text
    elif text and (prompt or "?" not in str(rows.first(text))):  # else this is a question file
        said = text
    return {
        "text": said,
        "question_id": rows.find(*_IDS),
        "strategy": rows.find(*_STRATEGIES),
        "prompt": prompt,
        "image": rows.find(*_IMAGES),
        "label": label,
    }


def _lmms_eval_fields(rows: Rows) -> dict[str, FieldPath | None]:
    """Logs have `doc` up to version 0.3.5. Later ones keep the id in each metric, except with --predict_only."""

    def first_of(*paths: FieldPath) -> FieldPath | None:
        return next(
            (path for path in paths if path[0] in rows.columns and isinstance(rows.first(path), str | int)), None
        )

    media = rows.first(("input_media",)) if "input_media" in rows.columns else None
    names_picture = isinstance(media, list) and len(media) == 1 and not str(media[0]).startswith("data:")
    return {
        "text": ("filtered_resps",),
        "question_id": first_of(("doc", "question_id"), *((metric, "question_id") for metric in rows.columns)),
        "row": first_of(("doc_id",)),
        "strategy": first_of(*(("doc", name) for name in _STRATEGIES)),
        "prompt": first_of(("doc", "question"), ("input",)),
        "image": ("input_media",) if names_picture else first_of(("doc", "image_path"), ("doc", "image")),
        "label": first_of(("target",)),
    }
