"""Choose among stored scores, and name their question sets for people."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from pope_spark.scoring.store import ComparisonKey, Score, unnamed_dataset

AnyScore = TypeVar("AnyScore", bound=Score)
_Group = TypeVar("_Group", bound=Hashable)


def choose_scores(scores: Iterable[AnyScore], group_of: Callable[[Score], _Group]) -> dict[_Group, AnyScore]:
    """Return the score that counts in each group, which is the latest. `scores` is oldest first.

    Every command that reads stored scores chooses among them here. Groups keep the order of their first scores.
    """
    return {group_of(score): score for score in scores}


def current_scores(scores: Iterable[AnyScore]) -> list[AnyScore]:
    """Return the score that counts for each model, question set, parser and tags, oldest first."""
    chosen = choose_scores(scores, lambda score: (score.model, score.comparison_key, frozenset(score.tags.items())))
    return sorted(chosen.values(), key=lambda score: (score.scored_at, score.id))


def by_question_set(scores: Iterable[AnyScore]) -> dict[ComparisonKey, list[AnyScore]]:
    """Group the scores that can be compared with each other. Groups and their members keep their order."""
    groups: dict[ComparisonKey, list[AnyScore]] = {}
    for score in scores:
        groups.setdefault(score.comparison_key, []).append(score)
    return groups


def model_label(model: str, tags: Mapping[str, str]) -> str:
    """Return a model's name with its tags, such as "llava seed=1"."""
    return " ".join([model, *(f"{key}={tags[key]}" for key in sorted(tags))])


def set_names(scores: Sequence[Score]) -> dict[ComparisonKey, str]:
    """Return a name for each question set and parser, such as "coco" or "coco (corrected)".

    It is the latest name that a score gave the set. Sets that share a name and a strategy are told apart by whether
    corrections applied, then by their parsers, and at last by their fingerprints.
    """
    groups = by_question_set(scores)
    named = {score.fingerprint: score.dataset for score in scores if "dataset" in score.result}
    names = {key: named.get(key[0], group[-1].dataset) for key, group in groups.items()}
    details: dict[ComparisonKey, list[str]] = {key: [] for key in groups}

    def full_name(key: ComparisonKey) -> str:
        return f"{names[key]} ({', '.join(details[key])})" if details[key] else names[key]

    for detail in (_corrected, _parser, _fingerprint):
        current = {key: full_name(key) for key in groups}
        uses = Counter((current[key], name) for key, group in groups.items() for name in group[-1].strategies)
        for name in {name for (name, _), count in uses.items() if count > 1}:
            texts = {key: detail(groups[key][-1]) for key in groups if current[key] == name}
            if len(set(texts.values())) > 1:
                for key, text in texts.items():
                    details[key] += [text] if text else []
    return {key: full_name(key) for key in groups}


def _corrected(score: Score) -> str:
    return "corrected" if score.is_corrected else ""


def _parser(score: Score) -> str:
    return f"parser {score.parser}"


def _fingerprint(score: Score) -> str:
    return unnamed_dataset(score.fingerprint)
