"""The user's columns that `--keep-columns` carries from the annotations to the probes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.ragged import Array
from pope_spark.execution import counter_names
from pope_spark.execution.counters import TaskCounters
from pope_spark.kernels.hashes import U64, hash_texts, mix
from pope_spark.kernels.image_hashes import image_hashes


def value_hashes(column: pa.Array, name: str) -> Array:
    """Return a hash of the column's name and each value, or 0 for a null. It is the same on every engine."""
    encoded = (column.cast(pa.int64()) if pa.types.is_timestamp(column.type) else column).dictionary_encode()
    known = mix(image_hashes(encoded.dictionary.cast(pa.string())).view(U64) ^ hash_texts([name]))
    return np.asarray(np.append(known, U64(0))[encoded.indices.fill_null(len(known)).to_numpy()])


def kept_digests(images: pa.Array, kept: pa.StructArray) -> Array:
    """Return a digest of each row that has a value."""
    sums = np.zeros(len(images), U64)
    for item, column in zip(kept.type, kept.flatten(), strict=True):
        sums += value_hashes(column, item.name)
    return np.asarray(mix(image_hashes(images).view(U64) + sums)[sums != 0])


def merged_kept(kept: pa.StructArray, owners: Array, images: pa.Array, counters: TaskCounters) -> pa.StructArray:
    """Return each image's values, given the image of each row. A null yields to a value, and two values conflict."""
    merged = []
    for item, column in zip(kept.type, kept.flatten(), strict=True):
        filled = np.flatnonzero(pc.is_valid(column).to_numpy(zero_copy_only=False))
        chosen = np.full(len(images), -1)
        chosen[owners[filled]] = filled
        hashes = value_hashes(column, item.name)
        conflicting = np.unique(owners[filled[hashes[filled] != hashes[chosen[owners[filled]]]]])
        counters.add_examples(counter_names.conflicts_in(item.name), images.take(conflicting))
        merged.append(column.take(pa.array(chosen, mask=chosen < 0)))
    return pa.StructArray.from_arrays(merged, fields=list(kept.type))
