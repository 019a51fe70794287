"""The result of `vacuum`."""

from typing import Literal, TypedDict

from pope_spark.results.common import CommandResult


class KeptFiles(TypedDict):
    """One reason why `vacuum` left files that the last run does not need."""

    reason: Literal["keep_days", "running_job", "clock_ahead"]
    run_ids: list[str]
    #: The time, in ISO 8601, after which this reason no longer stops the same command.
    until: str


class VacuumResult(CommandResult):
    tables: str
    files_removed: int
    bytes_freed: int
    files_merged: int
    #: How many data files remain that the last run does not need. Through Spark it is unknown.
    files_kept: int | None
    kept: list[KeptFiles]
