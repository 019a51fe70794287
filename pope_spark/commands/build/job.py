"""Starting `build` or `stats`: the engine, the annotations, and the last run in the output."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pope_spark.commands.shared.annotation_input import AnnotationInput, annotation_request
from pope_spark.commands.shared.run_settings import settings_from
from pope_spark.commands.stats.options import StatsOptions
from pope_spark.files.location import Location
from pope_spark.options.groups.reading import Limits
from pope_spark.rules.settings import Settings
from pope_spark.storage.job import Job, start_job
from pope_spark.storage.run import Run
from pope_spark.storage.run_log import finished_runs
from pope_spark.storage.run_writer import check_output


@dataclass(frozen=True)
class BuildJob(Job):
    """What every kind of run has. What only some have, such as a run to continue, is passed to the steps."""

    #: "build" or "stats", as the run's record names it.
    command: str
    annotations: AnnotationInput
    settings: Settings
    limits: Limits
    #: The last finished run in the output, if there is one.
    last_run: Run | None
    dry_run: bool


@contextmanager
def start_build(
    command: str, options: StatsOptions, also_reads: Sequence[Location] = (), dry_run: bool = False
) -> Iterator[BuildJob]:
    """Start an engine that reaches the input, the output and `also_reads`. Refuse an output that is not ours."""
    settings, output = settings_from(options), Location.parse(options.output)
    request = annotation_request(options.input, output, options, options, settings.staged_columns, also_reads)
    started = start_job(output, request.engine_options, request.reads, request.delta, dry_run)
    with started as job, request.opened(job) as annotations:
        check_output(job.backend)
        last_run = next((Run(job.backend, record, is_last=True) for record in finished_runs(job.backend, 1)), None)
        limits = options.part(Limits)
        yield BuildJob(
            job.run_id, job.execution, job.backend, command, annotations, settings, limits, last_run, dry_run
        )
