"""The main job: one function for each kind of run, all made of the same steps.

Each reads the annotations, compares them with the last run's, computes or loads the statistics, samples probes, and
only then commits. So whatever can fail on the data fails before anything is written.
"""

from pope_spark.commands.build.base_run import BaseRun
from pope_spark.commands.build.change import change_of_batch, change_of_input
from pope_spark.commands.build.commit import commit_build, commit_revision, unchanged_result
from pope_spark.commands.build.gate import Allowance, empty_result, is_empty, passed_gate, refuse_overwriting
from pope_spark.commands.build.images import (
    only_new_images,
    with_earlier_choice,
    without_removed_images,
)
from pope_spark.commands.build.job import BuildJob
from pope_spark.commands.build.probes import added_to_stored, no_probes, replacing_stored, require_probes, sample_probes
from pope_spark.commands.build.reading import WholeInput, batch_images, read_batch, read_whole_input, whole_images
from pope_spark.commands.build.repeats import is_up_to_date, repeats_build, warn_of_losses
from pope_spark.commands.build.statistics import compute_statistics, copy_statistics, load_statistics
from pope_spark.results import BuildResult


def full_build(job: BuildJob, request: WholeInput, allowed: Allowance) -> BuildResult:
    """Probe every image of the input, in the place of whatever the output held."""
    divided = read_whole_input(job, request)
    if request.is_first_batch and is_empty(divided):
        return empty_result(job, divided, allowed)
    images = whole_images(job, divided, request)
    gate = passed_gate(job, images, change_of_input(job, images), allowed)
    if repeats_build(job, images):
        return gate.noted(unchanged_result(job))
    refuse_overwriting(job, images, gate)
    warn_of_losses(job.last_run)
    if request.stats_from:
        statistics = copy_statistics(job, images, request.stats_from)
    else:
        statistics = compute_statistics(job, images, is_sampled="adversarial" in job.settings.strategies)
    probes = sample_probes(job, images, statistics)
    require_probes(job, images, probes)
    return gate.noted(commit_build(job, images, statistics, probes))


def append(job: BuildJob, base: BaseRun, allowed: Allowance) -> BuildResult:
    """Probe the images that have no probes yet with the stored statistics, and drop the pairs that are contradicted."""
    if is_empty(divided := read_batch(job, base)):
        return empty_result(job, divided, allowed)
    images = batch_images(job, divided, base)
    gate = passed_gate(job, images, change_of_batch(job, images, base.run), allowed, base)
    if images.batch_id in base.run.metadata.batches and is_up_to_date(job, base.run):
        base.undo_foreign_changes(job)
        return gate.noted(unchanged_result(job))
    images = only_new_images(job, without_removed_images(job, images), base.run)
    statistics = load_statistics(job, images, base.run)
    probes = added_to_stored(job, images, sample_probes(job, images, statistics), base.run)
    return gate.noted(commit_revision(job, images, statistics, probes, base))


def replace(job: BuildJob, base: BaseRun, allowed: Allowance) -> BuildResult:
    """Probe every image of the input with the stored statistics, and exchange the probes that have changed."""
    if is_empty(divided := read_batch(job, base)):
        return empty_result(job, divided, allowed)
    images, batches = batch_images(job, divided, base, "replace"), base.run.metadata.batches
    gate = passed_gate(job, images, change_of_batch(job, images, base.run), allowed, base)
    if images.batch_id != batches[-1] or not is_up_to_date(job, base.run):
        images = with_earlier_choice(job, without_removed_images(job, images), base.run)
        statistics = load_statistics(job, images, base.run)
        probes = replacing_stored(job, images, sample_probes(job, images, statistics), base.run)
        # Later runs may have undone an earlier replacement with this batch id, so the id alone does not tell a repeat.
        if probes.counts["images_added"] or probes.counts["images_replaced"] or images.batch_id not in batches:
            return gate.noted(commit_revision(job, images, statistics, probes, base))
    base.undo_foreign_changes(job)
    return gate.noted(unchanged_result(job))


def statistics_only(job: BuildJob) -> BuildResult:
    """Count frequencies and pairs, for later builds to use with `--stats-from`."""
    images = whole_images(job, read_whole_input(job, WholeInput()), WholeInput())
    if repeats_build(job, images):
        return unchanged_result(job)
    warn_of_losses(job.last_run)
    return commit_build(job, images, compute_statistics(job, images, is_sampled=False), no_probes(images))
