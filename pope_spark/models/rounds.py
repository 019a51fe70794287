"""Size the rounds in which `ask` and `detect` send images to an engine. Results are stored after each round."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pope_spark.engines import Engine

#: A round should take between this long and twice as long, which is what a kill can lose.
_ROUND_SECONDS = 30


def tasks_for_round(engine: Engine) -> int:
    """Return twice the tasks that can run now, within the engine's limit. Those that wait make a cluster grow."""
    return min(2 * engine.slots_now(), engine.parallelism)


def next_share(share: int, seconds: float) -> int:
    """Return how much work each task gets in the next round, given what it got in the last and how long that took."""
    if seconds < _ROUND_SECONDS:
        return 2 * share
    return share if seconds <= 2 * _ROUND_SECONDS else max(1, int(share * _ROUND_SECONDS / seconds))
