"""Parse OpenAI-style chat completions, from a server or a batch result, and derive the ids of batch requests."""

import hashlib
import json
import math
import reprlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from pope_spark.external_errors import without_secrets
from pope_spark.questions.prompts import normalise_question

REQUEST_PREFIX = "pope-"
#: A caption's request has this and its image as its id, because `chair` has no questions to look a hash up in.
CAPTION_PREFIX = "pope-caption:"
#: `p_yes` is reported only if "yes" and "no" together have at least this probability as the first token.
_MIN_YES_NO_PROBABILITY = 0.1
#: With these values of `finish_reason`, the message is an error's text or a fragment, and no answer.
_ERROR_REASONS, _REFUSAL_REASONS = ("error", "abort"), ("content_filter", "refusal")
CUT_OFF_REASONS = ("length", "max_tokens", "model_length")
_MAX_ERROR_LENGTH = 300


class Completion(NamedTuple):
    """A model's reply to one question. Either `text` or `failure` is set."""

    text: str | None = None
    p_yes: float | None = None
    #: Whether the text ended at the token limit.
    cut_off: bool = False
    #: The model that the server says it used.
    model: str | None = None
    #: Why there is no answer, in the server's own words if it gave any.
    failure: str | None = None
    #: Whether the server failed, as opposed to a model that ran and declined or said nothing.
    is_error: bool = False

    @classmethod
    def of_text(cls, text: str, p_yes: float | None, cut_off: bool, model: str | None = None) -> "Completion":
        """Wrap a model's output. Empty text is a failure."""
        if text.strip():
            return cls(text, p_yes, cut_off, model)
        if cut_off:
            failure = "the reply was cut off before its answer; a reasoning model needs more --max-tokens"
            return cls(cut_off=True, model=model, failure=failure)
        return cls(failure="the reply was empty")

    @classmethod
    def of_error(cls, failure: str) -> "Completion":
        return cls(failure=failure, is_error=True)


def request_id(image: str, question: str) -> str:
    """Return a batch request's `custom_id`.

    It is a hash of the image and the question, so a result cannot be joined to a different question.
    """
    return REQUEST_PREFIX + hashlib.sha256(json.dumps([image, normalise_question(question)]).encode()).hexdigest()[:32]


def read_completion(completion: Any) -> Completion:
    """Read a parsed JSON completion. Servers also send errors and refusals in this form, with status 200."""
    choice = _get_nested(completion, "choices", 0)
    message, finish_reason = _get_nested(choice, "message"), _get_nested(choice, "finish_reason")
    text = _text_of(_get_nested(message, "content"))
    if error := _get_nested(completion, "error") or _get_nested(choice, "error"):
        return Completion.of_error(f"the server reported an error: {error_text(error)}")
    if finish_reason in _ERROR_REASONS:
        return Completion.of_error(f"the server reported an error: {error_text(text or finish_reason)}")
    refusal = _get_nested(message, "refusal") or _join_parts(_get_nested(message, "content"), "refusal")
    if refusal or finish_reason in _REFUSAL_REASONS:
        return Completion(failure=f"the model refused: {error_text(refusal or text or finish_reason)}")
    if not isinstance(message, dict):
        return Completion.of_error(f"the reply holds no answer: {error_text(completion)}")

    reasoning = _text_of(message.get("reasoning") or message.get("reasoning_content"))
    # vLLM takes the whole output for reasoning if it has no end-of-thought marker, even when the model has finished.
    if not text.strip() and finish_reason == "stop":
        text = reasoning
    # A reasoning model's first token starts its reasoning, and says nothing about its answer.
    p_yes = None if reasoning or "think>" in text else _first_token_p_yes(choice)
    model = _text_of(_get_nested(completion, "model")) or None
    return Completion.of_text(text, p_yes, finish_reason in CUT_OFF_REASONS, model)


def error_text(error: Any) -> str:
    """Return a server's own words for an error as one short line, from the text or the parsed JSON of its body.

    >>> error_text('[{"error": {"code": 400, "message": "No such model"}}]')
    'No such model'
    """
    if isinstance(error, str):
        with suppress(ValueError, RecursionError):
            error = json.loads(error)
    for key in (0, "error", "message", "detail"):
        error = _get_nested(error, key) or error
    # Unlike `repr`, reprlib stops at a fixed depth.
    shortener = reprlib.Repr()
    shortener.maxstring = _MAX_ERROR_LENGTH
    text = error if isinstance(error, str) else shortener.repr(error)
    return " ".join(without_secrets(_encodable(text)).split())[:_MAX_ERROR_LENGTH]


def _text_of(content: Any) -> str:
    """Return a message's text, which is a string or a list of parts."""
    if isinstance(content, list):
        return _join_parts(content, "text")
    return _encodable(content) if isinstance(content, str) else ""


def _join_parts(content: Any, field: str) -> str:
    texts = (_get_nested(part, field) for part in content) if isinstance(content, list) else ()
    return _encodable("".join(text for text in texts if isinstance(text, str)))


def _encodable(text: str) -> str:
    """Replace half a surrogate pair, which a reply that is cut off inside an emoji may end in."""
    return text.encode(errors="replace").decode()


def _first_token_p_yes(choice: Any) -> float | None:
    top_logprobs = _get_nested(choice, "logprobs", "content", 0, "top_logprobs")
    if not isinstance(top_logprobs, list):
        return None
    tokens = []
    for entry in top_logprobs:
        token, logprob = _get_nested(entry, "token"), _get_nested(entry, "logprob")
        if isinstance(token, str) and isinstance(logprob, int | float):
            tokens.append((token, logprob))
    return yes_probability(tokens)


def yes_probability(tokens: Iterable[tuple[str, float]]) -> float | None:
    """Return P(yes) / (P(yes) + P(no)) from the top candidates for the first token and their log probabilities.

    The result is None if the model was unlikely to start with either word.
    """
    probabilities = {"yes": 0.0, "no": 0.0}
    for token, logprob in tokens:
        # U+2581 and U+0120 mark a leading space in SentencePiece and in byte-level BPE.
        word = token.strip(" \n\u2581\u0120*.").lower()
        if word in probabilities:
            probabilities[word] += math.exp(min(logprob, 0))
    total = sum(probabilities.values())
    return probabilities["yes"] / total if total >= _MIN_YES_NO_PROBABILITY else None


def _get_nested(value: Any, *path: Any) -> Any:
    for key in path:
        try:
            value = value[key] if isinstance(value, dict | list) else None
        except (LookupError, TypeError):
            return None
    return value
