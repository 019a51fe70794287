"""The result of `remove`."""

from pope_spark.results.common import CommandResult


class RemoveResult(CommandResult):
    run_id: str
    unchanged: bool
    images_listed: int
    images_removed: int
    probes_removed: int
    statistics_kept: bool
    probes_fingerprint: str | None
