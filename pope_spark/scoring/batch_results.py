"""Convert the results of a batch API or of `vllm run-batch` to ordinary answer records."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from pope_spark.files.rows.table import RecordRows, Rows, as_record
from pope_spark.progress import log
from pope_spark.questions.completions import (
    CAPTION_PREFIX,
    REQUEST_PREFIX,
    Completion,
    error_text,
    read_completion,
    request_id,
)
from pope_spark.questions.question_set import QuestionSet
from pope_spark.rules.english import counted

_MAX_CAUSES_SHOWN = 3


class BatchResults:
    """Resolves the `custom_id` of each batch result against a question set."""

    def __init__(self, questions: QuestionSet | None) -> None:
        self._questions = questions

    def unwrap(self, rows: Rows) -> Rows:
        """Return `rows` as ordinary answer records if they are batch results, and unchanged otherwise."""
        if not isinstance(rows, RecordRows) or not {"custom_id", "response"} <= set(rows.columns):
            return rows
        if isinstance(rows.first(("response",)), str):
            return rows
        return _BatchAnswerRows(rows, self)

    def question_fields(self, custom_id: Any) -> dict[str, Any]:
        """Return the fields that identify a request's question.

        An id that `ask` generated stands for an image and a question text. Any other id is the question's own id.
        """
        if str(custom_id).startswith(CAPTION_PREFIX):
            return {"image": custom_id.removeprefix(CAPTION_PREFIX), "asked_with": {"describe": True}}
        if not str(custom_id).startswith(REQUEST_PREFIX):
            return {"question_id": custom_id}
        image, question = self._requests.get(custom_id, (custom_id, "(a request for other questions)"))
        return {"image": image, "question": question, "asked_with": {}}

    @cached_property
    def _requests(self) -> dict[str, tuple[str, str]]:
        questions = self._questions
        if questions is None:
            return {}
        rows = np.unique(questions.image_and_question, return_index=True)[1]
        images = questions.image.take(rows).to_arrow().to_pylist()
        texts = questions.question.take(rows).to_arrow().to_pylist()
        return {request_id(image, text): (image, text) for image, text in zip(images, texts, strict=True)}


class _BatchAnswerRows(RecordRows):
    """A view of batch results as answer records. Failed requests are reported and left out."""

    def __init__(self, rows: RecordRows, results: BatchResults) -> None:
        super().__init__(rows.location or rows.name, rows.hints)
        self.format, self.unit = rows.format, rows.unit
        self._rows, self._results, self._has_warned = rows, results, False

    def numbered(self) -> Iterator[tuple[int, Any]]:
        failures: Counter[str] = Counter()
        for number, value in self._rows.numbered():
            record = as_record(value, (), self.where, number)
            completion = _read_result(record)
            if completion.failure:
                failures[completion.failure] += 1
                continue
            question = self._results.question_fields(record.get("custom_id"))
            notes = {"cut_off": completion.cut_off, "served_model": completion.model}
            yield number, {**question, "response": completion.text, "p_yes": completion.p_yes, **notes}
        if not self._has_warned:
            self._has_warned = True
            self._warn(failures)

    def _warn(self, failures: Counter[str]) -> None:
        if failures:
            log.warning(
                "%s: %s failed or got an empty reply, and will count as missing.",
                self.name,
                counted(failures.total(), "request"),
            )
        for cause, count in failures.most_common(_MAX_CAUSES_SHOWN):
            log.warning("%s of them: %s", f"{count:,}", cause)


def _read_result(record: Mapping[str, Any]) -> Completion:
    if error := record.get("error"):
        return Completion.of_error(error_text(error))
    response = record.get("response")
    if not isinstance(response, dict):
        return Completion.of_error("the result has no response")
    # Early versions of vLLM put the completion directly in `response`.
    body, status = response.get("body", response), response.get("status_code")
    if isinstance(status, int) and status >= 400:
        return Completion.of_error(f"status {status}: {error_text(body)}")
    return read_completion(body)
