"""The builds that a run's probes come from."""

from pope_spark.storage.run import Run, backend_of
from pope_spark.storage.run_log import finished_runs
from pope_spark.storage.run_record import RunRecord


def builds_of(run: Run) -> list[RunRecord]:
    """Return the full build that the run goes back to, and then each append and replacement up to the run itself.

    Removals and compactions read no annotations, and are left out. A curated run stands for the builds of its source.
    """
    if not run.metadata.is_revised:
        return [run.metadata]
    builds: list[RunRecord] = []
    for record in finished_runs(backend_of(run)):
        if record.command in ("build", "curate") and record.number <= run.metadata.number:
            builds = [*builds, record] if record.is_revised else [record]
    return builds


def row_filter_of(run: Run) -> str | None:
    """Return the `--where` that selects all the rows that the run's builds read.

    The last batch's filter alone would hide the earlier batches, and none would let in labels that no batch read.
    """
    conditions = list(dict.fromkeys(build.input["options"]["where"] for build in builds_of(run)))
    return _any_of(conditions) if all(conditions) else None


def _any_of(conditions: list[str]) -> str:
    """Join SQL conditions by OR. Halving keeps the expression shallow, even with one for each night of a year."""
    if len(conditions) == 1:
        return conditions[0]
    middle = len(conditions) // 2
    return f"({_any_of(conditions[:middle])}) OR ({_any_of(conditions[middle:])})"
