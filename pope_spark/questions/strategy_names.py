"""Recognise strategy names in file names and in `category` values."""

import re
from collections.abc import Collection

from pope_spark.files.location import Location
from pope_spark.registry import ABOUT_CLAIMS, STRATEGIES

#: The strategy of questions that name none.
UNNAMED = "all"

#: The strategy names that are unambiguous. `count` and `position` are common words in file names and categories,
#: so they are recognised only if the questions have those strategies.
UNAMBIGUOUS_STRATEGIES = tuple(name for name in STRATEGIES if name not in ABOUT_CLAIMS)
_LMMS_EVAL_TASKS = {"adv": "adversarial", "pop": "popular"}


def strategy_in_name(name: str, others: Collection[str] = ()) -> str | None:
    """Return the strategy that appears as a whole word in a file or folder name, or None.

    A strategy right after "pope" wins. Otherwise a name with several strategies is ambiguous, and gives None. `others`
    adds the strategies that the questions have.
    """
    words = " " + re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z0-9])", " ", name).lower() + " "
    spellings = {re.sub(r"[\W_]+", " ", other).lower(): other for other in (*STRATEGIES, *others)}
    spellings.pop(UNNAMED, None)
    after_pope = [
        (words.rfind(f"pope {spelling} "), strategy)
        for spelling, strategy in (spellings | _LMMS_EVAL_TASKS).items()
        if f"pope {spelling} " in words
    ]
    if after_pope:
        return max(after_pope)[1]
    matches = [strategy for spelling, strategy in spellings.items() if f" {spelling} " in words]
    matches = [strategy for strategy in matches if strategy not in ABOUT_CLAIMS or strategy in others]
    return matches[0] if len(matches) == 1 else None


def strategy_in_path(location: Location | None, others: Collection[str] = ()) -> str | None:
    """Return the strategy in the file's name, or else in its folder's name, as in `out/popular/chunk_0.jsonl`."""
    if not location:
        return None
    return strategy_in_name(location.name, others) or strategy_in_name(location.parent.name, others)


def strategy_order(name: str) -> tuple[int, str]:
    """Return a sort key that puts the known strategies in their usual order, and then the others by name."""
    return (list(STRATEGIES).index(name) if name in STRATEGIES else len(STRATEGIES), name)


def normalise_strategy(category: str) -> str | None:
    """Normalise a `strategy` or `category` value: trim it, and lower-case a known name. Blank gives None."""
    category = category.strip()
    if category.lower() in UNAMBIGUOUS_STRATEGIES:
        return category.lower()
    return category or None
