"""Join the answers to the questions, and refuse any join that could give a wrong score."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pope_spark.errors import InputError
from pope_spark.progress import log
from pope_spark.questions.coded import NONE, EncodedColumn, Ints, Mask
from pope_spark.questions.question_files import encode_labels
from pope_spark.questions.question_set import QuestionSet
from pope_spark.questions.splits import in_split, log_split, split_to_use
from pope_spark.rules.names import matching_advice
from pope_spark.scoring.answer_fields import FIELD_OPTIONS_HINT
from pope_spark.scoring.answers import Answers
from pope_spark.scoring.bootstrap import Floats
from pope_spark.scoring.joins.evidence import NO_MATCH, Evidence
from pope_spark.scoring.joins.matcher import AnswerMatcher
from pope_spark.scoring.joins.strategy_choice import STRATEGY_HINT, Matches
from pope_spark.scoring.parsers.column import parse_answers, unfinished_reasoning_rows
from pope_spark.scoring.parsers.verdict import MISSING, NAMES, UNPARSED

_MAX_EXAMPLES = 3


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


def join_answers(
    questions: QuestionSet,
    answers: Answers,
    *,
    parser: str,
    match_images: str,
    allow_missing: bool,
    allow_extra: bool,
    split: str | None = None,
) -> Outcomes:
    """Match the answers to the questions and parse them, giving one outcome for each question.

    Raises InputError if an answer's prompt or image contradicts its question, or if two answers to one question
    disagree. A question without an answer is an error unless `allow_missing` is set, and an answer without a question
    unless `allow_extra` is or `ask` wrote it.
    Of questions with several splits, only those of `split` are returned, which is by default the held-out one.
    """
    evidence = Evidence(questions, answers, match_images)
    rows, found, shared = _match_files(evidence)
    _refuse_contradictions(evidence, rows, found)
    extra = rows[found == NONE]
    if len(extra):
        _check_extra(evidence, extra, allow_extra)
        rows, found = rows[found != NONE], found[found != NONE]
    is_scored = _scored_questions(questions, found, split)
    rows, found = rows[is_scored[found]], found[is_scored[found]]
    _refuse_label_files(evidence, rows, found)
    _log_checks(evidence, rows, found)

    verdicts = parse_answers(
        parser,
        answers.text.take(rows),
        objects=questions.object.take(found),
        is_yes=questions.is_yes[found],
        has_claim=questions.claim.present[found],
        questions=questions.question.take(found),
    )
    if parser == "default":
        for file in answers.files:
            unfinished = file.rows.start + unfinished_reasoning_rows(answers.text.take(file.rows))
            verdicts[np.isin(rows, unfinished)] = UNPARSED

    # For each question, `chosen` is the position in `rows` of its first answer.
    chosen = np.full(len(questions), NONE, np.int32)
    chosen[found[::-1]] = np.arange(len(found), dtype=np.int32)[::-1]  # backwards, so that the first answer stays
    _check_shared_questions(evidence, shared, is_scored, found, verdicts != verdicts[chosen[found]])
    _refuse_conflicts(evidence, rows, found, verdicts, chosen)
    if not is_scored.all():
        questions, chosen = questions.take(is_scored), chosen[is_scored]
    is_answered = chosen != NONE
    if not is_answered.all():
        _check_missing(questions, np.flatnonzero(~is_answered), allow_missing)
    repeats = len(found) - int(is_answered.sum())
    if repeats and not shared:
        log.warning("%s answers repeat an earlier one and agree with it. Each question counts once.", f"{repeats:,}")
    answer = EncodedColumn(np.where(is_answered, answers.text.codes[rows[chosen]], NONE), answers.text.values)
    p_yes = np.where(is_answered, answers.p_yes[rows[chosen]], np.nan)
    return Outcomes(
        questions, answer, np.where(is_answered, verdicts[chosen], MISSING), len(extra), answers.fields_used(), p_yes
    )


def _match_files(evidence: Evidence) -> tuple[Ints, Ints, list[Matches]]:
    """Return the answers' rows, the question of each, and the matches of the files that interleave strategies."""
    matcher = AnswerMatcher(evidence)
    file_matches = [matcher.match(file) for file in evidence.answers.files]
    rows = np.concatenate([matches.rows for matches in file_matches], dtype=np.int32)
    found = np.concatenate([matches.questions for matches in file_matches], dtype=np.int32)
    return rows, found, [matches for matches in file_matches if matches.candidate_counts is not None]


def _scored_questions(questions: QuestionSet, found: Ints, given: str | None) -> Mask:
    """Return a mask of the questions in the split to score. `found` are the answered ones, and `given` is `--split`."""
    answered = [questions.splits[code] for code in np.unique(questions.split.codes[found]) if code != NONE]
    split = split_to_use(questions, given, answered=answered)
    if split is None:
        return np.ones(len(questions), bool)
    is_scored = in_split(questions, split)
    if not is_scored[found].any():
        raise InputError(
            f"None of the answers is for the {split} split. They are for {', '.join(answered)}.\n"
            f"Ask the model the {split} questions, or choose another --split."
        )
    log_split(split, given)
    return is_scored


def _examples(cases: Ints, describe: Callable[[int], str]) -> str:
    return "".join(f"  {describe(case)}\n" for case in cases[:_MAX_EXAMPLES].tolist())


def _image_hint(evidence: Evidence, rows: Ints) -> str:
    if np.all(evidence.image[rows] == NO_MATCH):
        return f"\nThe two may name their images differently. {matching_advice(evidence.match_images)}"
    return ""


def _refuse_contradictions(evidence: Evidence, rows: Ints, found: Ints) -> None:
    cases = np.flatnonzero(evidence.contradicts(rows, found))
    if len(cases):
        answers, questions = evidence.answers, evidence.questions
        raise InputError(
            f"{len(np.unique(rows[cases])):,} of {len(answers):,} answers are for other questions, such as\n"
            + _examples(cases, lambda i: f"{answers.describe(rows[i])}\n    is not {questions.describe(found[i])}")
            + "Give --questions the files that the model was asked. The published POPE files have had several versions."
            + f"\nIf another field was meant, {FIELD_OPTIONS_HINT}"
            + _image_hint(evidence, rows[cases])
        )


def _check_extra(evidence: Evidence, extra: Ints, allowed: bool) -> None:
    answers = evidence.answers
    all_extra = len(extra) == len(answers)
    if not all_extra:
        # `ask` adds to its file, so that keeps the answers to questions which a rebuild has since dropped.
        is_unneeded = np.zeros(len(answers), bool)
        for file in answers.files:
            is_unneeded[file.rows] = file.is_from_ask
        if unneeded := np.count_nonzero(is_unneeded[extra]):
            log.info("%s of `ask`'s answers are for other questions, and were not needed.", f"{unneeded:,}")
        extra = extra[~is_unneeded[extra]]
        if not len(extra):
            return
    if all_extra or not allowed:
        remedy = "" if all_extra else ", or use --allow-extra if their questions were dropped on purpose"
        raise InputError(
            f"{len(extra):,} of {len(answers):,} answers match none of the questions "
            f"({', '.join(evidence.questions.strategies):.200}), such as\n{_examples(extra, answers.describe)}"
            f"Give --questions the files that the model was asked{remedy}.{_image_hint(evidence, extra)}"
            f"\nIf another field was meant, {FIELD_OPTIONS_HINT}"
        )
    log.warning("%s answers match none of the questions, and are ignored.", f"{len(extra):,}")


def _refuse_label_files(evidence: Evidence, rows: Ints, found: Ints) -> None:
    """Raise an error for a benchmark's own file, in which every "answer" is the label."""
    answers = evidence.answers
    for file in answers.files:
        if not file.may_be_labels:
            continue
        in_file = (rows >= file.rows.start) & (rows < file.rows.stop)
        said = encode_labels(answers.text.take(rows[in_file]))
        if in_file.any() and np.array_equal(said, evidence.questions.is_yes[found[in_file]]):
            raise InputError(
                f"{file.table.name} holds no answers: its `answer` is the label in every record, as in a benchmark's "
                f"own file.\nGive --answers the model's output. If this is it, {FIELD_OPTIONS_HINT}"
            )


def _log_checks(evidence: Evidence, rows: Ints, found: Ints) -> None:
    is_paired = np.zeros(len(evidence.answers), bool)
    is_paired[rows] = True
    has_prompt, has_image = evidence.normalised_question != NONE, evidence.image != NONE
    counts = [is_paired, is_paired & has_prompt, is_paired & has_image]
    log.info(
        "Matched %s answers to their questions. The prompt was checked for %s, and the image for %s.",
        *(f"{np.count_nonzero(count):,}" for count in counts),
    )
    is_generated = evidence.questions.image_path.present[found]
    if by_number := np.count_nonzero(is_generated & ~has_prompt[rows] & ~has_image[rows]):
        log.warning(
            "%s answers were matched only by their id or row number, so answers to another export would be accepted "
            "too. Save each answer's `question` and `image` with it.",
            f"{by_number:,}",
        )
    label = evidence.answers.label[rows]
    if differing := np.count_nonzero((label != NONE) & (label != evidence.questions.is_yes[found])):
        log.warning("%s answers carry a different label from their question, whose label is used.", f"{differing:,}")


def _check_shared_questions(
    evidence: Evidence, shared: list[Matches], is_scored: Mask, found: Ints, disagrees: Mask
) -> None:
    """Check the answers that could belong to several strategies: each strategy needs one, and they must agree."""
    if not shared:
        return
    size = len(evidence.questions)
    answered, disagreeing = np.bincount(found, minlength=size), np.bincount(found[disagrees], minlength=size)
    for matches in shared:
        assert matches.candidate_counts is not None
        is_ambiguous = (answered[matches.questions] < matches.candidate_counts) | (disagreeing[matches.questions] > 0)
        cases = matches.rows[is_ambiguous & (matches.candidate_counts > 1) & is_scored[matches.questions]]
        if len(cases):
            raise InputError(
                f"{len(np.unique(cases)):,} answers are for a question that several strategies ask, and do not say "
                "which they belong to, such as\n"
                f"{_examples(np.unique(cases), evidence.answers.describe)}{STRATEGY_HINT}"
            )


def _refuse_conflicts(evidence: Evidence, rows: Ints, found: Ints, verdicts: Ints, chosen: Ints) -> None:
    cases = np.flatnonzero(verdicts != verdicts[chosen[found]])

    def said(case: int) -> str:
        return f"{NAMES[verdicts[case]]} in {evidence.answers.place(rows[case])}"

    def describe(case: int) -> str:
        return f"{evidence.questions.describe(found[case])}:\n    {said(chosen[found[case]])}\n    {said(case)}"

    if len(cases):
        raise InputError(
            f"{len(np.unique(found[cases])):,} questions have conflicting answers, such as\n"
            f"{_examples(cases, describe)}Give --answers the files of one run of one model."
        )


def _check_missing(questions: QuestionSet, missing: Ints, allowed: bool) -> None:
    counts = np.bincount(questions.strategy.codes[missing])
    by_strategy = ", ".join(f"{count:,} {questions.strategies[code]}" for code, count in enumerate(counts) if count)
    summary = f"{len(missing):,} of {len(questions):,} questions have no answer ({by_strategy})"
    if not allowed:
        raise InputError(
            f"{summary}, such as\n{_examples(missing, questions.describe)}"
            "Give all of the run's files to --answers, or use --allow-missing to score the rest."
        )
    log.warning("%s. The scores cover only the rest.", summary)
