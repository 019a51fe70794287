"""The output file of `ask`. Each answer is flushed as one JSON line, so a killed job loses at most one line."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from pope_spark.errors import InputError, PopeSparkError
from pope_spark.models.request_types import TOKEN_LIMITS, GenerationConfig, Reply
from pope_spark.options.declaration import flag

#: How every line starts, once its texts are emptied.
_LINE_START = b'{"image": "", "question": "", "'
_TEXT_VALUE = re.compile(rb'(?<=: )"(?:[^"\\]|\\.)*(?:"|\\?$)')
_SETTINGS = [each.name for each in fields(GenerationConfig)]


class StoredAnswer(NamedTuple):
    image: str
    question: str
    #: None if the line says that the question is left out.
    answer: str | None
    #: A line without this mark, as earlier releases wrote it, counts as complete.
    cut_off: bool
    #: Whether it was cut off at a lower token limit than this job's, so that asking again can complete it.
    is_outdated: bool
    #: None in the lines of earlier releases.
    image_sha256: str | None


def left_out_record(image: str, question: str) -> dict[str, Any]:
    """Return the record that tells `score` to take a question out of the set."""
    return {"image": image, "question": question, "left_out": "exif-orientation"}


class AnswerFile:
    """An open answer file, all of whose answers were generated with the same settings, except for the token limit."""

    def __init__(self, path: Path, file: BinaryIO, config: GenerationConfig) -> None:
        self.path, self._file = path, file
        self._asked_with = config.stored()
        self._config = _config_of(self._asked_with)
        #: The stored settings that were last found to agree with this job's.
        self._agreeing = self._config
        #: The models that the server named in the lines read or written so far, in order of appearance.
        self.served_models: list[str] = []
        #: For captions, how many images the finished file describes. `chair` tells an unfinished one by it.
        self.images_to_describe: int | None = None

    def answered(self) -> Iterator[StoredAnswer]:
        """Yield the stored answers in the order of the file, and truncate a partly written last line.

        Raise `InputError` for a line that `ask` did not write, or wrote with another configuration.
        """
        self._file.seek(0)
        complete_bytes, line = 0, b"\n"
        for number, line in enumerate(self._file, start=1):
            if not line.endswith(b"\n") and _is_partly_written(line):
                self._file.truncate(complete_bytes)
                return
            complete_bytes += len(line)
            if line.strip():
                yield self._parse_line(line, f"{self.path}, line {number}")
        if not line.endswith(b"\n"):  # an editor has dropped it
            self._file.write(b"\n")

    def add(self, reply: Reply) -> None:
        """Append a successful reply, and flush it."""
        self._note_model(reply.served_model)
        record = {
            "image": reply.image,
            "question": reply.question,
            "answer": reply.answer,
            "p_yes": reply.p_yes,
            "cut_off": reply.cut_off or None,
            "image_sha256": reply.image_sha256,
            "images_to_describe": self.images_to_describe,
            "served_model": reply.served_model,
            "request_changes": reply.request_changes,
        }
        self._write({key: value for key, value in record.items() if value is not None})

    def leave_out(self, questions: Iterable[tuple[str, str]]) -> None:
        """Append a line without an answer for each image and question."""
        for image, question in questions:
            self._write(left_out_record(image, question))

    def is_of_other_model(self, served_model: str | None) -> bool:
        """Return whether the stored answers are known to be those of another model, or of another revision."""
        return bool(served_model and self.served_models) and served_model not in self.served_models

    def refuse_other_model(self, served_model: str | None) -> None:
        if self.is_of_other_model(served_model):
            raise InputError(
                f"{self.path} holds the answers of {self.served_models[-1]!r}, but --model {self._config.model!r} is "
                f"now {served_model!r}. Choose another --output, or go back to that version of the model."
            )

    def _write(self, record: dict[str, Any]) -> None:
        line = json.dumps(record | {"model": self._config.model, "asked_with": self._asked_with})
        self._file.write(line.encode() + b"\n")
        self._file.flush()

    def _note_model(self, served_model: object) -> None:
        if isinstance(served_model, str) and served_model not in self.served_models:
            self.served_models.append(served_model)

    def _parse_line(self, line: bytes, where: str) -> StoredAnswer:
        try:
            record = json.loads(line)
            image, question, config = str(record["image"]), str(record["question"]), _config_of(record["asked_with"])
            answer = None if "left_out" in record else str(record["answer"])
            limit = config.token_limit
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise InputError(
                f"{where} is not an answer that `ask` wrote. Fix it, or choose another --output."
            ) from None
        if config != self._agreeing:
            # Earlier releases stored secrets unmasked.
            self._refuse_other_settings(_config_of(config.stored()), where)
            self._agreeing = config
        self._note_model(record.get("served_model"))
        cut_off = record.get("cut_off") is True
        is_outdated = cut_off and limit < self._config.token_limit
        return StoredAnswer(image, question, answer, cut_off, is_outdated, record.get("image_sha256"))

    def _refuse_other_settings(self, stored: GenerationConfig, where: str) -> None:
        if stored.describe != self._config.describe:
            raise InputError(
                f"{where} was asked {'with' if stored.describe else 'without'} --describe. "
                "Captions and answers cannot share a file, so choose another --output."
            )
        ours = _fixed_settings(self._config)
        for name, value in _fixed_settings(stored).items():
            if value != ours[name]:
                raise InputError(
                    f"{where} was asked with {flag(name)} {value!r}, not {ours[name]!r}. "
                    "Use the same value, or choose another --output."
                )
        if stored.token_limit > self._config.token_limit:
            raise InputError(
                f"{where} was asked with --max-tokens {stored.token_limit}, not {self._config.token_limit}. "
                "Use at least that many, or choose another --output."
            )


def _is_partly_written(line: bytes) -> bool:
    """Return whether this is the start of a line of ours, and not a whole record. A crash can leave zeros after it."""
    line = line.rstrip(b"\0")
    try:
        json.JSONDecoder().raw_decode(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return _LINE_START.startswith(_TEXT_VALUE.sub(b'""', line)[: len(_LINE_START)])
    return False


def _config_of(asked_with: dict[str, Any]) -> GenerationConfig:
    return GenerationConfig(**{name: asked_with.get(name) for name in _SETTINGS})  # type: ignore[arg-type]


def _fixed_settings(config: GenerationConfig) -> dict[str, Any]:
    """Return the settings that must not differ within a file, which are all but the token limit."""
    params = {name: value for name, value in (config.request_param or {}).items() if name not in TOKEN_LIMITS}
    settings = {name: getattr(config, name) for name in _SETTINGS if name != "max_tokens"}
    return settings | {"request_param": params or None}


@contextmanager
def open_answer_file(path: Path, config: GenerationConfig) -> Iterator[AnswerFile]:
    """Open or create the answer file. On POSIX systems it is locked, and a second writer gets an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        if os.name == "posix":
            import fcntl

            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise PopeSparkError(f"Another `ask` is writing to {path}. Run this again when it has ended.") from None
        yield AnswerFile(path, file, config)
