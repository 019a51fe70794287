"""Match each answer file to the questions by the most reliable key that it has."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from pope_spark.errors import InputError
from pope_spark.questions.coded import NONE, Ints, Mask, positions
from pope_spark.scoring.answer_fields import FIELD_OPTIONS_HINT
from pope_spark.scoring.answers import AnswerFile
from pope_spark.scoring.joins import keys
from pope_spark.scoring.joins.evidence import Evidence
from pope_spark.scoring.joins.position import match_by_position
from pope_spark.scoring.joins.strategy_choice import Matches, match_by_key


class AnswerMatcher:
    """Matches answer files to one question set. Each index is built once, and only if a file needs it."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._questions = evidence.questions
        self._answers = evidence.answers

    def match(self, file: AnswerFile) -> Matches:
        """Match by the first key that all of the file's answers have: id, image and prompt, row number, or position."""
        evidence = self._evidence
        has_id = np.asarray(self._answers.question_id[file.rows].is_valid())
        has_prompt = evidence.normalised_question[file.rows] != NONE
        has_image = evidence.image[file.rows] != NONE
        if has_id.all() and not self._questions.question_id.null_count:
            matches = self._match_by_id(file, has_prompt.all(), has_image.all())
            if not (has_prompt.all() and has_image.all() and self._has_stale_ids(matches)):
                return matches
        if has_prompt.all() and has_image.all():
            return self._match_by_image_and_question(file)
        if has_id.any() and not has_id.all():
            raise self._missing_field_error(file, has_id, "id")
        if has_prompt.all() and np.all(self._answers.row[file.rows] != NONE):
            return self._check_labels(match_by_key(file, self._by_row, evidence, key_has_evidence=False))
        if has_prompt.all():
            return match_by_position(file, evidence)
        if has_prompt.any():
            raise self._missing_field_error(file, has_prompt, "question")
        problem = (
            "Some questions have no ids, and its answers carry" if has_id.any() else "Its answers carry no ids and"
        )
        raise InputError(
            f"{file.table.name} does not say which question each answer is for. {problem} no question text.\n"
            f"Add `question_id` to both, or `question` to each answer. {FIELD_OPTIONS_HINT}"
        )

    def _match_by_id(self, file: AnswerFile, has_prompts: np.bool_, has_images: np.bool_) -> Matches:
        """Match by id. Where ids repeat, as in MME and HallusionBench, the prompt and the image tell them apart."""
        questions, evidence = self._questions, self._evidence
        index, first = self._by_id
        if not len(keys.repeated_keys(first)):
            return match_by_key(file, index, evidence, key_has_evidence=False)
        details = []
        if has_prompts:
            details.append((questions.normalised_question.codes, evidence.normalised_question))
        if has_images:
            details.append((questions.image.codes, evidence.image))
        index, first = keys.id_index(questions, self._answers, details)
        repeats = keys.repeated_keys(first)
        if not len(repeats):
            return match_by_key(file, index, evidence, key_has_evidence=True)
        # One file may ask a question twice, but the same question in two files suggests two copies of a set.
        if has_prompts and has_images and np.array_equal(questions.source.codes, questions.source.codes[first]):
            return self._match_by_image_and_question(file)
        raise keys.repeated_ids_error(questions, first)

    def _has_stale_ids(self, matches: Matches) -> bool:
        """Return whether the answers are for these questions, but under other ids, as after a `remove`."""
        evidence = self._evidence
        is_wrong = evidence.contradicts(matches.rows, matches.questions) | np.all(matches.questions == NONE)
        keys = evidence.image_and_question[matches.rows[is_wrong]]
        return bool(len(keys) and np.isin(keys, self._questions.image_and_question).any())

    def _match_by_image_and_question(self, file: AnswerFile) -> Matches:
        if (everywhere := self._match_to_all_strategies(file)) is not None:
            return everywhere
        matches = match_by_key(file, self._by_image_and_question[0], self._evidence, key_has_evidence=True)
        return self._spread_over_duplicates(matches)

    @cached_property
    def _by_id(self) -> tuple[keys.KeyIndex, Ints]:
        return keys.id_index(self._questions, self._answers)

    @cached_property
    def _by_row(self) -> keys.KeyIndex:
        return keys.row_index(self._questions, self._answers)

    @cached_property
    def _by_image_and_question(self) -> tuple[keys.KeyIndex, Ints]:
        return keys.image_and_question_index(
            self._questions, self._questions.image_and_question, self._evidence.image_and_question
        )

    @cached_property
    def _duplicates(self) -> dict[int, list[int]]:
        """Map each question that its strategy asks more than once to its later copies."""
        first = self._by_image_and_question[1]
        duplicates: dict[int, list[int]] = {}
        for duplicate in keys.repeated_keys(first).tolist():
            duplicates.setdefault(int(first[duplicate]), []).append(duplicate)
        return duplicates

    def _match_to_all_strategies(self, file: AnswerFile) -> Matches | None:
        """Match each answer to every strategy that asks its question.

        This applies to a file that answers each distinct question of its splits once, or that `ask` wrote. Any other
        file gives None.
        """
        keys, has_text = self._evidence.image_and_question[file.rows], self._answers.text.present[file.rows]
        texts_first = np.argsort(~has_text, kind="stable")  # a retry counts in the place of a record without an answer
        answered, firsts = np.unique(keys[texts_first], return_index=True)
        first_rows = texts_first[firsts]
        asked, splits = self._questions.image_and_question, self._questions.split.codes
        is_answered = np.isin(asked, answered)
        is_due = np.isin(splits, np.unique(splits[is_answered])) & ~self._questions.left_out.present
        is_each_once = has_text[first_rows].sum() == has_text.sum() and is_answered[is_due].all()
        if not file.is_from_ask and (not is_each_once or "strategy" in file.fields):
            return None
        questions = np.flatnonzero(is_answered)
        rows = first_rows[np.searchsorted(answered, asked[questions])]
        others = np.setdiff1d(np.arange(file.rows.stop - file.rows.start), rows)
        # Keep the other rows: the caller compares a repeat with the first answer, and counts the rest as extra.
        repeated = positions(pa.array(keys[others]), pa.array(asked))
        return Matches(file.rows.start + np.append(rows, others), np.append(questions, repeated))

    def _spread_over_duplicates(self, matches: Matches) -> Matches:
        """Assign the answers to a repeated question to its copies, round-robin."""
        found = matches.questions.copy()
        seen = dict.fromkeys(self._duplicates, 0)
        for position in np.flatnonzero(np.isin(found, list(self._duplicates))):
            first = int(found[position])
            copies = [first, *self._duplicates[first]]
            found[position] = copies[seen[first] % len(copies)]
            seen[first] += 1
        return Matches(matches.rows, found, matches.candidate_counts)

    def _check_labels(self, matches: Matches) -> Matches:
        """Check that the logged labels agree with the questions, because row numbers alone fit any question set."""
        label = self._answers.label[matches.rows]
        differs = (matches.questions != NONE) & (label != NONE) & (label != self._questions.is_yes[matches.questions])
        if differs.any():
            case = np.argmax(differs)
            raise InputError(
                f"The log has no question ids, and {differs.sum():,} of its targets are not the labels at their "
                f"`doc_id`, such as\n  {self._answers.describe(matches.rows[case])}\n"
                f"    against {self._questions.describe(matches.questions[case])}\n"
                "Give --questions the export that lmms-eval ran."
            )
        return matches

    def _missing_field_error(self, file: AnswerFile, present: Mask, field: str) -> InputError:
        place = self._answers.place(file.rows.start + np.argmin(present))
        return InputError(
            f"{place}: this answer has no {field}, though others in the file do.\nFill it in, or remove it."
        )
