"""Read `--config FILE`: TOML with one section for each command, and keys spelled like the flags."""

import difflib
import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pope_spark.commands import COMMANDS
from pope_spark.errors import InputError
from pope_spark.options.declaration import Option
from pope_spark.options.kinds import Paths


def read_config(path: str, command: str) -> dict[str, Any]:
    """Return the command's values by keyword. Every section is checked, and all problems are reported at once."""
    from pope_spark.files.location import Location
    from pope_spark.files.text import read_whole

    try:
        sections = tomllib.loads(read_whole(Location.parse(path), encoding="utf-8"))
    except (OSError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: cannot read this config file: {error}") from error

    problems: list[str] = []
    values: dict[str, Any] = {}
    for section, entries in sections.items():
        if not isinstance(entries, dict):
            problems.append(f"{section} is outside a section; put it under [{command}]")
        elif section not in COMMANDS:
            problems.append(f"[{section}] is not a command{_suggestion(section, COMMANDS)}")
        else:
            options = {option.key: option for option in COMMANDS[section].options.declared() if option.has_flag}
            for key, value in entries.items():
                try:
                    if key not in options:
                        raise ValueError(f"is not an option{_suggestion(key, options)}")
                    converted = _convert(options[key], value, Path(path).resolve().parent)
                except ValueError as error:
                    problems.append(f"[{section}] {key} {error}")
                else:
                    if section == command:
                        values[options[key].name] = converted
    if problems:
        raise InputError("\n".join(f"{path}: {problem}" for problem in problems))
    return values


def _convert(option: Option, value: object, base: Path) -> Any:
    from pope_spark.files.location import has_scheme

    if not option.kind.is_path:
        return option.checked(value)
    if value == []:
        raise ValueError("is empty")
    paths = Paths()
    for item in value if option.kind.repeatable and isinstance(value, list) else [value]:
        if not isinstance(item, str):
            raise ValueError(f"must be a path in quotes, not {value!r}")
        if not item:
            raise ValueError("is empty")
        paths.append(item if has_scheme(item) else str(base / os.path.expanduser(item)))
    return paths if option.kind.repeatable else paths[0]


def _suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=1)
    return f"; did you mean {close[0]}?" if close else ""
