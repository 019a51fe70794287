"""The options of `verify`."""

from __future__ import annotations

from pope_spark.options.declaration import option
from pope_spark.options.groups.engine import JobOptions
from pope_spark.options.groups.reading import ReadOptions, TextEncoding
from pope_spark.options.groups.runs import TABLES_HELP, RunChoice
from pope_spark.options.kinds import RUN_FOLDER, PathLike, RowsLike, TablesLike, path, rows


class VerifyOptions(RunChoice, ReadOptions, JobOptions, TextEncoding):
    """Check a run against its annotations. Reading options default to the values that the run used."""

    main_options = ("tables", "annotations", "run")

    tables: TablesLike = option(RUN_FOLDER, TABLES_HELP)
    hierarchy: PathLike | None = option(
        path(), "the WordNet folder that the run was built with, if it has moved", default=None
    )
    annotations: RowsLike | None = option(
        rows("PATH", repeatable=True),
        "the annotations that the run was built from, including appends; repeatable",
        default=None,
    )
