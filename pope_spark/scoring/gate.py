"""Pair two models' scores on every set that both have, for `compare`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Generic

from pope_spark.errors import InputError
from pope_spark.progress import log
from pope_spark.results import UncomparedSet
from pope_spark.rules.english import counted
from pope_spark.scoring.catalogue import by_question_set, current_scores
from pope_spark.scoring.repeats import Repeats, group_repeats
from pope_spark.scoring.rescoring import restricted, shared_strategies, with_current_verdicts
from pope_spark.scoring.score_folder import StoredScore
from pope_spark.scoring.store import AnyScore, ComparisonKey, Score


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


@dataclass(frozen=True)
class Pair(Generic[AnyScore]):
    """Complete scores of the two sides, all of the same questions or images."""

    base: Repeats[AnyScore]
    new: Repeats[AnyScore]
    dataset: str

    @property
    def scores(self) -> list[AnyScore]:
        return [*self.base.scores, *self.new.scores]

    def with_scores(self, scores: Sequence[AnyScore]) -> "Pair[AnyScore]":
        """Return the pair with other scores in the place of `self.scores`."""
        count = len(self.base.scores)
        base, new = replace(self.base, scores=list(scores[:count])), replace(self.new, scores=list(scores[count:]))
        return Pair(base, new, self.dataset)


@dataclass(frozen=True)
class Pairing:
    """The choices of `compare` that decide which scores are compared."""

    base: Side
    new: Side
    #: The name of each set to compare.
    names: Mapping[ComparisonKey, str]
    over: str | None
    #: The only strategies to compare, or None for all.
    strategies: Collection[str] | None
    #: Whether a score with missing answers is to fail the gate, rather than be an error.
    is_gate: bool

    def pair(self, scores: Sequence[AnyScore], remedy: str) -> tuple[list[Pair[AnyScore]], list[UncomparedSet]]:
        """Return the pairs that can be compared, and the sets that cannot be, or not wholly.

        `scores` are of one kind, and oldest first. If both sides have some, the base must have the set on which `new`
        was scored last, or some of its strategies: otherwise an InputError ends with `remedy`. A score id limits the
        comparison to its set.
        """
        base_scores, new_scores = self._own_scores(scores)
        if not (base_scores and new_scores) and (self.base.is_score_id or self.new.is_score_id):
            return [], []
        of_base, of_new = by_question_set(base_scores), by_question_set(new_scores)
        partners = _partners(of_base, of_new)
        last = new_scores[-1] if base_scores and new_scores else None
        if last and last.comparison_key not in partners and not (last.missing and self.is_gate):
            raise _unlike_sets_error(base_scores, last, remedy)

        pairs, uncompared = [], []
        for key, (base_key, shared) in partners.items():
            base, new = self._counting(of_base[base_key]), self._counting(of_new[key])
            name = " / ".join(dict.fromkeys((self.names[base_key], self.names[key])))
            if incomplete := next((each.latest for each in (base, new) if each.latest.missing), None):
                reason = f"{incomplete.model} has {counted(incomplete.missing, 'missing answer')}"
                if last and key == last.comparison_key and not self.is_gate:
                    raise InputError(
                        f"{reason}, so it cannot be compared fairly.\n"
                        "Finish its run, and score it again without --allow-missing."
                    )
                uncompared.append(_uncompared(name, key, reason))
                continue
            if chosen := self._chosen(shared):
                pairs.append(_comparable(Pair(base, new, name), chosen))
            gaps = self._gaps(base, new, of_new[key], shared)
            uncompared += [_uncompared(name, base_key, reason) for reason in gaps]

        paired = {*partners, *(base_key for base_key, _ in partners.values())}
        fingerprints = {pair.new.latest.fingerprint for pair in pairs}  # another parser adds nothing to the gate
        if not (partners and (self.base.is_score_id or self.new.is_score_id)):
            for key in (key for key in of_base | of_new if key not in paired):
                reason = f"{(self.new if key in of_base else self.base).name} has no score on it"
                uncompared.append(
                    _uncompared(self.names[key], key, reason, key in of_base and key[0] not in fingerprints)
                )
        for each in uncompared:
            log.warning("%s (parser %s) was not compared: %s.", each["dataset"], each["parser"], each["reason"])
        return pairs, uncompared

    def _own_scores(self, scores: Sequence[AnyScore]) -> tuple[list[AnyScore], list[AnyScore]]:
        scores = [score for score in scores if score.comparison_key in self.names and self._chosen(score.strategies)]
        keys = {score.comparison_key for score in scores if score.id in (self.base.name, self.new.name)}
        base, new = (
            [score for score in own if score.comparison_key in keys] or own
            for own in (self.base.own(scores), self.new.own(scores))
        )
        return base, new

    def _chosen(self, strategies: Sequence[str]) -> list[str]:
        return [name for name in strategies if self.strategies is None or name in self.strategies]

    def _counting(self, scores: Sequence[AnyScore]) -> Repeats[AnyScore]:
        """Return the latest complete score of one side and set, whatever its tags, with its repeats."""
        groups = group_repeats(current_scores(scores), self.over, self.names[scores[0].comparison_key])
        return max(groups, key=lambda group: (not group.latest.missing, group.latest.scored_at))

    def _gaps(
        self, base: Repeats[AnyScore], new: Repeats[AnyScore], new_scores: Sequence[AnyScore], shared: Sequence[str]
    ) -> Iterator[str]:
        """Yield why the comparison on one set does not cover all that a gate should."""
        if differing := [name for name in self._chosen(base.latest.strategies) if name not in shared]:
            yield f"{new.model} lacks its {', '.join(differing)} questions (--strategies chooses the others)"
        # A failed job must not pass on the strength of an earlier one, or of its other seeds.
        latest = {score.identity: score for score in new_scores}.values()
        for score in (score for score in latest if score.missing):
            other_tags = {key: value for key, value in score.tags.items() if key != self.over}
            if score is new_scores[-1] or other_tags == new.tags:
                yield (
                    f"{new.model}'s score {score.id} has {counted(score.missing, 'missing answer')} "
                    "(to gate on a complete one, "
                    "give its id)"
                )


def _partners(
    of_base: Mapping[ComparisonKey, Sequence[Score]], of_new: Mapping[ComparisonKey, Sequence[Score]]
) -> dict[ComparisonKey, tuple[ComparisonKey, list[str]]]:
    """Map each of the new side's sets to the base's set with the same questions, and to the strategies that have them.

    That can be another version of the set, as long as neither side has both.
    """
    partners = {key: (key, scores[-1].strategies) for key, scores in of_base.items() if key in of_new}
    for key, base_key in product(of_new, reversed(list(of_base))):
        base, new = of_base[base_key][-1], of_new[key][-1]
        is_open = key not in partners and base_key not in of_new
        if is_open and isinstance(base, StoredScore) and isinstance(new, StoredScore):
            partners |= {key: (base_key, shared)} if (shared := shared_strategies(base, new)) else {}
    return partners


def _comparable(pair: Pair[AnyScore], strategies: Collection[str]) -> Pair[AnyScore]:
    """Cut the scores down to `strategies`, and have one version of the parser read them."""
    scores: list[Any] = [
        restricted(each, strategies) if isinstance(each, StoredScore) else each for each in pair.scores
    ]
    return pair.with_scores(with_current_verdicts(scores))


def _uncompared(dataset: str, key: ComparisonKey, reason: str, required: bool = True) -> UncomparedSet:
    return {
        "dataset": dataset,
        "questions_fingerprint": key[0],
        "parser": key[1],
        "reason": reason,
        "required": required,
    }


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
