"""Kernels that turn object ids into names or back, list each image's labels, and compute the digests of probes."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.batches import Batches, batch_of, regrouped
from pope_spark.arrays.ragged import Array, Ragged, list_of
from pope_spark.execution import counter_names
from pope_spark.execution.counters import COUNTER_SCHEMA, TaskCounters
from pope_spark.kernels.boxes import unpack_instances
from pope_spark.kernels.hashes import column_hashes, fallback_hashes, float_hashes, mix, number_hashes
from pope_spark.kernels.image_columns import ImageColumns, repeated
from pope_spark.kernels.image_hashes import image_hashes
from pope_spark.kernels.instances import staged_instances
from pope_spark.kernels.kept_columns import value_hashes
from pope_spark.kernels.labels import read_images
from pope_spark.kernels.name_index import NameIndex
from pope_spark.kernels.splits import count_by_split
from pope_spark.registry import BOXES
from pope_spark.rules.image_selection import BAD_ROW

LABEL_SETS = pa.schema({"image": pa.string()} | dict.fromkeys(("askable", "barred", "absent"), list_of(pa.int32())))
SKIPPED_IMAGES = pa.schema({"image": pa.string(), "reason": pa.string()})
_TEXT_COLUMNS = ("strategy", "object", "label", "question", "anchor", "context", "claim", "split", "template", "subset")
_OTHER_COLUMNS = ("image", "slot", "pair", "fallback", "batch")


def name_annotations(
    batches: Batches, name_index: NameIndex, names: pa.Array, columns: ImageColumns, schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    """Read staged rows, and yield each good image's resolved labels by name, and its `columns`, in `schema`.

    `names` is indexed by object id. `instances` is null unless the rows have the column `boxes`.
    """
    for batch in read_images(batches, name_index):
        images = batch.where(~batch.is_bad)
        # The rows of a merged image arrive in no fixed order, so such an image lists its objects by name.
        was_merged = images.staged["rows"].to_numpy()[images.askable.rows] > 1
        objects = Ragged(images.askable.offsets, np.where(was_merged, images.askable.values, images.listed.values))
        unfit = images.present.where(~images.askable.contains(images.present.rows, images.present.values))
        lists = {"objects": objects, "unfit": unfit, "absent": images.absent, "unknown_objects": images.unknown}
        named = {column: ids.with_values(names.take(ids.values)) for column, ids in lists.items()}
        if BOXES in images.staged.schema.names:
            instance_objects, boxes = staged_instances(images.staged, name_index)
            order = np.lexsort((boxes, instance_objects.keys))
            ordered = Ragged(instance_objects.offsets, order).where(instance_objects.values[order] < len(names))
            instances = unpack_instances(names.take(instance_objects.values[ordered.values]), boxes[ordered.values])
            named["instances"] = ordered.with_values(instances)
        if columns.fields:
            named |= repeated(columns.of(images.staged), np.arange(len(images)))
        yield batch_of(schema, {"image": images.ids, **named})


def list_labels(batches: Batches, name_index: NameIndex) -> Iterator[pa.RecordBatch]:
    """Read staged rows, and yield each good image's sets of object ids, as `LABEL_SETS`."""
    for batch in read_images(batches, name_index):
        images = batch.where(~batch.is_bad)
        sets = {column: getattr(images, column).to_arrow(pa.int32()) for column in LABEL_SETS.names[1:]}
        yield batch_of(LABEL_SETS, {"image": images.ids, **sets})


def list_bad_images(batches: Batches, name_index: NameIndex) -> Iterator[pa.RecordBatch]:
    """Read staged rows, and yield a `SKIPPED_IMAGES` row for each bad image."""
    for images in read_images(batches, name_index):
        ids = images.ids.filter(images.is_bad)
        yield batch_of(SKIPPED_IMAGES, {"image": ids, "reason": pa.repeat(BAD_ROW, len(ids))})


def translate(
    batches: Batches, output: pa.Schema, tables: Mapping[str, tuple[str, pa.Array]]
) -> Iterator[pa.RecordBatch]:
    """Yield the input in the schema `output`, with some columns turned from ids into texts or from texts into ids.

    `tables` maps an output column to its input column and to the texts, indexed by id. A text that is not among them
    becomes null. Other columns are copied.
    """
    for batch in regrouped(batches):
        columns = {name: batch[name] for name in output.names if name not in tables}
        for name, (source, texts) in tables.items():
            given = batch[source]
            columns[name] = texts.take(given) if pa.types.is_integer(given.type) else pc.index_in(given, texts)
        yield batch_of(output, columns)


def digest_probes(batches: Batches) -> Iterator[pa.RecordBatch]:
    """Read probes, and count their `PROBE_DIGEST`, which is their fingerprint."""
    counters = TaskCounters()
    for batch in batches:
        counters.add_digests(counter_names.PROBE_DIGEST, probe_digests(batch))
    yield from counters.batches(COUNTER_SCHEMA)


def digest_new_probes(batches: Batches) -> Iterator[pa.RecordBatch]:
    """Do what `digest_probes` does, and also count `probes_in` each split, if the probes have that column."""
    counters = TaskCounters()
    for batch in batches:
        counters.add_digests(counter_names.PROBE_DIGEST, probe_digests(batch))
        if "split" in batch.schema.names:
            count_by_split(batch, counters)
    yield from counters.batches(COUNTER_SCHEMA)


def probe_digests(rows: pa.RecordBatch) -> Array:
    """Return each probe's digest, as `kernels/hashes.py` defines it. A missing optional column counts as null."""
    columns = [name for name in rows.schema.names if rows[name].null_count < len(rows)]
    sums = image_hashes(rows["image"]).view(np.uint64)
    for column in columns:
        if column in _TEXT_COLUMNS:
            sums += column_hashes(rows[column], column)
        elif column in ("context_score", "area"):
            sums += float_hashes(rows[column], column)
        elif column not in _OTHER_COLUMNS:  # one of the user's
            sums += value_hashes(rows[column], column)
    numbered = [rows[name].cast(pa.int64()) for name in ("slot", "pair") if name in rows.schema.names]
    numbers = pc.coalesce(*numbered, -1).to_numpy()
    fallback = rows["fallback"].cast(pa.int64()).fill_null(2**32).to_numpy()
    return mix(sums + number_hashes(numbers) + fallback_hashes(fallback))
