"""The `report` command."""

from dataclasses import replace

from pope_spark.cli.command import Command, Option
from pope_spark.cli.common_options import RUN, TABLES
from pope_spark.cli.text import printable

COMMANDS = (
    Command(
        "report",
        "write an HTML report on a build, stored scores or both",
        (
            Option("output", "the page to write", "path", "FILE.html", required=True),
            replace(TABLES, required=False),
            RUN,
            Option("scores", "the folder that stores scores", "path", "DIR"),
        ),
        lambda result: f"Wrote {printable(result['output'])}",
    ),
)
