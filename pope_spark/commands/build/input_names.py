"""The names in a full build's input, as later builds need them to tell which names are new or gone.

`frequencies` usually has them all. It lacks the names that were dropped, and under `--stats-from` or `--stats-scope
chosen` it describes other images. The run then notes the commonest of the missing names in its row of `runs`.
"""

from dataclasses import dataclass

from pope_spark.commands.build.images import RunImages
from pope_spark.commands.build.job import BuildJob
from pope_spark.rules.names import name_key
from pope_spark.storage.run import Run
from pope_spark.storage.run_record import NotedNames
from pope_spark.storage.tables import FREQUENCIES

_NAMES_NOTED = 1_000


@dataclass(frozen=True)
class InputNames:
    #: The names in the run's statistics.
    in_statistics: list[str]
    #: The number of images with each name in the input.
    counts: dict[str, int]
    #: The highest count that a name outside `counts` can have had.
    unlisted_count: int


def counts_by_name(images: RunImages) -> dict[str, int]:
    """Return the number of images with each name in this input, before any name is dropped."""
    counted = images.name_counts
    return {counted.display_names[n]: int(counted.frequencies[n]) for n in counted.frequencies.nonzero()[0]}


def noted_names(job: BuildJob, images: RunImages, is_copy: bool) -> NotedNames | None:
    """Return the names that a full build's statistics lack, which may be a copy of another run's."""
    settings = job.settings
    has_own_statistics = not is_copy and settings.stats_scope == "all"
    if has_own_statistics and settings.min_frequency <= 1 and not settings.exclude_objects:
        return None
    counts = counts_by_name(images)
    missing = counts.keys() - set(images.vocabulary.names if has_own_statistics else ())
    ranked = sorted(missing, key=lambda name: (-counts[name], name))
    return {
        "counts": {name: counts[name] for name in ranked[:_NAMES_NOTED]},
        "unlisted_count": counts[ranked[_NAMES_NOTED]] if len(ranked) > _NAMES_NOTED else 0,
    }


def input_names_of(run: Run) -> InputNames | None:
    """Return the names of the full build that a run goes back to, or None if an earlier release did not note them."""
    settings, statistics = run.metadata.settings, run.metadata.statistics
    table = run.arrow(FREQUENCIES.name)
    table = table.group_by("object", use_threads=False).aggregate([("image_count", "sum")])  # over any subsets
    frequencies = dict(zip(table["object"].to_pylist(), table["image_count_sum"].to_pylist(), strict=True))
    has_own_statistics = run.metadata.has_own_statistics
    if noted := statistics.get("input_names"):
        counts = noted["counts"] | frequencies if has_own_statistics else noted["counts"]
        return InputNames(list(frequencies), counts, noted["unlisted_count"])
    if not has_own_statistics:
        return None
    # An earlier release did not note what it dropped.
    excluded = list(map(name_key, settings.exclude_objects))
    return InputNames([*frequencies, *excluded], frequencies, max(settings.min_frequency - 1, 0))
