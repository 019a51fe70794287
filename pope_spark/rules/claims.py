"""The claims that `count` and `position` probes make, such as "exactly 2" or "left of", and their questions.

A claim is identified by a small integer, its *value*, which is its key in `COUNT_CLAIMS` or `POSITION_CLAIMS`.
"""

import re
from collections.abc import Mapping, Sequence

from pope_spark.errors import InputError
from pope_spark.registry import COUNT, POSITION
from pope_spark.rules.dataset_spellings import is_stuff, spoken_name
from pope_spark.rules.english import is_plural, plural_of, with_determiner
from pope_spark.rules.names import name_key

COUNT_TEMPLATE = "Are there exactly {count} {object} in the image?"
POSITION_TEMPLATE = "Is the {object} {relation} the {anchor} in the image?"
_NUMBERS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
COUNT_CLAIMS, POSITION_CLAIMS = COUNT.claims or {}, POSITION.claims or {}
MAX_COUNT = max(COUNT_CLAIMS)

#: Boxes prove which object is higher in the frame, but "above" is heard as higher in the world: a truck that is parked
#: behind a dog is not above it. So the vertical claims name the frame's edges.
_EDGE_WORDS = {"above": "closer to the top edge than", "below": "closer to the bottom edge than"}
_RELATIONS = {1: "to the left of", 2: "to the right of", 4: _EDGE_WORDS["above"], 5: _EDGE_WORDS["below"]}

_PLACEHOLDER = re.compile(r"\{(\w*)\}")
_DETERMINER = re.compile(r"(?i)^(?:an?|any|some) (?=.)")


def check_placeholders(template: str, default: str, flag: str) -> None:
    """Raise `InputError`, naming `flag`, unless `template` has exactly the placeholders of `default`."""
    wanted = _PLACEHOLDER.findall(default)
    if sorted(_PLACEHOLDER.findall(template)) != sorted(wanted):
        listed = ", ".join(f"{{{name}}}" for name in wanted)
        raise InputError(f"{flag} {template!r} must hold each of {listed} once.\nFor example: {flag} '{default}'")


def countable(names: Sequence[str], phrases: Mapping[str, str]) -> list[bool]:
    """Return for each name whether "how many?" makes sense for it.

    Regions such as the sky, mass nouns and plurals are not countable. An entry of `--phrases` overrides that: its name
    is countable unless the phrase starts with "any" or "some".
    """
    given = {name_key(name): phrase for name, phrase in phrases.items()}

    def is_countable(name: str) -> bool:
        phrase = given.get(name_key(name))
        if not phrase:
            if is_stuff(name):
                return False
            phrase = with_determiner(spoken_name(name))
        return not phrase.lower().startswith(("any ", "some "))

    return list(map(is_countable, names))


def vertical_wording(words: Mapping[str, str]) -> dict[str, str]:
    """Return the text that stands for "above" and for "below" in a question, under `--claim-words`."""
    given = {name_key(english): replacement for english, replacement in words.items()}
    return {claim: given.get(claim, given.get(default, default)) for claim, default in _EDGE_WORDS.items()}


class ClaimWording:
    """Writes the questions of `count` or `position`. It is pickled and sent to the executors.

    `phrases` has each object's name with its determiner, in the order of the ids. `words` is `--claim-words`: it maps
    the English that would fill a placeholder, such as "two" or "to the left of", to the user's own text. The claims
    "above" and "below" are keys too, and stand for their wording.
    """

    def __init__(self, phrases: Sequence[str], template: str, words: Mapping[str, str]):
        self._phrases = phrases
        self._template = template
        self._words = {name_key(english): replacement for english, replacement in words.items()}
        self._words |= {_EDGE_WORDS[claim]: wording for claim, wording in vertical_wording(words).items()}

    def question(self, subject: int, anchor: int, value: int) -> str:
        """Return the question for two object ids and a claim's value. A count has no anchor, and passes -1."""
        noun = _DETERMINER.sub("", self._phrases[subject])
        if anchor < 0:
            count = _NUMBERS[value - 1] if value <= len(_NUMBERS) else str(value)
            return self._filled(value > 1, count=count, object=plural_of(noun) if value > 1 else noun)
        other = _DETERMINER.sub("", self._phrases[anchor])
        return self._filled(is_plural(self._phrases[subject]), object=noun, relation=_RELATIONS[value], anchor=other)

    def _filled(self, takes_plural: bool, **parts: str) -> str:
        template_with_verb = re.sub(r"^(?:Is|Are)(?= (?:there|the) )", "Are" if takes_plural else "Is", self._template)
        return _PLACEHOLDER.sub(
            lambda place: self._words.get(name_key(parts[place[1]]), parts[place[1]]), template_with_verb
        )
