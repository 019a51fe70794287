"""Record how a score's answers were made, and find the settings in which several scores differ."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.questions.coded import EncodedColumn
from pope_spark.results.score import MadeWith
from pope_spark.scoring.answers import AnswerFile, Answers
from pope_spark.scoring.store import Score

_HASHED_ROWS = 250_000


def made_with(answers: Answers, texts: EncodedColumn, prompt: str | None = None) -> MadeWith:
    """Describe the making of the answers. Raise InputError if a server says that several models gave them.

    `texts` are the scored answers, in an order that does not depend on their files. `prompt` applies to the files that
    `ask` did not write.
    """
    prompts = {_recorded_prompt(file, prompt) for file in answers.files} - {None}
    limits = [int(limit) for limit in _used_values(answers.notes["max_tokens"]) if limit.isdecimal()]
    models = _used_values(answers.notes["served_model"])
    if len(models) > 1:
        served = answers.notes["served_model"].to_arrow()
        places = "".join(f"  {name!r:.200} in {answers.place(pc.index(served, name).as_py())}\n" for name in models[:3])
        raise InputError(
            f"{len(models):,} different models gave these answers, such as\n{places}"
            "Score each model's answers alone, or ask one model again with another --output."
        )
    return {
        "files": [file.table.name for file in answers.files],
        "prompt": " | ".join(sorted(map(str, prompts))) if prompts else None,
        "max_tokens": max(limits, default=None),
        "served_model": models[0] if models else None,
        "answers_hash": _hash(texts),
    }


def unlike_settings(scores: Iterable[Score]) -> list[str]:
    """Return a phrase for each setting that is known to differ between the scores, such as "token limit 64 or 512"."""
    values: dict[str, dict[str, None]] = {}
    for score in scores:
        for name, value in score.settings.items():
            values.setdefault(name, {})[repr(value)] = None
    return [f"{name} {' or '.join(found)}" for name, found in values.items() if len(found) > 1]


def _recorded_prompt(file: AnswerFile, otherwise: str | None) -> str | None:
    if not file.is_from_ask:
        return otherwise
    if not file.table.first(("asked_with", "model")):  # the results of a batch
        return None
    return str(file.table.first(("asked_with", "prompt" if file.is_from_describe else "instruction")) or "")


def _used_values(column: EncodedColumn) -> list[str]:
    return sorted(set(column.values.take(np.unique(column.codes[column.present])).to_pylist()))


def _hash(texts: EncodedColumn) -> str:
    digest = hashlib.sha256()
    for start in range(0, len(texts), _HASHED_ROWS):
        part = texts.take(slice(start, start + _HASHED_ROWS)).to_arrow().fill_null("")
        digest.update("".join(f"{text.strip()}\0" for text in part.to_pylist()).encode())
    return digest.hexdigest()[:32]
