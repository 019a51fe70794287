"""The second step of a run: the frequencies of objects and of their pairs, computed or taken from an earlier run."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pope_spark.commands.build.images import RunImages
from pope_spark.commands.build.input_names import noted_names
from pope_spark.commands.build.job import BuildJob
from pope_spark.errors import InputError
from pope_spark.kernels.image_selection import counted_images
from pope_spark.pipeline import pairs
from pope_spark.pipeline.vocabulary import Vocabulary, recounted
from pope_spark.progress import stage
from pope_spark.storage.backend import Parts
from pope_spark.storage.run import Run, backend_of, dataset_of
from pope_spark.storage.run_log import finished_runs
from pope_spark.storage.run_record import StatisticsFacts
from pope_spark.storage.tables import COOCCURRENCE, FREQUENCIES


@dataclass(frozen=True)
class Statistics:
    vocabulary: Vocabulary
    cooccurrence: pairs.Cooccurrence
    #: The rows to write, by table name. An append writes none.
    tables: dict[str, Parts]
    #: The `statistics` column of the run's row in `runs`.
    description: StatisticsFacts


def compute_statistics(job: BuildJob, images: RunImages, is_sampled: bool) -> Statistics:
    """Count and rank the pairs of objects that occur together. `is_sampled` says that a strategy will read them."""
    settings, vocabulary, selection = images.settings, images.vocabulary, images.selection
    scope = selection if settings.stats_scope == "chosen" else None
    if scope:
        vocabulary = recounted(images.staged, vocabulary, scope)
    if scope and not vocabulary.in_statistics.any():
        raise InputError(f"{job.annotations.name}: no usable image, so --stats-scope chosen has none to count.")

    with stage("Counting co-occurrences"):
        chunks = pairs.ranked_chunks(job.execution, images.rows, vocabulary, partial(counted_images, scope=scope))
        # If nothing else reads the rankings, they go straight into the table.
        if is_sampled or settings.max_rank or settings.difficulty:
            chunks = job.execution.checkpoint(chunks)
        complete_anchors = (
            pairs.anchors_with_exactly(chunks, vocabulary, settings.max_rank) if settings.max_rank else []
        )
    description = StatisticsFacts(
        id=images.batch_id, max_rank=settings.max_rank, whole=complete_anchors, written_by=job.run_id
    )
    description["images"] = int(vocabulary.images.sum())
    if settings.has_subsets:
        counted = zip(vocabulary.subsets, vocabulary.images.tolist(), strict=True)
        description["subsets"] = {subset.name: count for subset, count in counted}
    if images.input.plan.class_lists:
        description["class_lists"] = dict(images.input.plan.class_lists)
    if noted := noted_names(job, images, is_copy=False):
        description["input_names"] = noted
    return Statistics(
        vocabulary,
        pairs.from_chunks(chunks, vocabulary),
        tables={
            COOCCURRENCE.name: [pairs.cooccurrence_table(chunks, vocabulary, settings.max_rank)],
            FREQUENCIES.name: [pairs.frequency_table(vocabulary)],
        },
        description=description,
    )


def load_statistics(job: BuildJob, images: RunImages, run: Run) -> Statistics:
    """Use the statistics that a run has stored."""
    description, vocabulary = run.metadata.statistics.copy(), images.vocabulary
    stored = dataset_of(run, COOCCURRENCE.name, job.execution)
    rankings = pairs.from_table(stored, vocabulary, description["max_rank"], description["whole"])
    if images.settings.difficulty:
        if rankings.is_truncated.any():
            raise InputError(
                f"{run.folder}: --difficulty needs every co-occurrence count, and --max-rank "
                f"{description['max_rank']} has cut these statistics. Compute them again without --max-rank."
            )
        description["images"] = _counted_images(run)
        counted = description.get("subsets", {"": description["images"]})
        vocabulary = replace(
            vocabulary, images=np.array([counted.get(subset.name, 0) for subset in vocabulary.subsets])
        )
    return Statistics(vocabulary, rankings, {}, description)


def copy_statistics(job: BuildJob, images: RunImages, run: Run) -> Statistics:
    """Use the statistics of `--stats-from`, and copy them, so that the build's folder stands alone."""
    loaded = load_statistics(job, images, run)
    description = loaded.description.copy()
    description["written_by"] = job.run_id
    description.pop("removed_by", None)
    description.pop("has_gaps", None)
    if noted := noted_names(job, images, is_copy=True):
        description["input_names"] = noted
    copies: dict[str, Parts] = {
        table.name: [dataset_of(run, table.name, job.execution)] for table in (COOCCURRENCE, FREQUENCIES)
    }
    return replace(loaded, tables=copies, description=description)


def _counted_images(run: Run) -> int:
    """Return how many images a run's statistics count. Earlier releases noted that only under `--difficulty`."""
    description = run.metadata.statistics
    if "images" in description:
        return int(description["images"])
    for record in finished_runs(backend_of(run)):
        if record.batches == [description["id"]] and record.settings.stats_scope == "all":
            return int(record.counts["images"])
    raise InputError(
        f"{run.folder}: --difficulty needs the number of images behind these statistics. It was not stored, since they "
        "are a copy or come from --stats-scope chosen.\n"
        "Give --stats-from the folder that computed them, or compute them again with --difficulty."
    )
