"""The kernels of `curate` that read probes. Texts stay dictionary-encoded until a row is known to be wanted."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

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
from pope_spark.registry import STRATEGIES
from pope_spark.rules.benchmark_images import BENCHMARK_STEMS
from pope_spark.rules.corrections import QuestionKey, question_key
from pope_spark.rules.curation import is_corrected
from pope_spark.rules.curation_repeats import DRAW_BITS, strategy_salt
from pope_spark.rules.curation_request import ANY_NAME, WHOLE, ExclusionReason, Stratum
from pope_spark.rules.names import name_key

#: The counters of `report_images` and of `survey`.
BENCHMARK_IMAGES, NAMES, SUBSETS = "benchmark images", "names", "subsets"
#: A probe as numbers. `image` and `question` are hashes, and the lowest bit of `question` is 1 for a "yes".
ENCODED = pa.schema(
    {"priority": pa.int64(), "cell": pa.int64(), "reason": pa.int8(), "image": pa.int64(), "question": pa.int64()}
)
#: The column that holds the priority beside a whole probe, where the user's columns may have any plain name.
PRIORITY = "pope_spark_priority"
#: The id of a cell holds the numbers of its stratum, its "yes" and its "no". Each name has this many bits.
NAME_BITS = 23


@dataclass(frozen=True)
class Encoding:
    """Turns the texts of probes into numbers."""

    seed: int
    strategies: Sequence[str]
    splits: Sequence[str]
    subsets: Sequence[str] = (WHOLE,)
    #: The number of each name key that has one.
    numbers: Mapping[str, int] = field(default_factory=dict)
    #: If it is given, each image counts only under the strategy that wins the race for it at these speeds.
    speeds: Sequence[float] | None = None

    @cached_property
    def strata(self) -> list[Stratum]:
        """The strata, in the order of their numbers."""
        return [Stratum(*each) for each in product(self.strategies, self.splits, self.subsets)]

    @property
    def salts(self) -> Array:
        return np.array([strategy_salt(self.seed, strategy) for strategy in self.strategies], U64)

    @property
    def group_sizes(self) -> Array:
        return np.array([STRATEGIES[strategy].group_size for strategy in self.strategies])

    @property
    def matches_images(self) -> Array:
        return np.array([STRATEGIES[strategy].matches_images for strategy in self.strategies])

    def strategy_of(self, cells: Array) -> Array:
        return np.asarray(stratum_of(cells) // (len(self.splits) * len(self.subsets)))

    def split_of(self, cells: Array) -> Array:
        return np.asarray(stratum_of(cells) // len(self.subsets) % len(self.splits))


@dataclass(frozen=True)
class Filters:
    """What gives a probe an `ExclusionReason`."""

    #: The sorted hashes of the images that are left out for each reason.
    images: Mapping[ExclusionReason, Array] = field(default_factory=dict)
    #: By strategy, the highest `context_score` that `--hardest` drops.
    easy_up_to: Mapping[str, float] = field(default_factory=dict)
    #: `rules.curation.corrected_labels`, and the `--match-images` of their ids.
    corrections: Mapping[QuestionKey, str] = field(default_factory=dict)
    match: str = "exact"


def stratum_of(cells: Array) -> Array:
    return cells >> 2 * NAME_BITS


def report_images(batches: Batches, sets: Mapping[str, ImageSet], finds_benchmark: bool) -> Iterator[pa.RecordBatch]:
    """Read a stored column `image`, and report the ids in each set under its name, and the `BENCHMARK_IMAGES`."""
    stems = pa.array(sorted(BENCHMARK_STEMS))
    for batch in batches:
        ids = batch["image"].dictionary_encode().dictionary
        found = {name: ids.filter(images.has(ids)) for name, images in sets.items()}
        if finds_benchmark:
            # Each such stem has six zeros in a row, and looking for those is many times faster than cutting out stems.
            padded = ids.filter(pc.match_substring(ids, "000000"))
            found[BENCHMARK_IMAGES] = padded.filter(pc.is_in(image_keys(padded, "stem"), stems))
        for name, images in found.items():
            zeros = np.zeros(len(images), np.int64)
            yield counter_batch(COUNTER_SCHEMA, name, zeros, images, zeros)


def survey(batches: Batches, strategies: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """Count the probes of these strategies by `NAMES` and by `SUBSETS`."""
    for batch, _ in _of_strategies(batches, strategies):
        for counter, column in ((NAMES, "object"), (SUBSETS, "subset")):
            texts = _encoded(batch[column])
            counts = np.bincount(texts.indices.to_numpy(), minlength=len(texts.dictionary))
            used = np.flatnonzero(counts)
            yield counter_batch(COUNTER_SCHEMA, counter, 0 * used, texts.dictionary.take(used), counts[used])


def encode(batches: Batches, encoding: Encoding, filters: Filters, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Read probes, and yield them as those columns of `ENCODED` that `schema` has.

    A probe's `cell` has only the name under its own label. Those of a group make up the whole id together.
    """
    easy_scores = np.array([filters.easy_up_to.get(strategy, -np.inf) for strategy in encoding.strategies])
    corrected = ImageSet.of({image for image, *_ in filters.corrections}, "exact")
    for batch, strategy, images, priority in _candidates(batches, encoding):
        is_yes = indices_in(batch["label"], ["yes"]) == 0
        stratum = strategy * len(encoding.splits) + _positions(batch["split"], encoding.splits)
        stratum = stratum * len(encoding.subsets) + _positions(batch["subset"], encoding.subsets)
        cells = stratum << 2 * NAME_BITS
        if encoding.numbers:
            names = _encoded(batch["object"])
            numbers = [encoding.numbers.get(name_key(name), ANY_NAME) for name in names.dictionary.to_pylist()]
            cells |= np.array(numbers, np.int64)[names.indices.to_numpy()] << NAME_BITS * is_yes

        reasons = np.zeros(len(batch), np.int8)
        if filters.easy_up_to:
            is_easy = batch["context_score"].to_numpy(zero_copy_only=False) <= easy_scores[strategy]
            reasons[is_easy & ~is_yes] = ExclusionReason.TOO_EASY
        if filters.corrections:
            reasons[_corrected_rows(batch, corrected, filters)] = ExclusionReason.CONTRADICTED
        for reason, hashes in sorted(filters.images.items()):
            reasons[is_among(images, hashes)] = reason

        columns = {"priority": priority, "cell": cells, "reason": reasons, "image": images}
        if "question" in schema.names:
            columns["question"] = (_question_hashes(batch, images) & ~1) | is_yes
        yield batch_of(schema, {name: columns[name] for name in schema.names})


def add_priorities(
    batches: Batches, encoding: Encoding, highest: Array, among: Array | None
) -> Iterator[pa.RecordBatch]:
    """Read probes, and yield with `PRIORITY` those up to their strategy's `highest`, and `among` the sorted ones."""
    for batch, strategy, _, priority in _candidates(batches, encoding):
        wanted = np.flatnonzero(priority <= highest[strategy])
        if among is not None:
            wanted = wanted[is_among(priority[wanted], among)]
        if len(wanted):
            yield batch.take(wanted).append_column(PRIORITY, pa.array(priority[wanted]))


def keep_listed(batches: Batches) -> Iterator[pa.RecordBatch]:
    """Read probes with `PRIORITY`, and rows that hold nothing else. Yield the probes whose priority these list."""
    held = list(filter(len, batches))
    listed = [batch[PRIORITY].filter(batch["image"].is_null()).to_numpy() for batch in held]
    priorities = np.sort(np.concatenate([np.zeros(0, np.int64), *listed]))
    for batch in held:
        is_probe = batch["image"].is_valid().to_numpy(zero_copy_only=False)
        yield batch.filter(is_probe & is_among(batch[PRIORITY].to_numpy(), priorities))


def renumber_pairs(batches: Batches, first: int) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield batch.set_column(batch.schema.get_field_index("pair"), "pair", pc.add(batch["pair"], first))


def reword(
    batches: Batches, schema: pa.Schema, names: pa.Array, templates: pa.Array, questions: pa.Array
) -> Iterator[pa.RecordBatch]:
    """Read probes with `PRIORITY`, and give each pair of existence questions the template that its priority picks.

    `questions` has the question for every name under the first template, then under the second, and so on.
    """
    for batch in filter(len, batches):
        numbers = (mix(unsigned(batch[PRIORITY])) % U64(len(templates))).astype(np.int64)
        objects = pc.index_in(batch["object"].cast(pa.string()), names).fill_null(0).to_numpy()
        worded = {"template": coded(numbers, templates), "question": coded(numbers * len(names) + objects, questions)}
        columns = {name: batch[name] for name in schema.names}
        for name, texts in worded.items():
            columns[name] = pc.if_else(batch["claim"].is_null(), texts.cast(pa.string()), batch[name].cast(pa.string()))
        yield batch_of(schema, columns)


def uniform(draws: Array) -> Array:
    return np.asarray(((draws >> U64(64 - DRAW_BITS)).astype(np.float64) + 0.5) / 2.0**DRAW_BITS)


def arrivals(images: Array, salts: Array, speeds: Array | float) -> Array:
    """Return `rules.curation_repeats.arrival` for a per-image strategy, given the hashes of the images."""
    return np.asarray(-np.log(uniform(mix(images.view(U64) ^ salts))) / speeds)


def _candidates(batches: Batches, encoding: Encoding) -> Iterator[tuple[pa.RecordBatch, Array, Array, Array]]:
    """Yield the probes that count, each with the number of its strategy, the hash of its image, and its priority."""
    salts = encoding.salts
    for batch, strategy in _of_strategies(batches, encoding.strategies):
        ids = batch["image"].dictionary_encode()
        hashes, places = image_hashes(ids.dictionary), ids.indices.to_numpy()
        if encoding.speeds:
            times = [arrivals(hashes, salt, speed) for salt, speed in zip(salts, encoding.speeds, strict=True)]
            won = np.flatnonzero(np.argmin(times, axis=0)[places] == strategy)
            batch, strategy, places = batch.take(won), strategy[won], places[won]
        if len(batch):
            images = hashes[places]
            yield (
                batch,
                strategy,
                images,
                (mix(_group_hashes(batch, images) + salts[strategy]) >> U64(1)).view(np.int64),
            )


def _of_strategies(batches: Batches, strategies: Sequence[str]) -> Iterator[tuple[pa.RecordBatch, Array]]:
    for batch in filter(len, batches):
        strategy = indices_in(batch["strategy"], strategies)
        if (is_unwanted := strategy < 0).any():
            batch, strategy = batch.filter(~is_unwanted), strategy[~is_unwanted]
        if len(batch):
            yield batch, strategy


def _encoded(column: pa.Array) -> pa.DictionaryArray:
    """Return a column of texts as a dictionary array, with `WHOLE` for a null."""
    if column.null_count == len(column):
        return coded(np.zeros(len(column), np.int32), pa.array([WHOLE]))
    return (column.cast(pa.string()).fill_null(WHOLE) if column.null_count else column).dictionary_encode()


def _positions(column: pa.Array, texts: Sequence[str]) -> Array | int:
    if len(texts) == 1:
        return 0
    positions = indices_in(_encoded(column), texts)
    if (positions < 0).any():
        raise ValueError(f"A probe has {column[int(positions.argmin())]}, which its run does not list.")
    return positions


def _group_hashes(probes: pa.RecordBatch, images: Array) -> Array:
    """Return the part of `rules.curation.priority` that identifies each probe's group within its strategy."""
    pairs = probes["pair"]
    if pairs.null_count == len(probes):
        owners, numbers = images.view(U64), probes["slot"]
    else:
        is_classic = pairs.is_null().to_numpy(zero_copy_only=False)
        owners = np.where(is_classic, images.view(U64), column_hashes(probes["object"], ""))
        numbers = pc.coalesce(pairs, probes["slot"].cast(pa.int64()))
    return np.asarray(owners + mix(numbers.to_numpy().astype(U64)))


def _question_hashes(probes: pa.RecordBatch, images: Array) -> Array:
    def key_hashes(column: str) -> Array:
        texts = _encoded(probes[column])
        return np.asarray(hash_texts(map(name_key, texts.dictionary.to_pylist()), column)[texts.indices.to_numpy()])

    subjects = key_hashes("object")
    if probes["claim"].null_count < len(probes):
        subjects += (key_hashes("claim") + key_hashes("anchor")) * probes["claim"].is_valid().to_numpy(False)
    return combined(images.view(U64), subjects).view(np.int64)


def _corrected_rows(probes: pa.RecordBatch, images: ImageSet, filters: Filters) -> Array:
    """Return the rows that a correction contradicts. Few images have corrections, so plain Python judges those."""

    def is_contradicted(row: Mapping[str, str]) -> bool:
        anchor = row["anchor"] if row["claim"] else None
        question = question_key(row["image"], row["object"], anchor, row["claim"], filters.match)
        return is_corrected(question, row["label"], filters.corrections)

    rows = np.flatnonzero(images.has(image_keys(probes["image"].cast(pa.string()), filters.match)))
    return np.compress(list(map(is_contradicted, probes.take(rows).to_pylist())), rows)
