"""`compare`: two stored scores, and a gate for CI."""

from typing import Any

from pope_spark.errors import InputError
from pope_spark.files.location import Location, PathLike
from pope_spark.scoring.comparison import choose_scores, compare_scores, failed_strategies
from pope_spark.scoring.score_folder import require_scores


def compare(
    base: str, new: str, *, scores: PathLike, max_drop: float | None = None, max_flips: int = 10_000
) -> dict[str, Any]:
    """Paired differences, `new` minus `base`. With `max_drop`, `passed` says whether every strategy's F1 held."""
    if max_drop is not None and (
        isinstance(max_drop, bool) or not isinstance(max_drop, int | float) or not 0 <= max_drop < 1
    ):
        raise InputError(f"--max-drop is a fraction from 0 to below 1, not {max_drop!r}. One point of F1 is 0.01.")
    if isinstance(max_flips, bool) or not isinstance(max_flips, int) or max_flips < 0:
        raise InputError(f"--max-flips must be a whole number from 0, not {max_flips!r}.")
    before, after = choose_scores(require_scores(Location.parse(scores)), str(base).strip(), str(new).strip())
    failed = [] if max_drop is None else failed_strategies(before, after, max_drop)
    return {
        **compare_scores(before, after, max_flips),
        "max_drop": max_drop,
        "failed_strategies": failed,
        "passed": None if max_drop is None else not failed,
    }
