"""Starting `build` or `stats`: the engine, the annotations, and the last run in the output."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pope_spark.annotations.side_files.correction_files import count_correction_rows
from pope_spark.commands.shared.annotation_input import AnnotationInput, annotation_request
from pope_spark.commands.shared.run_settings import settings_from, wordnet_folder
from pope_spark.commands.stats.options import StatsOptions
from pope_spark.files.location import Location
from pope_spark.options.groups.reading import Limits
from pope_spark.registry import SPLITS
from pope_spark.results import BuildResult
from pope_spark.rules.settings import Settings
from pope_spark.rules.subsets import POOLED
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
    #: `--negatives`, if it was given.
    negatives: str | None
    #: Whether the input's own splits are read.
    reads_splits: bool
    wordnet_folder: str | None


@contextmanager
def start_build(
    command: str,
    options: StatsOptions,
    also_reads: Sequence[Location] = (),
    dry_run: bool = False,
    register: str | None = None,
) -> Iterator[BuildJob]:
    """Start an engine that reaches the input, the output and `also_reads`. Refuse an output that is not ours."""
    settings, output = settings_from(options), Location.parse(options.output)
    given = options.values()
    reads_splits = command == "build" and given["splits"] is None
    request = annotation_request(
        options.input,
        output,
        options,
        options,
        settings,
        columns=[SPLITS] if reads_splits else [],
        pools=options.stats_by == POOLED,
        also_reads=also_reads,
    )
    started = start_job(output, request.engine_options, request.reads, request.delta, dry_run, register=register)
    with started as job, request.opened(job) as annotations:
        check_output(job.backend)
        last_run = next((Run(job.backend, record, is_last=True) for record in finished_runs(job.backend, 1)), None)
        limits = options.part(Limits)
        yield BuildJob(
            job.run_id,
            job.execution,
            job.backend,
            command,
            annotations,
            settings,
            limits,
            last_run,
            dry_run,
            given.get("negatives"),
            reads_splits,
            wordnet_folder(options.hierarchy),
        )


def with_correction_files(result: BuildResult, options: StatsOptions) -> BuildResult:
    """Note which files `--corrections` applied, since a browser may have saved several under similar names."""
    if options.corrections is not None:
        template = getattr(options, "template", Settings.template)
        limit, field = options.max_record_bytes, options.label_field
        result["correction_files"] = count_correction_rows(options.corrections, template, limit, field)
    return result
