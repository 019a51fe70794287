"""`--max-change`: stopping a build before it samples or commits anything."""

from dataclasses import dataclass

from pope_spark.commands.build.base_run import BaseRun
from pope_spark.commands.build.change import changes_above
from pope_spark.commands.build.commit import refused_result
from pope_spark.commands.build.images import RunImages
from pope_spark.commands.build.job import BuildJob
from pope_spark.errors import GateError
from pope_spark.progress import log
from pope_spark.results import BuildResult, InputChange

_WARNING_FRACTION = 0.05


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
            result["max_change"], result["passed"] = self.max_change, passed
        return result


def passed_gate(
    job: BuildJob, images: RunImages, change: InputChange | None, max_change: float | None, base: BaseRun | None = None
) -> Gate:
    """Warn of a large change of the input, and raise `GateError` if it is more than is allowed."""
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
