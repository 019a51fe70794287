"""Dictionary-encoded text columns. Integer codes keep ten million rows small in memory and fast to join."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pope_spark.rules.names import WHITE_SPACE

Ints = NDArray[np.signedinteger[Any]]
Mask = NDArray[np.bool_]

#: The code of a null, and the index of a value that was not found.
NONE = -1


@dataclass(frozen=True)
class EncodedColumn:
    """A dictionary-encoded text column. Row i is `values[codes[i]]`, or null where its code is `NONE`."""

    codes: Ints
    values: pa.Array

    @classmethod
    def of(cls, column: pa.Array | pa.ChunkedArray) -> EncodedColumn:
        """Dictionary-encode an Arrow column. Codes follow the order of first appearance."""
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        encoded = pc.dictionary_encode(column)
        return cls(encoded.indices.fill_null(NONE).to_numpy(), encoded.dictionary.cast(pa.large_string()))

    @classmethod
    def constant(cls, value: str | None, rows: int) -> EncodedColumn:
        """Return a column that repeats `value`, without allocating memory for each row."""
        code = np.int32(NONE if value is None else 0)
        return cls(np.broadcast_to(code, rows), pa.array([] if value is None else [value], pa.large_string()))

    @classmethod
    def concat(cls, parts: Sequence[EncodedColumn]) -> EncodedColumn:
        """Concatenate the rows of `parts`. A value may have several codes until `distinct` is called."""
        values = pa.concat_arrays([part.values for part in parts])
        if not len(values):
            return cls.constant(None, sum(map(len, parts)))
        starts = np.cumsum([0, *(len(part.values) for part in parts)], dtype=np.int32)
        codes = [
            np.where(part.codes == NONE, part.codes, part.codes + start)
            for part, start in zip(parts, starts, strict=False)
        ]
        return cls(np.concatenate(codes), values)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int | np.integer[Any]) -> str | None:
        return None if self.codes[row] == NONE else str(self.values[int(self.codes[row])].as_py())

    @property
    def present(self) -> Mask:
        """Return a mask of the rows that are not null."""
        return np.asarray(self.codes != NONE)

    def distinct(self) -> EncodedColumn:
        """Re-encode the column so that each value has one code, and codes follow Unicode code point order."""
        unique = EncodedColumn.of(self.values)
        order = np.asarray(pc.sort_indices(unique.values))
        rank = np.empty(len(order), np.int32)
        rank[order] = np.arange(len(order))
        return EncodedColumn(self.lookup(unique.lookup(rank)), unique.values.take(order))

    def positions_in(self, values: pa.Array) -> Ints:
        """Return the index in `values` of each row's text, or `NONE` where it is null or not found."""
        return self.lookup(positions(self.values, values))

    def lookup(self, by_value: Ints) -> Ints:
        """Expand `by_value`, which has an entry for each dictionary value, to the rows. Null rows get `NONE`."""
        if not len(by_value):
            return self.codes
        return np.append(by_value, by_value.dtype.type(NONE))[self.codes]

    def map(self, function: Callable[[str], str | None]) -> EncodedColumn:
        """Apply `function` once to each dictionary value, and return the re-encoded column. Nulls stay null."""
        changed = pa.array([function(value) for value in self.values.to_pylist()], pa.large_string())
        return EncodedColumn(self.codes, changed).distinct()

    def take(self, rows: Ints | Mask | slice) -> EncodedColumn:
        """Select rows by index, mask or slice. The dictionary is shared, so it may have unused values."""
        return EncodedColumn(self.codes[rows], self.values)

    def to_arrow(self) -> pa.Array:
        return self.values.take(pa.array(np.ascontiguousarray(self.codes), mask=self.codes == NONE))


def positions(values: pa.Array | pa.ChunkedArray, value_set: pa.Array) -> Ints:
    """Return the index of each value's first occurrence in `value_set`, or `NONE` if it is null or not found."""
    return np.asarray(pc.index_in(values, value_set, skip_nulls=True).fill_null(NONE))


def trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Strip surrounding white space, and turn empty strings into nulls."""
    column = pc.utf8_trim(column, WHITE_SPACE)
    is_empty = pc.equal(column, "")
    return pc.if_else(is_empty, pa.scalar(None, column.type), column) if pc.any(is_empty).as_py() else column


def compact_ids(ids: pa.ChunkedArray) -> pa.Array:
    """Return text ids as int64 if all are plain integers, and otherwise as normalised text.

    Normalising strips white space, and turns `007` and `7.0` into `7`. pandas writes `7.0` in a column with nulls.
    """
    try:
        numbers = ids.cast(pa.int64())
        if numbers.cast(pa.string()).equals(ids):
            return numbers.combine_chunks()
    except pa.ArrowInvalid:
        pass
    return pc.replace_substring_regex(trimmed(ids), r"^0*([0-9]+)(?:\.0+)?$", r"\1").combine_chunks()


def composite_ids(parts: Sequence[pa.Array | pa.ChunkedArray]) -> pa.Array:
    """Join the parts of ids that span several fields, as in `1/0/3`. An id that lacks a part is null."""
    texts = [compact_ids(pa.chunked_array(part.cast(pa.string()))).cast(pa.string()) for part in parts]
    return pc.binary_join_element_wise(*texts, "/")


def unify_id_types(parts: Sequence[pa.Array | pa.ChunkedArray]) -> list[Any]:
    """Cast id columns to a common type: int64 if all of them are int64, and otherwise string."""
    if all(part.type == pa.int64() for part in parts):
        return list(parts)
    return [part.cast(pa.string()) for part in parts]
