"""The `position` strategy. `rules/position.py` states the rule."""

from collections.abc import Callable
from functools import partial

from pyspark.sql import functions as F

from pope_spark.execution.dataset import ArrowDataset
from pope_spark.kernels.hashes import hash_texts
from pope_spark.kernels.position import position_entries
from pope_spark.pipeline.checks import wrong_claims
from pope_spark.pipeline.matched_groups import sample_groups
from pope_spark.pipeline.probes import Sample, SamplingContext
from pope_spark.registry import POSITION
from pope_spark.rules import position
from pope_spark.rules.claims import vertical_wording
from pope_spark.rules.settings import Settings


def sample(context: SamplingContext) -> Sample:
    settings, name_hashes = context.settings, hash_texts(context.vocabulary.names)
    find = partial(
        position_entries, seed=settings.seed, name_hashes=name_hashes, max_objects=position.MAX_COMPARED_OBJECTS
    )
    return sample_groups(context, POSITION, find)


wrong_labels = wrong_claims


def has_outdated_wording(stored: Callable[[], ArrowDataset], settings: Settings) -> bool:
    """Return whether the `stored` probes ask a vertical claim in other words. The batch id does not tell."""
    if POSITION.name not in settings.strategies:
        return False
    is_outdated = F.lit(False)
    for claim, wording in vertical_wording(settings.claim_words).items():
        is_outdated |= (F.col("claim") == claim) & ~F.col("question").contains(wording)
    return bool(stored().to_spark().where(is_outdated).limit(1).count())
