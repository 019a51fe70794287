"""The options of `compare`."""

from __future__ import annotations

from collections.abc import Sequence

from pope_spark.options.declaration import option
from pope_spark.options.groups.stored_score import ScoreChoice
from pope_spark.options.kinds import FRACTION, SWITCH, integer, text
from pope_spark.options.name_lists import name_list


class CompareOptions(ScoreChoice):
    """Compare two models on every question set that both have. Differences are new minus base."""

    main_options = ("base", "new", "scores", "max_drop")

    positional_arguments = True
    base: str = option(text("BASE"), "the earlier model's name, or a score id", kw_only=False)
    new: str = option(text("NEW"), "the later model's name, or a score id", kw_only=False)
    strategies: str | Sequence[str] | None = option(
        name_list(), "compare only these strategies; `captions` stands for the sets of captions", default=None
    )
    max_drop: float | None = option(
        FRACTION,
        "fail with exit status 3 if a strategy's F1 fell, or CHAIR rose, by more than this, or if NEW lacks a set "
        "of BASE; one point is 0.01",
        default=None,
    )
    allow_unlike: bool = option(
        SWITCH, "let answers that were made with different prompts or token limits pass --max-drop", default=False
    )
    max_flips: int = option(integer(0), "list at most this many questions whose answer changed", default=10_000)
