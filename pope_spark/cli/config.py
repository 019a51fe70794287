"""`--config FILE`: TOML with one section for each command, and keys spelled as the flags are."""

import difflib
import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pope_spark.cli.command import Command, Option
from pope_spark.errors import InputError

_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "int": ((int,), "a whole number"),
    "float": ((int, float), "a number"),
    "switch": ((bool,), "true or false"),
    "path": ((str,), "a path in quotes"),
    "list": ((str,), "a list of names"),
    "text": ((str, int), "text in quotes"),
}


def read_config(path: str, commands: Mapping[str, Command], chosen: str) -> dict[str, Any]:
    """The chosen command's values, by flag. Every section is checked, and every problem is reported at once."""
    from pope_spark.files.location import Location
    from pope_spark.files.text import open_text

    try:
        with open_text(Location.parse(path)) as source:
            sections = tomllib.loads(source.read())
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path}: cannot read this config file: {error}") from error

    problems: list[str] = []
    values: dict[str, Any] = {}
    for section, entries in sections.items():
        if not isinstance(entries, dict):
            problems.append(f"{section} stands outside a section; put it under [{chosen}]")
        elif section not in commands:
            problems.append(f"[{section}] is no command{_suggestion(section, commands)}")
        else:
            options = {option.name: option for option in commands[section].options}
            for key, value in entries.items():
                try:
                    if key not in options:
                        raise ValueError(f"is no option{_suggestion(key, options)}")
                    converted = _convert(options[key], value, Path(path).resolve().parent)
                except ValueError as error:
                    problems.append(f"[{section}] {key} {error}")
                else:
                    values |= {key: converted} if section == chosen else {}
    if problems:
        raise InputError("\n".join(f"{path}: {problem}" for problem in problems))
    return values


def split_list(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _convert(option: Option, value: object, base: Path) -> Any:
    many = option.repeatable or option.kind == "list"
    items = value if many and isinstance(value, list) else [value]
    types, wanted = _TYPES[option.kind]
    converted: list[Any] = []
    for item in items:
        if type(item) not in types:
            raise ValueError(f"must be {wanted}, not {value!r}")
        if item == "" and option.kind == "path":
            raise ValueError("is empty")
        if option.choices and item not in option.choices:
            raise ValueError(f"must be one of {', '.join(option.choices)}, not {item!r}")
        if option.kind == "list":
            converted += split_list(str(item))
        elif option.kind == "path":
            converted.append(item if "://" in str(item) else str(base / os.path.expanduser(str(item))))
        else:
            converted.append(str(item) if option.kind == "text" else item)
    return converted if many else converted[0]


def _suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=1)
    return f"; did you mean {close[0]}?" if close else ""
