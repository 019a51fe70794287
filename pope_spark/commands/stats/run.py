"""`stats`."""

from pope_spark.commands.build.job import start_build
from pope_spark.commands.shared.public import command
from pope_spark.commands.stats.options import StatsOptions
from pope_spark.results import BuildResult


@command(StatsOptions)
def stats(options: StatsOptions) -> BuildResult:
    with start_build(options) as job:
        from pope_spark.commands.build import run_kinds

        return run_kinds.statistics_only(job)
