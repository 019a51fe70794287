"""Build the body of a chat completion request, and find the settings that a server accepts."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pope_spark.models.request_types import TOP_LOGPROBS, GenerationConfig


class RequestSettings(NamedTuple):
    """The parts of a request that some servers refuse. The defaults are what we prefer, and None leaves one out."""

    #: The name under which the token limit is sent.
    limit_field: str | None = "max_tokens"
    temperature: int | None = 0
    top_logprobs: int | None = TOP_LOGPROBS


PREFERRED = RequestSettings()
#: The values to try for each setting, best first. Some Azure versions return at most 5 log-probabilities.
_CHOICES: dict[str, tuple[Any, ...]] = {
    "limit_field": ("max_tokens", "max_completion_tokens", None),
    "temperature": (0, None),
    "top_logprobs": (TOP_LOGPROBS, 5, None),
}


def request_body(
    config: GenerationConfig, image_url: str, question: str, settings: RequestSettings = PREFERRED
) -> dict[str, Any]:
    """Return the body of a chat completion request for one question."""
    content = [
        {"type": "image_url", "image_url": {"url": image_url}},
        {"type": "text", "text": config.text_for(question)},
    ]
    body = {"model": config.model, "messages": [{"role": "user", "content": content}], **_fields(config, settings)}
    return body if config.seed is None else body | {"seed": config.seed_for(image_url, question)}


def request_changes(config: GenerationConfig, settings: RequestSettings) -> dict[str, Any]:
    """Return the fields in which `settings` depart from the preferred request. None stands for a removed field."""
    preferred, sent = _fields(config, PREFERRED), _fields(config, settings)
    return {name: sent.get(name) for name in preferred | sent if preferred.get(name) != sent.get(name)}


def find_accepted_settings(is_accepted: Callable[[RequestSettings], bool]) -> RequestSettings | None:
    """Return the best settings that a server accepts, or None if it refuses even the plainest requests.

    Servers refuse a setting with any status and in any words, and unrelated errors may quote the request. So the
    error is not read. Instead, a plain request must succeed, and then each setting is put back. One is given up only
    if the server refuses it twice, so that a passing failure costs no setting.
    """
    plain = (RequestSettings(limit_field, None, None) for limit_field in _CHOICES["limit_field"])
    accepted = next(filter(is_accepted, plain), None)
    if accepted is None:
        return None
    for name, choices in _CHOICES.items():
        for choice in choices[: choices.index(getattr(accepted, name))]:
            better = accepted._replace(**{name: choice})
            if is_accepted(better) or is_accepted(better):
                accepted = better
                break
    return accepted


def _fields(config: GenerationConfig, settings: RequestSettings) -> dict[str, Any]:
    """Return the fields beside the model and the messages. The user's `request_param` overrides ours."""
    params = config.request_param or {}
    fields: dict[str, Any] = {}
    # Servers refuse a request that has the limit under both names.
    has_own_limit = "max_tokens" in params or params.get("max_completion_tokens") is not None
    if settings.limit_field and not has_own_limit:
        fields[settings.limit_field] = config.max_tokens
    fields["temperature"] = settings.temperature
    # They give only `p_yes`, and would make a caption's reply a hundred times as large.
    if settings.top_logprobs and not config.describe:
        fields |= {"logprobs": True, "top_logprobs": settings.top_logprobs}
    fields |= params
    if not fields.get("logprobs"):
        fields.pop("top_logprobs", None)
    return {name: value for name, value in fields.items() if value is not None}
