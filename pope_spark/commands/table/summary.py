"""Format the result of `table` for the terminal."""

from typing import Any


def summarize(result: dict[str, Any]) -> str:
    return str(result["text"])
