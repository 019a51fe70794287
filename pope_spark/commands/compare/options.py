"""The options of `compare`."""

from __future__ import annotations

from pope_spark.options.declaration import Options, option
from pope_spark.options.groups.runs import SCORES_HELP
from pope_spark.options.kinds import FRACTION, PathLike, integer, path, text


class CompareOptions(Options):
    """Compare two models on every question set that both have. Differences are new minus base."""

    main_options = ("base", "new", "scores", "max_drop")

    positional_arguments = True
    base: str = option(text("BASE"), "the earlier model's name, or a score id", kw_only=False)
    new: str = option(text("NEW"), "the later model's name, or a score id", kw_only=False)
    scores: PathLike = option(path(), SCORES_HELP)
    max_drop: float | None = option(
        FRACTION,
        "fail with exit status 3 if a strategy's F1 fell, or CHAIR rose, by more than this; one point is 0.01",
        default=None,
    )
    max_flips: int = option(integer(0), "list at most this many questions whose answer changed", default=10_000)
