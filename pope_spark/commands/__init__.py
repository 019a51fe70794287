"""The commands. Each is a folder here, and one entry of `COMMAND_GROUPS`.

The folder `NAME/` has `options.py` with the class `NameOptions`, `run.py` with the function `NAME`, and `summary.py`
with `summarize`. Only `run.py` may import a heavy library, since `--help` loads the options of every command.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pope_spark.options.declaration import Options


@dataclass(frozen=True)
class Command:
    """The parts of a command, each imported when it is first needed."""

    name: str
    #: The arguments of a typical call, for `--help`.
    example: str

    @property
    def options(self) -> "type[Options]":
        """The class of its options, whose docstring is the command's help."""
        options: type[Options] = self._part("options", f"{self.name.title()}Options")
        return options

    @property
    def function(self) -> Any:
        """Its public function."""
        return self._part("run", self.name)

    @property
    def summarize(self) -> Callable[[Any], str]:
        """The function that formats its result as text."""
        summarize: Callable[[Any], str] = self._part("summary", "summarize")
        return summarize

    def _part(self, module: str, member: str) -> Any:
        return getattr(import_module(f"{__name__}.{self.name}.{module}"), member)


#: The commands by their job, in the order of `--help`.
COMMAND_GROUPS = {
    "Build probes": (
        Command("examples", "--output examples"),
        Command("build", "--input examples/annotations.jsonl --output out/tables"),
        Command("stats", "--input examples/annotations.jsonl --output out/statistics"),
        Command("ingest", "--input examples/annotations.jsonl --output out/annotations"),
        Command("detect", "--images pictures --output out/detections"),
        Command("calibrate", "--detections out/detections --annotations some-labels.json"),
    ),
    "Construct a data set": (
        Command("curate", "--tables out/tables --output out/set --size 200 --mix random=0.5,adversarial=0.5"),
        Command("export", "--tables out/tables --to pope --output out/questions"),
        Command("audit", "--tables out/tables --annotations examples/annotations.jsonl"),
    ),
    "Evaluate a model": (
        Command(
            "ask",
            "--tables out/tables --image-root pictures --model my-model --base-url http://127.0.0.1:8000/v1 "
            "--output out/answers.jsonl",
        ),
        Command(
            "score", "--questions out/questions --answers examples/answers.jsonl --model example --scores out/scores"
        ),
        Command("compare", "old-model new-model --scores out/scores --max-drop 0.01"),
        Command("chair", "--captions captions.jsonl --annotations instances_val2017.json"),
        Command("table", "--scores out/scores --format latex"),
        Command("report", "--tables out/tables --scores out/scores --output out/report.html"),
        Command("review", "--scores out/scores --image-root pictures --output out/review.html"),
    ),
    "Maintain the tables": (
        Command("runs", "--tables out/tables"),
        Command("verify", "--tables out/tables --annotations examples/annotations.jsonl"),
        Command("remove", "--tables out/tables --images takedowns.txt"),
        Command("vacuum", "--tables out/tables --keep-days 14"),
    ),
}
COMMANDS = {command.name: command for group in COMMAND_GROUPS.values() for command in group}
