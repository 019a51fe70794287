"""`--extend`: which groups of an earlier release stay. The source's probes and corrections can contradict them."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from pyspark.sql import functions as F

from pope_spark.errors import InputError
from pope_spark.execution.context import ExecutionContext
from pope_spark.execution.dataset import ArrowDataset, union
from pope_spark.kernels import curation_groups as kernels
from pope_spark.kernels.curation import ENCODED, Encoding, Filters
from pope_spark.kernels.revisions import ImageSet
from pope_spark.pipeline.curation_groups import encoded, groups_of, partitions_for, probes_of
from pope_spark.pipeline.curation_queries import curation_counts, label_counts
from pope_spark.pipeline.revisions import rows_of_images
from pope_spark.rules.curation_request import CurationCounts, ExclusionReason


@dataclass(frozen=True)
class Kept:
    """What stays of an earlier release."""

    probes: ArrowDataset
    #: The same as `EVIDENCE`, against which the candidates are checked for repeats.
    evidence: ArrowDataset
    counts: CurationCounts
    #: The number from which the added groups' `pair` counts.
    first_pair: int
    #: The questions that do not stay.
    dropped: Counter[ExclusionReason]


def keep_groups(
    execution: ExecutionContext,
    earlier: ArrowDataset,
    source: ArrowDataset,
    sizes: tuple[int, int],
    encoding: Encoding,
    filters: Filters,
) -> Kept:
    """Return what stays of the `earlier` probes. `sizes` has the rows of both, and `encoding` all their strategies."""

    def as_evidence(probes: ArrowDataset) -> ArrowDataset:
        return encoded(probes, encoding, Filters()).map_batches(kernels.as_evidence, ENCODED)

    both = union([encoded(earlier, encoding, filters), as_evidence(source)])
    by_image, _ = execution.repartition(both, "image", partitions_for(sum(sizes)))
    compared = by_image.map_batches(kernels.compare_with_source, kernels.COMPARED, encoding=encoding)
    by_group, counters = execution.repartition(compared, "priority", partitions_for(sizes[0]))
    if moved := counters.count(kernels.MOVED_IMAGES):
        _refuse_moved_images(earlier, moved, min(counters.rows(kernels.MOVED_IMAGES)["key"].to_pylist()))

    groups = groups_of(execution, by_group, encoding)
    probes = probes_of(execution, earlier, encoding, groups, None, int(groups.by_stratum.sum()))
    probes = probes.select(*earlier.schema.names)
    last_pair = probes.select("pair").to_spark().agg(F.max("pair")).collect()[0][0]
    dropped = sum(map(Counter, groups.by_reason.values()), Counter[ExclusionReason]())
    del dropped[ExclusionReason.NONE]
    first_pair = 0 if last_pair is None else last_pair + 1
    return Kept(probes, as_evidence(probes), curation_counts(label_counts(probes)), first_pair, dropped)


def _refuse_moved_images(earlier: ArrowDataset, count: int, example: int) -> None:
    rows = rows_of_images(earlier.select("image", "split"), ImageSet({"exact": np.array([example])}))
    image, split = rows.to_arrow().to_pylist()[0].values()
    raise InputError(
        f"--extend: the source has {count:,} images of the earlier release in another split, such as {image!r}, which "
        f"was in {split}. Test images could become training data.\n"
        "Build with the earlier --splits and --split-by, or give these images to --exclude-images."
    )
