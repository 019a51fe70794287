"""Choose among stored scores, and name their question sets for people."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from pope_spark.errors import InputError
from pope_spark.scoring.store import AnyScore, ComparisonKey, Score, counting_score, unnamed_dataset

_Group = TypeVar("_Group", bound=Hashable)


def choose_scores(scores: Iterable[AnyScore], group_of: Callable[[Score], _Group]) -> dict[_Group, AnyScore]:
    """Return the score that counts in each group, which is the latest complete one, if any. `scores` is oldest first.

    Every command that reads stored scores chooses among them here. Groups keep the order of their first scores.
    """
    groups: dict[_Group, list[AnyScore]] = {}
    for score in scores:
        groups.setdefault(group_of(score), []).append(score)
    return {group: counting_score(members) for group, members in groups.items()}


def current_scores(scores: Iterable[AnyScore]) -> list[AnyScore]:
    """Return the score that counts for each model, question set, parser and tags, oldest first."""
    chosen = choose_scores(scores, lambda score: score.identity)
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


def chosen_names(given: Sequence[str], known: Collection[str], flag: str) -> dict[str, str]:
    """Map each name that `flag` lists to the name to show. An item is one of `known`, or `OLD=NEW` to rename one."""
    chosen = {}
    for item in given:
        # A name may hold "=" itself, as `llava step=100` does, so the longest known one wins.
        ends = [len(item), *(at for at in reversed(range(len(item))) if item[at] == "=")]
        end = next((end for end in ends if item[:end].strip() in known), None)
        if end is None:
            raise InputError(f"{flag}: no score has {item!r}. Choose from: {', '.join(known):.1000}")
        chosen[item[:end].strip()] = item[end + 1 :].strip() or item[:end].strip()
    return chosen


def chosen_sets(names: Mapping[ComparisonKey, str], given: Sequence[str] | None) -> dict[ComparisonKey, str]:
    """Return those of `set_names` that `--datasets` lists, in its order and under its names.

    If no set is called just "coco", that stands for all such as "coco (parser pope)".
    """
    if given is None:
        return dict(names)
    plain = {key: name.rpartition(" (")[0] or name for key, name in names.items()}
    known = dict.fromkeys([*names.values(), *plain.values()])
    chosen: dict[ComparisonKey, str] = {}
    for old, new in chosen_names(given, known, "--datasets").items():
        keys = [key for key in names if names[key] == old] or [key for key in names if plain[key] == old]
        chosen |= {key: new + names[key].removeprefix(old) for key in keys}
    return chosen


def _corrected(score: Score) -> str:
    return "corrected" if score.is_corrected else ""


def _parser(score: Score) -> str:
    return f"parser {score.parser}"


def _fingerprint(score: Score) -> str:
    return unnamed_dataset(score.fingerprint)
