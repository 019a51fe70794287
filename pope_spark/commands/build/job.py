"""Starting a build: its settings, its engine, and the earlier runs that it depends on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pope_spark.commands.build.options import BuildOptions
from pope_spark.commands.shared import run_settings
from pope_spark.commands.shared.annotation_input import AnnotationInput, open_annotations
from pope_spark.commands.stats.options import StatsOptions
from pope_spark.errors import InputError
from pope_spark.execution.context import ExecutionContext
from pope_spark.files.location import Location
from pope_spark.kernels.revisions import ImageSet
from pope_spark.options.groups.reading import Limits
from pope_spark.progress import log
from pope_spark.rules.names import name_key
from pope_spark.rules.settings import BOX_STRATEGIES, Settings
from pope_spark.rules.taxonomy import Taxonomy
from pope_spark.storage.backend import Backend
from pope_spark.storage.job import Job
from pope_spark.storage.removed_images import removed_images, without_their_corrections
from pope_spark.storage.run import Run, folder_of, open_run, required_version
from pope_spark.storage.run_log import finished_runs
from pope_spark.storage.run_writer import check_output, settle_foreign_changes
from pope_spark.storage.tables import FREQUENCIES, PROBES


@dataclass(frozen=True)
class BuildJob(Job):
    """What every step of `build` and `stats` is given."""

    #: "build" or "stats".
    command: str
    annotations: AnnotationInput
    settings: Settings
    limits: Limits
    #: The last finished run in the output, if there is one.
    last_run: Run | None
    #: The run that this one continues. Under `--append` that is the last run, and otherwise there is none.
    base_run: Run | None = None
    #: The run whose statistics are used: that of `--stats-from`, or the base run. None if they are to be computed.
    statistics_run: Run | None = None
    replaces: bool = False
    #: The value of `--exclude-images`. The settings hold only the merged ids.
    exclusion_lists: Any = None
    restores: bool = False
    max_change: float | None = None
    dry_run: bool = False

    def undo_foreign_changes(self) -> None:
        """Carry out `--restore`. It commits, so it waits until the run is known to go ahead."""
        if self.base_run and self.restores:
            settle_foreign_changes(self.base_run, True, self.run_id)

    @cached_property
    def removed_images(self) -> ImageSet:
        """The images that `remove` has taken out of the base run."""
        return removed_images(self.base_run) if self.base_run else ImageSet({})

    @cached_property
    def recorded_settings(self) -> dict[str, Any]:
        """The settings as this run's row of `runs` holds them."""
        return without_their_corrections(run_settings.stored_form(self.settings), self.removed_images)


@contextmanager
def start_build(options: StatsOptions) -> Iterator[BuildJob]:
    """Start the engine, and refuse a run that does not fit what the output holds."""
    settings = run_settings.settings_from(options)
    stats_from = options.stats_from if isinstance(options, BuildOptions) else None
    also_reads = [folder_of(stats_from)] if stats_from else []
    output = Location.parse(options.output)
    dry_run = isinstance(options, BuildOptions) and options.dry_run
    opened = open_annotations(options.input, output, options, options, also_reads, settings.reads_boxes, dry_run)
    with opened as annotations:
        started = annotations.job
        check_output(started.backend)
        job = BuildJob(
            started.run_id,
            started.execution,
            started.backend,
            command="stats",
            annotations=annotations,
            settings=settings,
            limits=options.part(Limits),
            last_run=_last_run(started.backend),
        )
        if isinstance(options, BuildOptions):
            yield _as_build(job, options)
        elif job.backend.table(PROBES).is_ours():
            raise InputError(
                f"{job.backend} holds probes, which new statistics would not match. Choose another --output."
            )
        else:
            yield job


def _last_run(backend: Backend) -> Run | None:
    records = finished_runs(backend, 1)
    return Run(backend, records[0], is_last=True) if records else None


def _as_build(job: BuildJob, options: BuildOptions) -> BuildJob:
    statistics_run = _statistics_run(job.execution, job.settings, options)
    base_run = _base_run(job, statistics_run) if options.append else None
    job = replace(
        job,
        command="build",
        settings=_with_negatives(job.settings, options.negatives, job.annotations),
        base_run=base_run,
        statistics_run=base_run or statistics_run,
        replaces=options.replace,
        exclusion_lists=options.exclude_images,
        restores=options.restore,
        max_change=options.max_change,
        dry_run=options.dry_run,
    )
    if base_run:
        _check_same_settings(job, base_run)
        if not options.restore:
            settle_foreign_changes(base_run, False, job.run_id)
    return job


def _statistics_run(execution: ExecutionContext, settings: Settings, options: BuildOptions) -> Run | None:
    if not options.stats_from:
        return None
    run = open_run(options.stats_from, options.run, execution.engine.spark)
    # Under other synonyms, a stored name could be the negative of an image that holds it by another name.
    # An append has the synonyms checked against its base run, to which a replacement may have added some.
    if not options.append and run.record["settings"]["synonyms"] != settings.synonyms:
        raise InputError(f"{run.folder}: these statistics were counted with other --synonyms. Give the same ones.")
    return run


def _base_run(job: BuildJob, statistics_run: Run | None) -> Run:
    last = job.last_run
    if not last or PROBES.name not in last.record["table_versions"]:
        raise InputError(f"{job.backend} has no finished build to append to. Run `build` without --append first.")
    if "curation" in last.record["settings"]:
        raise InputError(f"{job.backend} holds a curated run. Append to its source, and then run `curate` again.")
    if statistics_run and statistics_run.record["statistics"]["id"] != last.record["statistics"]["id"]:
        raise InputError(f"--append uses the statistics in {job.backend}, and --stats-from names others. Leave it out.")
    for table in last.record["table_versions"]:
        required_version(last, table)
    return last


def _check_same_settings(job: BuildJob, base_run: Run) -> None:
    settings, earlier_synonyms = job.recorded_settings, base_run.record["settings"]["synonyms"]
    adds_synonyms = earlier_synonyms.items() < settings["synonyms"].items()
    if adds_synonyms and job.replaces:
        _check_added_synonyms(job, base_run)
        settings = settings | {"synonyms": earlier_synonyms}
    if changes := run_settings.differences(base_run.record, settings, job.annotations.read_options):
        message = f"{job.backend}: --append needs the settings of the last run, but {'; '.join(changes)}."
        if adds_synonyms and not job.replaces:
            message += (
                "\nTo add synonyms, run once with --replace, and give it every image that has one of the aliases."
            )
        raise InputError(message)


def _check_added_synonyms(job: BuildJob, base_run: Run) -> None:
    """The stored statistics stay right only if the synonyms merge or rename none of their names."""
    taxonomy = Taxonomy(job.settings.synonyms, ())
    names = base_run.arrow(FREQUENCIES.name, ["object"])["object"].to_pylist()
    if aliases := sorted(name for name in names if taxonomy.key(name) != name_key(name)):
        raise InputError(
            f"{job.backend}: --synonyms adds aliases that the stored statistics count as objects of their own: "
            f"{', '.join(map(repr, aliases))}. Build again without --append."
        )
    log.warning("--synonyms has new aliases. Images that are not in this input keep the probes that they have.")


def _with_negatives(settings: Settings, given: str | None, annotations: AnnotationInput) -> Settings:
    """Settle `--negatives`, whose default depends on the input, and warn where "no" labels cannot be trusted."""
    settings = replace(settings, negatives=given or annotations.default_negatives)
    asks_about_absence = not set(settings.strategies) <= set(BOX_STRATEGIES)
    if asks_about_absence and not settings.verified:
        for source in annotations.sources:
            if source.caveat or source.negatives == "verified":
                caveat = source.caveat or "this format verifies only some absences."
                log.warning('%s: some "no" labels may be false: %s', source.name, caveat)
    return settings
