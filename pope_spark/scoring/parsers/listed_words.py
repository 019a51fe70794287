"""`--answer-words`: the longest listed word at the start of an answer decides its verdict."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

import numpy as np

from pope_spark.errors import InputError
from pope_spark.questions.coded import NONE, EncodedColumn, Ints
from pope_spark.questions.question_files import LABELS, normalise_label
from pope_spark.scoring.parsers.assistant_turn import extract_assistant_turn
from pope_spark.scoring.parsers.reasoning import remove_reasoning
from pope_spark.scoring.parsers.verdict import UNPARSED

_VERDICTS = LABELS | dict.fromkeys(("unknown", "unparsed"), UNPARSED)
#: Tags such as `<answer>`, and punctuation.
_OPENING = re.compile(r"(?:<[^<>\s]{1,40}>|[\W_])*")
#: In these scripts a word need not be followed by a space. Each is the start of its characters' Unicode names.
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


def verdicts_by_word(rows: Iterable[tuple[str, str, str]]) -> dict[str, int]:
    """Return the verdict of each word, from (place, word, verdict) rows."""
    first_rows: dict[str, tuple[str, int]] = {}
    for place, word, label in rows:
        verdict, key = _VERDICTS.get(normalise_label(label)), _normalised(word)
        if verdict is None:
            raise InputError(f"{place}: the verdict is {label!r:.60}, but must be yes, no or unknown.")
        if not key:
            raise InputError(f"{place}: the word {word!r:.60} has no letter or digit.")
        first_place, first = first_rows.setdefault(key, (place, verdict))
        if first != verdict:
            raise InputError(f"{place} gives {word!r:.60} another verdict than {first_place}. Keep one.")
    if not first_rows:
        raise InputError("--answer-words lists no word. Its columns are: word, verdict.")
    return {word: verdict for word, (_, verdict) in first_rows.items()}


def listed_verdicts(answers: EncodedColumn, words: Mapping[str, int]) -> Ints:
    """Return YES, NO or UNPARSED for each answer, after its echoed prompt and its reasoning."""
    longest_first = sorted(words, key=len, reverse=True)

    def verdict(answer: str) -> int:
        text = _normalised(remove_reasoning(extract_assistant_turn(answer, None))[0])
        return next((words[word] for word in longest_first if _starts_with(text, word)), UNPARSED)

    verdicts = answers.lookup(np.fromiter(map(verdict, answers.values.to_pylist()), np.int8))
    return np.where(verdicts == NONE, UNPARSED, verdicts).astype(np.int8)


def _normalised(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'").split())
    return _OPENING.sub("", text, count=1)


def _starts_with(text: str, word: str) -> bool:
    """Return whether the text starts with the whole word, so that "no" is not found in "nosotros"."""
    if not text.startswith(word):
        return False
    goes_on = len(text) > len(word) and unicodedata.category(text[len(word)])[0] in "LMN"
    return not goes_on or unicodedata.name(word[-1], "").startswith(_UNSPACED_SCRIPTS)
