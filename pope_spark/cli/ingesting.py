"""`pope-spark ingest`."""

from typing import Any

from pope_spark.cli.command import Command, Option
from pope_spark.cli.common_options import ENGINE_OPTIONS, INPUT, LIMIT_OPTIONS
from pope_spark.cli.read_options import READ_OPTIONS
from pope_spark.cli.run_summary import line, reading_lines


def _render(result: dict[str, Any]) -> str:
    return "\n".join([*reading_lines(result), line("Table", f"{result['output']} (version {result['version']})")])


_OUTPUT = Option("output", "the folder for the Delta table", "path", "DIR", required=True)
_OPTIONS = (INPUT, _OUTPUT, *READ_OPTIONS, *LIMIT_OPTIONS, *ENGINE_OPTIONS)

COMMANDS = (Command("ingest", "store normalised annotations as a Delta table", _OPTIONS, _render),)
