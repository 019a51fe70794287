"""The run that an append or a replacement continues, and whether the new settings fit it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pope_spark.commands.build.job import BuildJob
from pope_spark.errors import InputError
from pope_spark.kernels.revisions import ImageSet
from pope_spark.progress import log
from pope_spark.rules.names import name_key
from pope_spark.rules.settings import Settings
from pope_spark.rules.taxonomy import Taxonomy
from pope_spark.storage.removed_images import removed_images, without_their_corrections
from pope_spark.storage.run import Run, required_version
from pope_spark.storage.run_writer import settle_foreign_changes
from pope_spark.storage.stored_settings import differences, stored_form
from pope_spark.storage.tables import FREQUENCIES, PROBES


@dataclass(frozen=True)
class BaseRun:
    run: Run
    #: `--restore`.
    restores: bool

    @cached_property
    def removed_images(self) -> ImageSet:
        return removed_images(self.run)

    @property
    def statistics_id(self) -> str | None:
        """What a batch id says of the statistics. Appending the first build's input must give that build's batch."""
        record = self.run.metadata
        return None if record.statistics["id"] == record.batches[0] else record.statistics["id"]

    def continued(self, job: BuildJob) -> Settings:
        """Return the job's settings, with those that the base run took from its input."""
        settings, earlier = job.settings, self.run.metadata.settings
        settings = replace(settings, negatives=job.negatives or earlier.negatives, joins_copies=earlier.joins_copies)
        if earlier.input_splits and job.reads_splits:
            settings = replace(settings, splits=earlier.splits, input_splits=True)
        return replace(settings, has_subsets=earlier.has_subsets and not job.annotations.pools)

    def recorded(self, settings: Settings, negatives: str | None = None) -> dict[str, Any]:
        """Return the settings as the next row of `runs` holds them."""
        # One batch may have only verified negatives, but the table as a whole keeps the rule that it was built with.
        settings = replace(settings, negatives=negatives or self.run.metadata.settings.negatives)
        return without_their_corrections(stored_form(settings), self.removed_images)

    def undo_foreign_changes(self, job: BuildJob) -> None:
        """Carry out `--restore`. It commits, so it waits until the run is known to go ahead."""
        if self.restores and not job.dry_run:
            settle_foreign_changes(self.run, True, job.run_id)


def base_run(job: BuildJob, stats_from: Run | None, restores: bool, may_add_synonyms: bool) -> BaseRun:
    """Return the output's last run, or refuse if this job cannot continue it."""
    last = job.last_run
    if not last or not last.metadata.has_table(PROBES):
        raise InputError(f"{job.backend} holds statistics, and no build to append to. Build without --append first.")
    if last.metadata.is_curated:
        raise InputError(f"{job.backend} holds a curated run. Append to its source, and then run `curate` again.")
    if stats_from and stats_from.metadata.statistics["id"] != last.metadata.statistics["id"]:
        raise InputError(f"--append uses the statistics in {job.backend}, and --stats-from names others. Leave it out.")
    for table in last.metadata.table_versions:
        required_version(last, table)
    base = BaseRun(last, restores)
    _check_same_settings(job, base, may_add_synonyms)
    if not restores:
        settle_foreign_changes(last, False, job.run_id)
    return base


def _check_same_settings(job: BuildJob, base: BaseRun, may_add_synonyms: bool) -> None:
    settings, record = base.recorded(base.continued(job), job.negatives), base.run.metadata
    adds_synonyms = dict(record.settings.synonyms).items() < settings["synonyms"].items()
    if adds_synonyms and may_add_synonyms:
        _check_added_synonyms(job, base.run)
        settings = settings | {"synonyms": record.settings.synonyms}
    stored = {**record.stored_settings, **record.input["options"]}
    if changes := differences(stored, settings, job.annotations.read_options):
        message = f"{job.backend}: --append needs the settings of the last run, but {'; '.join(changes)}."
        if adds_synonyms and not may_add_synonyms:
            message += (
                "\nTo add synonyms, run once with --replace, and give it every image that has one of the aliases."
            )
        raise InputError(message)


def _check_added_synonyms(job: BuildJob, base: Run) -> None:
    """The stored statistics stay right only if the synonyms merge or rename none of their names."""
    taxonomy = Taxonomy(job.settings.synonyms, ())
    names = base.arrow(FREQUENCIES.name, ["object"])["object"].to_pylist()
    if aliases := sorted(name for name in names if taxonomy.key(name) != name_key(name)):
        raise InputError(
            f"{job.backend}: --synonyms adds aliases that the stored statistics count as objects of their own: "
            f"{', '.join(map(repr, aliases))}. Build again without --append."
        )
    log.warning("--synonyms has new aliases. Images that are not in this input keep the probes that they have.")
