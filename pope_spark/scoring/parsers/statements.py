"""Parse answers that have no yes or no, such as "The image shows a bathroom, not a dining table".

An answer that is uncertain or ambiguous is UNPARSED.
"""

import re
import unicodedata
from functools import lru_cache

from pope_spark.scoring.parsers.verdict import NO, UNPARSED, YES

_NOT = r"(?:\bnot|n't|\bcannot|\b(?:is|are|does|do|ca)nt)"
_IMAGE = r"(?:image|picture|photo|photograph|scene)s?"

#: Phrases that mean that the model does not know, anywhere in a sentence.
_DOUBT = re.compile(
    rf"(?:{_NOT}|\bunable|\bhard|\bdifficult|\bimpossible|\bno way)(?: \w+){{0,3}}? "
    r"(?:sure|certain|clear|tell|telling|say|know|knowing|determined?|confirm(?:ed)?|answer|verify|rule|judge|help)\b"
    r"(?! (?:sign|evidence|indication|view))"
    rf"|(?:{_NOT}|\bunable to)(?: \w+){{0,4}}? (?:see|view|access|process|analy[sz]e|open|have)"
    r"(?: the| an| any| this| your)? "
    rf"{_IMAGE}\b(?! of| frame)|\bno {_IMAGE}\b(?! of| frame)|{_NOT} enough\b|\bno (?:idea|clue|information)\b"
    # The model speaks of what it lacks, and not of what the image lacks.
    rf"|\bi (?:\w+ly )?(?:do ?{_NOT} have|have no|lack)\b(?! (?:any )?doubt)"
    r"|\b(?:no|insufficient) (?:\w+ )?(?:context|data|input|attachment)"
    r"(?= (?:is|was|to|on|about|provided|given)\b|\W*$)"
    r"|\b(?:unsure|uncertain|unclear|unknown|ambiguous|inconclusive|depends|i guess)\b"
)
#: Doubt, or a word that weakens what follows it.
HEDGE = re.compile(
    _DOUBT.pattern + r"|\b(?:maybe|perhaps|possibl[ey]|probabl[ey]|(?:un)?likely|might|may|could be|presumably|"
    r"potentially|if|whether|either|necessarily|used to|would have)\b"
)

_CLAUSE_BREAK = re.compile(
    r"[;:—]|\b(?:but|however|although|though|while|whereas|yet|because|since|except|other than|besides|apart from)\b"
    r"|(?:,|\band\b|\bso\b|\bas\b)(?= (?:there|it|i|the|this|which|only|just|not|no|so|and)\b)"
)
NEGATION = re.compile(rf"{_NOT}\b|\b(?:no|never|none|nobody|neither|nor|without|unable|nothing|absent|lacks?|false)\b")
_PERCEPTION_WORD = (
    r"(?:be|there|see|seen|find|spot|detect|identify|notice|observe|locate|make out|contain|show|have|include|feature|"
    r"depict|display|mention|appear|seem|look like|think|believe|able|to|that|is|are|actually|really"
    r"|clearly|even|currently)"
)
#: Up to three adjectives, or the earlier items of a list.
MODIFIERS = r"(?:(?!(?:on|in|at|near|by|with|behind|under|beside|next|to|for|of|the|is|are)\b)[\w-]+,? ){0,3}"
_EVIDENCE_OF = (
    r"(?:(?:\w+ )?(?:signs?|evidence|indications?|traces?|presence|instances?|pairs?|mention|depiction) of )?"
)
_ANY = r"(?:(?:an?|any|the|one|such an?) )?"
#: What someone or something does only with an object that is there.
_HAS = (
    r"(?:has|have|wears?|holds?|carr(?:y|ies)|(?:is|are) (?:wearing|holding|carrying|using|riding|eating"
    r"|(?:sitting|standing|lying|resting) (?:on|in|at|under)))"
)
DENIED_BEFORE = re.compile(
    rf"(?:\b(?:no|zero|0|neither|nor|without|lacks?|(?:absence|devoid|free|instead) of|rather than) "
    rf"|\b(?:none|neither) of (?:them|the(?: \w+){{1,2}}) {_HAS} "
    rf"|(?:{_NOT}|\bunable|\bnever)(?! only| just)(?: {_PERCEPTION_WORD})* ){_ANY}{_EVIDENCE_OF}{_ANY}{MODIFIERS}$"
)
_IS_PRESENT = (
    r"(?:present|visible|there|shown|seen|found|depicted|pictured|included|featured|detected"
    rf"|in (?:the|this) (?:\w+ )?(?:{_IMAGE}|frame|shot)\b)"
)
_DENIED_AFTER = re.compile(
    rf" ?(?:(?:is|are) (?:absent|missing(?! an?\b| its)|nowhere)|(?:(?:is|are|can|ca|does|do) ?)?{_NOT}"
    rf"(?: (?:be|actually|seem to be))? (?:{_IS_PRESENT}|appear|exist))"
)
_AFFIRMED_BEFORE = re.compile(
    r"\bthere(?:'s| (?:\w+ly )?(?:is|are|(?:appears?|seems?) to be))\b"
    r"|\b(?:i|we|you)(?: can| do)?(?: \w+ly)? (?:see|spot)\b"
    r"|\b(?:shows?|contains?|features?|includes?|depicts?|displays?|captures?|has|does have)\b"
    rf"|\b(?:this|it) is an? {_IMAGE} of\b|\b{_HAS} (?:an?|two|three|some|several) {MODIFIERS}$"
)
_RESTS = r"(?:stands|sits|lies|rests|hangs|leans|(?:stand|sit|lie|rest|hang|lean)(?= (?:on|in|at|by|near)\b))"
_AFFIRMED_AFTER = re.compile(
    rf"(?: in the {_IMAGE})? (?:(?:is|are|can be)(?: \w+ly| indeed)? "
    rf"(?:{_IS_PRESENT}|(?!missing)\w+ing\b|on\b|at\b|in\b|located|parked"
    r"|(?:placed|positioned|situated|fixed|mounted|attached|hung|perched|seated|displayed)\b)"
    rf"|appears? in\b|{_RESTS}\b)"
)
#: What may follow an object's name. Anything else may make it another object: a "dog bed".
AFTER_NAME = re.compile(
    r"$|[^\w'-](?!\w)|[^\w' -]| (?:in|on|at|near|next|by|with|and|or|is|are|isn't|aren't|can|cannot|can't|does|doesn't|"
    r"do|don't|not|that|which|who|to|here|there|present|visible|shown|seen|within|inside|behind|beside|under|among|"
    r"anywhere|nearby|as|for|from|of|appears?|\w+ing|\w\w+ed|"
    rf"{_RESTS})\b"
)
_LOOKALIKE = re.compile(
    r"\b(?:hot|teddy|toy|stuffed|fake|like an?|resembl\w+ an?|shape of an?|for(?: an?| the)?) $"
    r"|\b(?:says|reads|saying|the words?|asked|asks|asking|claim that)\b"  # the object is only quoted
)
_BARE_DENIAL = re.compile(
    rf"\bthere(?:'s| is| are) (?:no|none|not)\b|\bthere (?:is|are)n'?t\b|\bnone\b|^\W*{_NOT} {_IS_PRESENT}"
    rf"|{_NOT} (?:(?:appear|seem) to )?(?:see|find|contain|show|include|feature|depict|have)\b"
    rf"|\bit(?:'s| is) ?{_NOT}(?: {_IS_PRESENT}|\W*$)"
)
#: "No animals are visible" denies the object by another name, but "No one is cooking" and "No problem" do not.
#: It must go on in English, since Portuguese says "No fundo" for "In the background".
_OPENING_DENIAL = re.compile(
    r"\W*no (?!(?:one|problem|worries|doubt|question|matter|need|other|wonder|longer)\b)"
    rf"(?:\w+\W*$|such\b|(?:[\w-]+ ){{1,4}}(?:is|are|was|were|can|appears?|exists?|here|in|of|{_IS_PRESENT})\b)"
)
_NOBODY = re.compile(
    rf"\W*(?:there(?:'s| is) )?(?:no[ -]one|nobody)(?: is| can be)? {_IS_PRESENT}(?: in the {_IMAGE})?\W*$"
)
#: Words before and after a denied object that limit the denial: "no other dog", "no dog except the one in front".
_LIMIT_BEFORE = re.compile(r"\b(?:other|more|additional|second|doubt|question|denying|shortage)\b")
_LIMIT_AFTER = re.compile(r"\b(?:except|other than|besides|apart from|aside from) (?:for )?(?:the|this|that|one)\b")
_AFFIRMED_BY_PRONOUN = re.compile(
    r"\b(?:there(?:'s| is)|i(?: can| do)? (?:see|spot)|but)(?: \w+ly| indeed| an? \w+)? one\b(?=\W*$| (?:in"
    r"|on|at|by|is|behind|near|under|\w+s)\b)"
)
_BARE_AFFIRMATION = re.compile(
    r"^\W*(?:there(?:'s| is)(?: indeed)? one|i(?: can)? see (?:one|it)|it(?:'s| is) (?:present|visible))\b"
)
#: A model that loops writes one endless sentence. These limit the mentions, and the characters read around each.
_MAX_MENTIONS = 8
_CONTEXT_LENGTH = 400
_WORD = re.compile(r"[^\W_]+")
_ENDINGS = (("y$", "ies"), ("fe?$", "ves"), ("man$", "men"), ("(?<=..[^s])s$", ""))
#: What models commonly call some of COCO's objects.
_SYNONYMS = {
    "person": "people man men woman women boy boys girl girls child children",
    "mouse": "mice",
    "tv": "television televisions",
    "couch": "sofa sofas",
    "bicycle": "bike bikes",
    "airplane": "plane planes",
    "cell phone": "smartphone smartphones",
}


def parse_statements(sentences: list[str], name: str | None) -> int:
    """Return the verdict of the first sentence that affirms or denies the object `name`.

    `sentences` is in lower case and not empty. The result is UNPARSED if the model expresses doubt first, or says the
    opposite later.
    """
    is_mentioned = False
    for index, sentence in enumerate(sentences):
        if _DOUBT.search(sentence):
            return UNPARSED
        if name and mentions("person", name) and _NOBODY.match(sentence):
            return NO
        is_mentioned |= bool(name and mentions(sentence, name))
        if verdicts := verdicts_of_mentions(sentence, name):
            for later in sentences[index + 1 :]:
                verdicts |= verdicts_of_mentions(later, name) - {UNPARSED}
            if NO in verdicts and _AFFIRMED_BY_PRONOUN.search(" ".join(sentences[index:])):
                return UNPARSED
            return verdicts.pop() if len(verdicts) == 1 else UNPARSED
    return UNPARSED if is_mentioned else _verdict_without_mention(sentences[0], name)


def verdicts_of_mentions(sentence: str, name: str | None) -> set[int]:
    """Return the verdicts of the places where a sentence affirms or denies the object `name`."""
    spans = sorted(mentions(sentence, name))[:_MAX_MENTIONS] if name else []
    return {verdict for start, end in spans if (verdict := _verdict_of_mention(sentence, start, end)) is not None}


def _verdict_of_mention(sentence: str, start: int, end: int) -> int | None:
    """Return the verdict of the mention at `sentence[start:end]`, or None if it neither affirms nor denies."""
    before = _CLAUSE_BREAK.split(sentence[max(0, start - _CONTEXT_LENGTH) : start])[-1]
    after = _CLAUSE_BREAK.split(sentence[end : end + _CONTEXT_LENGTH])[0]
    if HEDGE.search(before) or HEDGE.match(sentence) or HEDGE.search(after.partition(",")[0][:30]):
        return UNPARSED
    if not AFTER_NAME.match(after) or _LOOKALIKE.search(before):
        return None
    denials = bool(DENIED_BEFORE.search(before)) + bool(_DENIED_AFTER.match(after))
    if denials:
        if _LIMIT_BEFORE.search(before) or _LIMIT_AFTER.search(sentence, end):
            return UNPARSED
        # A double negation is left unparsed, but "neither ... nor" is one denial in two words.
        max_negations = 2 if "neither" in before else 1
        return NO if denials == 1 and len(NEGATION.findall(before)) <= max_negations else UNPARSED
    if NEGATION.search(before.replace("not only", "").replace("no doubt", "")):
        return UNPARSED
    return YES if _AFFIRMED_BEFORE.search(before) or _AFFIRMED_AFTER.match(after) else None


def _verdict_without_mention(sentence: str, name: str | None) -> int:
    """Parse a sentence that does not name the object.

    A denial is a no. "There is a cat" says nothing about a dog, so it is a yes only if the object is unknown.
    """
    if HEDGE.search(sentence):
        return UNPARSED
    clauses = _CLAUSE_BREAK.split(sentence)
    first = next((clause for clause in clauses if NEGATION.search(clause) or _AFFIRMED_BEFORE.search(clause)), "")
    if _BARE_DENIAL.search(first) or (_OPENING_DENIAL.match(first) and len(clauses) == 1):
        # In "There is no cat, but a puppy is asleep", what follows may be the object by another name.
        is_beside_the_point = re.search(
            r"\b(?:but|however|though|although)\b|\bno one\b", sentence.partition(first)[2] or first
        )
        return UNPARSED if is_beside_the_point else NO
    is_affirmed = _BARE_AFFIRMATION.match(sentence) or (name is None and re.search(r"\bthere(?:'s| is| are)\b", first))
    return YES if is_affirmed and not NEGATION.search(sentence) else UNPARSED


def mentions(sentence: str, name: str) -> list[tuple[int, int]]:
    """Return the (start, end) offsets at which the sentence names the object."""
    spellings = _spellings(name)
    words = list(_WORD.finditer(sentence))
    texts = tuple(word[0] for word in words)
    return [
        (words[first].start(), words[first + length - 1].end())
        for length in {len(spelling) for spelling in spellings}
        for first in range(len(words) - length + 1)
        if texts[first : first + length] in spellings
    ]


@lru_cache(maxsize=1 << 16)
def _spellings(name: str) -> frozenset[tuple[str, ...]]:
    """Return the name's singular, plural and synonyms as tuples of words, without a qualifier in brackets."""
    words = _WORD.findall(re.sub(r"(?<=.)\(.*\)", "", unicodedata.normalize("NFKC", name).casefold()))
    if not words:
        return frozenset()
    *start, last = words
    forms = {last, f"{last}s", f"{last}es", *(re.sub(ending, other, last) for ending, other in _ENDINGS)}
    others = _SYNONYMS.get(" ".join(words), "").split()
    return frozenset([*((*start, form) for form in forms), *((word,) for word in (*others, "".join(words)))])
