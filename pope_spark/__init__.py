"""Build, export and score POPE object-hallucination probes.

Each command is a function here. It takes the command's flags as keywords and returns what `--json` prints.
"""

from importlib import import_module
from typing import Any

from pope_spark.commands import COMMANDS as _COMMANDS
from pope_spark.errors import GateError, InputError, PopeSparkError
from pope_spark.version import __version__

# Imported on first use, so that `--help` and the executors load no heavy library. Editors read `__init__.pyi`.
_MODULE_OF = {"open_run": "notebook.run", "open_scores": "commands.open_scores"}
_PUBLIC_MODULES = ("results", "sampling")

__all__ = ["GateError", "InputError", "PopeSparkError", "__version__", *_MODULE_OF, *_COMMANDS]


def __getattr__(name: str) -> Any:
    if name in _COMMANDS:
        return _COMMANDS[name].function
    if name in _PUBLIC_MODULES:
        return import_module(f"pope_spark.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'pope_spark' has no attribute {name!r}")
    return getattr(import_module(f"pope_spark.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, *_PUBLIC_MODULES])
