"""Recorded facts, such as that some person in an image is riding a horse, and the questions about them.

A fact is true or false only if a row says so. Nothing is inferred from the facts that are missing.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pope_spark.errors import InputError
from pope_spark.rules.english import is_plural
from pope_spark.rules.names import name_key

FACT_TEMPLATE = "Is there a {object} {predicate} a {anchor}?"
#: What the default template becomes without an anchor, where the predicate may be an adjective.
_ATTRIBUTE_TEMPLATE = "Is there a {object} that is {predicate}?"
_PLACEHOLDER = re.compile(r"(?P<space> ?)(?P<article>\b[Aa]n? (?=\{(?:object|anchor)))?\{(?P<part>\w*)\}")
_DETERMINER = re.compile(r"(?i)^(?:an?|any|some) (?=.)")


class Fact(NamedTuple):
    """An attribute has the anchor ""."""

    object: str
    anchor: str
    predicate: str


def fact_of(row: Mapping[str, Any], key_of: Callable[[str], str]) -> Fact:
    """Return the keys of a row's fact. `key_of` applies the synonyms, which are about objects alone."""
    return Fact(key_of(row["object"]), key_of(row.get("anchor") or ""), name_key(row["predicate"]))


def resolve_facts(
    rows: Iterable[tuple[Fact, str]], corrected: Mapping[Fact, str], barred: Collection[str]
) -> dict[Fact, bool]:
    """Return whether each fact of one image is true, given its rows' labels.

    A fact that is both true and false is left out. So is one about a `barred` name. `corrected` overrides the rows.
    """
    labels: dict[Fact, set[str]] = defaultdict(set)
    for fact, label in rows:
        if label != "unknown" and fact.object not in barred and fact.anchor not in barred:
            labels[fact].add(corrected.get(fact, label))
    return {fact: found == {"yes"} for fact, found in labels.items() if found in ({"yes"}, {"no"})}


def corrected_facts(
    claims: Iterable[tuple[str, str, str, str, str]], image_key: Callable[[str], str], key_of: Callable[[str], str]
) -> dict[str, dict[Fact, str]]:
    """Return, for each image key, the labels that `--corrections` gives to claims. Two labels make one unknown."""
    corrected: dict[str, dict[Fact, str]] = defaultdict(dict)
    for image, name, anchor, claim, label in claims:
        own, fact = corrected[image_key(image)], Fact(key_of(name), key_of(anchor), name_key(claim))
        own[fact] = label if own.get(fact, label) == label else "unknown"
    return dict(corrected)


def shown_predicates(spellings: Iterable[str]) -> dict[str, str]:
    """Return the spelling that the probes use for each predicate's key, in the order of the keys. Lower case wins."""
    return dict(sorted((name_key(spelling), spelling) for spelling in spellings))


def check_fact_template(template: str) -> None:
    parts = sorted(found["part"] for found in _PLACEHOLDER.finditer(template))
    if parts not in (["object", "predicate"], ["anchor", "object", "predicate"]):
        raise InputError(
            f"--fact-template {template!r} must hold {{object}} and {{predicate}} once, and for relations {{anchor}}.\n"
            f"For example: --fact-template '{FACT_TEMPLATE}'"
        )


class FactWording:
    """Writes the questions of `fact`. It is pickled and sent to the executors.

    `phrases` has each name with its determiner, which replaces the template's "a". `words` is `--claim-words`.

    >>> wording = FactWording(["any trees", "an owl"], FACT_TEMPLATE, {})
    >>> wording.question(1, 0, "sitting in"), wording.question(0, -1, "bare")
    ('Is there an owl sitting in any trees?', 'Are there any trees that are bare?')
    """

    def __init__(self, phrases: Sequence[str], template: str, words: Mapping[str, str]):
        self._phrases, self._template = phrases, template
        self._words = {name_key(english): replacement for english, replacement in words.items()}

    def question(self, subject: int, anchor: int, predicate: str) -> str:
        """Return the question for two indexes of `phrases`. An attribute passes the anchor -1."""
        template = _ATTRIBUTE_TEMPLATE if anchor < 0 and self._template == FACT_TEMPLATE else self._template
        if is_plural(self._phrases[subject]):
            template = re.sub(r"^Is(?= (?:there|the|an?) )", "Are", template).replace(" that is {", " that are {")
        phrases = {"object": self._phrases[subject], "anchor": self._phrases[anchor] if anchor >= 0 else ""}
        if anchor == subject:
            phrases["anchor"] = re.sub(r"^any ", "any other ", re.sub(r"^an? ", "another ", phrases["anchor"]))

        def filled(place: re.Match[str]) -> str:
            text = phrases.get(place["part"], predicate)
            bare = _DETERMINER.sub("", text) if place["part"] in phrases else text
            text = self._words.get(name_key(bare), text if place["article"] else bare)
            return place["space"] + text if text else ""

        return _PLACEHOLDER.sub(filled, template)
