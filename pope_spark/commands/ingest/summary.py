"""The summary of `ingest`."""

from typing import Any

from pope_spark.commands.shared.reading_summary import reading_lines
from pope_spark.commands.shared.text import line


def summarize(result: dict[str, Any]) -> str:
    state = "" if result.get("passed", True) else ", left as it was"
    return "\n".join(
        [*reading_lines(result), line("Table", f"{result['output']} (version {result['version']}{state})")]
    )
