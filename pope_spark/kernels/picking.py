"""The per-image mapper: one row of picked object ids for each image, and later those rows as questions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pope_spark.kernels import negatives
from pope_spark.kernels.batches import OUTPUT_ROWS, Batches, batch_of, spans
from pope_spark.kernels.hashing import U64, probe_digests
from pope_spark.kernels.labels import Images, read_images
from pope_spark.kernels.lexicon import Lexicon
from pope_spark.kernels.negatives import Eligible, Order, Rankings
from pope_spark.kernels.ragged import Array, Ragged, list_of
from pope_spark.kernels.selection import Selection
from pope_spark.kernels.tally import Tally, with_tally
from pope_spark.rules.draws import word
from pope_spark.rules.probes import BAD_ROW, TOO_FEW_NEGATIVES, TOO_FEW_OBJECTS
from pope_spark.rules.settings import CLASSIC

_IDS = list_of(pa.int32())
#: `reason` is null for an image with probes. A pending image carries what its second attempt needs: its `facts`, and
#: either its verified `absences`, or the `depth` of ranking that is sure to hold a negative.
PICKS = with_tally(
    image=pa.string(),
    reason=pa.string(),
    positives=_IDS,
    **dict.fromkeys(CLASSIC, _IDS),
    fallback=list_of(pa.bool_()),
    facts=list_of(pa.int64()),
    absences=_IDS,
    depth=pa.int64(),
)
QUESTIONS = pa.schema(
    {"image": pa.string(), "slot": pa.int32()}
    | dict.fromkeys(("object", "label", "question", "anchor"), pa.string())
    | {"fallback": pa.bool_()}
)
#: The reason of an image whose ranking ran out, where a longer one might not.
PENDING = "pending"
#: An entry of `partners` is `(slot * RANK_RANGE + rank) * objects + object`.
RANK_RANGE = 2**26


@dataclass(frozen=True)
class Sampler:
    lexicon: Lexicon
    selection: Selection
    strategies: tuple[str, ...]
    by_name: Order
    by_frequency: Order
    #: One for each object. If a row brings a column `partners`, that replaces the tops.
    rankings: Rankings
    #: For the fingerprint: each object's words as the one asked about, and as the anchor.
    asked_words: Array
    anchor_words: Array


def pick_objects(batches: Batches, sampler: Sampler) -> Iterator[pa.RecordBatch]:
    tally = Tally()
    selection = sampler.selection
    for batch in read_images(batches, sampler.lexicon):
        is_allowed, lacks_objects = selection.is_allowed(batch), selection.lacks_objects(batch)
        images = batch.where(selection.is_chosen(batch))
        by_name = Eligible(images, sampler.by_name, selection.verified)
        is_exhausted = by_name.counts < selection.pairs(images)
        tally.add_examples("exhausted", images.ids.filter(is_exhausted))
        for reason, ids in (
            (BAD_ROW, batch.ids.filter(batch.is_bad)),
            (TOO_FEW_OBJECTS, batch.ids.filter(is_allowed & lacks_objects)),
            (TOO_FEW_NEGATIVES, batch.ids.filter(is_allowed & ~lacks_objects & selection.lacks_absences(batch))),
            (TOO_FEW_NEGATIVES, images.ids.filter(is_exhausted)),
        ):
            if len(ids):
                tally.add(reason, len(ids))
                yield batch_of(PICKS, {"image": ids, "reason": pa.repeat(reason, len(ids))})
        if is_exhausted.any():
            images = images.where(~is_exhausted)
            by_name = Eligible(images, sampler.by_name, selection.verified)
        if len(images):
            yield from _pick(images, by_name, sampler, tally)
    yield from tally.batches(PICKS)


def write_questions(batches: Batches, strategy: str, names: pa.Array, questions: pa.Array) -> Iterator[pa.RecordBatch]:
    """One strategy's picks as rows: each slot's "yes", then its "no"."""
    labels = pa.array(["yes", "no"]).take(np.arange(2 * OUTPUT_ROWS) % 2)
    for batch in batches:
        for span in spans(batch["positives"].value_lengths().to_numpy(), OUTPUT_ROWS // 2):
            picks = batch[span]
            positives = Ragged.from_arrow(picks["positives"])
            asked = np.repeat(positives.values, 2)
            anchors = names.take(asked)
            asked[1::2] = picks[strategy].flatten().to_numpy()
            fallback = np.zeros(len(asked), bool)
            if strategy == "adversarial":
                fallback[1::2] = picks["fallback"].flatten().to_numpy(zero_copy_only=False)
            if len(asked) > len(labels):
                labels = labels.take(np.arange(len(asked)) % 2)
            columns = {
                "image": picks["image"].take(np.repeat(positives.rows, 2)),
                "slot": np.repeat(positives.positions.astype(np.int32), 2),
                "object": names.take(asked),
                "label": labels[: len(asked)],
                "question": questions.take(asked),
                "anchor": anchors,
                "fallback": fallback,
            }
            yield batch_of(QUESTIONS, columns)


def _pick(images: Images, by_name: Eligible, sampler: Sampler, tally: Tally) -> Iterator[pa.RecordBatch]:
    selection = sampler.selection
    pairs = selection.pairs(images)
    positives = negatives.pick_positives(images, pairs, selection.seed, sampler.lexicon.keeps_order)
    picks = {"positives": positives, "fallback": np.zeros(positives.shape, bool)}
    ran_out = np.zeros(len(images), bool)
    if "random" in sampler.strategies:
        picks["random"] = negatives.pick_random(images, pairs, by_name, selection.seed)
    if sampler.strategies != ("random",):
        picks["popular"] = negatives.pick_popular(pairs, Eligible(images, sampler.by_frequency, selection.verified))
    if "adversarial" in sampler.strategies:
        rankings, which = _rankings_for(images, positives, sampler)
        picks["adversarial"], picks["fallback"], ran_out = negatives.pick_adversarial(
            images, pairs, picks["popular"], rankings, which, selection.verified
        )
    if ran_out.any():
        tally.add_examples(PENDING, images.ids.filter(ran_out))
        yield _pending(images.where(ran_out), positives[ran_out], selection.verified)

    is_filled = (positives >= 0) & ~ran_out[:, None]
    flat = {name: picks[name][is_filled] for name in ("positives", "fallback", *sampler.strategies)}
    slots = Ragged.from_lengths(pairs[~ran_out], flat["positives"])
    _count(tally, images.hashes[~ran_out], slots, flat, sampler)
    lists = {name: slots.with_values(pa.array(values)) for name, values in flat.items()}
    yield batch_of(PICKS, {"image": images.ids.filter(~ran_out), **lists})


def _rankings_for(images: Images, positives: Array, sampler: Sampler) -> tuple[Rankings, Array]:
    if "partners" not in images.staged.schema.names:
        return sampler.rankings, positives.astype(np.int64)
    size, slots = sampler.lexicon.kept, positives.shape[1]
    partners = Ragged.from_arrow(images.staged["partners"])
    order = np.lexsort((partners.values, partners.rows))
    owners = partners.rows * slots + partners.values[order] // (size * RANK_RANGE)
    tops = Ragged.from_rows(owners, partners.values[order] % size, positives.size, size)
    return Rankings(tops, sampler.rankings.is_cut[positives.ravel()]), np.arange(positives.size).reshape(-1, slots)


def _pending(images: Images, positives: Array, verified: bool) -> pa.RecordBatch:
    is_filled = positives >= 0
    anchors = Ragged.from_lengths(is_filled.sum(axis=1), positives[is_filled])
    columns = {"image": images.ids, "reason": pa.repeat(PENDING, len(images)), "facts": images.staged["facts"]}
    columns["positives"] = anchors.to_arrow(pa.int32())
    if verified:
        return batch_of(PICKS, {**columns, "absences": images.absent.to_arrow(pa.int32())})
    return batch_of(PICKS, {**columns, "depth": images.barred.lengths + anchors.lengths})


def _count(tally: Tally, hashes: Array, slots: Ragged, flat: dict[str, Array], sampler: Sampler) -> None:
    tally.add("probed", len(slots))
    tally.add("fallbacks", flat["fallback"].sum())
    tally.add_ids("yes", slots.values, sampler.lexicon.kept)
    slot_hashes, anchor_words = hashes[slots.rows], sampler.anchor_words[slots.values]
    never = np.zeros(1, bool)
    for strategy in sampler.strategies:
        tally.add_ids(strategy, flat[strategy], sampler.lexicon.kept)
        for label, asked in (("yes", slots.values), ("no", flat[strategy])):
            kind = U64((word("strategy" + strategy) + word("label" + label)) % 2**64)
            fallback = flat["fallback"] if (strategy, label) == ("adversarial", "no") else never
            text_words = sampler.asked_words[asked] + anchor_words + kind
            tally.add_digests("probes", probe_digests(slot_hashes, text_words, slots.positions, fallback))
