"""The main job: one function for each kind of run, all made of the same steps.

Each reads the annotations, compares them with the last run's, computes or loads the statistics, samples probes, and
only then commits. So whatever can fail on the data fails before anything is written.
"""

from pope_spark.commands.build.commit import commit_run
from pope_spark.commands.build.gate import check_change
from pope_spark.commands.build.images import (
    only_new_images,
    read_annotations,
    with_earlier_choice,
    without_removed_images,
)
from pope_spark.commands.build.job import BuildJob
from pope_spark.commands.build.probes import added_to_stored, no_probes, replacing_stored, sample_probes
from pope_spark.commands.build.repeats import repeated_run
from pope_spark.commands.build.statistics import compute_statistics, load_statistics
from pope_spark.results import BuildResult


def full_build(job: BuildJob) -> BuildResult:
    """Probe every image of the input, in the place of whatever the output held."""
    images = check_change(job, read_annotations(job))
    if earlier := repeated_run(job, images):
        return earlier
    statistics = load_statistics(job, images) if job.statistics_run else compute_statistics(job, images)
    probes = sample_probes(job, images, statistics)
    return commit_run(job, images, statistics, probes)


def append(job: BuildJob) -> BuildResult:
    """Probe the images that have no probes yet, with the stored statistics."""
    images = check_change(job, read_annotations(job))
    if earlier := repeated_run(job, images):
        return earlier
    images = only_new_images(job, without_removed_images(job, images))
    statistics = load_statistics(job, images)
    probes = added_to_stored(job, images, sample_probes(job, images, statistics))
    return commit_run(job, images, statistics, probes)


def replace(job: BuildJob) -> BuildResult:
    """Probe every image of the input with the stored statistics, and exchange the probes that have changed."""
    images = check_change(job, read_annotations(job))
    if earlier := repeated_run(job, images):
        return earlier
    images = with_earlier_choice(job, without_removed_images(job, images))
    statistics = load_statistics(job, images)
    probes = replacing_stored(job, images, sample_probes(job, images, statistics))
    return repeated_run(job, images, probes) or commit_run(job, images, statistics, probes)


def statistics_only(job: BuildJob) -> BuildResult:
    """Count frequencies and pairs, for later builds to use with `--stats-from`."""
    images = read_annotations(job)
    if earlier := repeated_run(job, images):
        return earlier
    statistics = compute_statistics(job, images)
    return commit_run(job, images, statistics, no_probes(images))
