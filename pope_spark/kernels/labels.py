"""Decodes staged rows into each image's labels, as `rules/labels.py` does. Most kernels start with `read_images`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.batches import Batches, regrouped
from pope_spark.arrays.ragged import Array, Ragged, is_among, sorted_unique
from pope_spark.kernels.facts import names_in_facts
from pope_spark.kernels.hashes import unsigned
from pope_spark.kernels.image_ids import image_keys
from pope_spark.kernels.label_codes import ABSENT, FIT, STATE_BITS, UNFIT, UNKNOWN
from pope_spark.kernels.name_index import NameIndex
from pope_spark.registry import FACTS


@dataclass(frozen=True)
class Images:
    """A batch of images. Each set of `rules.labels.Image` is a `Ragged` with a sorted row of object ids per image."""

    staged: pa.RecordBatch
    #: Whether the image is skipped, because it has a bad row or too many objects. Its sets are filled all the same.
    is_bad: Array
    #: `rules.labels.Image.is_blank`.
    is_blank: Array
    #: The number of the image's subset.
    subsets: Array
    askable: Ragged
    present: Ragged
    barred: Ragged
    absent: Ragged
    #: The names that some row of the annotations calls unknown, even if another row has them present.
    unknown: Ragged
    #: `askable` in listed order, under `--positives first`, and otherwise the same as `askable`.
    listed: Ragged

    def __len__(self) -> int:
        return int(self.staged.num_rows)

    @property
    def ids(self) -> pa.Array:
        return self.staged["image"]

    @cached_property
    def hashes(self) -> Array:
        return unsigned(self.staged["hash"])

    def where(self, keep: Array) -> Images:
        """Return the images for which the mask `keep` is true."""
        if keep.all():
            return self
        rows = np.flatnonzero(keep)
        sets = [self.askable, self.present, self.barred, self.absent, self.unknown, self.listed]
        flags = self.is_bad[rows], self.is_blank[rows], self.subsets[rows]
        return Images(self.staged.take(rows), *flags, *_map_once(lambda each: each.take(rows), sets))


def read_images(batches: Batches, name_index: NameIndex) -> Iterator[Images]:
    """Read staged rows, and yield them as `Images`, in batches of a size that suits the kernels.

    It needs the columns `image`, `labels` and `problem`, and `Images.hashes` needs `hash`. Bad images are marked and
    not dropped. Trimmed objects are left out of every set.
    """
    is_plain = name_index.is_plain
    # A hierarchy can turn one label into hundreds, so the batches are smaller with one.
    scale = 1 / 16 if name_index.most_relatives > 4 else 1
    # Each batch builds a hash table of all the label codes, so the batches grow with the vocabulary.
    for batch in regrouped(batches, max(scale, len(name_index.codes) / 50_000)):
        entries, subsets = look_up_codes(batch, name_index), name_index.subset_numbers(batch)
        listed = objects_of(entries, subsets, name_index)
        if is_plain:
            askable = present = barred = listed.sorted_sets()
            absent = unknown = listed.where(np.zeros(len(listed.values), bool))
            mentions = listed.keys
        else:
            implied = listed.keys[:0]
            if FACTS in batch.schema.names:
                mentioned = names_in_facts(batch[FACTS], name_index, only_true=True)
                implied = sorted_unique(objects_of(mentioned, subsets, name_index).keys)
            corrections = corrections_in(batch, subsets, name_index)
            *keys, mentions = _resolve_labels(entries, listed, implied, corrections, name_index)
            askable, present, barred, absent, unknown = (
                Ragged.from_keys(each, len(listed), name_index.size) for each in keys
            )
        in_order = _in_listed_order(askable, mentions) if name_index.keeps_order else askable

        is_bad = present.lengths > name_index.max_objects
        is_bad |= batch["problem"].is_valid().to_numpy(zero_copy_only=False)
        sets = _map_once(
            lambda each: _trimmed(each, name_index.kept), [askable, present, barred, absent, unknown, in_order]
        )
        yield Images(batch, is_bad, barred.lengths == 0, subsets, *sets)


def objects_of(entries: Ragged, subsets: Array, name_index: NameIndex) -> Ragged:
    """Turn each row's indices in `name_index.codes` into object ids. `subsets` has each row's subset."""
    names = name_index.objects[entries.values]
    ids = name_index.in_subsets(subsets, entries.rows, names) if name_index.subsets else names
    return Ragged(entries.offsets, ids, name_index.size)


def corrections_in(batch: pa.RecordBatch, subsets: Array, name_index: NameIndex) -> tuple[Ragged, Array]:
    """Return each row's corrected objects, and their states as a parallel flat array."""
    rows, places = corrections_of(batch, name_index)
    found = name_index.corrections.take(places)
    ids = name_index.in_subsets(subsets, rows[found.rows], found.values >> 2)
    return Ragged.from_rows(rows[found.rows], ids, len(batch), name_index.size), found.values & STATE_BITS


def look_up_codes(batch: pa.RecordBatch, name_index: NameIndex) -> Ragged:
    """Return, for each staged row, the indices of its label codes in `name_index.codes`."""
    codes = Ragged.from_arrow(batch["labels"])
    return Ragged(codes.offsets, pc.index_in(pa.array(codes.values), name_index.codes).to_numpy())


def corrections_of(batch: pa.RecordBatch, name_index: NameIndex) -> tuple[Array, Array]:
    """Return the rows that have corrections, and the index of each in `name_index.corrected_images`."""
    if not len(name_index.corrected_images):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    places = pc.index_in(image_keys(batch["image"], name_index.match_images), name_index.corrected_images)
    return np.flatnonzero(places.is_valid().to_numpy(zero_copy_only=False)), places.drop_null().to_numpy()


def _resolve_labels(
    entries: Ragged, listed: Ragged, implied: Array, corrections: tuple[Ragged, Array], name_index: NameIndex
) -> list[Array]:
    """Follow `rules.labels.resolve_labels` line by line, for a whole batch.

    Return the askable, present, barred, absent and unknown sets, each as a sorted array of `row * size + object`. A
    last array has such keys in the order in which the objects were listed.
    """
    states = name_index.codes.to_numpy()[entries.values] & STATE_BITS
    classes = entries.rows * len(name_index.codes) + name_index.classes[entries.values]
    is_disputed = is_among(classes, sorted_unique(classes[states == ABSENT]))
    fit = sorted_unique(listed.keys[(states == FIT) & ~is_disputed])
    present = sorted_unique(listed.keys[(states == FIT) | (states == UNFIT)])
    unsure = sorted_unique(listed.keys[states == UNKNOWN])
    absent = _minus(_minus(sorted_unique(listed.keys[states == ABSENT]), present), unsure)

    corrected, corrected_states = corrections[0].keys, corrections[1]
    yes, no, unknown = (np.sort(corrected[corrected_states == state]) for state in (FIT, ABSENT, UNKNOWN))
    overridden = np.sort(corrected)
    fit = _union(_minus(fit, overridden), yes)
    present = _union(_minus(present, overridden), yes)
    absent = _union(_minus(absent, overridden), no)
    unsure = _minus(unsure, overridden)
    possible = _union(_union(present, unsure), unknown)
    if len(implied := _minus(implied, overridden)):
        absent = _minus(absent, implied)
        possible = _union(possible, implied[is_among(implied // name_index.size, possible // name_index.size)])

    above = relatives(possible, name_index.ancestors)
    contradicted = absent[is_among(absent, above)]
    fit = _minus(fit, _minus(relatives(contradicted, name_index.descendants), yes))
    absent = _minus(absent, contradicted)
    absent = _union(absent, relatives(absent, name_index.descendants))
    absent = _minus(absent, relatives(possible, name_index.forms))
    barred = _union(_union(possible, above), _minus(relatives(possible, name_index.descendants), absent))
    barred = _union(barred, relatives(possible, name_index.leftovers))
    barred = _union(barred, relatives(possible, name_index.doubts))
    return [fit, present, barred, absent, unsure, np.concatenate([listed.keys[states == FIT], corrected])]


def _map_once(change: Callable[[Ragged], Ragged], sets: list[Ragged]) -> list[Ragged]:
    """Apply `change` to each set, but once to each distinct object. With plain labels, most sets are the same one."""
    changed: dict[int, Ragged] = {}
    for each in sets:
        if id(each) not in changed:
            changed[id(each)] = change(each)
    return [changed[id(each)] for each in sets]


def _trimmed(objects: Ragged, kept: int) -> Ragged:
    return objects if kept == objects.width else replace(objects.where(objects.values < kept), width=kept)


def _in_listed_order(askable: Ragged, mentions: Array) -> Ragged:
    mentioned, first_mention = np.unique(mentions, return_index=True)
    order = np.lexsort((first_mention[np.searchsorted(mentioned, askable.keys)], askable.rows))
    return Ragged(askable.offsets, askable.values[order], askable.width)


def relatives(keys: Array, related: Ragged) -> Array:
    """Return what `related` lists for each image's objects, such as their ancestors.

    `keys` are `row * size + object`, and so is the sorted result.
    """
    if not len(related.values):
        return keys[:0]
    objects = keys % len(related)
    found = related.take(objects)
    return sorted_unique((keys - objects)[found.rows] + found.values)


def _minus(keys: Array, others: Array) -> Array:
    return keys[~is_among(keys, others)] if len(others) else keys


def _union(keys: Array, others: Array) -> Array:
    return sorted_unique(np.concatenate([keys, others])) if len(others) else keys
