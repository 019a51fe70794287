"""Join the answers to the questions, and parse them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from pope_spark.errors import InputError
from pope_spark.progress import log
from pope_spark.questions.coded import NONE, EncodedColumn, Ints, Mask
from pope_spark.questions.question_set import QuestionSet
from pope_spark.questions.selection import split_to_use, used_questions
from pope_spark.rules.english import counted
from pope_spark.scoring.answers import Answers
from pope_spark.scoring.bootstrap import Floats
from pope_spark.scoring.joins.checks import (
    check_extra,
    check_ids,
    check_missing,
    check_shared_questions,
    refuse_conflicts,
    refuse_contradictions,
    refuse_label_files,
    refuse_unparsed,
)
from pope_spark.scoring.joins.evidence import Evidence
from pope_spark.scoring.joins.matcher import AnswerMatcher
from pope_spark.scoring.joins.strategy_choice import Matches
from pope_spark.scoring.parsers.column import default_verdicts, other_verdicts, unfinished_reasoning_rows
from pope_spark.scoring.parsers.listed_words import listed_verdicts
from pope_spark.scoring.parsers.verdict import MISSING, UNPARSED


@dataclass(frozen=True)
class Outcomes:
    """The model's answer to each question. The arrays follow the order of `questions`."""

    questions: QuestionSet
    answer: EncodedColumn
    #: YES, NO, UNPARSED or MISSING.
    verdict: Ints
    #: The number of answers that match no question.
    extra: int
    #: The field of the answer files that was used for each role.
    fields: dict[str, str | None]
    p_yes: Floats
    #: The number of questions that were taken out of the set, by reason.
    left_out: dict[str, int] = field(default_factory=dict)


def join_answers(
    questions: QuestionSet,
    answers: Answers,
    *,
    parser: str,
    match_images: str,
    allow_missing: bool,
    allow_extra: bool,
    allow_unparsed: bool = False,
    trust_ids: bool = False,
    split: str | None = None,
    answer_words: Mapping[str, int] | None = None,
) -> Outcomes:
    """Match the answers to the questions and parse them, giving one outcome for each question.

    The keywords are the options of `score`. Raises InputError if an answer's prompt or image contradicts its question,
    if two answers to one question disagree, and for whatever those options do not allow. Only the questions of one
    split are returned, and none that is left out.
    """
    evidence = Evidence(questions, answers, match_images)
    rows, found, shared = _match_files(evidence)
    refuse_contradictions(evidence, rows, found)
    extra = rows[found == NONE]
    if len(extra):
        check_extra(evidence, extra, allow_extra)
        rows, found = rows[found != NONE], found[found != NONE]
    is_scored, left_out = _scored_questions(evidence, rows, found, split)
    rows, found = rows[is_scored[found]], found[is_scored[found]]
    refuse_label_files(evidence, rows, found)
    check_ids(evidence, rows, found, trust_ids)

    # A failed request is no answer, so it cannot conflict with its retry either.
    verdicts = _readings(evidence, rows, found, answer_words)
    has_failed = ~answers.text.present[rows] | (answers.is_cut_off[rows] & (verdicts == UNPARSED))
    failed_rows, failed_questions = rows[has_failed], found[has_failed]
    rows, found, verdicts = rows[~has_failed], found[~has_failed], verdicts[~has_failed]
    if cut_off := np.count_nonzero(np.bincount(rows[answers.is_cut_off[rows]])):
        log.warning(
            "%s cut off at the token limit, but after the verdict, which counts.", counted(cut_off, "answer", "were")
        )
    if not allow_unparsed:
        refuse_unparsed(answers, rows, verdicts, has_words=answer_words is not None)
    if parser != "default":
        verdicts = other_verdicts(parser, answers.text.take(rows), questions.is_yes[found])

    # For each question, `chosen` is the position in `rows` of its first answer.
    chosen = np.full(len(questions), NONE, np.int32)
    chosen[found[::-1]] = np.arange(len(found), dtype=np.int32)[::-1]  # backwards, so that the first answer stays
    check_shared_questions(evidence, shared, is_scored, found, verdicts != verdicts[chosen[found]])
    refuse_conflicts(evidence, rows, found, verdicts, chosen)
    not_retried = failed_rows[chosen[failed_questions] == NONE]
    if not is_scored.all():
        questions, chosen = questions.take(is_scored), chosen[is_scored]
    is_answered = chosen != NONE
    if not is_answered.all():
        check_missing(questions, np.flatnonzero(~is_answered), answers, np.unique(not_retried), allow_missing)
    repeats = len(found) - int(is_answered.sum())
    if repeats and not shared:
        log.warning(
            "%s an earlier one, with the same verdict. Each question counts once.", counted(repeats, "answer", "repeat")
        )
    answer = EncodedColumn(np.where(is_answered, answers.text.codes[rows[chosen]], NONE), answers.text.values)
    p_yes = np.where(is_answered, answers.p_yes[rows[chosen]], np.nan)
    verdict = np.where(is_answered, verdicts[chosen], MISSING)
    return Outcomes(questions, answer, verdict, len(extra), answers.fields_used(), p_yes, left_out)


def _match_files(evidence: Evidence) -> tuple[Ints, Ints, list[Matches]]:
    """Return the answers' rows, the question of each, and the matches of the files that interleave strategies."""
    matcher = AnswerMatcher(evidence)
    file_matches = [matcher.match(file) for file in evidence.answers.files]
    rows = np.concatenate([matches.rows for matches in file_matches], dtype=np.int32)
    found = np.concatenate([matches.questions for matches in file_matches], dtype=np.int32)
    return rows, found, [matches for matches in file_matches if matches.candidate_counts is not None]


def _scored_questions(evidence: Evidence, rows: Ints, found: Ints, given: str | None) -> tuple[Mask, dict[str, int]]:
    """Return a mask of the questions to score, and the number that each reason leaves out. `given` is `--split`."""
    questions, reasons = evidence.questions, evidence.answers.notes["left_out"].take(rows).distinct()
    for code, reason in enumerate(reasons.values.to_pylist()):
        questions = questions.leaving_out(np.isin(np.arange(len(questions)), found[reasons.codes == code]), reason)
    answered = [questions.splits[code] for code in np.unique(questions.split.codes[found]) if code != NONE]
    split = split_to_use(questions, given, answered=answered)
    if split is not None and answered and split not in answered:
        raise InputError(
            f"None of the answers is for the {split} split. They are for {', '.join(answered)}.\n"
            f"Ask the model the {split} questions, or choose another --split."
        )
    return used_questions(questions, split)


def _readings(evidence: Evidence, rows: Ints, found: Ints, answer_words: Mapping[str, int] | None) -> Ints:
    """Return our own verdict on each answer. Under any parser, it tells which answers cannot be read at all."""
    answers, questions = evidence.answers, evidence.questions
    if answer_words is not None:
        verdicts = listed_verdicts(answers.text.take(rows), answer_words)
    else:
        parts = (questions.object, questions.claim, questions.question, questions.anchor)
        verdicts = default_verdicts(answers.text.take(rows), *(part.take(found) for part in parts))
    for file in answers.files:
        unfinished = file.rows.start + unfinished_reasoning_rows(answers.text.take(file.rows))
        verdicts[np.isin(rows, unfinished)] = UNPARSED
    return verdicts
