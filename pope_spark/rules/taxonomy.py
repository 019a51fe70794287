"""Synonyms, word forms and the hierarchy, resolved to name keys."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from pope_spark.errors import InputError
from pope_spark.rules.names import clean_name, name_key
from pope_spark.rules.word_forms import form_groups
from pope_spark.rules.wordnet import WordNet


class Taxonomy:
    """How names relate to each other. Its methods take and return name keys, unless they say otherwise.

    `synonyms` maps an alias to its name, `hierarchy` holds (child, parent) links, and `leftovers` comes from
    `panoptic.leftover_links`. A cycle among the synonyms or in the hierarchy raises `InputError`.
    `forms` and `doubts` are empty until `link` is given the names.
    """

    def __init__(
        self,
        synonyms: Mapping[str, str],
        hierarchy: Iterable[tuple[str, str]],
        leftovers: Sequence[tuple[str, str]] = (),
    ) -> None:
        self._targets = _follow_chains(synonyms)
        #: The leftover classes whose wording covers a name. Unlike a parent, a present leftover does not bar it.
        self.leftovers: dict[str, set[str]] = {}
        #: The spellings of the names that `leftovers`, `forms` and `doubts` lead to.
        self.linked_spellings = {self.spelling(leftover) for _, leftover in leftovers}
        #: Each name's word forms.
        self.forms: dict[str, set[str]] = {}
        #: The names that are unknown wherever a name is present, besides its ancestors and descendants.
        self.doubts: dict[str, set[str]] = {}
        for covered, leftover in leftovers:
            self.leftovers.setdefault(self.key(covered), set()).add(self.key(leftover))
        #: The hierarchy's spelling of each of its names, for those that no annotation spells.
        self.spellings: dict[str, str] = {}
        parents: dict[str, set[str]] = defaultdict(set)
        for child, parent in hierarchy:
            for name in map(self.spelling, (child, parent)):
                self.spellings[name_key(name)] = min(name, self.spellings.get(name_key(name), name))
            # A link between two synonyms is dropped. A name that is its own parent stays, to be reported as a cycle.
            if self.key(child) != self.key(parent) or name_key(child) == name_key(parent):
                parents[self.key(child)].add(self.key(parent))

        self.ancestors: dict[str, set[str]] = {}
        self.descendants: dict[str, set[str]] = {}
        try:
            from_the_top = list(TopologicalSorter(parents).static_order())
        except CycleError as error:
            cycle = " > ".join(self.spellings[key] for key in error.args[1])
            raise InputError(f"--hierarchy has a cycle: {cycle}. Remove one of these links.") from error
        for key in from_the_top:
            self.ancestors[key] = parents[key].union(*(self.ancestors[parent] for parent in parents[key]))
            for ancestor in self.ancestors[key]:
                self.descendants.setdefault(ancestor, set()).add(key)

    def link(self, names: Iterable[str | None], wordnet: WordNet | None) -> None:
        """Find the `forms` and `doubts` among these raw names, the aliases, and the names of the hierarchy."""
        spelling_of = {name_key(name): name for name in (*self._targets, *self.spellings.values(), *names) if name}
        spelling_of |= {name_key(name): name for name in self._targets.values()}
        forms: dict[str, set[str]] = defaultdict(set)
        relatives: dict[str, set[str]] = defaultdict(set)
        for group in form_groups(spelling_of.keys() - {""}):
            for key in (keys := set(map(self.key, group))):
                forms[key] |= keys - {key}
        for raw, others in (wordnet.relatives(spelling_of.keys() - {""}) if wordnet else {}).items():
            relatives[self.key(raw)].update(map(self.key, others))
        self.forms = {key: others for key, others in forms.items() if others}
        if not (self.forms or relatives):
            return
        for key in {*self.forms, *relatives, *self.spellings}:
            alike = {key, *self.forms.get(key, ())}
            related = alike | self.above(alike) | self.below(alike) | _linked(relatives, alike)
            related |= _linked(self.forms, related)
            if doubts := related - {key} - self.above([key]) - self.below([key]):
                self.doubts[key] = doubts
        linked = set(self.doubts).union(self.forms, *self.doubts.values())
        self.linked_spellings |= {self.spelling(spelling_of[key]) for key in linked}

    def spelling(self, name: str | None) -> str:
        """Return the cleaned spelling of a raw name, or of the name that it is a synonym of."""
        if not self._targets:  # without synonyms, no key needs computing
            return clean_name(name)
        return self._targets.get(name_key(name)) or clean_name(name)

    def key(self, name: str | None) -> str:
        """Return the key of the object that a raw name means."""
        return name_key(self.spelling(name))

    def above(self, keys: Iterable[str]) -> set[str]:
        """Return all the ancestors of these objects."""
        return _linked(self.ancestors, keys)

    def below(self, keys: Iterable[str]) -> set[str]:
        """Return all the descendants of these objects."""
        return _linked(self.descendants, keys)

    def covering(self, keys: Iterable[str]) -> set[str]:
        """Return the leftover classes that cover any of these objects."""
        return _linked(self.leftovers, keys)

    def forms_of(self, keys: Iterable[str]) -> set[str]:
        return _linked(self.forms, keys)

    def doubted_by(self, keys: Iterable[str]) -> set[str]:
        return _linked(self.doubts, keys)


def _linked(links: Mapping[str, set[str]], keys: Iterable[str]) -> set[str]:
    return {other for key in keys for other in links.get(key, ())}


def _follow_chains(synonyms: Mapping[str, str]) -> dict[str, str]:
    """Map each alias's key to its final name: with a -> b and b -> c, both a and b map to c."""
    steps = {name_key(alias): clean_name(name) for alias, name in synonyms.items()}
    targets = {}
    for alias, name in steps.items():
        seen = [alias]
        while name_key(name) != seen[-1] and name_key(name) in steps:
            if name_key(name) in seen:
                raise InputError(f"--synonyms has a cycle: {' > '.join([*seen, name])}. Map each to one final name.")
            seen.append(name_key(name))
            name = steps[name_key(name)]
        targets[alias] = name
    return targets
