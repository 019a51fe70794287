"""The options of `table`."""

from __future__ import annotations

from collections.abc import Sequence

from pope_spark.options.declaration import Options, option
from pope_spark.options.groups.runs import SCORES_HELP
from pope_spark.options.groups.stored_score import NAME
from pope_spark.options.kinds import PathLike, choice, path, text
from pope_spark.options.name_lists import name_list
from pope_spark.registry import METRIC_TITLES


class TableOptions(Options):
    """Print the stored scores as a table. Models go down, and data sets and strategies across."""

    main_options = ("scores", "over", "baseline", "metrics", "format")

    scores: PathLike = option(path(), SCORES_HELP)
    over: str | None = option(
        text("TAG"), "give the mean and the sample standard deviation over this tag, such as `seed`", default=None
    )
    baseline: str | None = option(NAME, "add each difference from this model, with a paired interval", default=None)
    metrics: str | Sequence[str] = option(
        name_list(METRIC_TITLES), f"the columns of each strategy: some of {', '.join(METRIC_TITLES)}", default=("f1",)
    )
    format: str = option(choice("text", "markdown", "latex", "csv"), "the table's format", default="text")
