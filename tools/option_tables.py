"""Rewrite the manual's tables of options from their declarations. Run it with `make generate`.

A table follows a line `<!-- options: NAME -->`, where NAME is a command or the title of an option group. A command's
table holds its own options, and is followed by links to the groups that it also takes.
"""

import re
from pathlib import Path

from pope_spark.commands import COMMANDS
from pope_spark.options.declaration import Option

PAGE = Path(__file__).parent.parent / "docs" / "reference" / "commands.md"
_OWN_GROUP = "Options"
_GROUPS_INTRO = "It also takes these groups of options:"
_TABLE = re.compile(rf"^<!-- options: (.+) -->\n(?:\|.*\n)*(?:\n{_GROUPS_INTRO}.*\n)?", re.MULTILINE)


def options_of(name: str) -> list[Option]:
    """Return a command's own options with the main ones first, or every option of the group with this title."""
    if name in COMMANDS:
        command = COMMANDS[name].options
        rank = {main: position for position, main in enumerate(command.main_options)}
        return sorted(command.groups()[_OWN_GROUP], key=lambda option: rank.get(option.name, len(rank)))
    members = (option for command in COMMANDS.values() for option in command.options.groups().get(name, ()))
    return list({option.name: option for option in members if option.has_flag}.values())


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
    lines = [f"<!-- options: {name} -->\n| Option | Default | Meaning |\n| --- | --- | --- |\n"]
    lines += [_row(option, takes_positionals and option.is_positional) for option in options_of(name)]
    if command is not None:
        links = [_group_link(title, options) for title, options in command.groups().items() if title != _OWN_GROUP]
        if links:
            lines.append(f"\n{_GROUPS_INTRO} {', '.join(links)}.\n")
    return "".join(lines)


def updated(text: str) -> str:
    """Return a page's text with every table of options regenerated."""
    return _TABLE.sub(_table, text)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
