"""Choose the split of a question set that a command works on."""

from collections.abc import Collection

import numpy as np

from pope_spark.progress import log
from pope_spark.questions.coded import Mask
from pope_spark.questions.question_set import QuestionSet
from pope_spark.rules.splits import ALL_SPLITS, chosen_split, held_out_rank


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


def in_split(questions: QuestionSet, split: str) -> Mask:
    """Return a mask of the split's questions, and of those from files that have no splits."""
    return np.asarray((questions.split.codes == questions.splits.index(split)) | ~questions.split.present)


def log_split(split: str, given: str | None) -> None:
    if given is None:
        log.info("Only the %s split is used. --split names another, or `%s`.", split, ALL_SPLITS)
