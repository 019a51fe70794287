"""Say what a reader must know before trusting a comparison of scores."""

from collections.abc import Iterable, Sequence

from pope_spark.rules.english import counted
from pope_spark.scoring.made_with import unlike_settings
from pope_spark.scoring.score_folder import StoredScore
from pope_spark.scoring.store import Score


def flags_of(scores: Sequence[Score]) -> list[str]:
    """Return the marks beside a section's title."""
    flags = ["corrected"] if any(score.is_corrected for score in scores) else []
    if detectors := sorted({detector for score in scores for detector in score.labelled_by}):
        flags.append(f"model-labelled by {', '.join(detectors)}")
    if incomplete := sum(score.missing > 0 for score in scores):
        flags.append(f"{incomplete} of {len(scores)} scores incomplete" if len(scores) > 1 else "incomplete")
    if unlike_settings(scores):
        flags.append("unlike settings")
    if unparsed_answers(scores):
        flags.append("unparsed answers")
    return flags


def unparsed_answers(scores: Iterable[Score]) -> int:
    return sum(score.result["pooled"]["unparsed"] for score in scores if isinstance(score, StoredScore))


def caveats(scores: Sequence[Score]) -> list[str]:
    """Return a sentence for each cause, other than the models, that a difference between the scores may have."""
    found = []
    if settings := unlike_settings(scores):
        found.append(
            f"These scores were made with unlike settings, which may cause a difference: {'; '.join(settings)}."
        )
    if unparsed := unparsed_answers(scores):
        found.append(f"The figures include {counted(unparsed, 'unparsed answer')}, with neither a yes nor a no.")
    return found
