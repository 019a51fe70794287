"""The `fact` strategy. `rules/fact.py` states the rule."""

from math import ceil

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from pope_spark.arrays.ragged import Array
from pope_spark.errors import InputError
from pope_spark.execution import counter_names
from pope_spark.execution.counters import COUNTER_SCHEMA
from pope_spark.execution.dataset import from_spark, union
from pope_spark.kernels.fact import (
    FACT_GROUPS,
    ROUTED_FACTS,
    FactReader,
    Shards,
    count_facts,
    match_facts,
    route_facts,
    write_fact_questions,
)
from pope_spark.kernels.facts import WRONG_FACTS, find_wrong_facts
from pope_spark.kernels.hashes import hash_texts
from pope_spark.kernels.matched_groups import GROUP_PROBES, rank_within_group
from pope_spark.pipeline.probes import ProbeCounts, Sample, SamplingContext
from pope_spark.pipeline.vocabulary import NameCounts
from pope_spark.registry import FACT, FACTS
from pope_spark.rules import fact
from pope_spark.rules.facts import FactWording
from pope_spark.rules.matched_groups import quota
from pope_spark.rules.wording import questions


def sample(context: SamplingContext) -> Sample:
    settings, counted, execution = context.settings, context.name_counts, context.execution
    assert counted.fact_index
    names, name_hashes = pa.array(counted.display_names, pa.string()), hash_texts(counted.keys)
    phrases = questions(counted.display_names, "a {object}", phrases=settings.phrases)
    wording = FactWording(phrases, settings.fact_template, settings.claim_words)
    texts = {"names": names, "predicates": counted.fact_index.predicate_texts, "wording": wording}
    probes, per_object, is_covered, disputed = [], np.zeros(len(names), np.int64), np.zeros(len(names), bool), 0
    for within in context.by_split():
        reader = FactReader(
            context.vocabulary.name_index, within.selection, counted.fact_index, name_hashes, fact.MAX_TRUE_FACTS
        )
        topics = 2 * len(names) * reader.name_index.subset_count
        counters = context.rows.map_batches(count_facts, COUNTER_SCHEMA, reader=reader, topics=topics).sum_counters()
        disputed += counters.count(counter_names.DISPUTED_FACTS)
        sizes = counters.by_id(counter_names.ENTRIES, topics)
        if sizes[1::2].any() and "{anchor}" not in settings.fact_template:
            raise InputError("Some facts have an anchor, so --fact-template must hold {anchor}.")
        shards = _plan(sizes, within.settings.pairs_per_object)

        routed = context.rows.map_batches(route_facts, ROUTED_FACTS, reader=reader, shards=shards, seed=settings.seed)
        matched_facts = (sizes[shards.topics] * np.diff(shards.firsts) / shards.counts).sum()
        by_shard, _ = execution.repartition(routed, "shard", ceil(matched_facts / fact.SHARD_FACTS) or 1)
        matched = by_shard.map_batches(match_facts, FACT_GROUPS, quotas=shards.quotas, names=len(names))
        groups, counters = execution.checkpoint_with_counters(matched)

        found = counters.rows(counter_names.MATCHED_GROUPS).sort_by("key")
        keys, counts = found["key"].to_numpy(), found["amount"].to_numpy()
        starts = _first_numbers(keys % len(names), counts, per_object)
        probes.append(groups.map_batches(write_fact_questions, GROUP_PROBES, keys=keys, starts=starts, **texts))
        np.add.at(per_object, keys % len(names), counts)
        is_covered[np.repeat(shards.topics, np.diff(shards.firsts))[keys // len(names)] // 2 % len(names)] = True
    total = int(per_object.sum())
    summary = {"couples": total, "objects_covered": int(is_covered.sum()), "disputed_facts": disputed}
    return Sample(
        [union(probes)], {FACT.name: ProbeCounts(4 * total, 0, guessable=2 * total)}, None, {FACT.name: summary}
    )


def _plan(sizes: Array, wanted: int | None) -> Shards:
    topics = np.flatnonzero(sizes)
    counts, matched = (
        np.array([fact.shard_counts(size, wanted) for size in sizes[topics].tolist()], np.int64).reshape(-1, 2).T
    )
    quotas = [quota(wanted, shard, shards) for shards in matched.tolist() for shard in range(shards)]
    return Shards(topics, counts, np.append(0, np.cumsum(matched)), np.array(quotas, np.int64))


def _first_numbers(objects: Array, counts: Array, earlier: Array) -> Array:
    """Number each object's groups on from its `earlier` ones, and return the first number of each of the `counts`."""
    order = np.argsort(objects, kind="stable")
    before = np.cumsum(counts[order]) - counts[order]
    starts = np.empty(len(objects), np.int64)
    starts[order] = before - before[np.arange(len(order)) - rank_within_group(objects[order])]
    return np.asarray(starts + earlier[objects])


def wrong_labels(probes: DataFrame, rows: DataFrame, name_counts: NameCounts) -> DataFrame:
    """Return the probes that the facts of the staged `rows` do not prove."""
    facts = rows.where(rows["problem"].isNull()).select("image", FACTS)
    joined = from_spark(probes.select(*WRONG_FACTS.names).join(facts, "image", "left"))
    reading = {"fact_index": name_counts.fact_index, "names": name_counts.ids_by_key()}
    return joined.map_batches(find_wrong_facts, WRONG_FACTS, **reading).to_spark()
