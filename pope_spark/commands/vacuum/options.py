"""The options of `vacuum`."""

from __future__ import annotations

from pope_spark.commands.runs.options import RunsOptions
from pope_spark.options.declaration import option
from pope_spark.options.groups.runs import Restore
from pope_spark.options.kinds import choice, number


class VacuumOptions(RunsOptions, Restore):
    """Merge small files, and free the space of old runs. The last run stays, and so does one in progress."""

    main_options = ("tables", "keep_days")

    keep_days: float = option(
        number("a number from 0 to 36,500", 36_500, or_equal=True),
        "keep the runs that are at most this many days old",
        default=7,
    )
    writer: str = option(
        choice("auto", "delta-spark"),
        "`delta-spark` goes through Spark's Delta connector even where Python can open the tables, as some table "
        "features require",
        default="auto",
    )
