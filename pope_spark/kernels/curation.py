"""The kernels of `curate`. They read probes, whose texts stay dictionary-encoded until a row is known to be wanted."""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.batches import Batches, batch_of, coded, indices_in
from pope_spark.arrays.ragged import Array, is_among
from pope_spark.execution.counters import COUNTER_SCHEMA, counter_batch
from pope_spark.kernels.hashes import U64, column_hashes, combined, hash_texts, mix, unsigned
from pope_spark.kernels.image_hashes import image_hashes
from pope_spark.kernels.image_ids import image_keys
from pope_spark.kernels.revisions import ImageSet
from pope_spark.rules import draws
from pope_spark.rules.benchmark_images import BENCHMARK_STEMS

REMOVED_IMAGES, BENCHMARK_IMAGES = "removed images", "benchmark images"
#: What a candidate has besides the columns of its probe. `asked` is a hash of the image and the claim about it.
CANDIDATE_FIELDS = pa.schema({"stratum": pa.int32(), "priority": pa.int64(), "asked": pa.int64(), "bar": pa.int8()})


class Bar(IntEnum):
    """Why a probe's group cannot be chosen, whatever else is. The highest counts."""

    NONE = 0
    REPEATED = 1
    TOO_EASY = 2
    EXCLUDED = 3


def candidates_in_window(
    batches: Batches,
    strategies: Sequence[str],
    splits: Sequence[str],
    seed: int,
    window: Array,
    easy_up_to: Mapping[str, float],
    excluded: ImageSet,
) -> Iterator[pa.RecordBatch]:
    """Read probes, and yield those whose priority is in the window, with the columns of `CANDIDATE_FIELDS` added.

    A *stratum* is one split of one strategy, numbered strategy by strategy. `window` has the first priority of
    each, and then the last. `easy_up_to` has, by strategy, the highest `context_score` that `--hardest` drops.
    """
    first, last = window
    salts = mix(hash_texts(strategies) + U64(draws.mix(seed)))
    easy_scores = np.array([easy_up_to.get(strategy, -np.inf) for strategy in strategies])
    for batch in batches:
        strategy = indices_in(batch["strategy"], strategies)
        if (is_unwanted := strategy < 0).any():
            batch, strategy = batch.filter(~is_unwanted), strategy[~is_unwanted]
        if not len(batch):
            continue
        stratum = strategy * len(splits)
        if len(splits) > 1:
            stratum += indices_in(batch["split"], splits)
        priority = mix(_group_hashes(batch) + salts[strategy]) >> U64(1)
        inside = np.flatnonzero((priority >= first[stratum]) & (priority <= last[stratum]))
        if not len(inside):
            continue
        rows = batch.take(inside)
        bar = np.zeros(len(rows), np.int8)
        if easy_up_to:
            is_easy = rows["context_score"].to_numpy(zero_copy_only=False) <= easy_scores[strategy[inside]]
            bar[is_easy & (indices_in(rows["label"], ["no"]) == 0)] = Bar.TOO_EASY
        if excluded.hashes:
            bar[excluded.has(rows["image"].cast(pa.string()))] = Bar.EXCLUDED
        added = {"stratum": stratum[inside], "priority": priority[inside], "asked": _claim_hashes(rows), "bar": bar}
        for item in CANDIDATE_FIELDS:
            rows = rows.append_column(item.name, pa.array(added[item.name], item.type))
        yield rows


def report_images(batches: Batches, removed: ImageSet, finds_benchmark: bool) -> Iterator[pa.RecordBatch]:
    """Read rows with a column `image`, and report the ids of the `REMOVED_IMAGES` and of the `BENCHMARK_IMAGES`."""
    stems = pa.array(sorted(BENCHMARK_STEMS))
    for batch in batches:
        ids = pc.unique(batch["image"]).cast(pa.string())
        found = {REMOVED_IMAGES: ids.filter(removed.has(ids))} if removed.hashes else {}
        if finds_benchmark:
            # Each such stem has six zeros in a row, and looking for those is many times faster than cutting out stems.
            padded = ids.filter(pc.match_substring(ids, "000000"))
            found[BENCHMARK_IMAGES] = padded.filter(pc.is_in(image_keys(padded, "stem"), stems))
        for name, images in found.items():
            zeros = np.zeros(len(images), np.int64)
            yield counter_batch(COUNTER_SCHEMA, name, zeros, images, zeros)


def rows_among(batches: Batches, column: str, values: Array) -> Iterator[pa.RecordBatch]:
    """Yield the rows whose integer `column` is among the sorted `values`."""
    for batch in batches:
        yield batch.filter(is_among(batch[column].to_numpy(), values))


def reword(
    batches: Batches, schema: pa.Schema, names: pa.Array, templates: pa.Array, questions: pa.Array
) -> Iterator[pa.RecordBatch]:
    """Read candidates, and give each pair of existence questions the template that its priority picks.

    `questions` has the question for every name under the first template, then under the second, and so on.
    """
    for batch in filter(len, batches):
        numbers = (mix(unsigned(batch["priority"])) % U64(len(templates))).astype(np.int64)
        objects = pc.index_in(batch["object"].cast(pa.string()), names).to_numpy()
        worded = {"template": coded(numbers, templates), "question": coded(numbers * len(names) + objects, questions)}
        columns = {name: batch[name] for name in schema.names}
        for name, texts in worded.items():
            columns[name] = pc.if_else(batch["claim"].is_null(), texts.cast(pa.string()), batch[name].cast(pa.string()))
        yield batch_of(schema, columns)


def _group_hashes(probes: pa.RecordBatch) -> Array:
    """Return the part of `rules.curation.priority` that identifies each probe's group within its strategy."""
    pairs = probes["pair"]
    if pairs.null_count == len(probes):
        owners, numbers = image_hashes(probes["image"]).view(U64), probes["slot"]
    else:
        is_classic = pairs.is_null().to_numpy(zero_copy_only=False)
        owners = np.where(is_classic, image_hashes(probes["image"]).view(U64), column_hashes(probes["object"], ""))
        numbers = pc.coalesce(pairs, probes["slot"].cast(pa.int64()))
    return np.asarray(owners + mix(numbers.to_numpy().astype(U64)))


def _claim_hashes(probes: pa.RecordBatch) -> Array:
    claims = column_hashes(probes["object"], "object")
    if probes["claim"].null_count < len(probes):
        has_claim = probes["claim"].is_valid().to_numpy(zero_copy_only=False)
        claims += (column_hashes(probes["claim"], "claim") + column_hashes(probes["anchor"], "anchor")) * has_claim
    return combined(image_hashes(probes["image"].cast(pa.string())).view(U64), claims).view(np.int64)
