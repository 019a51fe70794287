"""Send questions to an OpenAI-compatible chat server."""

import json
import re
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

from pope_spark.errors import InputError
from pope_spark.external_errors import mask_from_now_on
from pope_spark.images.decoding import data_url_of, read_image_bytes
from pope_spark.models.deadline import deadline_hooks, is_overdue
from pope_spark.models.request_body import (
    PREFERRED,
    RequestSettings,
    find_accepted_settings,
    request_body,
    request_changes,
)
from pope_spark.models.request_types import (
    FailureKind,
    GenerationConfig,
    ImageRequest,
    Reply,
    failed_replies,
    make_reply,
    sha256_of,
)
from pope_spark.models.retry_after import long_wait
from pope_spark.models.secrets import secrets_in, server_address
from pope_spark.questions.completions import Completion, error_text, read_completion

#: These statuses are about the key or the server's load, unless the error names a setting.
_NOT_ABOUT_THE_REQUEST = (401, 408, 429, 502, 503, 504)
_SETTING_NAME = re.compile(r"log.?prob|temperature|max.?(completion|output|new)?.?tokens", re.IGNORECASE)


@dataclass(frozen=True)
class ChatServer:
    """A `ModelClient` that keeps up to `concurrency` requests in flight, and yields replies as they arrive."""

    config: GenerationConfig
    base_url: str
    concurrency: int
    retries: int
    timeout: float

    def __call__(self, requests: Iterable[ImageRequest]) -> Iterator[Reply]:
        from openai import DefaultHttpxClient, OpenAI

        address = server_address(self.base_url)
        mask_from_now_on([*address.secrets, *secrets_in(self.config.request_param)])
        with OpenAI(
            base_url=address.url,
            api_key=address.api_key,
            default_headers=address.headers,
            default_query=address.query,
            max_retries=self.retries,
            timeout=self.timeout,
            http_client=DefaultHttpxClient(event_hooks=deadline_hooks(self.timeout)),
        ) as client:
            session = _Session(self.config, client, address.url, self.timeout)
            threads = ThreadPoolExecutor(self.concurrency)
            try:
                # The reply that postpones the job comes last, so that the answers in flight are stored before it ends.
                replies = self._ask_all(requests, session, threads)
                yield from (reply for reply in replies if reply.failure_kind != "postponed")
                if session.postponement:
                    yield session.postponement
            finally:
                threads.shutdown(wait=False, cancel_futures=True)

    def _ask_all(
        self, requests: Iterable[ImageRequest], session: "_Session", threads: ThreadPoolExecutor
    ) -> Iterator[Reply]:
        in_flight: set[Future[Reply]] = set()
        for request in takewhile(lambda _: not session.postponement, requests):
            try:
                content = read_image_bytes(request.path)
                image_url = data_url_of(request.path, content, self.config.max_side)
            except (InputError, OSError) as error:
                yield from failed_replies(request, error)
                continue
            ask = partial(session.ask, request.image, sha256_of(content), image_url)
            for question in takewhile(lambda _: not session.postponement, request.questions):
                in_flight.add(threads.submit(ask, question))
                # Block only when all threads are busy. Otherwise just collect what has finished.
                timeout = None if len(in_flight) >= self.concurrency else 0
                done, in_flight = wait(in_flight, timeout, FIRST_COMPLETED)
                yield from (future.result() for future in done)
        yield from (future.result() for future in as_completed(in_flight))


class _Attempt(NamedTuple):
    """The outcome of one request, after the client's retries."""

    completion: Completion
    #: None if no complete response arrived.
    status: int | None
    is_postponed: bool = False

    @property
    def is_accepted(self) -> bool:
        """Return whether the model ran, even if it then said nothing or declined to answer."""
        return not self.completion.is_error

    @property
    def is_refused(self) -> bool:
        """Return whether the request failed in a way that one of its settings could have caused."""
        if self.is_accepted or self.is_postponed or self.status is None:
            return False
        return self.status not in _NOT_ABOUT_THE_REQUEST or bool(_SETTING_NAME.search(self.completion.failure or ""))

    @property
    def failure_kind(self) -> FailureKind:
        if self.is_postponed:
            return "postponed"
        if self.status is None:
            return "connection"
        return "denied" if self.status in (401, 404) else "reply"


class _Inconclusive(Exception):
    """The server became unreachable or busy while its settings were being tried."""


class _Session:
    """Asks questions from several threads. The first request that the server accepts fixes the settings for all."""

    def __init__(self, config: GenerationConfig, client: Any, base_url: str, timeout: float) -> None:
        self._config, self._client, self._timeout = config, client, timeout
        self._url = f"{base_url.rstrip('/')}/chat/completions"
        self._settings: RequestSettings | None = None
        self._negotiating = threading.Lock()
        #: A reply in which the server asked for a long wait. Nothing more should be sent once there is one.
        self.postponement: Reply | None = None

    def ask(self, image: str, image_sha256: str, image_url: str, question: str) -> Reply:
        config = self._config
        settings = self._settings or PREFERRED
        attempt = self._send(self._client, request_body(config, image_url, question, settings))
        if attempt.is_accepted:
            self._settings = self._settings or settings
        elif attempt.is_refused:
            settings, attempt = self._try_other_settings(image_url, question, settings, attempt)
        reply = make_reply(image, image_sha256, question, attempt.completion)
        if reply.failure:
            reply = reply._replace(failure_kind=attempt.failure_kind)
            if attempt.is_postponed:
                self.postponement = reply
            return reply
        return reply._replace(request_changes=request_changes(config, settings) or None)

    def _try_other_settings(
        self, image_url: str, question: str, refused: RequestSettings, failed: _Attempt
    ) -> tuple[RequestSettings, _Attempt]:
        """Ask a refused question with the settings that the server accepts, and find those if they are not known."""
        attempts: dict[RequestSettings, _Attempt] = {}

        def is_accepted(settings: RequestSettings) -> bool:
            body = request_body(self._config, image_url, question, settings)
            # Some servers refuse a setting with status 500, and waiting to retry each of those would take minutes.
            attempt = self._send(self._client.with_options(max_retries=0), body)
            if not (attempt.is_accepted or attempt.is_refused):
                attempt = self._send(self._client, body)
            attempts[settings] = attempt
            if not (attempt.is_accepted or attempt.is_refused):
                raise _Inconclusive
            return attempt.is_accepted

        with self._negotiating:
            if self._settings is None:
                try:
                    found = find_accepted_settings(is_accepted)
                except _Inconclusive:
                    found = None
                # Meanwhile, another thread's request may have succeeded with the preferred settings.
                self._settings = self._settings or found
                if self._settings is None:
                    return refused, _with_second_cause(failed, list(attempts.values())[-1])
            settings = self._settings
        if settings in attempts:
            return settings, attempts[settings]
        if settings == refused:
            return refused, failed
        return settings, self._send(self._client, request_body(self._config, image_url, question, settings))

    def _send(self, client: Any, body: dict[str, Any]) -> _Attempt:
        from openai import APIConnectionError, APIStatusError

        url = self._url
        try:
            # Only `extra_body` takes fields that the client does not know.
            response = client.chat.completions.with_raw_response.create(
                model=body["model"], messages=body["messages"], extra_body=body
            ).http_response
        except APIStatusError as error:
            failure = f"{url} answered {error.status_code}: {error_text(error.response.text)}"
            if advice := long_wait(error.response.headers):
                return _Attempt(Completion.of_error(f"{failure}\n{advice}"), error.status_code, is_postponed=True)
            return _Attempt(Completion.of_error(failure), error.status_code)
        except APIConnectionError as error:
            if is_overdue(error.request):
                failure = f"{url} did not reply within --timeout {self._timeout:g}"
            else:
                failure = f"no connection to {url}: {error.__cause__ or error}"
            return _Attempt(Completion.of_error(failure), None)
        try:
            return _Attempt(read_completion(json.loads(response.text)), response.status_code)
        except RecursionError:
            problem = "is nested too deep"
        except ValueError:
            problem = "is not JSON"
        failure = f"the reply of {url} {problem}: {error_text(response.text)}"
        return _Attempt(Completion.of_error(failure), response.status_code)


def _with_second_cause(first: _Attempt, last: _Attempt) -> _Attempt:
    """Add the error of the last request to that of the first, which may only name a setting and hide the cause."""
    if last.is_postponed:
        return last
    if last.completion.failure == first.completion.failure:
        return first
    failure = f"{first.completion.failure}; with fewer settings: {last.completion.failure}"
    return _Attempt(Completion.of_error(failure), last.status)
