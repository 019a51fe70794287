"""Lines among a table's rows that are not data: totals, counts, fences and rules."""

import re
from collections.abc import Sequence
from functools import lru_cache

from pope_spark.progress import log

_TOTAL = r"(?:(?:grand|sub)[ -]?)?(?:totals?|sum|summe|gesamt|average|mean|count)"
_TOTAL += "(?: (?:rows|images|objects|count))?"
_FIGURE = r"(?:[-+]?[0-9][0-9.,]* ?(?:%|rows?|images?|objects?|items?|names?|records?)?|=\w+\(.*\))"
_DECORATION = re.compile(
    rf"{_TOTAL}:?(?:[\t ,;]+{_FIGURE})*|\(?[0-9][0-9,]* (?:rows?|records?)(?: \w+)?\)?\.?"
    r"|(?:```|~~~)\w*|[-=+|: \t]{3,}",
    re.IGNORECASE,
)
#: Every such line of a CSV file matches this, which Arrow can test quickly.
MAY_BE_DECORATION = (
    r"(?i)^\W*(?:grand|sub|total|sum|gesamt|average|mean|count|[0-9,]+ r[eo])|^[^\pL\pN]*(?:```|~~~|--|==)"
)


def is_data(cells: Sequence[str], where: str, number: int) -> bool:
    """An image that is really called `total` has a name beside it, and so is data."""
    line = "\t".join(filter(None, map(str.strip, cells)))
    if len(line) > 10_000 or not _DECORATION.fullmatch(line):
        return True
    _report(f"{where} {number}", line)
    return False


@lru_cache(maxsize=64)
def _report(place: str, line: str) -> None:
    log.info("%s is not data, and is passed over: %.60r", place, line)
