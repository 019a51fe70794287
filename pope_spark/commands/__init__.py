"""The commands. Each is a folder here, and one entry of `COMMANDS`.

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


#: In the order of `--help`.
COMMANDS = {
    name: Command(name)
    for name in (
        *("build", "stats", "ingest", "detect", "calibrate"),
        *("curate", "export"),
        *("ask", "score", "compare", "chair", "table", "audit", "report", "review"),
        *("runs", "verify", "remove", "vacuum"),
    )
}
