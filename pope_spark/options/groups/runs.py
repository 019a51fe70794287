"""The options that name stored runs and scores."""

from __future__ import annotations

from collections.abc import Iterator

from pope_spark.options.declaration import Options, option
from pope_spark.options.groups.engine import EngineOptions
from pope_spark.options.kinds import RUN_FOLDER, SWITCH, TablesLike, text

SCORES_HELP = "the folder that stores scores"


TABLES_HELP = "the folder or `catalog:SCHEMA` that `build` wrote"


class RunChoice(EngineOptions):
    tables: TablesLike | None = option(RUN_FOLDER, TABLES_HELP, default=None)
    run: str | None = option(
        text("ID"), "the id of an earlier run to read, instead of the last finished one", default=None
    )

    def problems(self) -> Iterator[str]:
        if self.run is not None and self.tables is None:
            yield "--run names a run of a build, so it needs --tables."


class Restore(Options):
    restore: bool = option(SWITCH, "undo changes that other writers made to the last run's rows", default=False)
