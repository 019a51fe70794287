"""The `count` strategy. `rules/count.py` states the rule."""

from functools import partial

import numpy as np

from pope_spark.kernels.count import count_entries
from pope_spark.pipeline.checks import wrong_claims
from pope_spark.pipeline.matched_groups import sample_groups
from pope_spark.pipeline.probes import Sample, SamplingContext
from pope_spark.registry import COUNT
from pope_spark.rules.claims import countable


def sample(context: SamplingContext) -> Sample:
    settings = context.settings
    flags = np.array(countable(context.vocabulary.names, settings.phrases))
    find = partial(count_entries, max_count=settings.max_count, is_countable=flags)
    return sample_groups(context, COUNT, find)


wrong_labels = wrong_claims
