"""The requests, replies and settings that all model clients share."""

import hashlib
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple, Protocol

from pope_spark.models.secrets import masked
from pope_spark.questions.completions import Completion

#: How many candidates for the first token are used to compute `p_yes`.
TOP_LOGPROBS = 20
#: The two names that servers have for the limit on an answer's length.
TOKEN_LIMITS = ("max_completion_tokens", "max_tokens")

#: What a failure says about the other questions.
#: `image`: nothing, because the file could not be read and no model was asked.
#: `reply`: the model failed on this question, and may fail on others.
#: `connection`, `denied`: the server cannot be reached, or answers 401 or 404, whatever the question.
#: `postponed`: the server asks for a longer wait than a job should sit through.
#: `setup`: a task could not load the model.
FailureKind = Literal["image", "reply", "connection", "denied", "postponed", "setup"]


@dataclass(frozen=True)
class GenerationConfig:
    """The settings that determine an answer. They are stored with each one, and only the token limit may rise."""

    model: str
    instruction: str | None
    max_tokens: int
    max_side: int | None = None
    request_param: dict[str, Any] | None = None
    processor_param: dict[str, Any] | None = None
    #: True for a job that asks for captions, and what it asks.
    describe: Literal[True] | None = None
    prompt: str | None = None
    #: The seed of a job that samples its answers.
    seed: int | None = None

    def text_for(self, question: str) -> str:
        """Return the text to send: the question, followed by the instruction if there is one."""
        return f"{question}\n{self.instruction}" if self.instruction else question

    def seed_for(self, image: str, question: str) -> int:
        """Return one question's own seed. With one seed for all, every answer would get the same random numbers."""
        digest = hashlib.sha256(json.dumps([self.seed, image, question]).encode()).digest()
        return int.from_bytes(digest[:4], "big") >> 1

    @property
    def token_limit(self) -> float:
        """Return the most tokens that an answer may have. `request_param` can override or remove `max_tokens`."""
        limits = {"max_tokens": self.max_tokens} | (self.request_param or {})
        return next((limits[name] for name in TOKEN_LIMITS if isinstance(limits.get(name), int)), math.inf)

    def stored(self) -> dict[str, Any]:
        """Return the value of `asked_with`, without secrets. Unused settings are left out, except for `instruction`."""
        settings = {name: value for name, value in asdict(self).items() if value is not None or name == "instruction"}
        return settings | {
            name: masked(settings[name]) for name in settings.keys() & {"request_param", "processor_param"}
        }


class ImageRequest(NamedTuple):
    """An image's id and path, and the questions about it that have no answer yet."""

    image: str
    path: str
    questions: list[str]


class Reply(NamedTuple):
    """The outcome of one question: an answer or a failure."""

    image: str
    question: str
    #: None if the question failed, in which case `failure` gives the reason.
    answer: str | None
    p_yes: float | None = None
    #: Whether the answer ended at the token limit.
    cut_off: bool = False
    #: The model that the server says it used, or a local model's revision.
    served_model: str | None = None
    image_sha256: str | None = None
    #: The fields that had to be changed before the server accepted the request. None stands for a removed field.
    request_changes: dict[str, Any] | None = None
    failure: str | None = None
    failure_kind: FailureKind = "reply"


class ModelClient(Protocol):
    """Yields one reply for each question, in any order. A question that fails gives a reply with a `failure`.

    A client can be pickled for executors, because it connects or loads its model only when it is called.
    """

    def __call__(self, requests: Iterable[ImageRequest]) -> Iterator[Reply]: ...


def sha256_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def make_reply(image: str, image_sha256: str, question: str, completion: Completion) -> Reply:
    """Wrap a model's output in a reply."""
    text = None if completion.failure else completion.text
    outcome = (completion.p_yes, completion.cut_off, completion.model)
    return Reply(image, question, text, *outcome, image_sha256, failure=completion.failure)


def failed_replies(request: ImageRequest, error: Exception) -> Iterator[Reply]:
    """Yield a failed reply for each question about an image that could not be read."""
    for question in request.questions:
        yield Reply(request.image, question, None, failure=str(error), failure_kind="image")
