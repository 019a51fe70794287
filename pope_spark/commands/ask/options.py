"""The options of `ask`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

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


class AskOptions(QuestionOptions, ImageFileOptions, TextEncoding):
    """Ask a model each distinct question once. Run it again to resume. An engine distributes the work."""

    main_options = ("questions", "tables", "model", "output", "base_url", "image_root")

    model: str = option(
        text("NAME", "a name", str.strip), "the model's name on the server, or a Hugging Face model's name or folder"
    )
    output: PathLike = option(path("FILE"), "the JSON Lines file to append the answers to; with --batch, a folder")
    base_url: str | None = option(
        text("URL", "like http://127.0.0.1:8000/v1", re.compile(r"https?://[^/@\s]+(/\S*)?").fullmatch),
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
        _PARAMETERS, "a field to set in each request to a server or a batch API; `null` removes it", default=None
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
        SWITCH, "ask for one caption of each image in the place of its questions, for `chair`", default=False
    )
    prompt: str | None = option(
        text("TEXT", "a text that is not blank", str.strip),
        f"what --describe asks; if not given, `{CAPTION_PROMPT}`",
        default=None,
    )

    def problems(self) -> Iterator[str]:
        if self.prompt is not None and not self.describe:
            yield "--prompt needs --describe. To add a line to each question, give --instruction."
        is_local = self.base_url is None and not self.batch
        if self.request_param and is_local:
            yield "--request-param needs --base-url or --batch. A local model takes --processor-param."
        if self.processor_param and not is_local:
            yield "--processor-param is for a local model. With --base-url or --batch, use --request-param."
        for name in _RESERVED_FIELDS:
            if name in (self.request_param or ()):
                yield f"--request-param cannot set {name!r}, because `ask` decides that field itself."
