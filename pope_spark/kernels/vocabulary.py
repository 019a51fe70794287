"""Counts objects and spellings over the merged images, as `rules/vocabulary.py` does, and digests their labels."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.batches import Batches
from pope_spark.arrays.ragged import Array, Ragged, is_among, sorted_unique
from pope_spark.execution import counter_names
from pope_spark.execution.counters import COUNTER_SCHEMA, TaskCounters
from pope_spark.kernels.boxes import NO_BOX
from pope_spark.kernels.facts import names_in_facts
from pope_spark.kernels.hashes import U64, mix
from pope_spark.kernels.image_selection import Selection, counted_images
from pope_spark.kernels.instances import staged_instances
from pope_spark.kernels.labels import Images, corrections_of, look_up_codes, read_images
from pope_spark.kernels.name_index import NameIndex
from pope_spark.kernels.value_columns import PartIndex
from pope_spark.registry import BOXES, FACTS


def count_names(
    batches: Batches, name_index: NameIndex, selection: Selection, name_key_hashes: Array, spellings: int
) -> Iterator[pa.RecordBatch]:
    """Read staged rows, and count all that the driver needs to build the vocabulary and to report on the input.

    `name_key_hashes` has the hash of each object's name key, and `spellings` is the number of distinct spellings.

    It counts all that `count_objects` does, and `SPELLINGS`, `LABEL_DIGEST`, `UNFIT_LABELS`, `BAD_IMAGES`,
    `CROWDED_IMAGES`, `EXCLUDED_IMAGES`, `CORRECTED_IMAGES`, `MERGED_IMAGES`, `IMAGES_WITHOUT_BOXES`, `BLANK_IMAGES`,
    `IMAGES_WITH_ABSENCES` and `UNKNOWN_LABELS`.
    """
    counters = TaskCounters()
    for batch in read_images(batches, name_index):
        has_problem = batch.staged["problem"].is_valid().to_numpy(zero_copy_only=False)
        counters.add_examples(counter_names.CROWDED_IMAGES, batch.ids.filter(batch.is_bad & ~has_problem))
        counters.add(counter_names.BAD_IMAGES, batch.is_bad.sum())
        counters.add_digests(counter_names.LABEL_DIGEST, mix(~batch.hashes[batch.is_bad]))

        images = batch.where(~batch.is_bad)
        _count_objects(counters, images, name_index.size)
        counters.add_digests(counter_names.LABEL_DIGEST, _digests(images, name_key_hashes, name_index.keeps_order))
        counters.add(counter_names.EXCLUDED_IMAGES, selection.is_excluded(images).sum())
        counters.add(counter_names.CORRECTED_IMAGES, len(corrections_of(images.staged, name_index)[0]))
        counters.add(counter_names.UNFIT_LABELS, len(images.present.values) - len(images.askable.values))
        counters.add(counter_names.MERGED_IMAGES, pc.greater(images.staged["rows"], 1).true_count)
        counters.add(counter_names.BLANK_IMAGES, images.is_blank.sum())
        counters.add(counter_names.IMAGES_WITH_ABSENCES, np.count_nonzero(images.absent.lengths))
        if len(unknown := images.unknown.keys):
            counters.add(counter_names.UNKNOWN_LABELS, np.count_nonzero(~is_among(unknown, images.present.keys)))
        if BOXES in images.staged.schema.names:
            counters.add(counter_names.IMAGES_WITHOUT_BOXES, np.count_nonzero(_lacks_boxes(images, name_index)))
        if spellings > name_index.size:  # otherwise every object has just one spelling
            used = _spellings(images, name_index, spellings)
            counters.add_ids(counter_names.SPELLINGS, used.values, spellings)
    yield from counters.batches(COUNTER_SCHEMA)


def count_in_parts(
    batches: Batches, name_index: NameIndex, parts: PartIndex, columns: Array, spellings: int
) -> Iterator[pa.RecordBatch]:
    """Read staged rows, and count `PRESENT`, `ABSENT` and `SPELLINGS` as matrices with a row for each part.

    `columns` has each object's column, or -1 if it is not counted. With 0 `spellings`, those are not counted either.
    It also counts `IMAGES_BY_PART`, `LABELLED_BY_PART` and `CHECKED_BY_PART`.
    """
    counters, width = TaskCounters(), int(columns.max(initial=-1)) + 1
    for images in counted_images(batches, name_index, None):
        numbers = parts.numbers(images.staged)
        counters.add_ids(counter_names.IMAGES_BY_PART, numbers, parts.count)
        counters.add_ids(counter_names.LABELLED_BY_PART, numbers[~images.is_blank], parts.count)
        counters.add_ids(counter_names.CHECKED_BY_PART, numbers[images.absent.lengths > 0], parts.count)
        for name, objects in ((counter_names.PRESENT, images.present), (counter_names.ABSENT, images.absent)):
            cells = numbers[objects.rows] * width + (own_columns := columns[objects.values])
            counters.add_ids(name, cells[own_columns >= 0], parts.count * width)
        if spellings:
            used = _spellings(images, name_index, spellings)
            cells = numbers[used.rows] * spellings + used.values
            counters.add_ids(counter_names.SPELLINGS, cells, parts.count * spellings)
    yield from counters.batches(COUNTER_SCHEMA)


def _spellings(images: Images, name_index: NameIndex, spellings: int) -> Ragged:
    """Return the spellings that each image uses, in its labels or in its facts."""
    mentions = [look_up_codes(images.staged, name_index)]
    if FACTS in images.staged.schema.names:
        mentions.append(names_in_facts(images.staged[FACTS], name_index, only_true=False))
    keys = [Ragged(each.offsets, name_index.spellings[each.values], spellings).keys for each in mentions]
    return Ragged.from_keys(sorted_unique(np.concatenate(keys)), len(images), spellings)


def count_objects(batches: Batches, name_index: NameIndex, scope: Selection) -> Iterator[pa.RecordBatch]:
    """Read staged rows, and count `IMAGES`, `PRESENT`, `ABSENT` and `PAIR_MENTIONS` for `scope`'s choice."""
    counters = TaskCounters()
    for images in counted_images(batches, name_index, scope):
        _count_objects(counters, images, name_index.kept)
        counters.add_ids(counter_names.IMAGES_BY_PART, images.subsets, name_index.subset_count)
    yield from counters.batches(COUNTER_SCHEMA)


def _count_objects(counters: TaskCounters, images: Images, size: int) -> None:
    counters.add(counter_names.IMAGES, len(images))
    counters.add(counter_names.PAIR_MENTIONS, np.square(images.present.lengths).sum())
    counters.add_ids(counter_names.PRESENT, images.present.values, size)
    counters.add_ids(counter_names.ABSENT, images.absent.values, size)


def _lacks_boxes(images: Images, name_index: NameIndex) -> Array:
    objects, boxes = staged_instances(images.staged, name_index)
    return np.asarray((objects.where(boxes < NO_BOX).lengths == 0) & (images.present.lengths > 0))


def _digests(images: Images, name_key_hashes: Array, keeps_order: bool) -> Array:
    """Return a digest of each image's id and resolved labels. Stored fingerprints depend on this formula."""
    askable = name_key_hashes[images.listed.values]
    if keeps_order:
        askable = mix(askable + images.listed.positions.astype(U64))
    digests = mix(images.hashes + images.listed.sums(askable))
    for labels in (images.present, images.absent):
        digests = mix(digests + labels.sums(name_key_hashes[labels.values]))
    if len(images.unknown.values):  # this must add nothing for an image without any
        digests += images.unknown.sums(mix(name_key_hashes[images.unknown.values] + images.hashes[images.unknown.rows]))
    return digests
