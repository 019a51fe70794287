"""The kinds of value that an option can take, each with its check."""

import codecs
import math
import operator
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Protocol, TypeAlias


class Frame(Protocol):
    """A table of pandas, Polars, Arrow or PySpark."""

    @property
    def columns(self) -> Any: ...


class OpenRun(Protocol):
    """What `open_run` returns."""

    @property
    def record(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True)
class BuiltRun:
    """The run that a result of `build` or `curate` names. As a path, it is that run's folder."""

    output: str
    run_id: str

    def __fspath__(self) -> str:
        return self.output


class ExplainedValueError(ValueError):
    """Why a value is refused, as a phrase that can follow the option's name."""


PathLike: TypeAlias = str | os.PathLike[str]
RowsLike: TypeAlias = PathLike | Frame | Mapping[Any, Any] | Iterable[Any]
TablesLike: TypeAlias = PathLike | OpenRun | Mapping[str, Any]


class Paths(list[str]):
    """The values of a repeated flag, or of a list in a config file. Unlike a Python list, they are always paths."""


@dataclass(frozen=True)
class Kind:
    """The type of an option's value: how it is checked, converted and shown in the help."""

    #: What a valid value is, as the end of the sentence "It must be ...".
    wanted: str
    #: Returns the plain Python value, or raises TypeError or ValueError.
    convert: Callable[[Any], Any]
    #: The value's placeholder in `--help`. It is empty for a switch.
    metavar: str
    from_flag: Callable[[str], Any] = str
    choices: Collection[str] | None = None
    #: Whether a relative value in a config file is resolved against that file's folder.
    is_path: bool = False
    repeatable: bool = False


def integer(minimum: int | None = None, or_literal: str | None = None) -> Kind:
    def convert(value: Any) -> int | str:
        if or_literal and isinstance(value, str):
            return value if value == or_literal else convert(int(value))
        _require(not _is_boolean(value))
        number = operator.index(value)
        _require(minimum is None or minimum <= number < 2**63)
        return number

    wanted = "a whole number" + ("" if minimum is None else f" from {minimum}, and below 2^63")
    return Kind(wanted + (f", or `{or_literal}`" if or_literal else ""), convert, "N", str if or_literal else int)


def number(wanted: str = "a number from 0 up", maximum: float = math.inf, or_equal: bool = False) -> Kind:
    def convert(value: Any) -> float:
        _require(isinstance(value, Real) and not _is_boolean(value))
        # Converting through a string keeps a 32-bit 0.1 at 0.1.
        plain = value if type(value) is int else float(str(value))
        _require(0 <= plain < maximum or (or_equal and plain == maximum))
        return plain

    return Kind(wanted, convert, "X", float)


def text(metavar: str = "TEXT", wanted: str = "text", test: Callable[[str], object] = lambda _: True) -> Kind:
    def convert(value: Any) -> str:
        _require(isinstance(value, str) or type(value) is int)
        _require(test(str(value)))
        return str(value)

    return Kind(wanted, convert, metavar)


def choice(*choices: str) -> Kind:
    wanted = f"one of {', '.join(choices)}"
    return Kind(wanted, text(test=choices.__contains__).convert, "{" + ",".join(choices) + "}", choices=choices)


def subset_of(choices: Collection[str]) -> Kind:
    """Accept a list or comma-separated names, and return them in the order of `choices`."""

    def convert(value: Any) -> tuple[str, ...]:
        parts = [value] if isinstance(value, str) else value
        names = {name.strip().lower() for part in parts for name in str(part).split(",")} - {""}
        _require(names and names <= set(choices))
        return tuple(name for name in choices if name in names)

    return Kind(f"some of {', '.join(choices)}", convert, "A,B")


def path(metavar: str = "DIR") -> Kind:
    return Kind("a path", os.fspath, metavar, is_path=True)


def rows(metavar: str = "FILE", repeatable: bool = False) -> Kind:
    """Accept a path, or from Python also a DataFrame, a dict or a list."""

    def convert(value: Any) -> Any:
        _require(isinstance(value, os.PathLike | Iterable) or hasattr(value, "columns"))
        return list(value) if isinstance(value, Iterator) and not hasattr(value, "schema") else value

    return Kind("a path, a frame, a dict or a list", convert, metavar, is_path=True, repeatable=repeatable)


def side_file() -> Kind:
    """Accept a small list or table, such as `--synonyms`, or several of them, which the readers merge."""
    kind = rows(repeatable=True)

    def convert(value: Any) -> Any:
        _require(not isinstance(value, Paths) or value)
        return value[0] if isinstance(value, Paths) and len(value) == 1 else kind.convert(value)

    return replace(kind, convert=convert)


def named_fractions(value: Any) -> dict[str, float]:
    """Read `a=0.8,b=0.2` or a dict. Raise ValueError unless the names differ and the fractions add up to 1."""
    pairs = list(value.items()) if isinstance(value, Mapping) else [part.split("=") for part in str(value).split(",")]
    fractions = {str(name).strip(): float(str(fraction)) for name, fraction in pairs}
    _require(len(fractions) == len(pairs) and min(fractions.values()) >= 0 and math.isclose(sum(fractions.values()), 1))
    return fractions


def _switch(value: Any) -> bool:
    _require(_is_boolean(value) or operator.index(value) in (0, 1))
    return bool(value)


def _codec(value: Any) -> str:
    """Return Python's own name for the codec, so that `GBK` and `cp936` are one setting."""
    try:
        "".encode(value)  # refuses the codecs that are not for text, such as base64
        return codecs.lookup(value).name
    except LookupError:
        raise ValueError from None


def _session(value: Any) -> Any:
    _require(hasattr(value, "createDataFrame"))
    return value


def _run(value: Any) -> Any:
    if hasattr(type(value), "columns"):
        raise ExplainedValueError(
            "takes a run, not a DataFrame: give its folder, or what `build`, `curate` or `open_run` returned. "
            "To keep only some of a run's probes, give their condition to `curate` as `where`"
        )
    if not isinstance(value, Mapping):
        return value if isinstance(value, BuiltRun) or hasattr(value, "record") else os.fspath(value)
    if not {"output", "run_id"} <= value.keys():
        raise ExplainedValueError("takes the result of `build`, `stats` or `curate`, and this dict names no run")
    is_dry_run = value.get("dry_run") and not value.get("unchanged")
    if is_dry_run or value.get("passed") is False or not value["run_id"]:
        raise ExplainedValueError("is the result of a build that committed nothing, so it has no run to open")
    return BuiltRun(value["output"], value["run_id"])


def _is_boolean(value: object) -> bool:
    return type(value).__name__ in ("bool", "bool_")  # NumPy's too


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


SWITCH = Kind("true or false", _switch, "")
ENCODING = Kind("the name of a text encoding, such as cp1252, gbk or utf-16", _codec, "NAME")
SESSION = Kind("a SparkSession", _session, "")
RUN_FOLDER = Kind("a path or a run", _run, "DIR", is_path=True)
MAX_CHANGE = number("a fraction from 0 to 1, such as 0.1", 1, or_equal=True)
FRACTION = number("a fraction from 0 to below 1, such as 0.01", 1)
