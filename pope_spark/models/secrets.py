"""Find the secrets in a server's address and in a request's fields, so that they are sent but never shown or stored."""

import base64
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from pope_spark.external_errors import without_secrets

_SECRET_NAME = re.compile(
    r"secret|passw(or)?d|credential|authorization|cookie|(key|auth|sig|signature|(?<![be]os_|pad_)token)s?$",
    re.IGNORECASE,
)
#: A shorter text that equals a key of the environment is more likely an ordinary word, such as "none".
_SHORTEST_KEY = 16


class ServerAddress(NamedTuple):
    """`--base-url`, taken apart. Only `url` may be shown."""

    url: str
    api_key: str
    headers: dict[str, str]
    query: dict[str, str]
    secrets: list[str]


def server_address(base_url: str) -> ServerAddress:
    """Split a URL's user, password and query off it. A user and password replace the key in `OPENAI_API_KEY`."""
    parts = urlsplit(base_url)
    user_and_password, _, host = parts.netloc.rpartition("@")
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    headers, secrets = {}, list(secrets_in(query))
    if user_and_password:
        user, _, password = map(unquote, user_and_password.partition(":"))
        encoded = base64.b64encode(f"{user}:{password}".encode()).decode()
        headers["Authorization"] = f"Basic {encoded}"
        secrets += [password or user, encoded]
    # The client requires a key, although local servers need none.
    api_key = os.environ.get("OPENAI_API_KEY") or "none"
    return ServerAddress(f"{parts.scheme}://{host}{parts.path}", api_key, headers, query, secrets)


def masked(value: Any, is_secret: bool = False) -> Any:
    """Return a JSON value with `***` for each text in a field that is named like a secret, at any depth.

    >>> masked({"api_key": "sk-1", "headers": {"Authorization": "Bearer 2"}, "max_tokens": 9, "stop": ["."]})
    {'api_key': '***', 'headers': {'Authorization': '***'}, 'max_tokens': 9, 'stop': ['.']}
    """
    if isinstance(value, dict):
        return {name: masked(each, is_secret or bool(_SECRET_NAME.search(name))) for name, each in value.items()}
    if isinstance(value, list):
        return [masked(each, is_secret) for each in value]
    if isinstance(value, str) and is_secret:
        return "***"
    return without_secrets(value) if isinstance(value, str) and len(value) >= _SHORTEST_KEY else value


def secrets_in(value: Any, is_secret: bool = False) -> Iterator[str]:
    """Yield the texts in the fields that are named like a secret."""
    if isinstance(value, dict):
        for name, each in value.items():
            yield from secrets_in(each, is_secret or bool(_SECRET_NAME.search(name)))
    elif isinstance(value, list):
        for each in value:
            yield from secrets_in(each, is_secret)
    elif isinstance(value, str) and is_secret:
        yield value.removeprefix("Bearer ")
