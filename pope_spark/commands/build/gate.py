"""Stopping a build before it samples or commits anything, if its input has changed too much or is empty."""

from dataclasses import dataclass

from pope_spark.commands.build.base_run import BaseRun
from pope_spark.commands.build.change import changes_above
from pope_spark.commands.build.commit import nothing_read_result, refused_result
from pope_spark.commands.build.images import RunImages
from pope_spark.commands.build.job import BuildJob
from pope_spark.commands.ingest.options import MOST_IMAGES_MISSING
from pope_spark.commands.shared.divided_input import DividedInput
from pope_spark.errors import GateError
from pope_spark.execution import counter_names
from pope_spark.pipeline.increment import fraction_missing
from pope_spark.progress import log, stage
from pope_spark.results import BuildResult, InputChange
from pope_spark.storage.run import dataset_of
from pope_spark.storage.tables import PROBES

_WARNING_FRACTION = 0.05


@dataclass(frozen=True)
class Allowance:
    """`--max-change` and `--allow-empty`."""

    max_change: float | None
    allows_empty: bool


@dataclass(frozen=True)
class Gate:
    #: How the input differs from that of the last run, if there is one.
    change: InputChange | None
    max_change: float | None

    def noted(self, result: BuildResult, passed: bool = True) -> BuildResult:
        """Return the result with what the gate found."""
        if self.change:
            result["change"] = self.change
        if self.max_change is not None:
            result["max_change"] = self.max_change
        if self.max_change is not None or not passed:
            result["passed"] = passed
        return result


def passed_gate(
    job: BuildJob, images: RunImages, change: InputChange | None, allowed: Allowance, base: BaseRun | None = None
) -> Gate:
    """Warn of a large change of the input, and raise `GateError` if it is more than is allowed."""
    max_change = allowed.max_change
    gate = Gate(change, max_change)
    if not (change and job.last_run):
        return gate
    if change["labels_new"] is None and max_change is not None:
        log.warning(
            "An earlier release built this folder with --stats-from or --stats-scope chosen, and did not note the "
            "names in its input. --max-change compares names only once a full build has written a new run."
        )
    if excesses := changes_above(change, _WARNING_FRACTION):
        log.warning("The input has changed since run %s: %s.", job.last_run.id, "; ".join(excesses))
    if max_change is not None and (excesses := changes_above(change, max_change)):
        remedy = "Fix the input, or raise --max-change if the change is intended."
        if change["new_names"]:
            remedy += " --synonyms maps a renamed class back" + (", with --append --replace." if base else ".")
        raise GateError(
            f"{job.backend}: nothing was committed, since --max-change is {max_change} and "
            f"{'; '.join(excesses)}.\n{remedy}",
            gate.noted(refused_result(job, images, base), passed=False),
        )
    return gate


def refuse_overwriting(job: BuildJob, images: RunImages, gate: Gate) -> None:
    """Raise `GateError` if a full build would replace a curated run, or a run of mostly other images."""
    last, limit = job.last_run, max(MOST_IMAGES_MISSING, gate.max_change or 0)
    if not (last and last.metadata.has_table(PROBES) and limit < 1 and last.is_readable()):
        return
    if last.metadata.is_curated:
        cause = "it holds a curated run, which this build would replace.\nChoose another --output"
    else:
        probes = dataset_of(last, PROBES.name, job.execution, last.metadata.whole_strategy)
        with stage("Looking for the last run's images"):
            missing = fraction_missing(probes, max(last.metadata.probes.values()) // 6, images.rows)
        if missing <= limit:
            return
        cause = (
            f"{missing:.0%} of the images that run {last.id} probed are not in this input, and their probes would be "
            "lost.\nGive --append to add these images to those"
        )
    raise GateError(
        f"{job.backend}: nothing was committed, since {cause}, or give --max-change 1 to replace that run.",
        gate.noted(refused_result(job, images, None), passed=False),
    )


def is_empty(divided: DividedInput) -> bool:
    return not divided.staged.counters.count(counter_names.INPUT_ROWS)


def empty_result(job: BuildJob, divided: DividedInput, allowed: Allowance) -> BuildResult:
    """End an append that has read no row. It records no run, so the same command works once the rows have landed."""
    result = nothing_read_result(job, divided)
    if allowed.allows_empty:
        return result
    where = job.annotations.read_options.where
    raise GateError(
        f"{job.backend}: nothing was committed, since {job.annotations.name} has no row"
        + (f" that --where {where!r} selects" if where else "")
        + ".\nRun it again when the rows have landed, or give --allow-empty if a batch may be empty.",
        {**result, "passed": False},
    )
