"""`score`: a model's answers against the labels."""

from collections.abc import Sequence
from typing import Any

from pope_spark.errors import InputError
from pope_spark.files.location import Location, PathLike
from pope_spark.questions.reader import read_questions
from pope_spark.rules.names import IMAGE_MATCHES
from pope_spark.rules.wording import DEFAULT_TEMPLATE
from pope_spark.scoring.answers import read_answers
from pope_spark.scoring.joins.outcomes import join_answers
from pope_spark.scoring.parsers.column import check_parser
from pope_spark.scoring.score_folder import store_score, stored_scores
from pope_spark.scoring.score_summary import summarize


def score(
    *,
    questions: PathLike | Sequence[PathLike],
    answers: PathLike | Sequence[PathLike],
    labels: PathLike | Sequence[PathLike] | None = None,
    parser: str = "default",
    allow_missing: bool = False,
    allow_extra: bool = False,
    match_images: str = "exact",
    template: str = DEFAULT_TEMPLATE,
    model: str | None = None,
    scores: PathLike | None = None,
) -> dict[str, Any]:
    """Score answers by strategy, pooled and as the mean F1. With `model` and `scores`, also store the result."""
    check_parser(parser)
    if match_images not in IMAGE_MATCHES:
        raise InputError(f"--match-images must be one of {', '.join(IMAGE_MATCHES)}, not {match_images!r}.")
    if (model is None) != (scores is None):
        raise InputError("To store a score, give both --model NAME and --scores DIR.")
    if model is not None and not (isinstance(model, str) and model.strip() and model.isprintable()):
        raise InputError(f"--model must be a name on one line, not {model!r}. Is a variable in the command unset?")
    folder = None if scores is None else Location.parse(scores)
    if folder is not None:
        stored_scores(folder)  # refuses a newer release's folder before any work is done
    outcomes = join_answers(
        read_questions(questions, labels, template),
        read_answers(answers),
        parser=parser,
        match_images=match_images,
        allow_missing=allow_missing,
        allow_extra=allow_extra,
    )
    result = {**summarize(outcomes, parser), "questions_fingerprint": outcomes.questions.fingerprint()}
    return result if folder is None or model is None else store_score(folder, model.strip(), result, outcomes)
