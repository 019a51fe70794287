"""Read a job's annotations, and divide the images into parts and splits. `build`, `ingest` and `verify` share this."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pope_spark.commands.shared.annotation_input import AnnotationInput
from pope_spark.commands.shared.split_plan import plan_splits
from pope_spark.commands.shared.subset_plan import SubsetPlan, plan_subsets
from pope_spark.kernels.image_columns import ImageColumns
from pope_spark.kernels.revisions import ImageSet
from pope_spark.options.groups.reading import Limits
from pope_spark.pipeline.parts import Parts
from pope_spark.pipeline.staging import Staged
from pope_spark.pipeline.vocabulary import NameCounts
from pope_spark.rules.settings import Settings
from pope_spark.storage.run_record import RunRecord


@dataclass(frozen=True)
class DividedInput:
    #: The settings, with those that follow from the input's subsets and splits settled.
    settings: Settings
    staged: Staged
    name_counts: NameCounts
    plan: SubsetPlan
    #: The subsets if `settings.has_subsets`, and otherwise any parts whose labels can be compared.
    parts: Parts | None
    image_columns: ImageColumns
    own_splits: list[str]

    @property
    def subsets(self) -> Parts | None:
        return self.parts if self.settings.has_subsets else None


def read_divided(
    annotations: AnnotationInput,
    settings: Settings,
    limits: Limits,
    *,
    statistics: RunRecord | None = None,
    stored_names: Sequence[str] = (),
    earlier: RunRecord | None = None,
    without: ImageSet | None = None,
    keeps_single_split: bool = False,
) -> DividedInput:
    """Stage the input, less the images `without`, and count its names.

    `statistics` is the run whose subsets and `stored_names` are used. `earlier` is the run whose splits are.
    """
    plan = plan_subsets(annotations.sources, settings, annotations.pools, statistics)
    settings = replace(settings, has_subsets=plan.has_subsets)
    staged, name_counts = annotations.read(plan.sources, settings, limits, stored_names, without)
    parts = plan.parts(staged, statistics.subsets if statistics else ())
    splits = plan_splits(staged, settings, earlier, keeps_single_split)
    subsets = parts if plan.has_subsets else None
    columns = ImageColumns(
        splits.splitter,
        subsets.index if subsets else None,
        subsets.names if subsets else (),
        annotations.kept_columns,
    )
    return DividedInput(splits.settings, staged, name_counts, plan, parts, columns, splits.own_splits)
