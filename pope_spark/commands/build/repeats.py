"""Deciding whether a run would only repeat an earlier one, so that a scheduler can safely retry a job."""

from pope_spark.commands.build.commit import result_of
from pope_spark.commands.build.images import RunImages
from pope_spark.commands.build.job import BuildJob
from pope_spark.commands.build.outdated_wording import has_outdated_wording
from pope_spark.commands.build.probes import Probes
from pope_spark.progress import log
from pope_spark.results import BuildResult
from pope_spark.storage.run import Run, changed_by, stored_table
from pope_spark.storage.run_writer import foreign_changes, restore_last_run
from pope_spark.storage.tables import REMOVED


def repeated_run(job: BuildJob, images: RunImages, replacement: Probes | None = None) -> BuildResult | None:
    """Return the last run's result if this run would change nothing, and otherwise None.

    The batch id usually tells. But later runs may have undone an earlier `--replace` with the same id, so that kind of
    run asks again, with the `replacement` that it has found.
    """
    last = job.last_run
    if last is None:
        return None
    batches = last.record["batches"]
    if replacement is not None:
        is_same = not (replacement.counts["images_added"] or replacement.counts["images_replaced"])
        is_repeat = images.batch_id in batches and is_same
    elif job.replaces:
        is_repeat = images.batch_id == batches[-1]
    elif job.base_run:
        is_repeat = images.batch_id in batches
    else:
        is_repeat = _warn_of_losses(last) and batches == [images.batch_id]
    if not (is_repeat and last.is_readable()) or has_outdated_wording(job, last):
        return None
    log.info("The labels and settings are those of run %s, so nothing is written", last.id)
    if not job.dry_run:
        job.undo_foreign_changes()
        restore_last_run(job.backend, job.run_id)
    return result_of(job, images, last.record, last.record["table_versions"], unchanged=True)


def _warn_of_losses(last: Run) -> bool:
    """Warn of what a full build undoes. Return whether the last run's tables are still as it left them."""
    if REMOVED.name in last.record["table_versions"]:
        log.warning("A new build forgets which images `remove` took out. Keep them out of its input.")
    changes = foreign_changes(last)
    for name, commit in changes.items():
        log.warning("%s. This build replaces them.", changed_by(stored_table(last, name), commit))
    return not changes
