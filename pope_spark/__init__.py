"""Build, export and score POPE object-hallucination probes.

Each command is a function here. It takes the command's flags as keywords and returns what `--json` prints.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pope_spark.errors import InputError, PopeSparkError
from pope_spark.version import __version__

if TYPE_CHECKING:
    from pope_spark.commands.audits import audit
    from pope_spark.commands.builds import build, stats
    from pope_spark.commands.comparisons import compare
    from pope_spark.commands.exports import export
    from pope_spark.commands.ingestion import ingest
    from pope_spark.commands.reports import report
    from pope_spark.commands.scores import score
    from pope_spark.commands.upkeep import runs, vacuum
    from pope_spark.commands.verification import verify
    from pope_spark.storage.run import open_run

__all__ = [
    "InputError",
    "PopeSparkError",
    "__version__",
    "audit",
    "build",
    "compare",
    "export",
    "ingest",
    "open_run",
    "report",
    "runs",
    "score",
    "stats",
    "vacuum",
    "verify",
]

# Imported on first use, so that `--help` and the executors load no heavy library.
_HOMES = {
    "audit": "commands.audits",
    "build": "commands.builds",
    "compare": "commands.comparisons",
    "export": "commands.exports",
    "ingest": "commands.ingestion",
    "open_run": "storage.run",
    "report": "commands.reports",
    "runs": "commands.upkeep",
    "score": "commands.scores",
    "stats": "commands.builds",
    "vacuum": "commands.upkeep",
    "verify": "commands.verification",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pope_spark' has no attribute {name!r}")
    return getattr(import_module(f"pope_spark.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
