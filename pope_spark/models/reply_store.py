"""Store a job's replies, report what the server changed, and stop a job that cannot succeed."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pope_spark.errors import InputError, PopeSparkError
from pope_spark.models.answer_file import AnswerFile
from pope_spark.models.request_types import Reply
from pope_spark.progress import counting, log
from pope_spark.rules.english import counted

#: The job stops after this many consecutive failures. The limit is lower until the first answer arrives.
_MAX_FAILURES_AT_START, _MAX_FAILURES_LATER = 10, 100
#: A server may reject one image however many questions it has, so the failures must span this many images.
_MIN_FAILED_IMAGES = 3
_MAX_IMAGE_WARNINGS = 10
#: The job stops once this many replies, and over half of all, were cut off before their answer.
_MAX_UNFINISHED = 10

#: Takes a question and a text that was cut off, and returns whether the text got as far as the answer.
AnswerTest = Callable[[str, str], bool]


class ReplyStore:
    """Appends the successful replies to an answer file, and counts them.

    `earlier` is the number of the file's answers that still count, and `unfinished` that of those among them that
    were cut off before their answer.
    """

    def __init__(self, answer_file: AnswerFile, has_answer: AnswerTest, earlier: int, unfinished: int) -> None:
        self._answer_file, self._has_answer = answer_file, has_answer
        self.answered = 0
        self.cut_off = 0
        self.request_changes: dict[str, Any] = {}
        self._finished, self._unfinished = earlier - unfinished, unfinished
        self._failed = 0
        self._last_failure: Reply | None = None
        self._unreadable_images: set[str] = set()
        #: The model's failures since the last answer.
        self._streak: list[Reply] = []

    def store(self, rounds: Iterable[Sequence[Reply]], total: int) -> None:
        """Store `total` replies, and raise `PopeSparkError` if any question failed.

        The job stops only between two rounds, because a round's answers have all been paid for.
        """
        self.refuse_short_limit(_MAX_UNFINISHED)
        with counting("Asking", total) as advance:
            for replies in rounds:
                for reply in replies:
                    advance()
                    self._add(reply)
                self._stop_if_hopeless(replies)
        self.refuse_short_limit()
        if self._last_failure:
            self._refuse_denied_start()
            raise PopeSparkError(
                f"{self._failed:,} of {total:,} questions got no answer. Run the same command to retry them. "
                f"The last failure was {_describe(self._last_failure)}"
            )

    def refuse_short_limit(self, at_least: int = 1) -> None:
        """Raise `InputError` if `at_least` so many replies, and most of them, were cut off before their answer."""
        if self._unfinished >= at_least and self._unfinished > self._finished:
            raise InputError(
                f"{self._unfinished:,} of {self._unfinished + self._finished:,} replies reached the token limit before "
                "their answer, as a reasoning model's do.\n"
                "Raise --max-tokens, or the limit in --request-param, to 4000 for instance. Keep the same --output."
            )

    def _add(self, reply: Reply) -> None:
        if reply.cut_off and (reply.answer is None or not self._has_answer(reply.question, reply.answer)):
            self._unfinished += 1
        elif reply.answer is not None:
            self._finished += 1
        if reply.answer is None:
            self._add_failure(reply)
        elif not self._answer_file.is_of_other_model(reply.served_model):
            self._add_answer(reply)

    def _add_answer(self, reply: Reply) -> None:
        changes = reply.request_changes or {}
        if not changes.items() <= self.request_changes.items():
            self.request_changes |= changes
            described = (
                f"without {name}" if value is None else f"with {name}={json.dumps(value)}"
                for name, value in changes.items()
            )
            log.warning("The server refused the usual request, and accepts one %s.", ", ".join(described))
        self._answer_file.add(reply)
        self.answered += 1
        self.cut_off += reply.cut_off
        self._streak.clear()

    def _add_failure(self, reply: Reply) -> None:
        self._failed, self._last_failure = self._failed + 1, reply
        if reply.failure_kind != "image":
            self._streak.append(reply)
        elif reply.image not in self._unreadable_images and len(self._unreadable_images) < _MAX_IMAGE_WARNINGS:
            self._unreadable_images.add(reply.image)
            log.warning("Skipped the questions about %s: %s", reply.image, reply.failure)

    def _stop_if_hopeless(self, latest: Sequence[Reply]) -> None:
        for reply in latest:
            self._answer_file.refuse_other_model(reply.served_model)
            if reply.failure_kind == "setup":
                raise InputError(reply.failure)
            if reply.failure_kind == "postponed":
                raise PopeSparkError(f"Stopped with {counted(self.answered, 'new answer')} stored. {reply.failure}")
        self.refuse_short_limit(_MAX_UNFINISHED)
        if len(self._streak) < (_MAX_FAILURES_LATER if self.answered else _MAX_FAILURES_AT_START):
            return
        last = self._streak[-1]
        if last.failure_kind == "reply" and len({each.image for each in self._streak}) < _MIN_FAILED_IMAGES:
            return
        self._refuse_denied_start()
        raise PopeSparkError(
            f"Stopped after {len(self._streak)} failures in a row, with {counted(self.answered, 'new answer')} stored. "
            f"The last failure was {_describe(last)}"
        )

    def _refuse_denied_start(self) -> None:
        """Raise `InputError` if every request so far met a 401 or a 404, because running again cannot help."""
        if not self.answered and self._streak and all(each.failure_kind == "denied" for each in self._streak):
            raise InputError(
                f"{self._streak[-1].failure}\n"
                "Check --base-url (it usually ends in /v1), --model, and the key in OPENAI_API_KEY."
            )


def _describe(reply: Reply) -> str:
    return f"{reply.question!r} about {reply.image}: {reply.failure}"
