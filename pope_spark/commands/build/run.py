"""`build`."""

from pope_spark.commands.build.job import start_build
from pope_spark.commands.build.options import BuildOptions
from pope_spark.commands.shared.public import command
from pope_spark.results import BuildResult


@command(BuildOptions)
def build(options: BuildOptions) -> BuildResult:
    with start_build(options) as job:
        from pope_spark.commands.build import run_kinds

        if options.replace:
            return run_kinds.replace(job)
        if options.append:
            return run_kinds.append(job)
        return run_kinds.full_build(job)
