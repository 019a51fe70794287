"""Separate a model's answer from the prompt that `generate` echoes, and detect reasoning that was cut off.

All text here is in lower case, except that `extract_assistant_turn` takes any.
"""

import re

_ASSISTANT = re.compile(
    r"<\|im_start\|>assistant|<\|start_header_id\|>assistant<\|end_header_id\|>|<start_of_turn>model|<\|assistant\|>"
    r"|\[/inst\]|\bassistant ?:|### ?response ?:"
    # If special tokens were skipped, only the role's name remains. Llama's follows the prompt without a space.
    r"|(?m:^ *(?:assistant|model) *$)|assistant\n\n|(?<=[.?!])(?:assistant|model)\n",
    re.IGNORECASE,
)
#: If line breaks were removed too, a role's name is a marker only in a text that starts with one.
_FLAT_START = re.compile(r"\W*(?:system|user)\b")
_FLAT_ASSISTANT = re.compile(r"(?<=[.?!]) ?(?:assistant|model)\b")
_NEXT_TURN = re.compile(
    r"<\|im_end\|>|<\|eot_id\|>|<end_of_turn>|<\|end\|>|</s>|\[inst\]|<\|user\|>"
    r"|(?<!the )\b(?:user|human) ?:|(?m:^ *user *$)",
    re.IGNORECASE,
)
_NEXT_QUESTION = re.compile(r"\b(?:question|q|assistant) ?\d* ?:|\b(?:is|are) there [^.!?\n]{1,80}\?")
_INSTRUCTION = re.compile(
    r"^\W*(?:(?:please|just|only) )*(?:answer|respond|reply) (?:the|this|with|in|using|only|yes or no)\b"
    r"|^\W*(?:(?:please|just|only) )*(?:answer|respond|reply|say|output|write) (?:yes|no) (?:if|when|or|otherwise)\b"
    r"|^\W*(?:if|otherwise|else)\b.*(?<!the )(?<!would )(?<!'d )"
    r"\b(?:answer|respond|reply|say|output) (?:with )?(?:yes|no)\b"
)
#: Phrases with which a model takes back what it said. Arrow's RE2 runs this pattern too, so it has no lookarounds.
SELF_CORRECTION = (
    r"\b(?:wait\b[,.!]|but wait|hmm+\b|at first glance|on second thought|hold on"
    r"|let(?: me|'s) (?:re-?\w+|double|think|verify|make sure|confirm|(?:\w+ ){1,3}(?:again|closer|more)))"
)
_SELF_CORRECTION = re.compile(SELF_CORRECTION)
_REASONING_PHRASE = re.compile(
    r"^\W*(?:okay|ok|alright|got it|so|first)\b[,.]|\b(?:let me|let's|(?:i|we) need to|the user)\b"
)


def extract_assistant_turn(text: str, name: str | None) -> str:
    """Return the assistant's turn of a chat transcript, or `text` unchanged if it has no role markers.

    A prompt may hold examples, and a model may invent further turns. So this takes the turn after the last question
    about the object `name`, or else the last turn.
    """
    markers = list(_ASSISTANT.finditer(text))
    if not markers and _FLAT_START.match(text):
        markers = list(_FLAT_ASSISTANT.finditer(text))
    if not markers:
        return text
    starts = [0, *(marker.end() for marker in markers)]
    question = re.compile(rf"\b{re.escape((name or '').casefold())}\b[^.!?\n]*\?")
    after_question = [
        marker
        for start, marker in zip(starts, markers, strict=False)
        if name and question.search(text, start, marker.start())
    ]
    turn = text[(after_question or markers)[-1].end() :]
    return _NEXT_TURN.split(turn)[0]


def before_next_turn(text: str) -> str:
    """Return `text` up to the point where the model invents another turn or another question."""
    return _NEXT_QUESTION.split(_NEXT_TURN.split(text)[0])[0]


def is_instruction(sentence: str) -> bool:
    """Return whether a sentence is an echoed instruction, such as "answer yes or no"."""
    return bool(_INSTRUCTION.match(sentence))


def is_unfinished_reasoning(text: str, last_answer_end: int | None) -> bool:
    """Return whether a text without reasoning tags ends in the middle of its reasoning.

    `last_answer_end` is the offset at which its last explicit yes or no ends, if it has one.
    """
    rest = text[last_answer_end or 0 :]
    last_sentence = re.split(r"[.!?]\s+|\n", text)[-1]
    if not re.search(r"[.!?。]\W*$", text):
        return bool(_SELF_CORRECTION.search(rest) or _REASONING_PHRASE.search(rest))
    return bool(re.search(r"\blet(?: me|'s) (?!know)", rest) and re.search(r"\blet(?: me|'s) (?!know)", last_sentence))
