"""Find the phrases that name a vocabulary's objects in a caption."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import resources
from typing import NamedTuple

from pope_spark.errors import InputError
from pope_spark.rules.english import plural_of
from pope_spark.rules.names import clean_name, name_key

#: A word, with its inner hyphens, or one punctuation mark.
_TOKEN = re.compile(r"[^\W_]+(?:-[^\W_]+)*|[^\w\s]")
#: A line break ends a phrase as a full stop does, so that the items of a list do not run together.
_PLAIN_MARKS = str.maketrans("\n\u2019", ".'")
#: A spreadsheet saves a word list with semicolons or tabs in the place of its commas.
_SEPARATOR = re.compile(r"[,;\t]")
#: Plurals that `plural_of` does not give, since it returns only the usual one.
_OTHER_PLURALS = {"person": "persons", "mouse": "mouses", "bus": "busses", "broccoli": "broccolis"}


class Mention(NamedTuple):
    """A phrase in a caption, from token `first` up to token `stop`."""

    #: The name key of the object. It is None for a phrase that only hides its words, such as "train track".
    object: str | None
    first: int
    stop: int


def tokens_of(text: str) -> list[str]:
    return [token.casefold() for token in _TOKEN.findall(text.translate(_PLAIN_MARKS))]


def character_spans(text: str, mentions: Sequence[Mention]) -> list[tuple[int, int]]:
    """Return where each mention starts and ends in the text."""
    spans = [token.span() for token in _TOKEN.finditer(text.translate(_PLAIN_MARKS))] if mentions else []
    return [(spans[mention.first][0], spans[mention.stop - 1][1]) for mention in mentions]


class PhraseIndex:
    """Maps phrases, in the singular and the plural, to objects. A lookup costs the same for any vocabulary size."""

    def __init__(self, *sources: Mapping[str, str | None]) -> None:
        """Each source maps phrases to name keys. Earlier sources win, and listed phrases win over derived plurals."""
        self._objects: dict[tuple[str, ...], str | None] = {}
        for spellings_of in (_as_written, _plurals):
            for source in sources:
                for phrase, key in sorted(source.items()):
                    for spelling in spellings_of(phrase):
                        self._objects.setdefault(tuple(tokens_of(spelling)), key)
        self._longest: dict[str, int] = {}
        for words in filter(None, self._objects):
            self._longest[words[0]] = max(len(words), self._longest.get(words[0], 0))

    def find(self, tokens: Sequence[str]) -> list[Mention]:
        """Return the longest phrase at each place, from left to right, without overlaps."""
        mentions, taken = [], 0
        for first, token in enumerate(tokens):
            if first < taken or token not in self._longest:
                continue
            for stop in range(min(first + self._longest[token], len(tokens)), first, -1):
                if (words := tuple(tokens[first:stop])) in self._objects:
                    mentions.append(Mention(self._objects[words], first, stop))
                    taken = stop
                    break
        return mentions

    def entries(self) -> list[tuple[tuple[str, ...], str | None]]:
        return sorted(self._objects.items(), key=lambda entry: entry[0])


def parse_word_list(lines: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Read (place, line) pairs in CHAIR's format: a class, and then its other names, separated by commas.

    Return the class of each word.
    """
    classes: dict[str, tuple[str, str]] = {}
    conflicts = []
    for place, line in lines:
        words = [word for cell in _SEPARATOR.split(line) if (word := clean_name(cell.strip().strip('"')))]
        for word in words:
            name, first_place = classes.setdefault(name_key(word), (words[0], place))
            if name_key(name) != name_key(words[0]):
                conflicts.append(f"{place}: {word!r} means {words[0]!r}, but at {first_place} it means {name!r}.")
    if conflicts:
        raise InputError("\n".join([*conflicts, "Keep each word of --words on one line."]))
    return {word: name for word, (name, _) in classes.items()}


def coco_words() -> dict[str, str]:
    """Return our everyday words for COCO's classes."""
    text = resources.files(__package__).joinpath("coco_words.txt").read_text(encoding="utf-8")
    return parse_word_list(("coco_words.txt", line) for line in text.splitlines())


def _as_written(phrase: str) -> Iterator[str]:
    yield phrase


def _plurals(phrase: str) -> Iterator[str]:
    yield plural_of(phrase)
    if phrase in _OTHER_PLURALS:
        yield _OTHER_PLURALS[phrase]
