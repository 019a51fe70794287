"""`build`. Read `run_kinds.py` for what it does.

That module needs PySpark, so it is imported only once the options are checked and an engine has started.
"""

from dataclasses import replace

from pope_spark.commands.build.base_run import base_run
from pope_spark.commands.build.job import BuildJob, start_build
from pope_spark.commands.build.options import BuildOptions
from pope_spark.commands.shared.public import command
from pope_spark.progress import log
from pope_spark.results import BuildResult
from pope_spark.storage.run import folder_of, open_run


@command(BuildOptions)
def build(options: BuildOptions) -> BuildResult:
    also_reads = [folder_of(options.stats_from)] if options.stats_from else []
    with start_build("build", options, also_reads, options.dry_run) as job:
        from pope_spark.commands.build import run_kinds

        stats_from = open_run(options.stats_from, options.run, job.engine.spark) if options.stats_from else None
        job = _with_negatives(job, options.negatives)
        if not options.append:
            return run_kinds.full_build(job, stats_from, options.exclude_images, options.max_change)
        base = base_run(job, stats_from, options.restore, may_add_synonyms=options.replace)
        return (run_kinds.replace if options.replace else run_kinds.append)(job, base, options.max_change)


def _with_negatives(job: BuildJob, given: str | None) -> BuildJob:
    """Settle `--negatives`, whose default depends on the input, and warn where "no" labels cannot be trusted."""
    settings = replace(job.settings, negatives=given or job.annotations.default_negatives)
    if settings.asks_existence and not settings.verified:
        for source in job.annotations.sources:
            if source.caveat or source.negatives == "verified":
                caveat = source.caveat or "this format verifies only some absences."
                log.warning('%s: some "no" labels may be false: %s', source.name, caveat)
    return replace(job, settings=settings)
