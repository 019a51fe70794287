"""A seeded sample of the images of some rows, found in one pass."""

from threading import Lock

import numpy as np
import pyarrow as pa

from pope_spark.arrays.parquet_filter import RowFilter, Where
from pope_spark.arrays.ragged import Array
from pope_spark.kernels.image_hashes import image_hashes


class FirstImages(RowFilter):
    """Of the rows that fit `where`, chooses those of the images that come first by `xxhash64(image) ^ salt`.

    An image is chosen for as long as it is among the first so far. So the pass yields all the rows of the final
    `images`, and some of others.
    """

    def __init__(self, where: Where, count: int, salt: int) -> None:
        super().__init__(where)
        self.columns = list(dict.fromkeys([*where, "image"]))
        self._count, self._salt = count, np.int64(salt)
        self._first: list[tuple[int, str]] = []
        self._lock = Lock()

    @property
    def images(self) -> list[str]:
        return [image for _, image in self._first]

    def mask(self, batch: pa.RecordBatch) -> Array:
        fits, column = super().mask(batch), batch["image"].dictionary_encode()
        numbers, keys = column.indices.to_numpy(), image_hashes(column.dictionary) ^ self._salt
        has_row = np.zeros(len(keys), bool)
        has_row[numbers if fits.all() else numbers[fits]] = True
        lowest = np.flatnonzero(has_row)
        if len(lowest) > self._count:
            lowest = lowest[np.argpartition(keys[lowest], self._count)[: self._count]]
        found = zip(keys[lowest].tolist(), column.dictionary.take(lowest).to_pylist(), strict=True)
        with self._lock:
            self._first = first = sorted({*self._first, *found})[: self._count]
        return np.asarray(fits & (keys <= first[-1][0]).take(numbers)) if first else fits
