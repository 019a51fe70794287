"""Parse statements about an attribute or a relation, such as "The umbrella is green" and "He is not riding it".

The text is in lower case. In each clause, the fact's object, predicate and anchor are first replaced by the capitals O,
P and A, so that the same patterns serve every fact. Another predicate decides nothing: a red umbrella may be green too.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from pope_spark.rules.names import name_key
from pope_spark.scoring.parsers.statements import AFTER_NAME, DENIED_BEFORE, MODIFIERS, NEGATION, mentions
from pope_spark.scoring.parsers.verdict import NO, UNPARSED, YES

_IN_IMAGE = r"(?: in (?:the|this) (?:image|picture|photo|scene))?"
_DETERMINER = r"(?:(?:the|an?|any|this|that|some|one|two|three|several|his|her|their|its) )?"
_ADVERB = r"(?: (?:indeed|actually|clearly|currently|mostly|bright|dark|light))?"
_SUBJECT = r"\b(?P<subject>O|it|he|she|they|someone|nobody|no one)"
_VERB = r"(?:'s|'re| (?:is|are|does|do|can be seen|(?:appears?|seems?) to be))?"
#: "The O is not P", "an O that is P", "an O P", or only the tail of "It is red, not P".
_PREDICATION = re.compile(
    rf"(?:{_SUBJECT}{_IN_IMAGE}(?: who| that| which)?{_VERB}{_ADVERB}(?P<not> not|n't)?"
    rf"(?: (?:appear|seem) to be)?{_ADVERB} |^(?:(?:and|but) )?(?P<contrast>not) )P\b"
)
_ADJECTIVE = re.compile(r"\bP,? (?:(?:and )?(?!(?:an?|the|with|near|on|in)\b)[\w-]+ )?O\b")
_ANCHOR = re.compile(rf" (?:{_DETERMINER}{MODIFIERS}A|it|them|one)\b")
_ATTRIBUTE_END = re.compile(r"$|,| (?:and|in|with|on|at)\b")
#: What may stand before a subject that is affirmed. In "the dog beside the O", the subject is another.
_AFFIRMED_BEFORE = re.compile(
    r"(?:(?:in (?:the|this) \w+|so|therefore|in fact|actually|indeed|however|and|but),? )*"
    r"(?:(?:there(?:'s| is| are)|i(?: can)? see|it is|(?:the|this) \w+ (?:shows|contains|features)) )?"
    rf"{_DETERMINER}{MODIFIERS}"
)
_NONE_OF = re.compile(r"\b(?:none|neither) of the $")
_ABSENT = re.compile(rf"\b[OA](?: (?:is |are )?(?:visible|present))?{_IN_IMAGE}$")


@dataclass(frozen=True)
class FactClaim:
    name: str
    predicate: str
    #: The other object of a relation, or None for an attribute.
    anchor: str | None


def fact_verdicts(clauses: Sequence[str], claim: FactClaim) -> Iterator[int | None]:
    """Yield each clause's verdict, or None if it has no bearing on the fact."""
    is_topic = True  # whether a pronoun can only mean the fact's object
    for clause in filter(None, clauses):
        pattern = _with_capitals(clause, claim)
        yield _verdict(pattern, claim, is_topic)
        is_topic = "O" in pattern or (is_topic and bool(re.match(r"(?:\w+ )?(?:it|he|she|they)\b", pattern)))


def _verdict(clause: str, claim: FactClaim, is_topic: bool) -> int | None:
    if "P" not in clause:  # without its object or its anchor, no fact holds
        absent = _ABSENT.search(clause)
        before = clause[: absent.start()] if absent else ""
        is_denied = DENIED_BEFORE.search(before) and not re.search(r"\b(?:[OA]|other|more|it|he|she|they)\b", before)
        return NO if is_denied else None
    found = _PREDICATION.search(clause) or (None if claim.anchor else _ADJECTIVE.search(clause))
    if not found:
        return UNPARSED if NEGATION.search(clause) else None
    parts, before, after = found.groupdict(), clause[: found.start()], clause[found.end() :]
    subject = parts.get("subject")
    if subject not in ("O", "nobody", "no one") and found.re is _PREDICATION and not is_topic:
        return UNPARSED
    if NEGATION.search(before):
        if not (DENIED_BEFORE.search(before) or _NONE_OF.search(before)) or re.search(r"\b(?:other|more)\b", before):
            return UNPARSED
    elif not _AFFIRMED_BEFORE.fullmatch(before):
        return None
    denials = len(NEGATION.findall(before + found[0]))
    if found.re is _ADJECTIVE:
        is_whole = AFTER_NAME.match(after)
    elif claim.anchor is None:
        is_whole = _ATTRIBUTE_END.match(after)
    elif anchor := _ANCHOR.match(after):
        is_whole = AFTER_NAME.match(after[anchor.end() :])
    else:  # who is not riding is not riding the horse, but who is riding may be riding something else
        is_whole = re.fullmatch(_IN_IMAGE, after) if denials else None
    if not is_whole:
        return None
    return UNPARSED if denials > 1 or "P" in after else NO if denials else YES


def _with_capitals(clause: str, claim: FactClaim) -> str:
    clause = _predicate_pattern(claim.predicate).sub("P", clause)
    capitals = dict.fromkeys(mentions(clause, claim.anchor), "A") if claim.anchor else {}
    for span in mentions(clause, claim.name):
        # In "a person hugging a person", the anchor is the one after the predicate.
        if span not in capitals or "P" not in clause[: span[0]]:
            capitals[span] = "O"
    replaced_from = len(clause)
    for (start, end), capital in sorted(capitals.items(), reverse=True):
        if end <= replaced_from:
            clause, replaced_from = clause[:start] + capital + clause[end:], start
    return clause


@lru_cache(maxsize=1 << 12)
def _predicate_pattern(predicate: str) -> re.Pattern[str]:
    """Return a pattern for the predicate, which for "sitting on" also matches "sit on" and "sits on"."""
    first, *rest = name_key(predicate).replace("_", " ").split() or [predicate]
    forms = {first}
    if first.endswith("ing") and len(stem := first.removesuffix("ing")) > 2:
        stems = {stem, f"{stem}e", re.sub(r"(.)\1$", r"\1", stem)}
        forms |= {*stems, *(f"{each}s" for each in stems), re.sub("y$", "ies", stem)}
    words = [f"(?:{'|'.join(map(re.escape, sorted(forms)))})", *map(re.escape, rest)]
    return re.compile(rf"(?<![\w-]){' '.join(words)}(?![\w-])")
