"""Write JSON a column at a time. The bytes are the same as `json.dumps` gives for each row."""

import json
from typing import BinaryIO, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Column: TypeAlias = pa.Array | pa.ChunkedArray


def json_parts(column: Column) -> list[Column | str]:
    """Return the parts that `joined` turns into the JSON for a column of strings or numbers."""
    if pa.types.is_integer(column.type):
        return [column.cast(pa.string()).fill_null("null")]
    if pa.types.is_floating(column.type):
        return [pa.array(map(json.dumps, column.to_pylist()), pa.string())]
    texts = _contiguous(column)
    if not texts.null_count and not _needs_escapes(texts):
        return ['"', texts, '"']
    encoded = texts.dictionary_encode(null_encoding="encode")
    return [pa.array(map(json.dumps, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)]


def joined(*parts: Column | str) -> Column:
    """Concatenate columns and constant strings, row by row."""
    merged: list[Column | str] = []
    for part in parts:
        if not isinstance(part, str):
            merged.append(part)
        elif merged and isinstance(merged[-1], str):
            merged[-1] += part
        elif part:
            merged.append(part)
    return merged[0] if len(merged) == 1 else pc.binary_join_element_wise(*merged, "")


def write_texts(file: BinaryIO, texts: Column) -> None:
    """Write a column's strings end to end."""
    file.write(_text_bytes(_contiguous(texts)))


def _needs_escapes(texts: pa.Array) -> bool:
    codes = np.frombuffer(_text_bytes(texts), np.uint8)
    outside_ascii = codes.min(initial=0x20) < 0x20 or codes.max(initial=0x20) > 0x7E
    return bool(outside_ascii or ord('"') in codes or ord("\\") in codes)


def _contiguous(column: Column) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def _text_bytes(texts: pa.Array) -> memoryview:
    """Return the strings' bytes, end to end, without copying them."""
    if not len(texts):
        return memoryview(b"")
    _, offsets, characters = texts.buffers()
    ends = np.frombuffer(offsets, np.int32)
    return memoryview(characters)[ends[texts.offset] : ends[texts.offset + len(texts)]]
