"""Tell several side files from one list of values, and report the contradictions between their rows."""

import os
from collections.abc import Sequence
from typing import Any

from pope_spark.errors import InputError
from pope_spark.files.location import Location, is_path
from pope_spark.files.rows.memory_rows import is_table
from pope_spark.files.rows.sources import without_table_suffix
from pope_spark.options.kinds import Paths
from pope_spark.progress import log


def source_name(given: Any, flag: str) -> str:
    """Return what a message calls an option's value: its path if it is one file, and otherwise the flag."""
    return str(given) if is_path(given) else flag


def table_sources(given: Any) -> list[Any]:
    """Return the files and in-memory tables of an option that takes rows. A row is never a string or a table."""
    if isinstance(given, list | tuple | set | frozenset) and any(is_path(item) or is_table(item) for item in given):
        return _in_order(given)
    return [given]


def list_sources(given: Any, flag: str, column: str) -> list[Any]:
    """Return the files and in-memory lists of an option that takes ids or names.

    A list from Python holds either values or files, and never both. So one item that is clearly a file makes a mistyped
    neighbour an error, and not an id. `column` is the header under which a caller can pass any text as a value.
    """
    if isinstance(given, Paths):
        return list(given)
    if not isinstance(given, list | tuple | set | frozenset):
        return [given]
    if not any(map(_is_source, given)):
        if given and all(map(_exists_without_suffix, given)):
            if column == "image":  # the images of a list that was not read would stay in
                raise InputError(
                    f"{flag}: is {_in_order(given)[0]!r} an id, or the file or folder of that name?\n"
                    f'Pass a pathlib.Path to read it, or {{"image": [...]}} for ids.'
                )
            log.warning(
                "%s: %r is read as a value, although a file or folder has that name. To read it, pass a pathlib.Path.",
                flag,
                _in_order(given)[0],
            )
        return [given]
    sources = _in_order(given)
    missing = [str(item) for item in sources if is_path(item) and not Location.parse(item).exists()]
    if missing:
        raise InputError(
            f"{flag} is a list of files, but there is no such file as {', '.join(map(repr, missing)):.500}.\n"
            f'Correct the path. To pass values that look like files, or beside files, use {{"{column}": [...]}}.'
        )
    return sources


def refuse_contradictions(contradictions: Sequence[str], advice: str = "") -> None:
    advice = f"{advice} " if advice else ""
    if len(contradictions) == 1:
        raise InputError(f"{contradictions[0]} {advice}Keep one.")
    if contradictions:
        heading = f"There are {len(contradictions):,} contradictions. {advice}Keep one row of each:"
        raise InputError("\n".join([heading, *contradictions]))


def _is_source(item: Any) -> bool:
    if not is_path(item):
        return is_table(item)
    # An image's id may be the path of its file, and an object's name may be that of a folder.
    return without_table_suffix(str(item)) != str(item) or (not isinstance(item, str) and _exists_without_suffix(item))


def _exists_without_suffix(item: Any) -> bool:
    return is_path(item) and not os.path.splitext(str(item))[1] and os.path.exists(str(item))


def _in_order(items: Any) -> list[Any]:
    return sorted(items, key=str) if isinstance(items, set | frozenset) else list(items)
