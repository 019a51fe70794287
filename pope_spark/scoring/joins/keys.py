"""Index the questions by each key that can identify one within its strategy: id, row number, or image and text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pope_spark.errors import InputError
from pope_spark.questions.coded import NONE, Ints, positions, unify_id_types
from pope_spark.questions.question_set import QuestionSet
from pope_spark.scoring.answers import Answers


@dataclass(frozen=True)
class KeyIndex:
    """A lookup table from an answer's key to the question with that key."""

    #: The code of each answer's key, or NONE if no question has it.
    answer_codes: Ints
    #: The question of each [strategy, code]. There is only one row if no two strategies share a key.
    table: Ints
    question_strategy: Ints

    @property
    def is_unique(self) -> bool:
        """Return whether no two strategies share a key."""
        return len(self.table) == 1

    def lookup(self, rows: Ints | slice) -> Ints:
        """Return the question of each answer in `rows`, or NONE. This requires `is_unique`."""
        return np.asarray(self.table[0][self.answer_codes[rows]])

    def lookup_in_strategy(self, strategy: int | Ints, rows: Ints | slice) -> Ints:
        """Return the question of each answer in `rows` within the strategy that has this code, or NONE."""
        found = self.lookup(rows) if self.is_unique else self.table[strategy, self.answer_codes[rows]]
        return np.where(self.question_strategy[found] == strategy, found, np.int32(NONE))


def id_index(
    questions: QuestionSet, answers: Answers, details: Sequence[tuple[Ints, Ints]] = ()
) -> tuple[KeyIndex, Ints]:
    """Index by question id. Also return, for each question, the first one in its strategy with the same key.

    Each of `details` becomes part of the key. It is the questions' and the answers' codes of a prompt or an image.
    """
    keys, answer_keys = unify_id_types([questions.question_id, answers.question_id])
    for asked, stated in details:
        codes, answer_codes, count = _codes(keys, answer_keys)
        keys = pa.chunked_array([asked.astype(np.int64) * count + codes])
        is_known = (stated >= 0) & (answer_codes != NONE)
        answer_keys = pa.chunked_array([np.where(is_known, stated.astype(np.int64) * count + answer_codes, NONE)])
    index, question_codes = _index(questions, keys, answer_keys)
    return index, _first_with_key(index, question_codes)


def repeated_keys(first: Ints) -> Ints:
    """Return the questions whose key an earlier one has, given the first question with each one's key."""
    return np.flatnonzero(first != np.arange(len(first), dtype=np.int32))


def repeated_ids_error(questions: QuestionSet, first: Ints) -> InputError:
    repeats = repeated_keys(first)
    row = repeats[0]
    return InputError(
        f"{len(repeats):,} question ids occur more than once within a strategy, so an answer cannot name one:\n"
        f"  {questions.source[first[row]]}: {questions.describe(first[row])}\n"
        f"  {questions.source[row]}: {questions.describe(row)}\n"
        "Score one question set at a time, or give each its own `category`. Answers that carry their image and "
        "question are told apart by those: --image-field and --question-field name the fields. If an id spans "
        "several fields, name them all, as in --id-field set_id,question_id."
    )


def row_index(questions: QuestionSet, answers: Answers) -> KeyIndex:
    """Index by row number, which lmms-eval logs as `doc_id`."""
    index, question_codes = _index(questions, pa.chunked_array([questions.row]), pa.chunked_array([answers.row]))
    repeats = np.flatnonzero(_first_with_key(index, question_codes) != np.arange(len(questions)))
    if len(repeats):
        raise InputError(
            f"The log has no question ids, and several files hold {questions.strategy[repeats[0]]} questions, so "
            "`doc_id` does not name one.\nScore one question set at a time."
        )
    return index


def image_and_question_index(questions: QuestionSet, question_keys: Ints, answer_keys: Ints) -> tuple[KeyIndex, Ints]:
    """Index by image and text. Also return, for each question, the first one in its strategy with the same key."""
    index, question_codes = _index(questions, pa.chunked_array([question_keys]), pa.chunked_array([answer_keys]))
    return index, _first_with_key(index, question_codes)


def _index(questions: QuestionSet, keys: pa.ChunkedArray, answer_keys: pa.ChunkedArray) -> tuple[KeyIndex, Ints]:
    question_codes, answer_codes, count = _codes(keys, answer_keys)
    strategy = questions.strategy.codes
    strategy_of_key = np.empty(count + 1, np.int32)
    strategy_of_key[question_codes] = strategy
    is_unique = bool(np.all((strategy_of_key[question_codes] == strategy) | (question_codes == NONE)))
    table = np.full((1 if is_unique else len(questions.strategies), count + 1), NONE, np.int32)
    # Backwards, so that the first question with a key is the one that stays.
    table[0 if is_unique else strategy[::-1], question_codes[::-1]] = np.arange(len(questions), dtype=np.int32)[::-1]
    table[:, NONE] = NONE
    return KeyIndex(answer_codes, table, strategy), question_codes


def _codes(keys: pa.ChunkedArray, answer_keys: pa.ChunkedArray) -> tuple[Ints, Ints, int]:
    """Encode both sides' keys as codes from 0, and return the number of codes too.

    Integer keys are sorted, which needs far less memory than hashing them.
    """
    if keys.type != pa.int64() and keys.type != pa.int32():
        known = keys.unique().drop_null()
        return positions(keys, known), positions(answer_keys, known), len(known)
    ordered = np.sort(np.asarray(keys.drop_null()))
    ordered = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    return _ranks(keys, ordered), _ranks(answer_keys, ordered), len(ordered)


def _ranks(keys: pa.ChunkedArray, ordered: Ints) -> Ints:
    values = np.asarray(keys.fill_null(0))
    if int(ordered[-1]) - int(ordered[0]) + 1 == len(ordered):
        ranks = values - ordered[0]
    else:
        order = np.argsort(values)  # searching for sorted values avoids cache misses
        ranks = np.empty_like(order)
        ranks[order] = np.searchsorted(ordered, values[order])
    ranks = ranks.clip(0, len(ordered) - 1).astype(np.int32)
    ranks[(ordered[ranks] != values) | np.asarray(keys.is_null())] = NONE
    return np.asarray(ranks)


def _first_with_key(index: KeyIndex, question_codes: Ints) -> Ints:
    return np.asarray(index.table[0 if index.is_unique else index.question_strategy, question_codes])
