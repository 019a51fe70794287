"""Co-occurrence counts as sparse matrix products: with X the images-by-objects matrix, they are the entries of XᵀX.

`count_pairs` computes partial counts in each task. They are repartitioned by `anchor`, and `rank_pairs` adds them up
and sorts them, which gives the result of `rules/pairs.py`. Counts travel as lists (*chunks*), so the engine never has
to shuffle one row for each pair of objects in each image.

Where X is much smaller than the partial counts would be, `copy_images` sends all of it to each task instead, and
`count_and_rank_pairs` computes the final rows of that task's anchors.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.batches import CODED_ROWS, Batches, batch_of, coded, regrouped, spans
from pope_spark.arrays.ragged import Array, Ragged, list_of, run_starts
from pope_spark.kernels.labels import Images
from pope_spark.kernels.name_index import NameIndex

#: Up to `CHUNK_LENGTH` entries of an anchor's row of XᵀX. `start` is the index of the first within that row, so in a
#: ranked chunk the first has the rank `start + 1`.
CHUNKS = pa.schema(
    {"anchor": pa.int32(), "start": pa.int32(), "objects": list_of(pa.int32()), "counts": list_of(pa.int64())}
)
#: One task's counts fit in 32 bits, which makes the shuffle smaller.
PARTIAL_CHUNKS = CHUNKS.set(3, pa.field("counts", list_of(pa.int32())))
NAMED_PAIRS = pa.schema({"anchor": pa.string(), "object": pa.string(), "image_count": pa.int64(), "rank": pa.int32()})

#: One image's objects, for the task with this number.
IMAGE_COPIES = pa.schema({"task": pa.int32(), "objects": list_of(pa.int32())})

RANKED_IDS = pa.schema(dict.fromkeys(("anchor", "object", "rank"), pa.int32()))

#: Reads staged rows, and yields the images whose pairs are to be counted.
ImageReader = Callable[[Batches, NameIndex], Iterator[Images]]

CHUNK_LENGTH = 128
#: The labels that `count_pairs` holds before it multiplies. More means fewer partial counts to shuffle.
MAX_HELD_LABELS = 10_000_000
#: The partial counts that `rank_pairs` holds before it adds them up.
MAX_HELD_ENTRIES = 48_000_000
#: The size of the intermediate matrices, in entries.
_SLAB_ENTRIES = 1_000_000
#: One entry of a sparse product costs about as much as scanning this many cells of a dense row.
_CELLS_PER_ENTRY = 8


def count_pairs(batches: Batches, name_index: NameIndex, read: ImageReader) -> Iterator[pa.RecordBatch]:
    """Read staged rows, and yield the `PARTIAL_CHUNKS` of the images that `read` selects.

    An anchor's counts may come from many tasks, and many times from one.
    """
    # With a small vocabulary a flush emits next to nothing, so holding more would gain nothing.
    limit = min(MAX_HELD_LABELS, max(500_000, name_index.kept**2))
    lengths: list[Array] = []
    objects: list[Array] = []
    held = 0
    for images in read(batches, name_index):
        lengths.append(images.present.lengths.astype(np.int32))
        objects.append(images.present.values.astype(np.int32))
        held += len(objects[-1]) + len(images)
        if held >= limit:
            yield from _products(lengths, objects, name_index.kept)
            lengths, objects, held = [], [], 0
    if held:
        yield from _products(lengths, objects, name_index.kept)


def rank_pairs(batches: Batches, size: int) -> Iterator[pa.RecordBatch]:
    """Read `PARTIAL_CHUNKS`, add them up, and yield `CHUNKS` in which each anchor's objects are in rank order.

    A task must get all the chunks of its anchors. `size` is the number of objects.
    """
    held: list[pa.RecordBatch] = []
    entries, limit = 0, MAX_HELD_ENTRIES
    for batch in batches:
        held.append(batch)
        entries += len(batch["objects"].flatten())
        if entries > limit:
            held = [_chunked(anchors, sums, CHUNKS) for anchors, sums in _summed(held, size)]
            entries = sum(len(chunks["objects"].values) for chunks in held)
            limit = max(limit, 2 * entries)
    for anchors, sums in _summed(held, size):
        yield _chunked(anchors, _ranked(anchors, sums), CHUNKS)


def copy_images(batches: Batches, name_index: NameIndex, read: ImageReader, tasks: int) -> Iterator[pa.RecordBatch]:
    """Read staged rows, and yield each image that `read` selects once for each task, as `IMAGE_COPIES`."""
    for images in read(batches, name_index):
        objects = images.present.to_arrow(pa.int32())
        for task in range(tasks):
            yield batch_of(IMAGE_COPIES, {"task": np.full(len(images), task, np.int32), "objects": objects})


def count_and_rank_pairs(batches: Batches, size: int, tasks: int) -> Iterator[pa.RecordBatch]:
    """Read all the `IMAGE_COPIES` of one task, and yield the ranked `CHUNKS` of every `tasks`-th anchor."""
    held = list(filter(len, batches))
    if not held:
        return
    task = held[0]["task"][0].as_py()
    labels = Ragged.from_arrow(pa.concat_arrays([batch["objects"] for batch in held]))
    held.clear()
    by_image = _matrix(labels, np.ones(len(labels.values), np.int8), size)
    own_anchors = np.arange(task, size, tasks)
    by_anchor = by_image[:, own_anchors].tocsc()
    for numbers, sums in _row_sums(by_image, Ragged(by_anchor.indptr, by_anchor.indices), np.int32):
        yield _chunked(own_anchors[numbers], _ranked(own_anchors[numbers], sums), CHUNKS)


def name_pairs(
    batches: Batches, names: pa.Array, subsets: pa.Array | None, max_rank: int | None
) -> Iterator[pa.RecordBatch]:
    """Read ranked `CHUNKS`, and yield `NAMED_PAIRS`, the rows of the `cooccurrence` table, down to `max_rank`.

    `subsets` has each object's subset as a dictionary array, if there are any. It fills a last column `subset`.
    """
    for batch in regrouped(batches, scale=8):
        for span in spans(batch["objects"].value_lengths().to_numpy(), 2 * CODED_ROWS):
            chunks = batch[span]
            objects = Ragged.from_arrow(chunks["objects"])
            ranks = np.repeat(chunks["start"].to_numpy() + 1, objects.lengths) + objects.positions.astype(np.int32)
            named = batch_of(
                NAMED_PAIRS,
                {
                    "anchor": coded(np.repeat(chunks["anchor"].to_numpy(), objects.lengths), names),
                    "object": coded(objects.values, names),
                    "image_count": chunks["counts"].flatten(),
                    "rank": ranks,
                },
            )
            if subsets is not None:
                named = named.append_column("subset", subsets.take(named["anchor"].indices))
            yield named if max_rank is None else named.filter(ranks <= max_rank)


def stored_ids(stored: pa.RecordBatch, column: str, names: pa.Array) -> pa.Array:
    """Return the index in `names` of each stored object. Where rows have a subset, `names` are `qualified` by it."""
    texts = stored[column]
    if stored["subset"].null_count < len(stored):
        texts = qualified(stored["subset"].cast(pa.string()), texts.cast(pa.string()))
    return pc.index_in(texts, names)


def qualified(subsets: pa.Array, names: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(subsets, names, "\n")


def rank_named_pairs(batches: Batches, anchors: pa.Array, objects: pa.Array) -> Iterator[pa.RecordBatch]:
    """Read rows of `cooccurrence`, and yield `RANKED_IDS`. A name that `anchors` or `objects` lacks becomes null."""
    for batch in regrouped(batches):
        ids = {"anchor": stored_ids(batch, "anchor", anchors), "object": stored_ids(batch, "object", objects)}
        yield batch_of(RANKED_IDS, ids | {"rank": batch["rank"]})


def chunk_named_pairs(batches: Batches, names: pa.Array) -> Iterator[pa.RecordBatch]:
    """Read rows of `cooccurrence`, and yield `CHUNKS` of any length, without `start`. Pairs with other names go."""
    for batch in regrouped(batches, scale=8):
        ids = {column: stored_ids(batch, column, names) for column in ("anchor", "object")}
        known = pa.record_batch(ids | {"image_count": batch["image_count"]}).drop_null()
        anchors = known["anchor"].to_numpy()
        starts = np.flatnonzero(run_starts(anchors))
        runs = Ragged(np.append(starts, len(anchors)), anchors)
        lists = {"objects": runs.with_values(known["object"]), "counts": runs.with_values(known["image_count"])}
        yield batch_of(CHUNKS, {"anchor": anchors[starts], **lists})


def top_entries(batches: Batches, depth: int) -> Iterator[pa.RecordBatch]:
    """Read ranked `CHUNKS`, and yield a `RANKED_IDS` row for each entry with a rank from 1 to `depth`."""
    for batch in batches:
        chunks = batch.filter(pc.less(batch["start"], depth))
        objects = Ragged.from_arrow(chunks["objects"])
        ranks = np.repeat(chunks["start"].to_numpy() + 1, objects.lengths) + objects.positions
        anchors = np.repeat(chunks["anchor"].to_numpy(), objects.lengths)
        yield batch_of(RANKED_IDS, {"anchor": anchors, "object": objects.values, "rank": ranks}).filter(ranks <= depth)


def _products(lengths: list[Array], objects: list[Array], size: int) -> Iterator[pa.RecordBatch]:
    """Yield XᵀX for these images. An anchor's row of it is the sum of the rows of X that contain the anchor."""
    labels = Ragged.from_lengths(np.concatenate(lengths), np.concatenate(objects))
    by_image = _matrix(labels, np.ones(len(labels.values), np.int8), size)
    by_object = by_image.tocsc()
    for anchors, sums in _row_sums(by_image, Ragged(by_object.indptr, by_object.indices), np.int32):
        yield _chunked(anchors, sums, PARTIAL_CHUNKS)


def _summed(held: list[pa.RecordBatch], size: int) -> Iterator[tuple[Array, Any]]:
    """Add up the chunks of each anchor, and yield (anchors, their rows). This empties `held`, to free its memory."""
    if not sum(batch.num_rows for batch in held):
        return
    owners = np.concatenate([batch["anchor"].to_numpy() for batch in held])
    lengths = np.concatenate([batch["objects"].value_lengths().to_numpy() for batch in held])
    objects, counts = (
        np.concatenate([batch[column].flatten().to_numpy() for batch in held]) for column in ("objects", "counts")
    )
    held.clear()
    chunks = _matrix(Ragged.from_lengths(lengths, objects), counts, size)
    yield from _row_sums(chunks, Ragged.from_rows(owners, np.argsort(owners, kind="stable"), size), np.int64)


def _row_sums(matrix: Any, groups: Ragged, kind: type[np.integer]) -> Iterator[tuple[Array, Any]]:
    """Add up each group of the matrix's rows, and yield (group numbers, their sums), some groups at a time."""
    size = matrix.shape[1]
    entries = _matrix(groups, np.ones(len(groups.values), np.int64), matrix.shape[0]) @ np.diff(matrix.indptr)
    is_dense = entries * _CELLS_PER_ENTRY >= size
    for add, chosen in ((_add_densely, is_dense), (_add_sparsely, ~is_dense & (entries > 0))):
        numbers = np.flatnonzero(chosen)
        for span in spans(np.maximum(entries, size * is_dense)[numbers], _SLAB_ENTRIES):
            slab = groups.take(numbers[span])
            rows = matrix[slab.values]
            rows.data = rows.data.astype(kind, copy=False)
            yield numbers[span], add(rows, slab.offsets)


def _add_sparsely(rows: Any, groups: Array) -> Any:
    count = rows.shape[0]
    return _matrix(Ragged(groups, np.arange(count)), np.ones(count, rows.dtype), count) @ rows


def _add_densely(rows: Any, groups: Array) -> Any:
    """Add up through `toarray`, which sums repeated columns several times faster than a sparse product does."""
    size = rows.shape[1]
    cells = _matrix(Ragged(rows.indptr[groups], rows.indices), rows.data, size).toarray().ravel()
    filled = np.flatnonzero(cells != 0)
    row_starts = np.arange(len(groups)) * size
    offsets = np.searchsorted(filled, row_starts)
    return _matrix(Ragged(offsets, filled - np.repeat(row_starts[:-1], np.diff(offsets))), cells[filled], size)


def _ranked(anchors: Array, sums: Any) -> Any:
    """Sort each row by count, descending, then by id, which is name order. Drop the anchor's pair with itself."""
    entries = Ragged(sums.indptr, sums.indices)
    counts = np.where(entries.values == np.repeat(anchors, entries.lengths), 0, sums.data)
    top = int(counts.max(initial=0))
    id_bits, count_bits = int(sums.shape[1]).bit_length(), top.bit_length()
    if len(anchors).bit_length() + count_bits + id_bits < 64:
        # One sort of packed keys is several times faster than `lexsort`.
        keys = np.sort((entries.rows << count_bits | top - counts) << id_bits | entries.values)
        objects, counts = keys & 2**id_bits - 1, top - (keys >> id_bits & 2**count_bits - 1)
    else:
        order = np.lexsort((entries.values, -counts, entries.rows))
        objects, counts = entries.values[order], counts[order]
    ranked = _matrix(Ragged(entries.offsets, objects), counts, sums.shape[1])
    ranked.eliminate_zeros()
    return ranked


def _chunked(anchors: Array, matrix: Any, schema: pa.Schema) -> pa.RecordBatch:
    """Cut each anchor's row of the matrix into chunks."""
    chunk_counts = -(-np.diff(matrix.indptr) // CHUNK_LENGTH)
    rows = np.repeat(np.arange(len(anchors)), chunk_counts)
    starts = Ragged.from_lengths(chunk_counts, rows).positions * CHUNK_LENGTH
    chunks = Ragged(np.append(matrix.indptr[rows] + starts, matrix.nnz), matrix.indices)
    counts = chunks.with_values(pa.array(matrix.data))
    columns = {"anchor": anchors[rows], "start": starts, "objects": chunks.to_arrow(pa.int32()), "counts": counts}
    return batch_of(schema, columns)


def _matrix(rows: Ragged, data: Array, width: int) -> Any:
    from scipy.sparse import csr_matrix

    return csr_matrix((data, rows.values, rows.offsets), shape=(len(rows), width))
