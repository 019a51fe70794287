"""Rewrite the manual's tables of options from their declarations. Run it with `make generate`.

A table follows a line `<!-- options: NAME -->`, where NAME is a command, the title of an option group, or `Shared`.
Each option has one row. A command's table holds the options that only it has, and a line after it names the rest.
"""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

from pope_spark.commands import COMMANDS
from pope_spark.options.declaration import Option

PAGE = Path(__file__).parent.parent / "docs" / "reference" / "commands.md"
_OWN_GROUP = "Options"
_SHARED = "Shared"
_GROUPS_INTRO = "It also takes"
_TABLE = re.compile(rf"^<!-- options: (.+) -->\n(?:\|.*\n)*(?:\n{_GROUPS_INTRO}.*\n)?", re.MULTILINE)


def options_of(name: str) -> list[Option]:
    """Return the rows of the table with this name."""
    if name in COMMANDS:
        return [option for option in _ungrouped(name) if not _is_shared(option)]
    if name == _SHARED:
        shared = {(each.key, each.help): each for name in COMMANDS for each in _ungrouped(name) if _is_shared(each)}
        return [replace(shared[key], is_required=False) for key in sorted(shared)]
    members = (option for command in COMMANDS.values() for option in command.options.groups().get(name, ()))
    return list({option.name: option for option in members if option.has_flag}.values())


@cache
def _ungrouped(command: str) -> list[Option]:
    """Return a command's options that are in no titled group, with the main ones first."""
    options = COMMANDS[command].options
    rank = {main: position for position, main in enumerate(options.main_options)}
    return sorted(options.groups()[_OWN_GROUP], key=lambda option: rank.get(option.name, len(rank)))


def _is_shared(option: Option) -> bool:
    return (
        sum((each.name, each.help) == (option.name, option.help) for name in COMMANDS for each in _ungrouped(name)) > 1
    )


def _row(option: Option, is_positional: bool) -> str:
    meaning = option.help
    if option.kind.choices:
        spelling = f"--{option.key}"
        meaning += "; one of " + ", ".join(f"`{choice}`" for choice in option.kind.choices)
    elif is_positional:
        spelling = option.kind.metavar
    else:
        spelling = f"--{option.key} {option.kind.metavar}".strip()

    default = ""
    if option.is_required:
        default = "required"
    elif option.shown_default:
        default = f"`{option.shown_default}`"
    return f"| `{spelling}` | {default} | {meaning} |\n"


def _group_link(title: str, options: list[Option]) -> str:
    """Link to a group, and say which of its flags apply if the command takes only some."""
    link = f"[{title}](#{title.lower().replace(' ', '-')})"
    taken = [f"`--{option.key}`" for option in options if option.has_flag]
    missing = [flag for option in options_of(title) if (flag := f"`--{option.key}`") not in taken]
    if not missing:
        return link
    if len(taken) < len(missing):
        return f"{link} (only {', '.join(taken)})"
    return f"{link} (except {', '.join(missing)})"


def _table(marker: re.Match[str]) -> str:
    name = marker[1]
    command = COMMANDS[name].options if name in COMMANDS else None
    takes_positionals = command is not None and command.positional_arguments
    lines = [f"<!-- options: {name} -->\n"]
    if rows := [_row(option, takes_positionals and option.is_positional) for option in options_of(name)]:
        lines += ["| Option | Default | Meaning |\n| --- | --- | --- |\n", *rows]
    if command is not None:
        shared = [f"`--{each.key}`" + " (required)" * each.is_required for each in _ungrouped(name) if _is_shared(each)]
        links = [_group_link(title, options) for title, options in command.groups().items() if title != _OWN_GROUP]
        parts = [f"the [shared options](#shared-options) {', '.join(shared)}"] if shared else []
        parts += [f"the groups {', '.join(links)}"] if links else []
        if parts:
            lines.append(f"\n{_GROUPS_INTRO} {'; and '.join(parts)}.\n")
    return "".join(lines)


def updated(text: str) -> str:
    """Return a page's text with every table of options regenerated."""
    return _TABLE.sub(_table, text)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
