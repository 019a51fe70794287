"""Group the scores that `--over` averages, such as one model's seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np

from pope_spark.errors import InputError
from pope_spark.progress import log
from pope_spark.results import ScoreName
from pope_spark.scoring.bootstrap import Floats
from pope_spark.scoring.catalogue import model_label
from pope_spark.scoring.store import AnyScore, Measure, Score


@dataclass(frozen=True, eq=False)
class Repeats(Generic[AnyScore]):
    """The scores of one model on one set that are averaged, oldest first. An incomplete score is always alone."""

    model: str
    #: The tags that they share.
    tags: dict[str, str]
    scores: list[AnyScore]

    @property
    def label(self) -> str:
        return model_label(self.model, self.tags)

    @property
    def latest(self) -> AnyScore:
        return self.scores[-1]

    @property
    def name(self) -> ScoreName:
        ids = [score.id for score in self.scores]
        return {"model": self.model, "score_id": ids[-1], "score_ids": ids, "tags": self.tags}

    @property
    def are_identical(self) -> bool:
        """Return whether there are several scores, and all are known to have the same answers."""
        hashes = {score.answers_hash for score in self.scores}
        return len(self.scores) > 1 and len(hashes) == 1 and None not in hashes

    def values(self, metrics: Sequence[str]) -> dict[Measure, list[float]]:
        each = [score.measured(metrics) for score in self.scores]
        return {measure: [values[measure] for values in each] for measure in each[0]}

    def mean_resamples(self, metrics: Sequence[str], warn_as: str | None = None) -> dict[Measure, Floats]:
        first, *others = self.scores
        each = [first.resampled(metrics, warn_as), *(score.resampled(metrics) for score in others)]
        common = set(each[0]).intersection(*each)
        return {measure: np.mean([values[measure] for values in each], axis=0) for measure in common}


def check_over(scores: Sequence[Score], over: str | None) -> None:
    """Raise InputError if `--over` names a tag that none of the scores has."""
    if over is not None and not any(over in score.tags for score in scores):
        tags = ", ".join(dict.fromkeys(key for score in scores for key in score.tags))
        advice = f"The tags are: {tags:.400}" if tags else f"Store the scores with `score --tag {over}=VALUE`."
        raise InputError(f"--over {over}: no score has this tag. {advice}")


def group_repeats(scores: Sequence[AnyScore], over: str | None, dataset: str) -> list[Repeats[AnyScore]]:
    """Group those of one set's current scores that differ only in the tag `over`."""
    groups: dict[object, Repeats[AnyScore]] = {}
    for score in scores:
        # An incomplete score answers other questions than the rest, so it is never part of a mean.
        tags = {key: value for key, value in score.tags.items() if key != over or score.missing}
        key = score.model, frozenset(tags.items()), bool(score.missing)
        groups.setdefault(key, Repeats(score.model, tags, [])).scores.append(score)
    for group in groups.values():
        untagged = [score for score in group.scores if over not in score.tags]
        if untagged and len(group.scores) > 1:  # it may well repeat one of the others
            group.scores.remove(untagged[0])
            log.warning(
                "%s on %s: score %s has no tag %s, and is left out.", group.label, dataset, untagged[0].id, over
            )
    complete = {group.label for group in groups.values() if not group.latest.missing}
    return [group for group in groups.values() if not (group.latest.missing and group.label in complete)]
