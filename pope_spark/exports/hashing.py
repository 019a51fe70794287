"""Seeded 64-bit hashes of text columns, which order and sample rows the same way everywhere."""

from hashlib import blake2b

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Hashes = npt.NDArray[np.uint64]


def text_hashes(texts: pa.Array | pa.ChunkedArray) -> Hashes:
    encoded = (texts.combine_chunks() if isinstance(texts, pa.ChunkedArray) else texts).dictionary_encode()
    distinct = encoded.dictionary.cast(pa.binary()).to_pylist()
    digests = b"".join([blake2b(text, digest_size=8).digest() for text in distinct])
    hashes: Hashes = np.frombuffer(digests, "<u8")[encoded.indices.to_numpy()]
    return hashes


def salted(hashes: Hashes, salt: str) -> Hashes:
    """Other hashes of the same things, independent for each salt."""
    return combined(hashes, text_hashes(pa.array([salt])))


def combined(first: Hashes, second: Hashes) -> Hashes:
    return _mixed(_mixed(first) + second)


def _mixed(values: Hashes) -> Hashes:
    """SplitMix64's finaliser."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
