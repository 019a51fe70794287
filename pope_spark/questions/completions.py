"""A chat completion, as servers and batch results give it; and the ids of batch requests."""

import hashlib
import json
import math
from collections.abc import Iterable
from typing import Any

from pope_spark.questions.prompts import question_core

REQUEST_PREFIX = "pope-"
#: The first token decides `p_yes` only if yes and no together have this much of its probability.
_LEAST_MASS = 0.1


def request_id(image: str, question: str) -> str:
    """It names what is asked, so a result can never meet another question."""
    return REQUEST_PREFIX + hashlib.sha256(json.dumps([image, question_core(question)]).encode()).hexdigest()[:32]


def read_completion(completion: Any) -> tuple[str | None, float | None]:
    """The text and `p_yes`, as far as the completion has them."""
    choice = _within(completion, "choices", 0)
    text = _within(choice, "message", "content")
    if isinstance(text, list):
        text = "".join(str(_within(part, "text") or "") for part in text)
    # A reasoning model's first token is a thought.
    thinks = any(_within(choice, "message", key) for key in ("reasoning", "reasoning_content")) or "think>" in str(text)
    top = None if thinks else _within(choice, "logprobs", "content", 0, "top_logprobs")
    tokens = [(_within(each, "token"), _within(each, "logprob")) for each in top] if isinstance(top, list) else []
    valid = [
        (token, logprob) for token, logprob in tokens if isinstance(token, str) and isinstance(logprob, int | float)
    ]
    return text if isinstance(text, str) else None, yes_probability(valid)


def yes_probability(tokens: Iterable[tuple[str, float]]) -> float | None:
    """Yes's share of the probability of yes and no, from the likeliest first tokens and their logarithms."""
    masses = {"yes": 0.0, "no": 0.0}
    for token, logprob in tokens:
        if (word := token.strip(" \n\u2581\u0120*.").lower()) in masses:
            masses[word] += math.exp(min(logprob, 0))
    return masses["yes"] / whole if (whole := sum(masses.values())) >= _LEAST_MASS else None


def _within(value: Any, *steps: Any) -> Any:
    for step in steps:
        try:
            value = value[step] if isinstance(value, dict | list) else None
        except (LookupError, TypeError):
            return None
    return value
