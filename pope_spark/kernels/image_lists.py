"""Find the images that an option lists."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.batches import Batches
from pope_spark.execution.counters import COUNTER_SCHEMA, TaskCounters, counter_batch
from pope_spark.kernels.revisions import ImageSet

#: The counters of `find_images`.
FOUND_IMAGES, EXAMPLE_IMAGE = "found images", "example image"


def find_images(batches: Batches, images: ImageSet) -> Iterator[pa.RecordBatch]:
    """Read rows with a column `image`, and report each id in the set as `FOUND_IMAGES`, and one `EXAMPLE_IMAGE`."""
    counters = TaskCounters()
    for batch in batches:
        ids = pc.unique(batch["image"]).cast(pa.string()).drop_null()
        counters.add_examples(EXAMPLE_IMAGE, ids)
        if len(found := ids.filter(images.has(ids))):
            zeros = np.zeros(len(found), np.int64)
            yield counter_batch(COUNTER_SCHEMA, FOUND_IMAGES, zeros, found, zeros)
    yield from counters.batches(COUNTER_SCHEMA)
