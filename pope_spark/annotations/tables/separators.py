"""Detect table cells that hold several names, and split them under `--separator`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError

_SEPARATORS = {",": "commas", ";": "semicolons", "|": "bars", "+": "plus signs", " ": "spaces"}
#: In real vocabularies, at most a tenth of the names consist of other names, and a fifth of words that others have too.
_SHARE_OF_JOINED_NAMES, _SHARE_OF_REUSED_WORDS = 1 / 3, 0.6


def refuse_lists(place: str, names: Sequence[str]) -> None:
    """Raise InputError if the names look like unsplit lists. Call it for an input that has one name for each image."""
    for separator, plural in _SEPARATORS.items():
        if lists := _lists_among(names, separator):
            option_value = "space" if separator == " " else repr(separator)
            raise InputError(
                f"{place}: names such as {lists[0]!r:.200} look like lists with {plural} between. Taken as one name, "
                'their objects would get a false "no".\n'
                f"Give --separator {option_value} to split them, or --separator none to keep them whole."
            )


def _lists_among(names: Sequence[str], separator: str) -> list[str]:
    """Return the names that are lists, if many are. The sign of a list is that its parts also appear in other cells."""
    pattern = re.compile(_pattern(separator))
    parts = {name: tuple(filter(None, pattern.split(name))) for name in names}
    uses = Counter(part for each in parts.values() for part in set(each))
    several = [name for name, each in parts.items() if len(set(each)) > 1]
    if separator != " ":
        lists = [name for name in several if name.startswith(("[", "/")) or any(uses[part] > 1 for part in parts[name])]
        return lists if 3 * len(lists) >= len(parts) else []
    # Real names share words too, as "golf ball" and "tennis ball" do.
    whole = set(parts.values())
    joined = [name for name in several if name.startswith(("[", "/")) or _is_joined(parts[name], whole)]
    if len(joined) >= _SHARE_OF_JOINED_NAMES * len(parts):
        return joined
    reused = [name for name in several if all(uses[word] > 1 for word in parts[name])]
    return reused if len(reused) >= _SHARE_OF_REUSED_WORDS * len(parts) else []


def _is_joined(words: tuple[str, ...], names: set[tuple[str, ...]]) -> bool:
    """Return whether the words can be cut into two or more of the names."""
    ends = [0]
    for end in range(1, len(words) + 1):
        if any(words[start:end] in names and end - start < len(words) for start in ends):
            ends.append(end)
    return ends[-1] == len(words)


def split_names(lists: pa.Array, separator: str | None) -> pa.Array:
    """Split each name in a column of lists at `--separator`."""
    if separator in (None, "none") or lists.null_count == len(lists):
        return lists
    parts = pc.split_pattern_regex(
        lists.values.fill_null(""), _pattern(" " if separator == "space" else str(separator))
    )
    return pa.ListArray.from_arrays(np.asarray(parts.offsets)[np.asarray(lists.offsets)], parts.values)


def _pattern(character: str) -> str:
    """Return the regex to split at. It also removes the brackets and quotes of a list that was stored as text."""
    between = r"\s+" if character == " " else rf"\s*{re.escape(character)}\s*"
    return rf"""['"]?\]?{between}\[?['"]?|^\[['"]?|['"]?\]$"""
