"""The options of `runs`."""

from __future__ import annotations

from typing import ClassVar

from pope_spark.options.declaration import option
from pope_spark.options.groups.engine import EngineOptions
from pope_spark.options.groups.runs import TABLES_HELP
from pope_spark.options.kinds import RUN_FOLDER, TablesLike


class RunsOptions(EngineOptions):
    """List the finished runs in a build's folder, oldest first."""

    main_options: ClassVar[tuple[str, ...]] = ("tables",)

    tables: TablesLike = option(RUN_FOLDER, TABLES_HELP)
