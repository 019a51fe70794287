"""The interface of a strategy: `pipeline/NAME.py` has `sample(context: SamplingContext) -> Sample`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

import pyarrow as pa

from pope_spark.execution import counter_names
from pope_spark.execution.context import ExecutionContext
from pope_spark.execution.counters import COUNTER_SCHEMA
from pope_spark.execution.dataset import ArrowDataset, from_spark, union
from pope_spark.kernels.image_columns import ImageColumns, describe_images
from pope_spark.kernels.image_selection import Selection
from pope_spark.kernels.texts import digest_new_probes
from pope_spark.pipeline.pairs import Cooccurrence
from pope_spark.pipeline.vocabulary import NameCounts, Vocabulary
from pope_spark.progress import stage
from pope_spark.rules.settings import Settings
from pope_spark.rules.splits import settings_by_split


@dataclass(frozen=True)
class SamplingContext:
    """Everything that a strategy samples from."""

    execution: ExecutionContext
    settings: Settings
    #: The staged images, one row each. A kernel decodes them with `vocabulary.name_index`.
    rows: ArrowDataset
    vocabulary: Vocabulary
    cooccurrence: Cooccurrence
    #: Tells a kernel which of the images may be probed.
    selection: Selection
    #: The question about each object, by object id.
    questions: Sequence[str]
    image_columns: ImageColumns
    #: All the input's names, before any was trimmed.
    name_counts: NameCounts

    def by_split(self) -> list["SamplingContext"]:
        """Return a context for each split, in which a strategy that matches images sees only that split's.

        Without splits, this context is the only one. The strategy numbers an object's pairs on from split to split.
        """
        if not self.settings.splits:
            return [self]
        return [
            replace(self, settings=settings, selection=replace(self.selection, split=split))
            for split, settings in settings_by_split(self.settings).items()
        ]

    def by_subset(self) -> list["SamplingContext"]:
        """Return a context for each subset that has images, in which a strategy sees only those."""
        if not self.vocabulary.name_index.subsets:
            return [self]
        numbers = (number for number, subset in enumerate(self.vocabulary.subsets) if subset.images)
        return [replace(self, selection=replace(self.selection, subset=number)) for number in numbers]


@dataclass(frozen=True)
class ProbeCounts:
    """What a run's summary says about one strategy."""

    count: int
    fallbacks: int
    #: How many of the probes can be answered rightly from the object's name alone.
    guessable: int


@dataclass(frozen=True)
class Sample:
    """What a strategy returns. Whatever can fail on the data has run by now, since the rows go straight to a commit."""

    #: Rows for the `probes` table, without `batch`. The `ImageColumns` are added if they lack them. Any other column
    #: that they lack is null.
    rows: list[ArrowDataset]
    #: By strategy, since one module can sample several.
    probes: dict[str, ProbeCounts]
    #: The rows' part of the run's fingerprint, if the strategy has it at hand. Otherwise a pass computes it.
    digest: int | None
    #: What to add to the run's `counts`.
    counts: dict[str, Any]
    #: Rows of (image, reason) for the `skipped` table, if the strategy accounts for every image.
    skipped: list[ArrowDataset] | None = None
    #: The number of probes in each split. `sample_strategies` fills it in.
    by_split: Mapping[str, int] = field(default_factory=dict)


def sample_strategies(context: SamplingContext) -> list[Sample]:
    """Run the module of each chosen strategy, as `registry.STRATEGIES` names it. Every result has a digest."""
    samples = []
    for strategy in context.settings.samplers:
        with stage(f"Sampling the {strategy.module} probes"):
            sample = import_module(f"{__package__}.{strategy.module}").sample(context)
            samples.append(_finished(sample, context))
    return samples


def _finished(sample: Sample, context: SamplingContext) -> Sample:
    """Add the columns that describe an image, and compute the digest if the strategy's own does not cover the rows."""
    splits = context.settings.splits
    if sample.digest is not None and not (splits or context.image_columns.kept.names):
        return sample
    rows = [_described(part, context) for part in sample.rows]
    counters = union(part.map_batches(digest_new_probes, COUNTER_SCHEMA) for part in rows).sum_counters()
    by_split = {name: counters.count(counter_names.probes_in(name)) for name in splits}
    return replace(sample, rows=rows, digest=counters.digest(counter_names.PROBE_DIGEST), by_split=by_split)


def _described(probes: ArrowDataset, context: SamplingContext) -> ArrowDataset:
    names = [item.name for item in context.image_columns.fields]
    if set(names) <= set(probes.schema.names):
        return probes
    schema = pa.schema([("image", pa.string()), *context.image_columns.fields])
    images = context.rows.map_batches(describe_images, schema, columns=context.image_columns)
    return context.execution.checkpoint(from_spark(probes.to_spark().join(images.to_spark(), "image", how="inner")))
