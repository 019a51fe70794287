"""Parse statements about a count or a position, such as "There are three dogs" and "The lamp is left of the sofa".

These claims are read from the question's text, so this also works on files that have no `claim` column. Any other
claim is a fact's predicate (see `fact_statements`).
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from pope_spark.rules.corrections import is_known_claim
from pope_spark.scoring.parsers.fact_statements import FactClaim, fact_verdicts
from pope_spark.scoring.parsers.statements import AFTER_NAME, HEDGE, NEGATION, mentions
from pope_spark.scoring.parsers.verdict import NO, UNPARSED, YES

_NUMBER_WORDS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty"
)
_NUMBERS = {word: number for number, word in enumerate(_NUMBER_WORDS.split())} | {"no": 0, "a single": 1}
_NUMBER = rf"(?:\d{{1,6}}|a single|{_NUMBER_WORDS.replace(' ', '|')})"
_IMAGE = r"(?:the|this) (?:image|picture|photo|photograph|scene|frame)"
_IN_IMAGE = rf"(?: (?:in|within|of) {_IMAGE})?"
_EXACTLY = r"(?:exactly|only|just|precisely|a total of)"

_SIDE = "left|right|top|bottom|upper|lower"
_RELATION = (
    r"(?:(?:(?:to|on|at) the |(?:further|farther) (?:to the )?)?(?:left|right)(?:[ -]hand)?(?: side)? (?:of|than)"
    rf"|(?:closer|nearer) to the (?:{_SIDE})(?: edge| side)?{_IN_IMAGE} than"
    rf"|(?:higher|lower)(?: up| down)?{_IN_IMAGE} than|above|below|beneath|under(?:neath)?)"
)
#: Each direction's axis and sign, and the words of a relation that point that way.
_DIRECTIONS = {
    ("x", -1): "left",
    ("x", 1): "right",
    ("y", -1): "top|upper|higher|above",
    ("y", 1): "bottom|lower|below|beneath|under",
}

_COUNT_QUESTION = re.compile(
    rf"\b(?:(?P<exact>{_EXACTLY})|there|see|show|contain|have) (?P<number>{_NUMBER}) (?!or\b)"
    r"(?P<name>[^?]+?)(?: (?:visible |present )?in (?:the|this) \w+)?\?"
)
_POSITION_QUESTION = re.compile(
    rf"\b(?:is|are) (?:the|there an?) (?P<name>[^?]+?) (?P<relation>{_RELATION}) (?:the|an?) "
    rf"(?P<anchor>[^?]+?)(?: is| are)?{_IN_IMAGE}\?"
)
#: Questions about an attribute or an action, as other benchmarks ask them.
_OTHER_QUESTION = re.compile(r"\W*(?:is|are|does|do) the (?!image|picture|photo|scene)(?!.*\b(?:present|visible)\b)")

_OPENING = rf"(?:(?:in {_IMAGE}|so|therefore|instead|in fact|actually|and|but),? )*"
_ADVERB = r"(?:(?:indeed|actually|clearly|slightly|directly|just|far|much) )?"
_POSITION_STATEMENT = re.compile(
    rf"{_OPENING}(?P<name>.{{1,80}}?)(?:'s| is| are| sits| stands| lies| appears)(?P<not> not|n't)? {_ADVERB}"
    rf"(?:(?:located|positioned|situated|placed|sitting|standing|lying|parked|to be) )?{_ADVERB}"
    rf"(?P<relation>{_RELATION}) (?P<anchor>.{{1,80}}?)(?: is| are)?{_IN_IMAGE}"
)
_COUNT_STATEMENT = re.compile(
    rf"{_OPENING}(?:(?:there(?:'s| is| are)|i(?: can)?(?: only)? (?:see|count)|{_IMAGE} (?:shows"
    r"|contains|has|features))"
    rf"(?P<not> not|n't)? )?{_ADVERB}(?:{_EXACTLY} )?(?P<number>{_NUMBER}|no) (?P<rest>.+)"
)
_CLAUSE_BREAK = re.compile(r"[;:—]|,(?= (?:not|and|but|so|it)\b)| (?=but )")
#: The tail of "There are three dogs, not two", which only repeats the statement.
_CONTRAST = re.compile(
    rf"not (?:(?:exactly )?{_NUMBER}\b|(?:to |on )?(?:the )?(?:left|right)\b|above\b|below\b|closer\b)"
)
_MORE_INSTANCES = re.compile(
    rf"\b(?:{_NUMBER}|another|others?|more|second|third|fourth|additional|several|also|plus|each|least|most|or)\b"
)
_RETRACTION = re.compile(r"\b(?:wait|wrong|incorrect|opposite|reversed?|other way|perspective|point of view|first)\b")


@dataclass(frozen=True)
class CountClaim:
    name: str
    count: int
    #: False for "Are there two dogs?", which three dogs may or may not satisfy.
    is_exact: bool


@dataclass(frozen=True)
class PositionClaim:
    name: str
    anchor: str
    direction: tuple[str, int]


@dataclass(frozen=True)
class OtherClaim:
    """A question that is not about existence, and that only an explicit yes or no answers."""


Claim = CountClaim | PositionClaim | FactClaim | OtherClaim


@lru_cache(maxsize=1 << 16)
def claim_of(
    question: str | None, name: str | None, claim: str | None = None, anchor: str | None = None
) -> Claim | None:
    """Return what a question claims, or None if it asks only whether an object is present.

    `name`, `claim` and `anchor` are its columns `object`, `claim` and `anchor`, where it has them.
    """
    if name and claim and not is_known_claim(claim):
        return FactClaim(name, claim, anchor)
    text = " ".join((question or "").casefold().split())
    if found := _POSITION_QUESTION.search(text):
        return PositionClaim(found["name"], found["anchor"], _direction(found["relation"]))
    if (found := _COUNT_QUESTION.search(text)) and (found["exact"] or _number(found["number"]) > 1):
        return CountClaim(found["name"], _number(found["number"]), is_exact=bool(found["exact"]))
    return OtherClaim() if claim or (name is None and _OTHER_QUESTION.match(text)) else None


def parse_claim_statements(sentences: list[str], claim: Claim) -> int:
    """Return the verdict on which all statements about the claim agree. Any hedge makes the answer UNPARSED."""
    text = " ".join(sentences)
    if isinstance(claim, OtherClaim) or HEDGE.search(text) or _RETRACTION.search(text):
        return UNPARSED
    clauses = [part.strip(" .!") for sentence in sentences for part in _CLAUSE_BREAK.split(sentence)]
    statements = [clause for clause in clauses if not _CONTRAST.match(clause)]
    if isinstance(claim, FactClaim):
        verdicts = set(fact_verdicts(clauses, claim))
    elif isinstance(claim, CountClaim):
        verdicts = {_count_verdict(clause, claim) for clause in statements}
    else:
        verdicts = {_position_verdict(clause, claim) for clause in statements}
    decided = [verdict for verdict in verdicts if verdict is not None]
    return decided[0] if len(decided) == 1 else UNPARSED


def _count_verdict(clause: str, claim: CountClaim) -> int | None:
    """Return a clause's verdict, or None if it has no bearing on the count."""
    found = _COUNT_STATEMENT.fullmatch(clause)
    rest = found["rest"] if found else ""
    ends = [end for start, end in _noun_mentions(rest, claim.name) if start == 0]
    if not found or not ends:
        return UNPARSED if _may_change_count(clause, claim.name) else None
    tail = rest[max(ends) :]
    if not AFTER_NAME.match(tail) or _may_change_count(tail, claim.name):
        return UNPARSED
    count = _number(found["number"])
    if found["not"]:
        return NO if count == claim.count else None
    if count == claim.count:
        return YES
    # "One dog is asleep" counts only some of the dogs.
    is_total = re.fullmatch(rf"(?: (?:is|are))?(?: (?:visible|present|shown))?{_IN_IMAGE}(?: in total)?", tail)
    if count > claim.count:
        return NO if claim.is_exact else UNPARSED
    return NO if is_total or re.search(rf"\b{_EXACTLY}\b", clause) else UNPARSED


def _may_change_count(text: str, name: str) -> bool:
    adds_one = any(
        re.search(r"\b(?:an?|and|of|some|many) (?!the\b)(?:\w+ ){0,2}$", text[:start])
        for start, _ in _noun_mentions(text, name)
    )
    return adds_one or bool(_MORE_INSTANCES.search(text) or NEGATION.search(text))


def _position_verdict(clause: str, claim: PositionClaim) -> int | None:
    """Return a clause's verdict, or None if it has no bearing on the position."""
    found = _POSITION_STATEMENT.fullmatch(clause)
    if not found:
        return UNPARSED if NEGATION.search(clause) else None
    axis, sign = _direction(found["relation"])
    is_pronoun = found["name"] in ("it", "they")
    if (is_pronoun or _is_named(found["name"], claim.name)) and _is_named(found["anchor"], claim.anchor):
        agrees = sign == claim.direction[1]
    elif _is_named(found["name"], claim.anchor) and _is_named(found["anchor"], claim.name):
        agrees = sign != claim.direction[1]
    else:
        return None
    if axis != claim.direction[0]:
        return None
    if found["not"]:
        return NO if agrees else None  # what is not on the right need not be on the left
    return YES if agrees else NO


def _is_named(phrase: str, name: str) -> bool:
    noun = re.sub(r"^(?:the|an?) ", "", phrase)
    return (0, len(noun)) in _noun_mentions(noun, name)


def _noun_mentions(text: str, name: str) -> list[tuple[int, int]]:
    """Return the mentions of a name that the question may have given in the plural."""
    singulars = {
        re.sub(ending, singular, name)
        for ending, singular in (("es$", ""), ("ies$", "y"), ("ves$", "fe"), ("people$", "person"), ("mice$", "mouse"))
    }
    return [span for spelling in {name, *singulars} for span in mentions(text, spelling)]


def _direction(relation: str) -> tuple[str, int]:
    return next(direction for direction, words in _DIRECTIONS.items() if re.search(words, relation))


def _number(text: str) -> int:
    return _NUMBERS[text] if text in _NUMBERS else int(text)
