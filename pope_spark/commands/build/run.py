"""`build`. Read `run_kinds.py` for what it does.

That module needs PySpark, so it is imported only once the options are checked and an engine has started.
"""

from pope_spark.commands.build.base_run import base_run
from pope_spark.commands.build.job import start_build, with_correction_files
from pope_spark.commands.build.options import BuildOptions
from pope_spark.commands.build.temporary_output import with_an_output
from pope_spark.commands.shared.public import command
from pope_spark.results import BuildResult
from pope_spark.storage.run import find_run, folder_of


@command(BuildOptions)
def build(options: BuildOptions) -> BuildResult:
    also_reads = [folder_of(options.stats_from)] if options.stats_from else []
    with (
        with_an_output(options) as options,
        start_build("build", options, also_reads, options.dry_run, options.register) as job,
    ):
        from pope_spark.commands.build import run_kinds
        from pope_spark.commands.build.gate import Allowance
        from pope_spark.commands.build.reading import WholeInput

        stats_from = find_run(options.stats_from, options.run, job.engine.spark) if options.stats_from else None
        limits = Allowance(options.max_change, options.allow_empty)
        if options.append and job.last_run:
            base = base_run(job, stats_from, options.restore, may_add_synonyms=options.replace)
            result = (run_kinds.replace if options.replace else run_kinds.append)(job, base, limits)
        else:
            request = WholeInput(stats_from, options.exclude_images, options.forget_removals, options.append)
            result = run_kinds.full_build(job, request, limits)
        return with_correction_files(result, options)
