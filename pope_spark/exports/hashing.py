"""Seeded 64-bit hashes of text columns. Question numbers depend on them, so they must never change."""

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from pope_spark.kernels.hashing import column_words, mix, words

Hashes = npt.NDArray[np.uint64]


def text_hashes(texts: pa.Array | pa.ChunkedArray) -> Hashes:
    return column_words(texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts, role="")


def salted(hashes: Hashes, salt: str) -> Hashes:
    """Other hashes of the same things, independent for each salt."""
    return combined(hashes, words([salt]))


def combined(first: Hashes, second: Hashes) -> Hashes:
    return mix(mix(first) + second)
