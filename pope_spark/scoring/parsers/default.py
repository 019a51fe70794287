"""The default parser. It finds the model's final text (see `assistant_turn` and `reasoning`), and uses the first of
these that it has:

1. an answer in JSON (see `json_answers`);
2. a yes or no at its start, unless the model overrules it;
3. a stated answer ("so the answer is no"), or a yes or no that stands alone;
4. a statement about the object (see `statements`), or about what is claimed of it (see `claim_statements`).
"""

import re
import unicodedata
from functools import lru_cache

from pope_spark.scoring.parsers.assistant_turn import (
    SELF_CORRECTION,
    before_next_turn,
    extract_assistant_turn,
    is_instruction,
    is_unfinished_reasoning,
)
from pope_spark.scoring.parsers.claim_statements import Claim, parse_claim_statements
from pope_spark.scoring.parsers.json_answers import OBJECT_START, parse_json, parse_scores
from pope_spark.scoring.parsers.reasoning import remove_reasoning, starts_with_reasoning_heading
from pope_spark.scoring.parsers.statements import HEDGE, mentions, parse_statements, verdicts_of_mentions
from pope_spark.scoring.parsers.verdict import NO, UNPARSED, YES

#: The start of nearly every real answer. Arrow's RE2 runs this pattern too, on a whole column at a time.
PLAIN_START = r"(?i)^[\s*]*{}\**(?:\s*$|[.,!](?:\s*$|\s+[^<◁\[]*$))"
#: Phrases after which a first answer no longer counts, and phrases that may merely add to it.
_RETRACTION = (
    r"\b(?:wait\b ?[,.!\-—]|but wait|correction\b|i was wrong|my mistake|scratch that"
    r"|i take that back|i mean[t,]|on second thought)"
)
_SECOND_LOOK = (
    r"\b(?:actually|sorry|oops|(?:second|closer|another) (?:look|inspection)|look(?:ing)? (?:again"
    r"|closer|more closely))\b"
)
_LAST_WORD = r"(?:[.!\n]|\b(?:so|therefore|thus|hence))[\s,*]*(?P<word>yes|no)[\s.!*]*$"
_MAY_CONTRADICT = (
    r"^\W*(?:yes\W+(?:there|the \w+|i)(?:'s| is| are| does| do)?(?: no|n.t)"
    r"|no\W+(?:there(?:'s| is| are)|i(?: can)? see|the \w+ (?:shows|contains)) (?:an?|one|two|three"
    r"|some|several|indeed)\b)"
)
#: This yes accepts the request, and does not answer the question.
_COURTESY = (
    r"^\W*yes\W+i(?: can|.ll| will| have|.ve)? "
    r"(?:help|assist|looked|checked|examined|analy[sz]ed?|see the image)\b"
)
#: An answer with a plain start must still be parsed in full if it matches this. RE2 runs it too.
MAY_OVERRULE = "|".join(
    (
        SELF_CORRECTION,
        _RETRACTION,
        _SECOND_LOOK,
        _LAST_WORD,
        _MAY_CONTRADICT,
        _COURTESY,
        r"answer|conclusion|verdict|d say|boxed|assistantfinal|done thinking",
    )
)

_OPTIONS = re.compile(r"\ba[.:]? (?:yes|no)\W+b[.:]? (?:yes|no)\b")
_SIDE_QUESTION = re.compile(
    r"\W*(?:(?:so|but|and|or),? )?(?:is|was|does|could|might|are|do) (?:it|that|they|those)\b.*\?"
)
#: This only repeats the question: "To find out if there is an onion, I checked each crate."
_STATED_AIM = re.compile(r"^(?:in order )?to (?:find out|determine|check|see|answer|decide) (?:if|whether) [^,]*, ")
_MARKED_ANSWER = re.compile(r"<answer>|<conclusion>|<\|begin_of_box\|>|\\boxed\{")
_MARKUP = re.compile(r"<[^<>\s]{1,40}>|\[/?inst\]|\\text\w*|\\n|[*_`#\"“”«»~$\\{}\[\]()<>|]|(?<!\w)'|'(?!\w)")
_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_SENTENCE = re.compile(r"[^.!?\n。]+[.!?。]*")

_YES_OR_NO = (
    r"(?P<word>yes|yeah|yep|yup|no|nope|nah)(?![\w'?])"
    # Before any other word, "no" is a determiner: "No one is in the kitchen".
    r"(?!(?<=no)(?:-one|-parking| (?!(?:there|it|its|i|the|this|that|they|an?|not|no|yes|because"
    r"|since|as|but|only|just|"
    r"sorry|sir|in|based|from|at|however|although|actually|wait|final|explanation|reason|reasoning|confidence|"
    r"assistant|user|human|question)\b|\w+:)[a-z]))"
    r"(?! ?(?:/|,? ?or\b|,? ?and\b) ?(?:yes|no)\b)"
    r"(?!(?<=no) (?:idea|clue|doubt|comment|answer|response|way (?:to|of|for)"
    r"|(?:image|picture|photo) (?:was|is|has|provided|attached)"
    r"|one (?:can|could|knows)|(?:clear |definitive )?information)\b)"
)
_ANSWER_PREFIX = (
    r"(?:(?:(?:final|short|my|the) )?(?:answer|response|output|result)(?: is)?|assistant|model|gpt|ai|[ab]|\d)"
)
_LEADING = re.compile(rf"\W*(?:{_ANSWER_PREFIX}\b\W*){{0,3}}{_YES_OR_NO}")
_STATED = re.compile(
    rf"\b(?:(?:answer|conclusion|verdict)(?: to [^:]{{1,60}}?)?(?: is| would be| should be| ?:| -)"
    r"|assistant ?:|i(?:'d| would) say)"
    rf"\W*(?:(?:a |clearly |definitely |simply )\W*)?{_YES_OR_NO}(?= ?(?:[^\w ]|$|because|since|as\b|there\b))"
)
_ALONE = re.compile(
    rf"(?:^\W*|[,:;\u2013\u2014-] ?|\b(?:so|therefore|thus|hence) ){_YES_OR_NO} ?(?:[.!,:;。\u2013\u2014-]|$)"
)
_OPENS_A_SENTENCE = re.compile(rf"[.!?\n] ?{_YES_OR_NO}(?= ?(?:[,.!]|$))")
_STARTS_WITH_ANSWER = re.compile(rf"\W*{_YES_OR_NO}(?![^.!\n]*\?)")
_WHOLE_ANSWERS = {
    **dict.fromkeys(("true", "y", "correct", "affirmative", "absolutely", "certainly", "definitely", "indeed"), YES),
    **dict.fromkeys(("of course", "present", "there is", "there are", "it is", "it does"), YES),
    **dict.fromkeys(("false", "n", "incorrect", "negative", "none", "absent", "not at all", "not really"), NO),
    **dict.fromkeys(("absolutely not", "certainly not", "definitely not", "of course not", "it does not"), NO),
}


@lru_cache(maxsize=1 << 17)
def parse_answer(answer: str, name: str | None = None, claim: Claim | None = None) -> int:
    """Parse one answer into YES, NO or UNPARSED.

    `name` is the object that was asked about, if it is known. `claim` is what the question says of it, or None if the
    question asks only whether it is present.
    """
    text = unicodedata.normalize("NFKC", _TERMINAL_COLOUR.sub("", answer)).casefold().replace("\u2019", "'")
    if not _STARTS_WITH_ANSWER.match(text):
        text = extract_assistant_turn(text, name)
    text, has_closed_reasoning = remove_reasoning(text)
    if start := OBJECT_START.search(text):
        prose = _without_markup(text[: start.start()])
        verdict = parse_json(
            text[start.start() :], name, claim is None, lambda value: _parse_text(_without_markup(value), name, claim)
        )
        if verdict is not None:
            leading = _LEADING.match(prose)
            return UNPARSED if leading and _verdict(leading) != verdict else verdict
        text = prose
    if (verdict := parse_scores(text)) is not None:
        return verdict
    if starts_with_reasoning_heading(text):
        return _conclusion(_without_markup(text))
    text = _without_markup(text)
    is_settled = re.match(r"(?:yes|no)[.,!]", text) and not re.search(SELF_CORRECTION, text)
    if not (has_closed_reasoning or is_settled) and is_unfinished_reasoning(text, _last_answer_end(text)):
        return UNPARSED
    return _parse_text(text, name, claim)


def _parse_text(text: str, name: str | None, claim: Claim | None) -> int:
    """Parse text that has no prompt, reasoning block or markup."""
    text = re.sub(_COURTESY, "", text)
    if leading := _LEADING.match(text):
        return _unless_overruled(leading, name, claim)
    sentences = _assertions(text, name)
    if not sentences:
        return UNPARSED
    if leading := _LEADING.match("\n".join(sentences)):
        return _unless_overruled(leading, name, claim)
    if (stated := _last_stated(sentences)) is not None:
        return stated
    alone = [(index, found) for index, sentence in enumerate(sentences) for found in _ALONE.finditer(sentence)]
    if alone:
        index, first = alone[0]
        is_hedged = HEDGE.search(" ".join(sentences[: index + 1]))
        verdicts = {_verdict(found) for _, found in alone}
        if claim is None:  # in "Cat: no. A dog is on the porch", the no is about something else
            verdicts |= verdicts_of_mentions(sentences[-1], name) - {UNPARSED}
        return UNPARSED if is_hedged or len(verdicts) > 1 else _verdict(first)
    if len(sentences) == 1 and (whole := sentences[0].strip(" .!")) in _WHOLE_ANSWERS:
        return _WHOLE_ANSWERS[whole]
    # "There are three dogs" affirms that a dog exists, but it is not a yes to "Are there two dogs?".
    return parse_claim_statements(sentences, claim) if claim else parse_statements(sentences, name)


def _assertions(text: str, name: str | None) -> list[str]:
    """Return the sentences, without questions, instructions, and replies to side questions ("Is it a cat? No.")."""
    sentences = []
    follows_side_question = False
    for sentence in filter(None, map(str.strip, _SENTENCE.findall(text))):
        is_side_reply = follows_side_question and _LEADING.match(sentence)
        if not (sentence.endswith("?") or is_instruction(sentence) or is_side_reply):
            sentences.append(_STATED_AIM.sub("", sentence))
        follows_side_question = bool(name and _SIDE_QUESTION.match(sentence) and not mentions(sentence, name))
    return sentences


def _last_stated(sentences: list[str]) -> int | None:
    stated = [found for sentence in sentences for found in _STATED.finditer(sentence)]
    if not stated:
        return None
    return UNPARSED if HEDGE.search(stated[-1].string, 0, stated[-1].end()) else _verdict(stated[-1])


def _unless_overruled(leading: re.Match[str], name: str | None, claim: Claim | None) -> int:
    """Return the verdict of a leading yes or no, or of what the model later puts in its place."""
    first = _verdict(leading)
    opposite = NO if first == YES else YES
    after = leading.string[leading.end() :]
    if not after.strip(" .!"):
        return first
    # Only a final answer counts beyond a further question, since any other may be the answer to that question.
    final = re.search(r"\bfinal (?:answer|verdict)\b", after)
    rest = after[final.start() :] if final else before_next_turn(after)
    sentences = _assertions(rest, name)
    if (stated := _last_stated(sentences)) is not None and (stated != UNPARSED or _says(opposite, rest)):
        return stated
    corrections = list(re.finditer(f"(?P<retraction>{_RETRACTION})|{_SECOND_LOOK}", rest))
    if corrections:
        corrected = _parse_text(rest[corrections[-1].end() :].lstrip(" ,.!:\n"), name, claim)
        if corrected == first or any(found["retraction"] for found in corrections):
            return corrected
        if corrected == opposite:
            return opposite if _says(opposite, rest) else UNPARSED
    if (last := re.search(_LAST_WORD, rest)) and _verdict(last) == opposite and "?" not in rest:
        return UNPARSED
    may_contradict = claim is None and sentences and re.match(_MAY_CONTRADICT, leading.string)
    return UNPARSED if may_contradict and verdicts_of_mentions(sentences[0], name) == {opposite} else first


def _says(verdict: int, text: str) -> bool:
    """Return whether the text has an explicit yes or no with this verdict."""
    return any(_verdict(found) == verdict for found in re.finditer(rf"\b{_YES_OR_NO}", text))


def _conclusion(text: str) -> int:
    """Return the yes or no that follows reasoning whose end is not marked."""
    if found := re.search(_LAST_WORD, text):
        return _verdict(found)
    if not re.search(r"(?:[.!]|\byes|\bno)$", text):  # it was cut off
        return UNPARSED
    last_line = text.rpartition("\n")[2]
    if found := _STARTS_WITH_ANSWER.match(last_line):
        return _verdict(found)
    stated = _last_stated(_SENTENCE.findall(last_line)[-1:])
    return UNPARSED if stated is None else stated


def _last_answer_end(text: str) -> int | None:
    matches = [_LEADING.match(text), *_STATED.finditer(text), *_OPENS_A_SENTENCE.finditer(text), *_ALONE.finditer(text)]
    return max((found.end() for found in matches if found), default=None)


def _without_markup(text: str) -> str:
    """Return the text without markup and echoed options. A marked answer replaces it, or follows a leading one."""
    *before, marked = _MARKED_ANSWER.split(text)
    text = f"{before[0]}\nfinal answer: {marked}" if before and _LEADING.match(text) else marked
    lines = (" ".join(line.split()) for line in _MARKUP.sub(" ", text).split("\n"))
    text = _OPTIONS.sub("", "\n".join(filter(None, lines)))
    return text.replace(":\n", ": ").replace("final answer\n", "final answer: ")


def _verdict(found: re.Match[str]) -> int:
    return YES if found["word"].startswith("y") else NO
