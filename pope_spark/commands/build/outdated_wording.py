"""Finding out whether an earlier release worded a stored run's questions otherwise. The batch id does not tell."""

from pope_spark.commands.build.job import BuildJob
from pope_spark.progress import log
from pope_spark.rules.claims import vertical_wording
from pope_spark.rules.settings import POSITION
from pope_spark.storage.run import Run, dataset_of
from pope_spark.storage.tables import PROBES


def has_outdated_wording(job: BuildJob, run: Run) -> bool:
    """Return whether `run`, which has the job's labels and settings, asks a vertical claim in other words."""
    if POSITION not in job.settings.strategies:
        return False
    from pyspark.sql import functions as F

    is_outdated = F.lit(False)
    for claim, wording in vertical_wording(job.settings.claim_words).items():
        is_outdated |= (F.col("claim") == claim) & ~F.col("question").contains(wording)
    if not dataset_of(run, PROBES.name, job.execution).to_spark().where(is_outdated).limit(1).count():
        return False
    log.info("Run %s words its vertical claims as an earlier release did, so it is built again", run.id)
    return True
