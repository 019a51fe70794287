"""Choose the questions that a command works on: those of one split, less those that are marked as left out."""

from collections.abc import Collection

import numpy as np

from pope_spark.errors import InputError
from pope_spark.progress import log
from pope_spark.questions.coded import Mask
from pope_spark.questions.question_set import QuestionSet
from pope_spark.rules.splits import chosen_split, held_out_rank


def split_to_use(
    questions: QuestionSet, given: str | None, for_evaluation: bool = True, answered: Collection[str] = ()
) -> str | None:
    """Return the split to work on, or None for all questions. `given` is `--split`.

    Files of a single split were chosen on purpose, and are used whole. `answered` names the splits that have answers.
    If one of those is held out, the default is chosen among them.
    """
    splits = questions.splits
    if given is None and len(splits) < 2:
        return None
    if given is None and any(map(held_out_rank, answered)):
        splits = list(answered)
    return chosen_split(splits, given, str(questions.source[0]), for_evaluation)


def used_questions(questions: QuestionSet, split: str | None) -> tuple[Mask, dict[str, int]]:
    """Return a mask of the questions to work on, and the number that each reason leaves out of `split`.

    Questions from a file without splits belong to any split.
    """
    in_split = np.ones(len(questions), bool)
    if split is not None:
        in_split = (questions.split.codes == questions.splits.index(split)) | ~questions.split.present
    codes, counts = np.unique(questions.left_out.codes[in_split & questions.left_out.present], return_counts=True)
    left_out = dict(zip(questions.left_out.values.take(codes).to_pylist(), counts.tolist(), strict=True))
    is_used = in_split & ~questions.left_out.present
    if not is_used.any():
        raise InputError(f"No question is left. {_describe(left_out)}")
    if only_split := split or questions.only_split:
        log.info("Using the %s split.", only_split)
    if left_out:
        log.info("%s", _describe(left_out))
    return is_used, left_out


def _describe(left_out: dict[str, int]) -> str:
    return f"Left out: {', '.join(f'{count:,} ({reason})' for reason, count in left_out.items())}."
