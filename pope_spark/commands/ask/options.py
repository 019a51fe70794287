"""The options of `ask`."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from pope_spark.errors import InputError
from pope_spark.options.declaration import option
from pope_spark.options.groups.images import ImageFileOptions
from pope_spark.options.groups.questions import QuestionOptions
from pope_spark.options.groups.reading import TextEncoding
from pope_spark.options.kinds import SWITCH, Kind, PathLike, integer, number, path, text

#: `ask` relies on these fields of a request being its own.
_RESERVED_FIELDS = ("model", "messages", "stream")
#: The prompt and the length with which most papers report CHAIR.
CAPTION_PROMPT, CAPTION_TOKENS = "Please describe this image in detail.", 512
ANSWER_TOKENS = 32


def _parameters(value: Any) -> dict[str, Any]:
    """Convert a dict, or texts of the form KEY=JSON, to a dict of plain JSON values."""
    if not isinstance(value, Mapping):
        texts = [value] if isinstance(value, str) else value
        value = {key.strip(): json.loads(text) for key, text in (str.split(each, "=", 1) for each in texts)}
    if not all(isinstance(key, str) and key for key in value):
        raise ValueError
    return dict(json.loads(json.dumps(dict(value), allow_nan=False)))


_PARAMETERS = Kind(
    """KEY=JSON, such as seed=1 or 'reasoning_effort="low"' (a text needs its double quotes)""",
    _parameters,
    "KEY=JSON",
    repeatable=True,
)


def _is_server_url(text: str) -> bool:
    parts = urlsplit(text)  # its `port` raises ValueError for one that is no number
    return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and len(text.split()) == 1


def _never_quoted(flag: str, kind: Kind) -> Kind:
    """Return a kind whose error does not repeat the bad value, which may hold a secret."""

    def convert(value: Any) -> Any:
        try:
            return kind.convert(value)
        except (TypeError, ValueError):
            raise InputError(f"{flag} must be {kind.wanted}.") from None

    return replace(kind, convert=convert)


class AskOptions(QuestionOptions, ImageFileOptions, TextEncoding):
    """Ask a model each distinct question once. Run it again to resume. An engine distributes the work."""

    main_options = ("questions", "tables", "model", "output", "base_url", "image_root")

    model: str = option(
        text("NAME", "a name", str.strip), "the model's name on the server, or a Hugging Face model's name or folder"
    )
    output: PathLike = option(path("FILE"), "the JSON Lines file to append the answers to; with --batch, a folder")
    base_url: str | None = option(
        _never_quoted("--base-url", text("URL", "like http://127.0.0.1:8000/v1", _is_server_url)),
        "the URL of an OpenAI-compatible server, whose key is in `OPENAI_API_KEY`; if not given, the model runs in "
        "this process",
        default=None,
    )
    instruction: str | None = option(text(), "a line to add to each question", default=None)
    max_tokens: int | None = option(
        integer(1),
        "the maximum length of an answer in tokens, including reasoning; raise it to ask again for the answers that "
        f"were cut off; if not given, {ANSWER_TOKENS}, or {CAPTION_TOKENS} with --describe",
        default=None,
    )
    max_side: int | None = option(
        integer(1), "shrink each image until its longer side has at most this many pixels", default=None
    )
    request_param: Mapping[str, Any] | Sequence[str] | None = option(
        _never_quoted("--request-param", _PARAMETERS),
        "a field to set in each request, or a setting of a local model's generation, such as `temperature=0.7`; `null` "
        "removes it",
        default=None,
    )
    seed: int | None = option(
        integer(0), "the random seed for --num-images, and for answers that are sampled at a temperature", default=None
    )
    processor_param: Mapping[str, Any] | Sequence[str] | None = option(
        _PARAMETERS, "a setting of a local model's processor, such as `do_image_splitting=false`", default=None
    )
    concurrency: int = option(
        integer(1), "the maximum number of requests in flight; on an engine, for each task", default=8
    )
    retries: int = option(
        integer(0), "how often to retry a request after a rate limit, a server error or a timeout", default=5
    )
    timeout: float = option(number(), "how many seconds to wait for a whole reply", default=300)
    batch: bool = option(SWITCH, "write request files for a batch API instead of asking the model", default=False)
    describe: bool = option(
        SWITCH, "ask for one caption of each image of --image-root, or of the questions, for `chair`", default=False
    )
    prompt: str | None = option(
        text("TEXT", "a text that is not blank", str.strip),
        f"what --describe asks; if not given, `{CAPTION_PROMPT}`",
        default=None,
    )

    num_images: int | None = option(integer(1), "with --describe, a seeded sample of this many images", default=None)

    @property
    def needs_questions(self) -> bool:
        return not self.describe

    @property
    def has_questions(self) -> bool:
        return self.questions is not None or self.tables is not None

    @property
    def is_local(self) -> bool:
        """Whether the model runs in this process, or in an engine's tasks."""
        return self.base_url is None and not self.batch

    def problems(self) -> Iterator[str]:
        if self.describe and not self.has_questions and self.image_root is None:
            yield "--describe needs --image-root."
        if self.num_images is not None and not self.describe:
            yield "--num-images needs --describe. For a sample of questions, use `pope-spark export --num-images`."
        if self.prompt is not None and not self.describe:
            yield "--prompt needs --describe. To add a line to each question, give --instruction."
        if self.processor_param and not self.is_local:
            yield "--processor-param is for a local model. With --base-url or --batch, use --request-param."
        for name in _RESERVED_FIELDS:
            if name in (self.request_param or ()):
                yield f"--request-param cannot set {name!r}, because `ask` decides that field itself."
