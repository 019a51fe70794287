"""Mark a section whose scores are corrected, model-labelled or incomplete."""

from collections.abc import Sequence

from pope_spark.scoring.store import Score


def flags_of(scores: Sequence[Score]) -> list[str]:
    flags = ["corrected"] if any(score.is_corrected for score in scores) else []
    if detectors := sorted({detector for score in scores for detector in score.labelled_by}):
        flags.append(f"model-labelled by {', '.join(detectors)}")
    if incomplete := sum(score.missing > 0 for score in scores):
        flags.append(f"{incomplete} of {len(scores)} scores incomplete" if len(scores) > 1 else "incomplete")
    return flags
