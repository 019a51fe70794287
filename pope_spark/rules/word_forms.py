"""Word forms: names that are equal but for singular or plural, spaces or punctuation.

They stay separate objects, since "bowl" and "bowls" can be two classes. But each is unknown where another is present.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping

#: Names are taken for free text from this fraction of the labels in a rarer form, in at least so many groups of forms.
#: Captions' words and Visual Genome have over 10%, and lists of classes under 1%.
_FREE_TEXT_FRACTION, _FREE_TEXT_GROUPS = 0.03, 8
#: The endings of a plural, each with what its singular may end in.
_ENDINGS = {"s": "", "ies": "y", "ves": "f", "ives": "ife"} | {f"{end}es": end for end in ("s", "x", "z", "h", "o")}
_ENDINGS |= {"people": "person", "men": "man", "children": "child", "feet": "foot", "teeth": "tooth", "geese": "goose"}
_ENDINGS |= {"mice": "mouse", "lice": "louse", "oxen": "ox", "dice": "die", "cacti": "cactus", "fungi": "fungus"}
_ALL_ENDINGS = tuple(_ENDINGS)
#: Punctuation inside a number counts: "1.5" is not "15". It is replaced by a symbol, since those are kept.
_INSIDE_A_NUMBER = re.compile(r"(?<=\d)[\W_](?=\d)")
_VARIATION_SELECTORS = (0xFE0E, 0xFE0F)


class _Separators(dict[int, int]):
    """A table for `str.translate` that turns punctuation and invisible characters into spaces. It fills when used."""

    def __missing__(self, code: int) -> int:
        is_separator = unicodedata.category(chr(code))[0] in "PZC" or code in _VARIATION_SELECTORS
        self[code] = ord(" ") if is_separator else code
        return self[code]


_SEPARATORS = _Separators()


def words_of(key: str) -> list[str]:
    """Return the words of a name key. Accents count, since they tell words apart."""
    if key.isascii() and key.isalnum():
        return [key]
    return _INSIDE_A_NUMBER.sub("~", unicodedata.normalize("NFKC", key)).translate(_SEPARATORS).split() or [key]


def singulars(word: str) -> list[str]:
    """Return what a word may be the plural of.

    >>> singulars("boxes"), singulars("glass")
    (['boxe', 'box'], [])
    """
    if not word.endswith(_ALL_ENDINGS) or word.endswith("ss") or len(word) < 3:
        return []
    return [word.removesuffix(plural) + singular for plural, singular in _ENDINGS.items() if word.endswith(plural)]


def form_groups(keys: Iterable[str]) -> list[list[str]]:
    """Return the groups of name keys that are forms of one another. A key can be in several.

    >>> form_groups(["dog", "hot-dog", "dogs.", "cat", "hotdog", "size 1.5", "size 15", "people", "person"])
    [['dog', 'dogs.'], ['hot-dog', 'hotdog'], ['people', 'person']]
    """
    groups = defaultdict(list)
    for key in set(keys):
        words = words_of(key)
        spellings = {"".join(words)}
        for place, word in enumerate(words):
            spellings.update("".join([*words[:place], each, *words[place + 1 :]]) for each in singulars(word))
        for spelling in spellings:
            groups[spelling].append(key)
    return sorted(map(list, {tuple(sorted(group)) for group in groups.values() if len(group) > 1}))


def free_text_examples(counts: Mapping[str, int], forms: Mapping[str, set[str]]) -> list[tuple[str, str]]:
    """Return some names, each with its commoner form, if the names are plainly free text. Otherwise return none.

    `counts` has the labels of each name key, and `forms` each key's other forms.
    """
    rarer = []
    for key in filter(counts.get, forms):
        commonest = max([key, *forms[key]], key=lambda each: (counts.get(each, 0), each))
        if commonest != key:
            rarer.append((key, commonest))
    is_common = sum(counts[key] for key, _ in rarer) >= _FREE_TEXT_FRACTION * sum(counts.values())
    if not is_common or len({commonest for _, commonest in rarer}) < _FREE_TEXT_GROUPS:
        return []
    return sorted(rarer, key=lambda each: (-counts[each[0]], each))[:3]
