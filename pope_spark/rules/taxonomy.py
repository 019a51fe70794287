"""Synonyms and the hierarchy, resolved to name keys."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from pope_spark.errors import InputError
from pope_spark.rules.names import clean_name, name_key


class Taxonomy:
    def __init__(
        self,
        synonyms: Mapping[str, str],
        hierarchy: Iterable[tuple[str, str]],
        leftovers: Sequence[tuple[str, str]] = (),
    ) -> None:
        self._targets = _follow_chains(synonyms)
        #: The leftover classes whose wording covers a name. Unlike a parent, one that is present bars nothing.
        self.leftovers: dict[str, set[str]] = {}
        self.leftover_spellings = {self.spelling(leftover) for _, leftover in leftovers}
        for covered, leftover in leftovers:
            self.leftovers.setdefault(self.key(covered), set()).add(self.key(leftover))
        #: The hierarchy's spelling of each of its names, for those that no annotation spells.
        self.spellings: dict[str, str] = {}
        parents: dict[str, set[str]] = defaultdict(set)
        for child, parent in hierarchy:
            for name in map(self.spelling, (child, parent)):
                self.spellings[name_key(name)] = min(name, self.spellings.get(name_key(name), name))
            if self.key(child) != self.key(parent) or name_key(child) == name_key(parent):
                parents[self.key(child)].add(self.key(parent))  # else synonyms made the two one object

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

    def spelling(self, name: str | None) -> str:
        """The cleaned name, or the name that it is a synonym of."""
        return (self._targets and self._targets.get(name_key(name))) or clean_name(name)

    def key(self, name: str | None) -> str:
        return name_key(self.spelling(name))

    def above(self, keys: Iterable[str]) -> set[str]:
        return {ancestor for key in keys for ancestor in self.ancestors.get(key, ())}

    def covering(self, keys: Iterable[str]) -> set[str]:
        return {leftover for key in keys for leftover in self.leftovers.get(key, ())}

    def below(self, keys: Iterable[str]) -> set[str]:
        return {descendant for key in keys for descendant in self.descendants.get(key, ())}


def _follow_chains(synonyms: Mapping[str, str]) -> dict[str, str]:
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
