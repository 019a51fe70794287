"""The images that a curated run must not hold: those that were removed, those of POPE, and those of a list."""

from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pope_spark.arrays.ragged import Array
from pope_spark.commands.curate.request import Request
from pope_spark.execution.dataset import ArrowDataset
from pope_spark.exports.exclusions import images_to_exclude
from pope_spark.kernels.revisions import ImageSet
from pope_spark.pipeline.curation_queries import images_among
from pope_spark.results.curate import LeftOutImages
from pope_spark.rules.curation_request import ExclusionReason
from pope_spark.storage.removed_images import removed_from_folder
from pope_spark.storage.run import Run


@dataclass(frozen=True)
class LeftOut:
    """The images that were found, for each cause."""

    removed: ImageSet
    benchmark: ImageSet
    excluded: ImageSet

    @property
    def by_reason(self) -> dict[ExclusionReason, Array]:
        """The hashes of the images, for each reason that has some."""
        reasons = ExclusionReason.REMOVED, ExclusionReason.BENCHMARK, ExclusionReason.EXCLUDED
        found = zip(reasons, (self.removed, self.benchmark, self.excluded), strict=True)
        return {reason: images.hashes["exact"] for reason, images in found if _size_of(images)}

    @property
    def counts(self) -> LeftOutImages:
        return {
            "removed_images": _size_of(self.removed),
            "benchmark_images": _size_of(self.benchmark),
            "excluded_images": _size_of(self.excluded),
        }


def removals_of(runs: Sequence[Run]) -> ImageSet:
    """Return the images that are removed by now from the folder of any of these runs."""
    return _merged([removed_from_folder(run) for run in runs])


def find_left_out(probes: Sequence[ArrowDataset], request: Request, removals: ImageSet) -> LeftOut:
    lists, sets = request.exclusions, [removals, _inherited_exclusions(request)]
    removed, inherited, benchmark = images_among(probes, sets, not request.curation.keep_benchmark_images)
    excluded = [ImageSet.of(inherited, "exact")]
    if lists.ids:
        excluded.append(images_to_exclude(lists, lists.find(probes), request.source.metadata))
    return LeftOut(ImageSet.of(removed, "exact"), ImageSet.of(benchmark, "exact"), _merged(excluded))


def stored_exclusions(request: Request) -> dict[str, str]:
    """Return the images that a later `--extend` must go on excluding: for each way to match, their hashes as text."""
    images = _merged([request.exclusions.images, _inherited_exclusions(request)])
    return {match: b64encode(hashes.astype("<i8").tobytes()).decode() for match, hashes in images.hashes.items()}


def _inherited_exclusions(request: Request) -> ImageSet:
    if request.earlier is None or request.forget_removals:
        return ImageSet({})
    stored = request.earlier.metadata.input["curated_from"].get("excluded", {})
    return ImageSet({match: np.frombuffer(b64decode(text), "<i8") for match, text in stored.items()})


def _merged(sets: Sequence[ImageSet]) -> ImageSet:
    parts = defaultdict(list)
    for images in sets:
        for match, hashes in images.hashes.items():
            if len(hashes):
                parts[match].append(hashes)
    return ImageSet({match: np.unique(np.concatenate(parts[match])) for match in sorted(parts)})


def _size_of(images: ImageSet) -> int:
    return sum(map(len, images.hashes.values()))
