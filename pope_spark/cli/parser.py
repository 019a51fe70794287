"""Parse the command line into a command and its keywords."""

import argparse
from itertools import chain
from typing import Any, NoReturn

from pope_spark.cli.config import read_config
from pope_spark.commands import COMMANDS
from pope_spark.errors import InputError
from pope_spark.options.declaration import Option, Options
from pope_spark.options.kinds import SWITCH, Paths
from pope_spark.version import __version__

_HISTORY = "flags given to "


class UsageError(SystemExit):
    """The exit after argparse has printed a complaint, which it keeps for `--result-file`."""

    def __init__(self, message: str) -> None:
        super().__init__(InputError.exit_status)
        self.message = message


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        try:
            super().error(message)
        except SystemExit:
            raise UsageError(message) from None


class _StoreOne(argparse.Action):
    """Stores a flag's value, and notes it for `_refuse_second_values`."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, value: Any, flag: str | None = None) -> None:
        # Each parser has its own list, since the command's namespace overwrites that of the flags before the command.
        if flag:  # a positional argument has none
            vars(namespace).setdefault(_HISTORY + parser.prog, []).append((flag, value))
        setattr(namespace, self.dest, value)


class _AddPaths(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, value: Any, flag: str | None = None) -> None:
        setattr(namespace, self.dest, Paths([*(getattr(namespace, self.dest) or ()), *value]))


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="pope-spark",
        description="Build, export and score POPE probes of object hallucination.",
        epilog="Exit status: 0 done, 2 bad input or usage, 3 a gate failed, 1 anything else.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"pope-spark {__version__}")
    parser.add_argument("--self-test", action="store_true", help="check the sampling rules; starts no engine")
    _add_general_flags(parser)
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", prog="pope-spark")
    for name, command in COMMANDS.items():
        options = command.options
        description = str(options.__doc__)
        # No abbreviations: a later release could not add a flag without breaking one.
        subparser = subparsers.add_parser(
            name,
            help=description.partition(". ")[0].removesuffix("."),
            usage=" ".join(
                ["%(prog)s", *(_usage(options, each) for each in options.declared() if each.is_required), "[options]"]
            ),
            description=description,
            allow_abbrev=False,
            add_help=False,
        )
        for title, members in _help_sections(options).items():
            group = subparser.add_argument_group(title)
            for option in members:
                _add_option(group, option, _is_positional_argument(options, option))
        general = subparser.add_argument_group("General")
        general.add_argument("-h", "--help", action="help", help="show this help")
        _add_general_flags(general)
    return parser


def keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the command's keywords: the config file's values, overridden by the flags that were given."""
    name, given, options = arguments.command, vars(arguments), COMMANDS[arguments.command].options
    _refuse_second_values(arguments)
    values = read_config(arguments.config, name) if "config" in arguments else {}
    values |= {each.name: given[each.name] for each in options.declared() if given.get(each.name) is not None}
    missing = [
        each.kind.metavar if _is_positional_argument(options, each) else f"--{each.key}"
        for each in options.declared()
        if each.is_required and each.name not in values
    ]
    if missing:
        raise InputError(f"`{name}` needs {' and '.join(missing)}. See `pope-spark {name} --help`.")
    return values


def _refuse_second_values(arguments: argparse.Namespace) -> None:
    first_values: dict[str, Any] = {}
    histories = (history for name, history in vars(arguments).items() if name.startswith(_HISTORY))
    for flag, value in chain.from_iterable(histories):
        if (first := first_values.setdefault(flag, value)) != value:
            remedy = "Join the conditions with AND or OR." if flag == "--where" else "Give one of them."
            raise InputError(f"{flag} takes one value, but was given both {first!r} and {value!r}. {remedy}")


def _help_sections(options: type[Options]) -> dict[str, list[Option]]:
    """Return the flags by heading: the command's main options first, then the rest in their groups."""
    by_name = {each.name: each for each in options.declared()}
    sections = {"Main options": [by_name[name] for name in options.main_options]}
    for title, members in options.groups().items():
        heading = "Other options" if title == "Options" else title
        sections[heading] = [each for each in members if each.has_flag and each.name not in options.main_options]
    return sections


def _is_positional_argument(options: type[Options], option: Option) -> bool:
    return options.positional_arguments and option.is_positional


def _usage(options: type[Options], option: Option) -> str:
    return option.kind.metavar if _is_positional_argument(options, option) else f"--{option.key} {option.kind.metavar}"


def _add_option(group: argparse._ArgumentGroup, option: Option, is_positional: bool) -> None:
    """Add a flag without a default, so that an option that is not given is not passed on."""
    kind = option.kind
    details: dict[str, Any] = {"action": "store_true", "default": None}
    if kind is not SWITCH:
        details = {"action": _StoreOne, "type": kind.from_flag, "choices": kind.choices, "metavar": kind.metavar}
    if kind.repeatable:
        details |= {"action": _AddPaths, "nargs": "+"}
    if is_positional:
        details["nargs"] = "?"
    group.add_argument(
        option.name if is_positional else f"--{option.key}", help=option.explanation.replace("%", "%%"), **details
    )


def _add_general_flags(parser: argparse._ActionsContainer) -> None:
    unset = argparse.SUPPRESS  # so that a flag before the command is not reset by the command's parser
    parser.add_argument(
        "--config", action=_StoreOne, metavar="FILE", default=unset, help="a TOML file of options; flags replace them"
    )
    parser.add_argument("--json", action="store_true", default=unset, help="print one JSON object")
    parser.add_argument(
        "--result-file", action=_StoreOne, metavar="PATH", default=unset, help="write the JSON result or error there"
    )
    parser.add_argument("--debug", action="store_true", default=unset, help="show tracebacks and the engine's logs")
