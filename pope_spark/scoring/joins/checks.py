"""Refuse any join of answers and questions that could give a wrong score.

In every function, the answer in `rows[i]` belongs to the question in `found[i]`.
"""

from collections.abc import Callable

import numpy as np

from pope_spark.errors import InputError
from pope_spark.progress import log
from pope_spark.questions.coded import NONE, Ints, Mask
from pope_spark.questions.question_files import encode_labels
from pope_spark.questions.question_set import QuestionSet
from pope_spark.rules.english import counted
from pope_spark.rules.names import matching_advice
from pope_spark.scoring.answer_fields import FIELD_OPTIONS_HINT
from pope_spark.scoring.answers import Answers
from pope_spark.scoring.joins.evidence import NO_MATCH, Evidence
from pope_spark.scoring.joins.strategy_choice import STRATEGY_HINT, Matches
from pope_spark.scoring.parsers.verdict import NAMES, UNPARSED

_MAX_EXAMPLES = 3
#: With more than this fraction of unparsed answers, and at least this many, a score measures the parser.
_MAX_UNPARSED_FRACTION, _MIN_UNPARSED = 0.2, 10


def _examples(cases: Ints, describe: Callable[[int], str]) -> str:
    return "".join(f"  {describe(case)}\n" for case in cases[:_MAX_EXAMPLES].tolist())


def _image_hint(evidence: Evidence, rows: Ints) -> str:
    if np.all(evidence.image[rows] == NO_MATCH):
        return f"\nThe two may name their images differently. {matching_advice(evidence.match_images)}"
    return ""


def refuse_contradictions(evidence: Evidence, rows: Ints, found: Ints) -> None:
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


def check_extra(evidence: Evidence, extra: Ints, allowed: bool) -> None:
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
    log.warning("%s none of the questions, and will be ignored.", counted(len(extra), "answer", "match"))


def refuse_label_files(evidence: Evidence, rows: Ints, found: Ints) -> None:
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


def check_ids(evidence: Evidence, rows: Ints, found: Ints, trusted: bool) -> None:
    """Check the answers that only a number ties to their questions. `trusted` is `--trust-ids`."""
    is_paired = np.zeros(len(evidence.answers), bool)
    is_paired[rows] = True
    has_prompt, has_image = evidence.normalised_question != NONE, evidence.image != NONE
    counts = {"prompt": np.count_nonzero(is_paired & has_prompt), "image": np.count_nonzero(is_paired & has_image)}
    checked = " and ".join(f"the {field} of {count:,}" for field, count in counts.items() if count)
    matched = counted(int(np.count_nonzero(is_paired)), "answer")
    log.info(
        "Matched %s to the questions, %s.",
        matched,
        f"and checked {checked}" if checked else "with no prompt or image to check",
    )
    answers, questions = evidence.answers, evidence.questions
    by_number = ~has_prompt[rows] & ~has_image[rows]
    is_exported = questions.image_path.present[found]
    label = answers.label[rows]
    differs = (label != NONE) & (label != questions.is_yes[found])
    if len(cases := np.flatnonzero(by_number & differs & (is_exported | (not trusted)))):
        override = "" if is_exported[cases].any() else " If only the labels have changed, give --trust-ids."
        raise InputError(
            f"{counted(len(cases), 'answer', 'have')} only an id, and another label than the question with "
            "that id, such as\n"
            + _examples(cases, lambda i: f"{answers.describe(rows[i])}\n    against {questions.describe(found[i])}")
            + f"Give --questions the files that the model was asked.{override}"
        )
    if not trusted and len(cases := np.flatnonzero(by_number & is_exported)):
        raise InputError(
            f"{len(cases):,} answers have only an id, such as {answers.describe(rows[cases[0]])}. Every export numbers "
            "its questions from 1, so they could be for any other.\nSave each answer's `question` and `image` with "
            "it. If the model was asked this very export, give --trust-ids."
        )
    if differs.any():
        log.warning(
            "%s a different label from the question, whose label is used.", counted(differs.sum(), "answer", "carry")
        )


def refuse_unparsed(answers: Answers, rows: Ints, verdicts: Ints, has_words: bool) -> None:
    """Raise an error if too many answers have no verdict. `has_words` says that `--answer-words` was given."""
    unparsed, total = np.unique(rows[verdicts == UNPARSED]), np.count_nonzero(np.bincount(rows))
    if len(unparsed) < _MIN_UNPARSED or len(unparsed) <= _MAX_UNPARSED_FRACTION * total:
        return
    words = (
        "Add their first words to --answer-words" if has_words else "If they are not in English, give --answer-words"
    )
    raise InputError(
        f"{len(unparsed):,} of {total:,} answers cannot be read as yes or no, such as\n"
        + _examples(unparsed, lambda row: f"{answers.place(row)}: {answers.text[row]!r:.120}")
        + f"{words} FILE, a table of `word,verdict`. If they were cut off, ask again with a higher token limit. "
        "--allow-unparsed scores them as they are."
    )


def check_shared_questions(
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


def refuse_conflicts(evidence: Evidence, rows: Ints, found: Ints, verdicts: Ints, chosen: Ints) -> None:
    cases = np.flatnonzero(verdicts != verdicts[chosen[found]])

    def said(case: int) -> str:
        return f"{NAMES[verdicts[case]]} in {evidence.answers.place(rows[case])}"

    def describe(case: int) -> str:
        return f"{evidence.questions.describe(found[case])}:\n    {said(chosen[found[case]])}\n    {said(case)}"

    if len(cases):
        raise InputError(
            f"{counted(len(np.unique(found[cases])), 'question', 'have')} conflicting answers, such as\n"
            f"{_examples(cases, describe)}Give --answers the files of one run of one model."
        )


def check_missing(questions: QuestionSet, missing: Ints, answers: Answers, failed: Ints, allowed: bool) -> None:
    """Report the `missing` questions. `failed` are the rows of those answers that are null or were cut off."""
    counts = np.bincount(questions.strategy.codes[missing])
    by_strategy = ", ".join(f"{count:,} {questions.strategies[code]}" for code, count in enumerate(counts) if count)
    summary = f"{len(missing):,} of {len(questions):,} questions have no answer ({by_strategy})"
    is_null = ~answers.text.present[failed]
    causes = "".join(
        f"{len(rows):,} answers {cause}, such as {answers.place(rows[0])}. "
        for rows, cause in ((failed[is_null], "are null"), (failed[~is_null], "were cut off before their verdict"))
        if len(rows)
    )
    if len(missing) == len(questions) or not allowed:
        remedy = "Give all of the run's files to --answers"
        if len(failed):
            remedy = "Ask those again" + ("" if is_null.all() else " with a higher token limit (--max-tokens of `ask`)")
        otherwise = ", or use --allow-missing to score the rest" if len(missing) < len(questions) else ""
        raise InputError(f"{summary}, such as\n{_examples(missing, questions.describe)}{causes}{remedy}{otherwise}.")
    log.warning("%s. %sThe scores cover only the rest.", summary, causes)
