"""Staging: the one pass over the input, which trims image ids and replaces each name by a label code.

If `count_repeats` then finds an image with several rows, `merge_images` merges them.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.batches import Batches, batch_of, regrouped
from pope_spark.arrays.ragged import Array, Ragged, list_lengths, list_of
from pope_spark.execution import counter_names
from pope_spark.execution.counters import COUNTER_SCHEMA, TaskCounters, with_counters
from pope_spark.kernels.image_hashes import NULL_HASH, image_hashes
from pope_spark.kernels.image_ids import image_keys
from pope_spark.kernels.kept_columns import kept_digests, merged_kept
from pope_spark.kernels.label_codes import ABSENT, FIT, TOO_LONG, UNFIT, UNKNOWN, LabelEncoder
from pope_spark.kernels.staged_columns import KEPT, STAGED_COLUMNS, staged_columns_in
from pope_spark.registry import FACTS

#: A staged row. `labels` holds the image's label codes, and `problem` says why the row is bad, or is null. `rows` is
#: the number of selected input rows behind it, `source` the number of their `--input`, and `hash` the hash of `image`.
STAGED = with_counters(
    image=pa.string(),
    labels=list_of(pa.int64()),
    problem=pa.string(),
    rows=pa.int32(),
    source=pa.int32(),
    hash=pa.int64(),
)
NO_ID = "has no image id"

_STATES = {"objects": FIT, "unfit": UNFIT, "absent": ABSENT, "unknown": UNKNOWN}


def staged_schema(records: pa.Schema) -> pa.Schema:
    """Return the schema of the staged rows that are made from these records."""
    columns = [name for name, column in STAGED_COLUMNS.items() if column.source.name in records.names]
    kept = [records.field(KEPT)] if KEPT in records.names else []
    return pa.schema([*((name, list_of(pa.int64())) for name in columns), *kept, *STAGED])


def stage_records(
    batches: Batches, source: int, class_names: Mapping[str, str], max_name_length: int, schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    """Read a reader's records, and yield staged rows in `schema`, which comes from `staged_schema`.

    The input has `image`, at least one of the lists `objects`, `unfit` and `absent`, and optionally `problem` and the
    sources of staged columns. `class_names` maps a dataset's class ids to names, if the lists hold ids. A bad
    row is kept, with its `problem`.

    It counts `INPUT_ROWS`, `STAGED_ROWS`, `LABELS`, `BAD_ROWS`, `SPLIT_IMAGES` and `LEFT_OUT_ROWS`, and reports the
    `NAMES`.
    """
    counters = TaskCounters()
    encoder = LabelEncoder(class_names, max_name_length)
    for batch in regrouped(batches):
        images = image_keys(batch["image"].cast(pa.string()))
        no_id = pc.equal(images, "").fill_null(True)
        labels = _label_codes(batch, encoder)

        problems = batch["problem"] if "problem" in batch.schema.names else pa.nulls(len(images), pa.string())
        lists = {
            name: STAGED_COLUMNS[name].staged(batch, images, encoder, counters) for name in staged_columns_in(schema)
        }
        for names in (labels, *([lists[FACTS]] if FACTS in lists else [])):
            if (too_long := names.values == TOO_LONG).any():
                cause = f"has a name of over {max_name_length} characters (--max-name-length)"
                problems = pc.if_else(np.bincount(names.rows[too_long], minlength=len(images)) > 0, cause, problems)
        if no_id.true_count:
            problems = pc.coalesce(problems, pc.if_else(no_id, NO_ID, None))
            images = pc.if_else(no_id, None, images)
        labels = lists["labels"] = labels.where(labels.values > TOO_LONG)

        rows = np.ones(len(images), np.int32)
        if "left_out" in batch.schema.names:
            rows -= batch["left_out"].fill_null(False).to_numpy(zero_copy_only=False)
        counters.add(counter_names.INPUT_ROWS, rows.sum())
        counters.add(counter_names.LEFT_OUT_ROWS, len(rows) - rows.sum())
        counters.add(counter_names.LABELS, len(labels.values))
        kept = {KEPT: batch[KEPT]} if KEPT in batch.schema.names else {}
        if kept:
            counters.add_digests(counter_names.digest_of(KEPT), kept_digests(images, kept[KEPT]))
        if problems.null_count < len(images):
            described = pc.binary_join_element_wise(images.fill_null(""), problems, "\n")
            counters.add_examples(counter_names.BAD_ROWS, described.drop_null())
        elif not kept:
            images, lists, rows = _join_neighbours(images, lists, rows)
            problems = problems[: len(images)]
        counters.add(counter_names.STAGED_ROWS, len(images))
        counters.add_examples(counter_names.SPLIT_IMAGES, images.filter(rows > 1))

        columns = {"image": images, "problem": problems, "rows": rows, **kept}
        columns |= {name: each.to_arrow(pa.int64()) for name, each in lists.items()}
        yield batch_of(
            schema, {**columns, "source": np.full(len(images), source, np.int32), "hash": image_hashes(images)}
        )
        yield from encoder.report_new(schema)
    yield from counters.batches(schema)


def count_repeats(batches: Batches) -> Iterator[pa.RecordBatch]:
    """Read the staged column `hash`, and count `REPEATED_IDS`. Equal hashes must reach the same task."""
    hashes = np.concatenate([np.zeros(0, np.int64), *(batch["hash"].to_numpy() for batch in batches)])
    hashes.sort()
    counters = TaskCounters()
    counters.add(counter_names.REPEATED_IDS, np.count_nonzero((hashes[1:] == hashes[:-1]) & (hashes[1:] != NULL_HASH)))
    yield from counters.batches(COUNTER_SCHEMA)


def merge_images(batches: Batches, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Read staged rows, and yield one staged row for each image. Rows without an id pass through.

    An image of which `--where` selected no row is dropped.

    A task must get all the rows of its images, and holds them in memory. It counts `SPLIT_IMAGES` and `SHARED_IDS`.
    """
    with_id = []
    for batch in batches:
        with_id.append(batch.filter(batch["image"].is_valid()))
        if batch["image"].null_count:
            without_id = batch.filter(batch["image"].is_null())
            yield batch_of(schema, {name: without_id[name] for name in without_id.schema.names})
    if sum(map(len, with_id)):
        yield from _merged(pa.Table.from_batches(with_id), schema)


def _merged(partition: pa.Table, schema: pa.Schema) -> list[pa.RecordBatch]:
    encoded = partition["image"].combine_chunks().dictionary_encode()
    images, owners = encoded.dictionary, encoded.indices.to_numpy()
    order = np.argsort(owners, kind="stable")
    firsts = Ragged.from_rows(owners, order, len(images)).offsets
    rows = np.add.reduceat(partition["rows"].to_numpy()[order], firsts[:-1])
    sources = partition["source"].to_numpy()[order]
    first_source = np.minimum.reduceat(sources, firsts[:-1])

    counters = TaskCounters()
    counters.add_examples(counter_names.SPLIT_IMAGES, images.filter(rows > 1))
    counters.add_examples(
        counter_names.SHARED_IDS, images.filter(np.maximum.reduceat(sources, firsts[:-1]) != first_source)
    )
    columns = {"image": images, "rows": rows, "source": first_source, "hash": image_hashes(images)}
    for name in ("labels", *staged_columns_in(schema)):
        in_order = Ragged.from_arrow(partition[name].combine_chunks()).take(order)
        columns[name] = Ragged(in_order.offsets[firsts], in_order.values).to_arrow(pa.int64())
    if partition["problem"].null_count < partition.num_rows:
        least_problems = partition.group_by("image").aggregate([("problem", "min")])
        columns["problem"] = (
            least_problems["problem_min"].take(pc.index_in(images, least_problems["image"])).combine_chunks()
        )
    if KEPT in schema.names:
        columns[KEPT] = merged_kept(partition[KEPT].combine_chunks(), owners, images, counters)
    return [batch_of(schema, columns).filter(rows > 0), *counters.batches(schema)]


def _label_codes(batch: pa.RecordBatch, encoder: LabelEncoder) -> Ragged:
    """Return each row's label codes, from all of its lists."""
    parts = [
        Ragged.from_lengths(list_lengths(batch[column]), encoder.encode(batch[column].flatten(), state))
        for column, state in _STATES.items()
        if column in batch.schema.names
    ]
    filled = [part for part in parts if len(part.values)]
    if not filled:
        return parts[0]
    if len(filled) == 1:
        return filled[0]
    rows = np.concatenate([part.rows for part in filled])
    order = np.argsort(rows, kind="stable")
    return Ragged.from_rows(rows, np.concatenate([part.values for part in filled])[order], batch.num_rows)


def _join_neighbours(
    images: pa.Array, lists: dict[str, Ragged], rows: Array
) -> tuple[pa.Array, dict[str, Ragged], Array]:
    """Join consecutive rows of the same image, and return the ids, the lists and the rows behind each.

    A table with a row for each object usually lists an image's rows together, so this shrinks or avoids the shuffle.
    """
    starts = np.flatnonzero(np.append(True, pc.not_equal(images[1:], images[:-1]).to_numpy(zero_copy_only=False)))
    bounds = np.append(starts, len(images))
    if len(starts) < len(images):
        images = images.take(starts)
        lists = {name: Ragged(each.offsets[bounds], each.values) for name, each in lists.items()}
    return images, lists, np.add.reduceat(rows, starts, dtype=np.int32)
