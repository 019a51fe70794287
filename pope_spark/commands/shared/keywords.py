"""Rewrite the flags in a message as keywords, for callers in Python."""

import os
import re
from collections.abc import Iterable
from functools import cache

from pope_spark.commands import COMMANDS
from pope_spark.options.declaration import Option

#: A whole command line, or a user's text in quotes, stays as it is.
_FLAG = r"""`pope-spark [^`]*`|(?<!\w)'[^'\n]*'(?!\w)|(?<![^\s(])--([a-z][a-z-]*)(?![\w/-]|\.\w)( [a-z][a-z-]*)?"""
#: What may follow a folder's path: the rest of the path of a file in it.
_FILE_INSIDE = r"(?:/(?:(?![.:,] ).)*?\.\w+)?"


def paths_in(values: Iterable[object]) -> list[str]:
    """Return the paths among a caller's arguments, each as it was given and as messages show it."""
    items = (item for value in values for item in (value if isinstance(value, list | tuple) else [value]))
    paths = [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]
    return [spelling for path in paths for spelling in (os.path.abspath(os.path.expanduser(path)), path)]


def in_keywords(message: str, paths: Iterable[str] = ()) -> str:
    """Return the message with each flag replaced by its keyword. The user's `paths` stay as they are.

    >>> in_keywords("Lower --pairs-per-image, or use --on-exhausted skip.")
    'Lower `pairs_per_image`, or use `on_exhausted="skip"`.'
    """

    def keyword(found: re.Match[str]) -> str:
        option, after = _options().get(found[1]), found[2] or ""
        if option is None:
            return found[0]
        if after[1:] in (option.kind.choices or ()):
            return f'`{option.name}="{after[1:]}"`'
        return f"`{option.name}`{after}"

    kept = [re.escape(path) + _FILE_INSIDE for path in sorted(paths, key=len, reverse=True) if path in message]
    return re.sub("|".join([*kept, _FLAG]), keyword, message)


@cache
def _options() -> dict[str, Option]:
    return {option.key: option for command in COMMANDS.values() for option in command.options.declared()}
