"""Recognise a `Retry-After` that is longer than the HTTP client will wait."""

import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

_LONGEST_WAIT = timedelta(minutes=2)


def long_wait(headers: Mapping[str, str]) -> str | None:
    """Return a sentence that says when to resume, if a reply asks for a longer wait than the client's retries give."""
    now, asked = datetime.now(UTC), headers.get("retry-after", "")
    with suppress(ValueError, TypeError, OverflowError):  # the client ignores an unreadable header too
        until = now + timedelta(seconds=float(asked)) if asked[:1].isdigit() else parsedate_to_datetime(asked)
        if until - now > _LONGEST_WAIT:
            minutes = math.ceil((until - now) / timedelta(minutes=1))
            return (
                f"The server asks for a wait of {minutes:,} minutes. "
                f"Run the same command after {until.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC."
            )
    return None
