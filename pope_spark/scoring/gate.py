"""Pair two models' scores on every set that both have, for `compare`."""

from collections.abc import Sequence
from dataclasses import dataclass

from pope_spark.errors import InputError
from pope_spark.progress import log
from pope_spark.results import UncomparedSet
from pope_spark.scoring.catalogue import AnyScore, choose_scores, set_names
from pope_spark.scoring.store import Score


@dataclass(frozen=True)
class Side:
    """One of the two arguments of `compare`: a model's name, or a score's id."""

    name: str
    is_score_id: bool

    @classmethod
    def named(cls, name: str, scores: Sequence[Score]) -> "Side":
        """Return the side, and raise InputError if none of `scores` is its own."""
        side = cls(name, is_score_id=any(score.id == name for score in scores))
        if not side.own(scores):
            models = ", ".join(dict.fromkeys(score.model for score in scores))
            raise InputError(f"{scores[0].folder} has no model {name!r}. It has: {models:.1000}")
        return side

    def own(self, scores: Sequence[AnyScore]) -> list[AnyScore]:
        return [score for score in scores if self.name in (score.model, score.id)]

    def why_not_comparable(self, score: Score | None) -> str | None:
        """Return why this side's score on a set cannot be compared, or None if it can."""
        if score is None:
            return f"{self.name} has no score on it"
        return f"{self.name} has {score.missing:,} missing answers" if score.missing else None


def pair_scores(
    scores: Sequence[AnyScore], base: Side, new: Side, remedy: str
) -> tuple[list[tuple[AnyScore, AnyScore, str]], list[UncomparedSet]]:
    """Return the base score, the new score and the name of each set that can be compared. Warn of and list the others.

    `scores` are of one kind, and oldest first. If both sides have some, the set on which `new` was scored last must be
    comparable: otherwise a failed job would pass on the strength of an earlier one. If `base` lacks that set, the
    InputError ends with `remedy`. A score id limits the comparison to that set.
    """
    base_scores, new_scores = base.own(scores), new.own(scores)
    of_base, of_new = (choose_scores(own, lambda score: score.comparison_key) for own in (base_scores, new_scores))
    required_key = new_scores[-1].comparison_key if base_scores and new_scores else None
    if required_key and required_key not in of_base:
        raise _unlike_sets_error(base_scores, new_scores[-1], remedy)
    keys = list(of_base | of_new)
    if base.is_score_id or new.is_score_id:
        keys = [required_key] if required_key else []

    reasons = {
        key: base.why_not_comparable(of_base.get(key)) or new.why_not_comparable(of_new.get(key)) for key in keys
    }
    if required_key and reasons[required_key]:
        raise InputError(
            f"{reasons[required_key]}, so it cannot be compared fairly.\n"
            "Finish its run, and score it again without --allow-missing."
        )
    names = set_names(scores)
    uncompared: list[UncomparedSet] = [
        {"dataset": names[key], "questions_fingerprint": key[0], "parser": key[1], "reason": reason}
        for key, reason in reasons.items()
        if reason
    ]
    for each in uncompared:
        log.warning("%s (parser %s) was not compared: %s.", each["dataset"], each["parser"], each["reason"])
    return [(of_base[key], of_new[key], names[key]) for key in keys if not reasons[key]], uncompared


def _unlike_sets_error(base_scores: Sequence[Score], new: Score, remedy: str) -> InputError:
    if same_set := [score for score in base_scores if score.fingerprint == new.fingerprint]:
        base = same_set[-1]
        return InputError(
            f"{base.model} was scored with --parser {base.parser}, and {new.model} with {new.parser}.\n"
            "Score both with one parser."
        )
    base = base_scores[-1]
    return InputError(
        f"{base.model} and {new.model} were scored on different sets:\n"
        f"  {_describe(base)}\n  {_describe(new)}\n{remedy}"
    )


def _describe(score: Score) -> str:
    name = f"{score.dataset}, " if "dataset" in score.result else ""
    return f"{score.model} on {name}set {score.fingerprint[:8]} ({score.size}), parser {score.parser}"
