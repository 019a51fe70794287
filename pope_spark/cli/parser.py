"""Parse the command line into a command and its keywords."""

import argparse
from itertools import chain
from typing import Any, NoReturn

from pope_spark.cli.config import read_config
from pope_spark.cli.help_texts import example_section, overview, paragraph
from pope_spark.commands import COMMANDS, Command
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


class _ShortHelp(argparse.Action):
    """Shows the main options of the command `const`. The parser's own help has all of them, and is `--help-all`."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, value: Any, flag: str | None = None) -> None:
        command: Command = self.const
        short = argparse.ArgumentParser(parser.prog, **_command_texts(command))
        _add_options(short, command.options, {"Main options": _help_sections(command.options)["Main options"]})
        more = paragraph(f"`{parser.prog} --help-all` lists every option, such as --json and --config.")
        print(f"{short.format_help()}\n{more}")
        parser.exit()


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="pope-spark",
        usage="%(prog)s COMMAND [options]",
        description=overview(),
        epilog=paragraph(
            "`pope-spark COMMAND --help` shows a command's main options and an example. "
            "Exit status: 0 done, 2 bad input or usage, 3 a check failed, 1 anything else."
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
        add_help=False,
    )
    general = parser.add_argument_group("General")
    general.add_argument("-h", "--help", "--help-all", action="help", help="show this help")
    general.add_argument("--version", action="version", version=f"pope-spark {__version__}", help="show the version")
    general.add_argument("--self-test", action="store_true", help="check the sampling rules; starts no engine")
    _add_general_flags(general)
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", prog="pope-spark", help=argparse.SUPPRESS)
    for name, command in COMMANDS.items():
        # No abbreviations: a later release could not add a flag without breaking one.
        subparser = subparsers.add_parser(name, allow_abbrev=False, **_command_texts(command))
        _add_options(subparser, command.options, _help_sections(command.options))
        general = subparser.add_argument_group("General")
        general.add_argument("-h", "--help", action=_ShortHelp, nargs=0, const=command, help="show the main options")
        general.add_argument("--help-all", action="help", help="show every option")
        _add_general_flags(general)
    return parser


def _command_texts(command: Command) -> dict[str, Any]:
    """Return the arguments of a command's parser that its short and its whole help share."""
    options = command.options
    required = [_usage(options, each) for each in options.declared() if each.is_required]
    return {
        "usage": " ".join(["%(prog)s", *required, "[options]"]),
        "description": paragraph(str(options.__doc__)),
        "epilog": example_section(command),
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "add_help": False,
    }


def _add_options(parser: argparse.ArgumentParser, options: type[Options], sections: dict[str, list[Option]]) -> None:
    for title, members in sections.items():
        group = parser.add_argument_group(title)
        for option in members:
            _add_option(group, option, _is_positional_argument(options, option))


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
