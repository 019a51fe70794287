"""The summary of `ingest`."""

from typing import Any

from pope_spark.commands.shared.reading_summary import reading_lines
from pope_spark.commands.shared.text import line


def summarize(result: dict[str, Any]) -> str:
    return "\n".join([*reading_lines(result), line("Table", f"{result['output']} (version {result['version']})")])
