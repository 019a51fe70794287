"""Warns of names that are separate objects, but differ only in punctuation, spaces or the form of their letters."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from pope_spark.progress import log

_GROUPS_SHOWN = 5
_NAMES_SHOWN = 4
#: Punctuation inside a number counts: "1.5" is not "15". It is replaced by a symbol, since those are kept.
_INSIDE_A_NUMBER = re.compile(r"(?<=\d)[\W_](?=\d)")
_VARIATION_SELECTORS = (0xFE0E, 0xFE0F)


class _SignificantCharacters(dict[int, int | None]):
    """A table for `str.translate` that drops punctuation, spaces and invisible characters. It fills as it is used."""

    def __missing__(self, code: int) -> int | None:
        is_dropped = unicodedata.category(chr(code))[0] in "PZC" or code in _VARIATION_SELECTORS
        self[code] = None if is_dropped else code
        return self[code]


def look_alikes(names: Iterable[str]) -> list[list[str]]:
    """Return the groups of names that look alike, sorted. Accents count, since they tell words apart.

    >>> look_alikes(["dog", "hot-dog", "dog.", "cat", "Hotdog", "size 1.5", "size 15"])
    [['Hotdog', 'hot-dog'], ['dog', 'dog.']]
    """
    groups, significant = defaultdict(list), _SignificantCharacters()
    for name in names:
        folded = unicodedata.normalize("NFKC", name).casefold()
        groups[_INSIDE_A_NUMBER.sub("~", folded).translate(significant) or name].append(name)
    return sorted(sorted(group) for group in groups.values() if len(group) > 1)


def warn_of_look_alikes(input_name: str, names: Iterable[str]) -> None:
    """Warn if any of the input's objects look alike. `names` has one for each object, after `--synonyms`."""
    if groups := look_alikes(names):
        log.warning(
            "%s: %d group(s) of names differ only in punctuation, spaces or the form of their letters: %s. "
            'Each name is a separate object, and may get a false "no" where another is present. '
            "To merge them, list them in --synonyms.",
            input_name,
            len(groups),
            "; ".join(" and ".join(map(repr, group[:_NAMES_SHOWN])) for group in groups[:_GROUPS_SHOWN]),
        )
