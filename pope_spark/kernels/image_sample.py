"""A seeded sample of the images of some rows."""

import numpy as np
import pyarrow as pa

from pope_spark.arrays.batches import Batches
from pope_spark.kernels.image_hashes import image_hashes

IMAGES = pa.schema({"image": pa.dictionary(pa.int32(), pa.string())})


def first_images(batches: Batches, count: int, salt: int) -> list[str]:
    """Return the first distinct images in the order of `xxhash64(image) ^ salt`. `IMAGES` is the batches' schema."""
    first: list[tuple[int, str]] = []
    for batch in batches:
        column = batch["image"]
        is_used = np.zeros(len(column.dictionary), bool)
        is_used[column.indices.to_numpy()] = True
        images = column.dictionary if is_used.all() else column.dictionary.filter(is_used)
        keys = image_hashes(images) ^ np.int64(salt)
        lowest = np.argpartition(keys, count)[:count] if len(keys) > count else np.arange(len(keys))
        first = sorted({*first, *zip(keys[lowest].tolist(), images.take(lowest).to_pylist(), strict=True)})[:count]
    return [image for _, image in first]
