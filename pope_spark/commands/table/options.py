"""The options of `table`."""

from __future__ import annotations

from collections.abc import Sequence

from pope_spark.options.declaration import option
from pope_spark.options.groups.stored_score import NAME, SHOWN_NAMES, ScoreChoice
from pope_spark.options.kinds import choice
from pope_spark.options.name_lists import name_list
from pope_spark.registry import METRIC_TITLES


class TableOptions(ScoreChoice):
    """Print the stored scores as a table, with means over seeds and differences from a baseline."""

    main_options = ("scores", "over", "baseline", "metrics", "layout", "format")

    baseline: str | None = option(NAME, "add each difference from this model, with a paired interval", default=None)
    models: str | Sequence[str] | None = option(
        SHOWN_NAMES, "only these models, in this order after the baseline; `OLD=NEW` renames one", default=None
    )
    metrics: str | Sequence[str] = option(
        name_list(METRIC_TITLES), f"the columns of each strategy: some of {', '.join(METRIC_TITLES)}", default=("f1",)
    )
    layout: str = option(
        choice("models", "strategies"),
        "`models` has a row for each model; `strategies` has sets, strategies and models down, and metrics across",
        default="models",
    )
    format: str = option(choice("text", "markdown", "latex", "csv"), "the table's format", default="text")
