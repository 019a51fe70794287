"""Apply a parser, chosen by name, to a column of answers."""

from collections.abc import Callable

import numpy as np
import pyarrow.compute as pc

from pope_spark.questions.coded import EncodedColumn, Ints, Mask
from pope_spark.scoring.parsers import other_evaluators
from pope_spark.scoring.parsers.claim_statements import claim_of
from pope_spark.scoring.parsers.default import MAY_OVERRULE, PLAIN_START, parse_answer
from pope_spark.scoring.parsers.reasoning import THOUGHT_END, THOUGHT_START
from pope_spark.scoring.parsers.verdict import BOTH, NO, UNPARSED, YES

_OTHER_PARSERS: dict[str, Callable[[str], int]] = {
    "pope": other_evaluators.pope,
    "opera": other_evaluators.opera,
    "lmms-eval": other_evaluators.lmms_eval,
    "vlmevalkit": other_evaluators.vlmevalkit,
    "vcd": other_evaluators.vcd,
}
#: If at least this fraction of a file's answers close a reasoning block without opening it, the template opened it.
_MIN_CLOSED_FRACTION = 0.1
_BATCH_SIZE = 100_000


def other_verdicts(parser: str, answers: EncodedColumn, is_yes: Mask) -> Ints:
    """Apply another evaluator's parser to each distinct text. Only `vcd` uses the labels in `is_yes`."""
    starts = range(0, len(answers.values), _BATCH_SIZE)
    texts = (text for start in starts for text in answers.values.slice(start, _BATCH_SIZE).to_pylist())
    verdicts = answers.lookup(np.fromiter(map(_OTHER_PARSERS[parser], texts), np.int8))
    return np.where(verdicts == BOTH, is_yes, verdicts)


def unfinished_reasoning_rows(answers: EncodedColumn) -> Ints:
    """Return the rows of one file that were cut off inside a reasoning block.

    Some chat templates open the block in the prompt, so a truncated answer has no tag at all. Such a template is
    detected from the file's other answers, which close a block that they never opened.
    """

    def matching(pattern: str) -> Mask:
        return np.asarray(answers.lookup(np.asarray(pc.match_substring_regex(answers.values, pattern), np.int8)) == 1)

    is_closed = matching(f"(?i){THOUGHT_END}")
    fraction = np.mean(is_closed & ~matching(f"(?i){THOUGHT_START}")) if is_closed.any() else 0.0
    if fraction < _MIN_CLOSED_FRACTION:
        return np.zeros(0, np.int64)
    is_open = ~is_closed & ~matching(r"(?i)^\W*(yes|no)\b") & matching(r"\S\s+\S+\s+\S+\s+\S")
    if fraction < 0.5:  # the evidence is weaker, so the text must also stop in mid-sentence
        is_open &= ~matching(r"[.!?。]\W*$")
    return np.flatnonzero(is_open)


def default_verdicts(
    answers: EncodedColumn,
    objects: EncodedColumn | None = None,
    claims: EncodedColumn | None = None,
    questions: EncodedColumn | None = None,
    anchors: EncodedColumn | None = None,
) -> Ints:
    """Apply the default parser to a column. A null answer is UNPARSED.

    The other columns describe each answer's question. Arrow resolves the answers that start with a plain yes or no,
    and `parse_answer` resolves the rest.
    """
    if not answers.present.all():
        answers = EncodedColumn.of(answers.to_arrow().fill_null(""))
    unknown = EncodedColumn.constant(None, len(answers))
    asked = [column or unknown for column in (questions, objects, claims, anchors)]
    plain = np.full(len(answers.values), UNPARSED, np.int8)
    for word, verdict in (("yes", YES), ("no", NO)):
        plain[np.asarray(pc.match_substring_regex(answers.values, PLAIN_START.format(word)))] = verdict
    may_change = pc.match_substring_regex(answers.values, MAY_OVERRULE, ignore_case=True)
    plain[np.asarray(may_change)] = UNPARSED
    verdicts = plain[answers.codes]
    rest = np.flatnonzero(verdicts == UNPARSED)
    cases = answers.codes[rest].astype(np.int64)
    for column in asked:
        _, cases = np.unique(cases, return_inverse=True)  # renumbered, so that the product cannot overflow
        cases = cases * (len(column.values) + 1) + column.codes[rest]
    _, first_rows, case_of_row = np.unique(cases, return_index=True, return_inverse=True)
    parsed: list[int] = []
    for start in range(0, len(first_rows), _BATCH_SIZE):
        rows = rest[first_rows[start : start + _BATCH_SIZE]]
        texts, names, *details = (column.take(rows).to_arrow().to_pylist() for column in asked)
        parsed += map(
            parse_answer, answers.take(rows).to_arrow().to_pylist(), names, map(claim_of, texts, names, *details)
        )
    verdicts[rest] = np.array(parsed, np.int8)[case_of_row]
    return verdicts
