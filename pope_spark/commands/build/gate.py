"""`--max-change`: stopping a build before it samples or commits anything."""

from dataclasses import replace

from pope_spark.commands.build.change import changes_above, measure_change
from pope_spark.commands.build.commit import refused_result
from pope_spark.commands.build.images import RunImages
from pope_spark.commands.build.job import BuildJob
from pope_spark.errors import GateError


def check_change(job: BuildJob, images: RunImages) -> RunImages:
    """Note how the input has changed since the last run, and raise `GateError` if that is more than is allowed."""
    images = replace(images, change=measure_change(job, images))
    if images.change and job.max_change is not None and (excesses := changes_above(images.change, job.max_change)):
        remedy = "Fix the input, or raise --max-change if the change is intended."
        if images.change["new_names"]:
            remedy += " --synonyms maps a renamed class back" + (", with --append --replace." if job.base_run else ".")
        raise GateError(
            f"{job.backend}: nothing was committed, since --max-change is {job.max_change} and "
            f"{'; '.join(excesses)}.\n{remedy}",
            refused_result(job, images),
        )
    return images
