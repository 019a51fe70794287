"""The images that a curated run must not hold: those that were removed, those of POPE, and those of a list."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pope_spark.execution.dataset import ArrowDataset
from pope_spark.exports.exclusions import images_to_exclude
from pope_spark.kernels.revisions import ImageSet
from pope_spark.pipeline.curation_queries import removed_and_benchmark_images
from pope_spark.pipeline.image_lists import ImageLists
from pope_spark.results.curate import LeftOutImages
from pope_spark.storage.removed_images import removed_from_folder
from pope_spark.storage.run import Run
from pope_spark.storage.run_record import RunRecord


@dataclass(frozen=True)
class LeftOut:
    """The images that were found, for each cause."""

    removed: ImageSet
    benchmark: ImageSet
    excluded: ImageSet

    @property
    def counts(self) -> LeftOutImages:
        return {
            "removed_images": size_of(self.removed),
            "benchmark_images": size_of(self.benchmark),
            "excluded_images": size_of(self.excluded),
        }


def removals_of(runs: Sequence[Run]) -> ImageSet:
    """Return the images that are removed by now from the folder of any of these runs."""
    return merged([removed_from_folder(run) for run in runs])


def find_left_out(
    probes: Sequence[ArrowDataset], source: RunRecord, removals: ImageSet, keeps_benchmark: bool, lists: ImageLists
) -> LeftOut:
    removed, benchmark = removed_and_benchmark_images(probes, removals, not keeps_benchmark)
    excluded = images_to_exclude(lists, lists.find(probes), source) if lists.ids else ImageSet({})
    return LeftOut(ImageSet.of(removed, "exact"), ImageSet.of(benchmark, "exact"), excluded)


def merged(sets: Sequence[ImageSet]) -> ImageSet:
    matches = sorted({match for each in sets for match, hashes in each.hashes.items() if len(hashes)})
    parts = {match: [each.hashes[match] for each in sets if match in each.hashes] for match in matches}
    return ImageSet({match: np.unique(np.concatenate(hashes)) for match, hashes in parts.items()})


def size_of(images: ImageSet) -> int:
    return sum(map(len, images.hashes.values()))
