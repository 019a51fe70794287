"""Find the images that an option lists, and those whose ids only resemble a listed one."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.batches import Batches
from pope_spark.execution.counters import COUNTER_SCHEMA, TaskCounters, counter_batch
from pope_spark.kernels.image_ids import image_keys
from pope_spark.kernels.revisions import ImageSet
from pope_spark.rules.similar_ids import LOOSEST_MATCH

#: The counters of `find_images`.
FOUND_IMAGES, SIMILAR_IMAGES, EXAMPLE_IMAGE = "found images", "similar images", "example image"


def find_images(batches: Batches, images: ImageSet, similar: ImageSet) -> Iterator[pa.RecordBatch]:
    """Read rows with a column `image`, and report each id in `images` as `FOUND_IMAGES`, and one `EXAMPLE_IMAGE`.

    `similar` must hold all of `images`. Its other ids are reported as `SIMILAR_IMAGES`, up to two for each key.
    """
    counters, others = TaskCounters(), pa.array([], pa.string())
    for batch in batches:
        ids = pc.unique(batch["image"]).cast(pa.string()).drop_null()
        counters.add_examples(EXAMPLE_IMAGE, ids)
        if len(ids := ids.filter(similar.has(ids))):
            is_listed = images.has(ids)
            yield _reported(FOUND_IMAGES, ids.filter(is_listed))
            others = first_and_last_of_each_key(pa.concat_arrays([others, ids.filter(~is_listed)]))
    yield _reported(SIMILAR_IMAGES, others)
    yield from counters.batches(COUNTER_SCHEMA)


def first_and_last_of_each_key(ids: pa.Array) -> pa.Array:
    """Thin out ids that share a key, of which there can be millions: every video's folder has a `0001.jpg`."""
    keyed = pa.table({"key": image_keys(ids, LOOSEST_MATCH), "id": ids})
    ends = keyed.group_by("key", use_threads=False).aggregate([("id", "min"), ("id", "max")])
    return pc.unique(pa.chunked_array([*ends["id_min"].chunks, *ends["id_max"].chunks], pa.string()))


def _reported(counter: str, ids: pa.Array) -> pa.RecordBatch:
    zeros = np.zeros(len(ids), np.int64)
    return counter_batch(COUNTER_SCHEMA, counter, zeros, ids, zeros)
