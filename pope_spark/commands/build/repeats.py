"""Deciding whether a run would only repeat an earlier one, so that a scheduler can safely retry a job."""

from pope_spark.commands.build.images import RunImages
from pope_spark.commands.build.job import BuildJob
from pope_spark.pipeline.position import has_outdated_wording
from pope_spark.progress import log
from pope_spark.storage.run import Run, changed_by, dataset_of, stored_table
from pope_spark.storage.run_writer import foreign_changes
from pope_spark.storage.tables import PROBES


def repeats_build(job: BuildJob, images: RunImages) -> bool:
    """Return whether the output holds just what this full build would write."""
    last = job.last_run
    if last is None or last.metadata.batches != [images.batch_id]:
        return False
    return not foreign_changes(last) and is_up_to_date(job, last)


def is_up_to_date(job: BuildJob, run: Run) -> bool:
    """Return whether a run with the job's labels and settings is whole, and worded as this release would word it."""
    if not run.is_readable():
        return False
    if has_outdated_wording(lambda: dataset_of(run, PROBES.name, job.execution), job.settings):
        log.info("Run %s words its vertical claims as an earlier release did, so it is built again", run.id)
        return False
    return True


def warn_of_losses(last: Run | None) -> None:
    """Warn of what a full build undoes."""
    if last is None:
        return
    for name, commit in foreign_changes(last).items():
        log.warning("%s. This build replaces them.", changed_by(stored_table(last, name), commit))
