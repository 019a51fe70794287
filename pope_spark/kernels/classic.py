"""The kernels of `random`, `popular` and `adversarial`. `rules/classic.py` explains the strategies.

`pick_objects` makes one compact row of object ids for each image, and `write_questions` expands that into probes. The
picks themselves are made in `kernels/classic_slots.py`.

Tasks hold only the top of each co-occurrence ranking. An image that needs more is marked *pending*. The pipeline joins
it with the rest of its rankings, and passes it through `pick_objects` a second time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.batches import CODED_ROWS, Batches, batch_of, coded, constant, regrouped, spans
from pope_spark.arrays.ragged import Array, Ragged, list_lengths, list_of
from pope_spark.execution import counter_names
from pope_spark.execution.counters import TaskCounters, with_counters
from pope_spark.kernels import classic_slots
from pope_spark.kernels.classic_slots import EligibleNegatives, Order, Rankings
from pope_spark.kernels.difficulty import FLOATS, areas_of, largest_areas
from pope_spark.kernels.hashes import U64, fallback_hashes, mix, number_hashes
from pope_spark.kernels.image_columns import DESCRIPTION, ImageColumns, repeated
from pope_spark.kernels.image_hashes import image_hashes
from pope_spark.kernels.image_selection import Selection
from pope_spark.kernels.labels import Images, read_images
from pope_spark.kernels.name_index import NameIndex
from pope_spark.registry import CLASSIC
from pope_spark.rules.draws import text_hash
from pope_spark.rules.image_selection import BAD_ROW, TOO_FEW_NEGATIVES, TOO_FEW_OBJECTS

_IDS = list_of(pa.int32())
#: One image's picks: each list has a value for each slot. `reason` is null for an image with probes, and otherwise says
#: why it is skipped or that it is pending. A pending image carries what its second pass needs: its `labels` and
#: other staged columns, and either its verified `absences`, or the `depth` of ranking that is sure to hold a negative.
PICKS = with_counters(
    image=pa.string(),
    reason=pa.string(),
    positives=_IDS,
    **dict.fromkeys(CLASSIC, _IDS),
    fallback=list_of(pa.bool_()),
    labels=list_of(pa.int64()),
    absences=_IDS,
    depth=pa.int64(),
)
#: Under `--difficulty`, the picks also hold the image's `present` objects, and the area of each slot's positive, which
#: is NaN if it has no box.
PICKS_WITH_SCENES = pa.schema([("present", _IDS), ("areas", FLOATS), *PICKS])
#: The picks of a probed image as a scene of `kernels/difficulty.py`. For each slot, `asked` has the positive and then
#: the negative of each chosen strategy.
SCENES = pa.schema(
    [
        *map(PICKS_WITH_SCENES.field, ("image", "reason", "positives", *CLASSIC, "fallback", "present", "areas")),
        ("hash", pa.int64()),
        ("asked", _IDS),
    ]
)
#: A probe of a classic strategy.
QUESTIONS = pa.schema(
    {"image": pa.string(), "strategy": pa.string(), "slot": pa.int32()}
    | dict.fromkeys(("object", "label", "question", "anchor"), pa.string())
    | {"fallback": pa.bool_()}
)
#: The `reason` of an image that found no negative in the top of a ranking, but may find one further down.
PENDING = "pending"
#: A value in the second pass's column `partners` is `(slot * RANK_RANGE + rank) * number of objects + object`.
RANK_RANGE = 2**26


@dataclass(frozen=True)
class Sampler:
    """What every task needs to pick objects for the classic strategies."""

    name_index: NameIndex
    selection: Selection
    strategies: tuple[str, ...]
    #: The vocabulary in the order from which `random` draws, and in the order of `popular`.
    by_name: Order
    by_frequency: Order
    #: Each object's co-occurrence ranking. In the second pass, the column `partners` replaces their tops.
    rankings: Rankings
    #: What each object adds to a probe's digest when it is asked about, and when it is the anchor.
    asked_hashes: Array
    anchor_hashes: Array
    difficulty: bool
    #: The optional fields of the staged rows.
    staged_fields: Sequence[pa.Field]
    image_columns: ImageColumns
    #: For each subset, whether an image with too few possible negatives is skipped under any `--on-exhausted`.
    is_excused: Array

    @property
    def schema(self) -> pa.Schema:
        described = [(DESCRIPTION, pa.struct(self.image_columns.fields))] if self.image_columns.fields else []
        return pa.schema([*self.staged_fields, *described, *(PICKS_WITH_SCENES if self.difficulty else PICKS)])


def pick_objects(batches: Batches, sampler: Sampler) -> Iterator[pa.RecordBatch]:
    """Read staged rows, and yield a `PICKS` row for each image that is probed, skipped or pending.

    In the second pass the rows have the extra column `partners`.

    It counts `PROBED_IMAGES`, `EXHAUSTED_IMAGES`, `PENDING_IMAGES`, `YES_PROBES`, `FALLBACKS` and `PROBE_DIGEST`. It
    also counts skipped images under their reason, and each strategy's negatives by object id under the strategy's name.
    """
    counters = TaskCounters()
    selection = sampler.selection
    for images in read_images(batches, sampler.name_index):
        is_allowed, lacks_objects = selection.is_allowed(images), selection.lacks_objects(images)
        # An image that gets no probes stays in the batch with no slots, which is cheaper than taking it out.
        slot_counts = np.where(selection.is_chosen(images), selection.slot_counts(images), 0)
        by_name = EligibleNegatives(images, sampler.by_name, selection.verified)
        is_exhausted = by_name.counts < slot_counts
        slot_counts[is_exhausted] = 0
        is_fault = is_exhausted & ~sampler.is_excused[images.subsets]
        counters.add_examples(counter_names.EXHAUSTED_IMAGES, images.ids.filter(is_fault))
        for reason, is_skipped in (
            (BAD_ROW, images.is_bad),
            (TOO_FEW_OBJECTS, is_allowed & lacks_objects),
            (TOO_FEW_NEGATIVES, is_exhausted | (is_allowed & ~lacks_objects & selection.lacks_absences(images))),
        ):
            if count := np.count_nonzero(is_skipped):
                counters.add(reason, count)
                columns = {"image": images.ids.filter(is_skipped), "reason": pa.repeat(reason, count)}
                yield batch_of(sampler.schema, columns)
        if slot_counts.any():
            yield from _pick(images, slot_counts, by_name, sampler, counters)
    yield from counters.batches(sampler.schema)


def list_scenes(batches: Batches, strategies: Sequence[str], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Read the picks, and yield the probed images in `schema`, which is `SCENES` with any `DESCRIPTION`."""
    for batch in batches:
        if batch["reason"].null_count < len(batch):
            batch = batch.filter(batch["reason"].is_null())
        picks = np.stack([batch[name].flatten().to_numpy() for name in ("positives", *strategies)], axis=1)
        asked = Ragged.from_lengths(list_lengths(batch["positives"]) * picks.shape[1], picks.ravel())
        added = {"hash": image_hashes(batch["image"]), "asked": asked.to_arrow(pa.int32())}
        yield batch_of(schema, {name: batch[name] for name in batch.schema.names} | added)


def write_questions(
    batches: Batches, strategies: Sequence[str], names: pa.Array, questions: pa.Array, schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    """Read `PICKS` rows, and yield `schema`: for each strategy and slot, the "yes" probe and then the "no".

    `names` and `questions` are indexed by object id. Skipped and pending images give no rows. `schema` is `QUESTIONS`,
    with `DIFFICULTY` for scored `SCENES`, and with the fields of any `DESCRIPTION`.
    """
    for batch in regrouped(batches, scale=6):
        if batch["reason"].null_count < len(batch):
            batch = batch.filter(batch["reason"].is_null())
        for span in spans(list_lengths(batch["positives"]), CODED_ROWS // 2):
            picks = batch[span]
            positives = Ragged.from_arrow(picks["positives"])
            anchors = np.repeat(positives.values.astype(np.int32), 2)
            common_columns = {
                "image": coded(np.repeat(positives.rows.astype(np.int32), 2), picks["image"]),
                "slot": np.repeat(positives.positions.astype(np.int32), 2),
                "label": coded(np.arange(len(anchors), dtype=np.int32) & 1, pa.array(["yes", "no"])),
                "anchor": coded(anchors, names),
            }
            if DESCRIPTION in picks.schema.names:
                common_columns |= repeated(picks[DESCRIPTION], np.repeat(positives.rows, 2))
            if "scores" in picks.schema.names:
                scores = picks["scores"].flatten().to_numpy().reshape(-1, 1 + len(strategies))
                areas = np.full(len(anchors), np.nan)
                areas[::2] = picks["areas"].flatten().to_numpy()
                common_columns["area"] = pa.array(areas, from_pandas=True)
            for number, strategy in enumerate(strategies, start=1):
                asked, fallback = anchors.copy(), np.zeros(len(anchors), bool)
                asked[1::2] = picks[strategy].flatten().to_numpy()
                if strategy == "adversarial":
                    fallback[1::2] = picks["fallback"].flatten().to_numpy(zero_copy_only=False)
                strategy_columns = {
                    "object": coded(asked, names),
                    "question": coded(asked, questions),
                    "fallback": fallback,
                    "strategy": constant(strategy, len(asked)),
                }
                if "scores" in picks.schema.names:
                    strategy_columns["context_score"] = scores.take([0, number], axis=1).ravel()
                yield batch_of(schema, common_columns | strategy_columns)


def list_skipped(batches: Batches) -> Iterator[pa.RecordBatch]:
    """Read the columns `image` and `reason` of `PICKS`, and yield the rows of the skipped images."""
    for batch in batches:
        yield batch.filter(pc.not_equal(batch["reason"], PENDING))


def _pick(
    images: Images, slot_counts: Array, by_name: EligibleNegatives, sampler: Sampler, counters: TaskCounters
) -> Iterator[pa.RecordBatch]:
    """Fill the slots of a batch. An image that gets no probes has 0 in `slot_counts`."""
    selection = sampler.selection
    positives = classic_slots.pick_positives(images, slot_counts, selection.seed, sampler.name_index.keeps_order)
    picks = {"positives": positives, "fallback": np.zeros(positives.shape, bool)}
    ran_out = np.zeros(len(images), bool)
    if "random" in sampler.strategies:
        picks["random"] = classic_slots.pick_random(images, slot_counts, by_name, selection.seed)
    if sampler.strategies != ("random",):  # `adversarial` needs these too, to fall back on
        picks["popular"] = classic_slots.pick_popular(
            slot_counts, EligibleNegatives(images, sampler.by_frequency, selection.verified)
        )
    if "adversarial" in sampler.strategies:
        rankings, ranking_ids = _rankings_for(images, positives, sampler)
        picks["adversarial"], picks["fallback"], ran_out = classic_slots.pick_adversarial(
            images, slot_counts, picks["popular"], rankings, ranking_ids, selection.verified
        )
    if ran_out.any():
        counters.add_examples(counter_names.PENDING_IMAGES, images.ids.filter(ran_out))
        yield _pending(images.where(ran_out), positives[ran_out], sampler)

    is_done = (slot_counts > 0) & ~ran_out
    filled = np.flatnonzero((positives >= 0) & is_done[:, None])
    flat = {name: picks[name].take(filled) for name in ("positives", "fallback", *sampler.strategies)}
    slots = Ragged.from_lengths(slot_counts[is_done], flat["positives"])
    _count_probes(counters, images.hashes[is_done], slots, flat, sampler)
    lists = {name: slots.with_values(pa.array(values)) for name, values in flat.items()}
    if sampler.difficulty:
        areas = largest_areas(images, sampler.name_index)
        areas = areas_of(images.present, areas, np.flatnonzero(is_done)[slots.rows], slots.values)
        lists["areas"] = slots.with_values(pa.array(areas))
        lists["present"] = images.present.to_arrow(pa.int32()).filter(is_done)
    if sampler.image_columns.fields:
        lists[DESCRIPTION] = sampler.image_columns.of(images.staged).filter(is_done)
    yield batch_of(sampler.schema, {"image": images.ids.filter(is_done), **lists})


def _rankings_for(images: Images, positives: Array, sampler: Sampler) -> tuple[Rankings, Array]:
    """Return the rankings to search, and the index of the one for each image and slot."""
    if "partners" not in images.staged.schema.names:
        return sampler.rankings, positives.astype(np.int64)
    # In the second pass, each slot of each image brings a ranking of its own.
    size, slots = sampler.name_index.kept, positives.shape[1]
    partners = Ragged.from_arrow(images.staged["partners"])
    order = np.lexsort((partners.values, partners.rows))
    owners = partners.rows * slots + partners.values[order] // (size * RANK_RANGE)
    tops = Ragged.from_rows(owners, partners.values[order] % size, positives.size, size)
    return Rankings(tops, sampler.rankings.is_truncated[positives.ravel()]), np.arange(positives.size).reshape(
        -1, slots
    )


def _pending(images: Images, positives: Array, sampler: Sampler) -> pa.RecordBatch:
    is_filled = positives >= 0
    anchors = Ragged.from_lengths(is_filled.sum(axis=1), positives[is_filled])
    columns = {"image": images.ids, "reason": pa.repeat(PENDING, len(images)), "labels": images.staged["labels"]}
    columns["positives"] = anchors.to_arrow(pa.int32())
    columns |= {item.name: images.staged[item.name] for item in sampler.staged_fields}
    if sampler.selection.verified:
        return batch_of(sampler.schema, {**columns, "absences": images.absent.to_arrow(pa.int32())})
    return batch_of(sampler.schema, {**columns, "depth": images.barred.lengths + anchors.lengths})


def _count_probes(
    counters: TaskCounters, hashes: Array, slots: Ragged, flat: dict[str, Array], sampler: Sampler
) -> None:
    """Count the probes, and add up the digests that `texts.probe_digests` would give for their finished rows."""
    counters.add(counter_names.PROBED_IMAGES, len(slots))
    counters.add(counter_names.FALLBACKS, flat["fallback"].sum())
    counters.add_ids(counter_names.YES_PROBES, slots.values, sampler.name_index.kept)
    slot_sums = hashes[slots.rows] + sampler.anchor_hashes[slots.values] + number_hashes(slots.positions)
    yes_sums = slot_sums + sampler.asked_hashes[slots.values]
    for strategy in sampler.strategies:
        counters.add_ids(strategy, flat[strategy], sampler.name_index.kept)
        no_sums = slot_sums + sampler.asked_hashes[flat[strategy]]
        if strategy == "adversarial":
            no_sums += fallback_hashes(flat["fallback"])
        for label, sums in (("yes", yes_sums), ("no", no_sums)):
            constant_columns = U64((text_hash("strategy" + strategy) + text_hash("label" + label)) % 2**64)
            counters.add_digests(counter_names.PROBE_DIGEST, mix(sums + constant_columns))
