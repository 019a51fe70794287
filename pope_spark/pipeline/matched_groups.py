"""What `count` and `position` have in common: matching images into groups of four probes."""

from functools import partial

import numpy as np

from pope_spark.arrays.ragged import Array
from pope_spark.execution import counter_names
from pope_spark.execution.counters import COUNTER_SCHEMA, Counters
from pope_spark.execution.dataset import ArrowDataset, union
from pope_spark.kernels.hashes import hash_texts
from pope_spark.kernels.matched_groups import (
    ENTRIES,
    GROUP_PROBES,
    MATCHED_GROUPS,
    EntryFinder,
    Router,
    count_objects_and_entries,
    match_entries,
    route_entries,
    write_group_questions,
)
from pope_spark.pipeline.probes import ProbeCounts, Sample, SamplingContext
from pope_spark.registry import Strategy
from pope_spark.rules.claims import ClaimWording
from pope_spark.rules.matched_groups import VALUES, entries_to_try, priority_threshold, shard_count
from pope_spark.rules.wording import questions


def sample_groups(context: SamplingContext, declared: Strategy, find: EntryFinder) -> Sample:
    """Match images whose boxes prove opposite claims about one object, and ask both images about both claims.

    `find` lists an image's entries, which are the claims that its boxes prove.
    """
    settings, vocabulary = context.settings, context.vocabulary
    strategy, claims, template = declared.name, declared.claims, settings.template_of(declared.name)
    phrases = vocabulary.worded(partial(questions, template="a {object}", phrases=settings.phrases))
    wording = ClaimWording(phrases, template, settings.claim_words)
    texts = {"strategy": strategy, "names": vocabulary.name_array(), "claims": claims, "wording": wording}
    probes, per_object, fallbacks = [], np.zeros(len(vocabulary.names), np.int64), 0
    for within in context.by_split():
        groups, counters, first_shards = _match(within, find)
        # A group's number within its object follows on from the groups of the earlier splits, subsets and shards.
        before = np.append(0, np.cumsum(counters.by_id(counter_names.MATCHED_GROUPS, first_shards[-1])))
        counts = np.diff(before[first_shards])
        firsts = vocabulary.first_numbers(counts, per_object)
        starts = before[:-1] + np.repeat(firsts - before[first_shards[:-1]], np.diff(first_shards))
        probes.append(groups.map_batches(write_group_questions, GROUP_PROBES, starts=starts, **texts))
        per_object += counts
        fallbacks += counters.count(counter_names.FALLBACKS)
    total = int(per_object.sum())
    return Sample(
        [union(probes)],
        {strategy: ProbeCounts(4 * total, 4 * fallbacks, guessable=2 * total)},
        None,
        {strategy: {"couples": total, "objects_covered": int(np.count_nonzero(vocabulary.by_name(per_object)))}},
    )


def _match(context: SamplingContext, find: EntryFinder) -> tuple[ArrowDataset, Counters, Array]:
    """Return a checkpoint of `MATCHED_GROUPS`, its counters, and the `Router.first_shards` of the objects."""
    execution, settings, vocabulary = context.execution, context.settings, context.vocabulary
    size, wanted = len(vocabulary.names), settings.pairs_per_object
    reading = {"name_index": vocabulary.name_index, "selection": context.selection, "find": find}

    # Count the entries first, so that no more of them are shuffled than are needed.
    entry_counters = context.rows.map_batches(count_objects_and_entries, COUNTER_SCHEMA, **reading).sum_counters()
    found = entry_counters.by_id(counter_names.ENTRIES, size * VALUES)
    kept = np.minimum(found, entries_to_try(int(found.max()), wanted))
    crowded = np.flatnonzero(kept < found)
    shards = np.array([shard_count(entries) for entries in kept.reshape(size, VALUES).sum(axis=1).tolist()], np.int64)
    router = Router(
        seed=settings.seed,
        name_hashes=hash_texts(vocabulary.names),
        rarity_ranks=np.argsort(np.argsort(entry_counters.by_id(counter_names.PRESENT, size), kind="stable")),
        first_shards=np.append(0, np.cumsum(shards)),
        crowded=crowded,
        thresholds=np.array([priority_threshold(entries, wanted) for entries in found[crowded].tolist()], np.int64),
    )
    entries = context.rows.map_batches(route_entries, ENTRIES, router=router, **reading)
    by_shard, _ = execution.repartition(entries, "shard", shard_count(int(kept.sum())) or 1)
    groups, counters = execution.checkpoint_with_counters(
        by_shard.map_batches(match_entries, MATCHED_GROUPS, first_shards=router.first_shards, wanted=wanted)
    )

    return groups, counters, router.first_shards
