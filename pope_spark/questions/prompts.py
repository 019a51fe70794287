"""Normalise question texts, so that a logged prompt can be matched to the question that it asks."""

import re
import unicodedata
from collections.abc import Mapping

_SENTENCE_END = re.compile(r"[\n?!\u3002\uff1f\uff01]|[.:](?=\s|$)|<[^<>\s]*(?: \d+)?>|\[/?inst\]")
_INSTRUCTION = re.compile(
    r"^(?:please |only |just )*(?:answer|respond|reply|give|output|say)\b"
    r".*\b(?:words?|phrase|yes|no|directly|briefly|short answer)\b|^yes or no$"
)
_ARTICLE = re.compile(r"\b(?:an|any)\b")
_SEPARATOR = "\n"


def normalise_question(question: str) -> str:
    """Return the normalised form of a question, with one sentence on each line.

    It ignores case, spacing, chat markup, the choice of "a", "an" or "any", added instructions such as "Answer yes or
    no", and the original POPE's typo "imange". Stored fingerprints depend on it, so it must not change.
    """
    sentences = _sentences(question)
    return _SEPARATOR.join([sentence for sentence in sentences if not _INSTRUCTION.search(sentence)] or sentences)


def find_question_in_prompt(prompt: str, question_codes: Mapping[str, int], max_sentences: int) -> int | None:
    """Return the code of the question that `prompt` contains as whole sentences, or None.

    `question_codes` maps normalised questions to their codes, and `max_sentences` is the length of the longest. If
    several match, the longest wins, and then the last one in the prompt.
    """
    sentences = normalise_question(prompt).split(_SEPARATOR)
    for length in range(min(max_sentences, len(sentences)), 0, -1):
        for start in range(len(sentences) - length, -1, -1):
            found = question_codes.get(_SEPARATOR.join(sentences[start : start + length]))
            if found is not None:
                return found
    return None


def sentence_count(normalised_question: str) -> int:
    """Count the sentences of a normalised question."""
    return normalised_question.count(_SEPARATOR) + 1


def _sentences(text: str) -> list[str]:
    text = unicodedata.normalize("NFC", text).casefold().replace("imange", "image").replace("\\n", "\n")
    pieces = (" ".join(piece.split()) for piece in _SENTENCE_END.split(_ARTICLE.sub("a", text)))
    return [piece for piece in pieces if piece]
