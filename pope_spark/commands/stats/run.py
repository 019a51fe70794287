"""`stats`: the first steps of a build."""

from pope_spark.commands.build.job import start_build, with_correction_files
from pope_spark.commands.shared.public import command
from pope_spark.commands.stats.options import StatsOptions
from pope_spark.errors import InputError
from pope_spark.results import BuildResult
from pope_spark.storage.tables import PROBES


@command(StatsOptions)
def stats(options: StatsOptions) -> BuildResult:
    with start_build("stats", options) as job:
        from pope_spark.commands.build.run_kinds import statistics_only

        if job.backend.table(PROBES).is_ours():
            raise InputError(
                f"{job.backend} holds probes, which new statistics would not match. Choose another --output."
            )
        return with_correction_files(statistics_only(job), options)
