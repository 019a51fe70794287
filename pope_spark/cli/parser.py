"""From the words of a command line to a command and its keywords."""

import argparse
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from pope_spark.cli.command import Command, Option
from pope_spark.cli.config import read_config, split_list
from pope_spark.errors import InputError
from pope_spark.version import __version__

_MODULES = ("building", "ingesting", "exporting", "scoring", "comparing", "auditing", "reporting", "operating")
_CONVERTERS = {"int": int, "float": float, "list": split_list}
_METAVARS = {"int": "N", "float": "X", "path": "PATH", "list": "A,B", "text": "TEXT"}


def all_commands() -> dict[str, Command]:
    modules = [import_module(f"pope_spark.cli.{name}") for name in _MODULES]
    return {command.name: command for module in modules for command in module.COMMANDS}


def make_parser(commands: Mapping[str, Command]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pope-spark",
        description="Build, export and score POPE probes of object hallucination.",
        epilog="Exit status: 0 done, 2 bad input or usage, 3 a gate failed, 1 anything else.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"pope-spark {__version__}")
    parser.add_argument("--self-test", action="store_true", help="check the sampling rules; starts no engine")
    _add_general_flags(parser)
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")
    for command in commands.values():
        description = command.help.replace("%", "%%")
        # No abbreviations: a later release could not add a flag without breaking one.
        subparser = subparsers.add_parser(command.name, help=description, description=command.help, allow_abbrev=False)
        for option in command.options:
            _add_option(subparser, option)
        _add_general_flags(subparser)
    return parser


def keywords(arguments: argparse.Namespace, commands: Mapping[str, Command]) -> dict[str, Any]:
    """The config file's values, each replaced by its flag if that was given."""
    command = commands[arguments.command]
    values = read_config(arguments.config, commands, command.name) if "config" in arguments else {}
    given = vars(arguments)
    values |= {option.name: given[option.name] for option in command.options if given.get(option.name) is not None}
    missing = [
        option.name.upper() if option.positional else f"--{option.name}"
        for option in command.options
        if option.required and option.name not in values
    ]
    if missing:
        raise InputError(f"`{command.name}` needs {' and '.join(missing)}. See `pope-spark {command.name} --help`.")
    return {name.replace("-", "_"): value for name, value in values.items()}


def _add_option(parser: argparse.ArgumentParser, option: Option) -> None:
    details: dict[str, Any] = {"help": option.help.replace("%", "%%")}
    if option.kind == "switch":
        details |= {"action": "store_true", "default": None}
    else:
        metavar = option.metavar or (None if option.choices else _METAVARS[option.kind])
        details |= {"type": _CONVERTERS.get(option.kind, str), "choices": option.choices, "metavar": metavar}
        if option.repeatable:
            details |= {"action": "extend", "nargs": "+"}
    if option.positional:
        details.update(nargs="?", metavar=option.metavar or option.name.upper())
        parser.add_argument(option.name, **details)
    else:
        parser.add_argument(f"--{option.name}", dest=option.name, **details)


def _add_general_flags(parser: argparse.ArgumentParser) -> None:
    unset = argparse.SUPPRESS  # so that a flag before the command is not reset by the command's parser
    parser.add_argument("--config", metavar="FILE", default=unset, help="a TOML file of options; flags replace them")
    parser.add_argument("--json", action="store_true", default=unset, help="print one JSON object")
    parser.add_argument("--debug", action="store_true", default=unset, help="show tracebacks and the engine's logs")
