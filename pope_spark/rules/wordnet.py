"""WordNet as a hierarchy for free names: which of them may mean the same thing, or a kind of one another."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from pope_spark.rules.word_forms import singulars, words_of

#: WordNet's files of things that can be seen: animals, artifacts, body parts, food, natural objects, people, plants
#: and substances, and its most general nouns.
_CONCRETE_FILES = frozenset({3, 5, 6, 8, 13, 17, 18, 20, 27})


@dataclass(frozen=True)
class WordNet:
    """The nouns of WordNet. A *sense* is the number of a synset."""

    #: A hash of the files, which is all that a run stores.
    digest: str
    #: Each noun's senses, the commonest first. Words are joined by "_".
    senses: Mapping[str, Sequence[int]] = field(repr=False)
    parents: Mapping[int, Sequence[int]] = field(repr=False)
    #: The number of each sense's lexicographer file, which says what kind of thing it is.
    files: Mapping[int, int] = field(repr=False)

    def relatives(self, keys: Iterable[str]) -> dict[str, set[str]]:
        """Return, for each name key, the others that are its synonyms, ancestors or descendants."""
        meanings = {key: self._meanings(words_of(key)) for key in keys}
        named = defaultdict(set)
        for key, senses in meanings.items():
            for sense in senses:
                named[sense].add(key)
        relatives = defaultdict(set)
        for key, senses in meanings.items():
            for other in {other for sense in self._with_ancestors(senses) for other in named.get(sense, ())} - {key}:
                relatives[key].add(other)
                relatives[other].add(key)
        return relatives

    def _meanings(self, words: list[str]) -> set[int]:
        """Return the first concrete sense of the name and of its last word, each as written and in the singular.

        Further senses would bar many true negatives, and few false ones.
        """
        meanings: set[int] = set()
        for front in {"".join(f"{word}_" for word in words[:-1]), ""}:
            for last in (words[-1], *singulars(words[-1])):
                senses = self.senses.get(front + last, ())
                concrete = [sense for sense in senses if self.files[sense] in _CONCRETE_FILES]
                meanings.update((concrete or senses)[:1])
        return meanings

    def _with_ancestors(self, senses: set[int]) -> set[int]:
        found, newest = set(senses), senses
        while newest := {parent for sense in newest for parent in self.parents[sense]} - found:
            found |= newest
        return found
