"""From the words in a question back to the annotations' name for the object."""

from collections.abc import Sequence

from pope_spark.rules.dataset_spellings import qualified_name, spoken_name
from pope_spark.rules.names import name_key


def columns_by_words(names: Sequence[str]) -> dict[str, int]:
    """For the `name_key` of a name, or of what natural wording can make of it, its position in `names`.

    A name as written wins over another's wording, and a wording that two names share matches neither.
    """
    columns: dict[str, int] = {}
    for say in (_without_pair, spoken_name, qualified_name, str):
        meanings: dict[str, list[int]] = {}
        for column, name in enumerate(names):
            meanings.setdefault(name_key(say(name)), []).append(column)
        columns.update((words, found[0]) for words, found in meanings.items() if len(found) == 1)
    return columns


def _without_pair(name: str) -> str:
    """Read from a question, "a pair of boots" is "boots"."""
    return spoken_name(name).removeprefix("pair of ")
