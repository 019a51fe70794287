"""The kernel that shuffles one bucket and writes its shards. It runs in tasks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pope_spark.arrays.batches import Batches, for_engine
from pope_spark.errors import InputError
from pope_spark.execution.counters import COUNTER_SCHEMA, TaskCounters
from pope_spark.execution.task_directory import TaskDirectory
from pope_spark.exports.earlier_export import checksum
from pope_spark.exports.formats.dataset_writer import ROW_GROUP_ROWS
from pope_spark.exports.formats.writer import RowContext, Writer
from pope_spark.exports.probe_filter import order_keys
from pope_spark.exports.selection import whole_groups
from pope_spark.exports.shards.buckets import BUCKET, gathered
from pope_spark.images.paths import ImagePaths
from pope_spark.kernels.hashes import column_hashes, salted

#: The counter of what is wrong with an image file.
BAD_IMAGES = "bad images"
#: The subfolder of the tasks' folder for the manifest's tables.
QUESTION_TABLES = "questions"
#: These tell any two probes of a run apart.
_KEY_COLUMNS = ("image", "strategy", "object", "anchor", "claim")
_TRAINING_COLUMNS = ("question_id", "image_path", "strategy", "question", "label", "template")


def shard_bounds(rows: int, shard_rows: int) -> list[tuple[int, int]]:
    """Cut a bucket into the fewest shards of at most `shard_rows` rows, all of about one size."""
    count = math.ceil(rows / shard_rows)
    return list(pairwise(rows * number // count for number in range(count + 1))) if rows else []


@dataclass(frozen=True)
class ShardWriter:
    """Writes each shard as a table of questions, and beside it in the format's own layout if it has one.

    Each file is reported with the id of its first question as the key, and its checksum in place of its size.
    """

    directory: TaskDirectory
    shard_rows: int
    seed: int
    #: The id of each bucket's first question.
    first_ids: Sequence[int]
    image_paths: ImagePaths
    writer_type: type[Writer]
    context: RowContext

    def __call__(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        probes = gathered(batches)
        if probes is None:
            return
        try:
            yield from self._write_bucket(probes)
        except InputError as error:  # the engine would retry the task, and then bury the message
            counters = TaskCounters()
            counters.add_examples(BAD_IMAGES, pa.array([str(error)]))
            yield from counters.batches(COUNTER_SCHEMA)

    def _write_bucket(self, probes: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        first_id = self.first_ids[probes[BUCKET][0].as_py()]
        probes = whole_groups(probes.drop_columns(BUCKET))
        images = probes["image"].dictionary_encode()
        probes = probes.set_column(probes.schema.get_field_index("image"), "image", images)
        paths = self.image_paths.paths(images.dictionary)
        probes = probes.add_column(0, "image_path", pa.DictionaryArray.from_arrays(images.indices, paths))

        hashes = np.zeros(len(probes), np.uint64)
        for name in _KEY_COLUMNS:
            if probes[name].null_count < len(probes):
                hashes += column_hashes(probes[name], name)
        hashes = salted(hashes, f"shuffle {self.seed}")
        order = np.argsort(hashes)
        if self.writer_type.embeds_images:
            # A row group stores an image once for all its questions, so those stay together, and mix only within it.
            order = np.lexsort((hashes, order_keys(images, self.seed)))
        for start, stop in shard_bounds(len(probes), self.shard_rows):
            shard = order[start:stop]
            if self.writer_type.embeds_images:
                shard = shard[np.lexsort((hashes[shard], np.arange(len(shard)) // ROW_GROUP_ROWS))]
            rows = pa.array(shard)
            columns = {name: _shard_column(probes[name], rows) for name in probes.schema.names}
            yield from self._write(pa.table({"question_id": np.arange(start, stop) + first_id} | columns))

    def _write(self, questions: pa.Table) -> Iterator[pa.RecordBatch]:
        key = questions["question_id"][0].as_py()
        file = self.directory.new_file(".parquet", QUESTION_TABLES)
        with file.create() as sink:
            pq.write_table(
                questions,
                sink,
                use_dictionary=questions.column_names[1:],
                dictionary_pagesize_limit=1 << 28,
                write_statistics=["question_id"],
                store_schema=False,  # so that readers see plain strings
            )
        yield self.directory.report(file, [key], [checksum(file)])
        if self.writer_type.shard_suffix:
            file = self.directory.new_file(self.writer_type.shard_suffix)
            names = [name for name in _TRAINING_COLUMNS if name in questions.column_names]
            used = questions.select([*names, *self.context.user_names])
            with file.create() as sink:
                parts = for_engine(used.to_batches(), _decoded(used.schema))
                self.writer_type.write_shard(sink, map(pa.table, parts), self.context)
            yield self.directory.report(file, [key], [checksum(file)])


def _decoded(schema: pa.Schema) -> pa.Schema:
    return pa.schema(item.with_type(pa.string()) if pa.types.is_dictionary(item.type) else item for item in schema)


def _shard_column(column: pa.Array, rows: pa.Array) -> pa.Array:
    """Take these rows. A dictionary is sorted and loses its unused texts, since Parquet stores it as it is given."""
    is_encoded = pa.types.is_dictionary(column.type)
    if column.null_count == len(column):
        return pa.nulls(len(rows), column.type.value_type if is_encoded else column.type)
    if not is_encoded:
        return column.take(rows)
    indices = column.indices.take(rows)
    is_used = np.zeros(len(column.dictionary), bool)
    is_used[indices.drop_null().to_numpy()] = True
    used = np.flatnonzero(is_used)
    if not len(used):
        return pa.nulls(len(rows), column.type.value_type)
    used = used[pc.sort_indices(column.dictionary.take(used)).to_numpy()]
    codes = np.zeros(len(column.dictionary), np.int32)
    codes[used] = np.arange(len(used))
    return pa.DictionaryArray.from_arrays(pa.array(codes).take(indices), column.dictionary.take(used), safe=False)
