"""How a command describes itself to the command line and to `--config`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Option:
    """A flag. `pairs-per-image` is `--pairs-per-image`, that key in a config file, and the keyword `pairs_per_image`.

    Defaults live in the public function alone: an option that is not given is not passed.
    A `list` is comma-separated, a `switch` takes no value, and a `path` in a config file starts at that file.
    """

    name: str
    help: str
    kind: Literal["text", "int", "float", "path", "list", "switch"] = "text"
    metavar: str | None = None
    choices: Sequence[str] | None = None
    repeatable: bool = False
    required: bool = False
    positional: bool = False


@dataclass(frozen=True)
class Command:
    """Runs `pope_spark.<name>`, and prints the result through `render`, or as JSON.

    A result whose `passed` is False is a failed gate: exit status 3.
    """

    name: str
    help: str
    options: Sequence[Option]
    render: Callable[[dict[str, Any]], str]
