"""Label codes: the 64-bit numbers that stand for names in the staged rows.

A code is a hash of the name, so tasks agree on it without coordinating. Its two low bits hold the label's *state*:
`FIT`, `UNFIT`, `ABSENT` or `UNKNOWN`. Each task reports the names behind its codes, and the driver builds the
`NameIndex` from those.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.ragged import Array, Ragged
from pope_spark.execution import counter_names
from pope_spark.execution.counters import counter_batch
from pope_spark.rules.draws import text_hash
from pope_spark.rules.names import clean_name

#: The states of a label, for the records' lists `unknown`, `objects`, `unfit` and `absent`, and their mask in a code.
UNKNOWN, FIT, UNFIT, ABSENT = 0, 1, 2, 3
STATE_BITS = 3
#: These stand for no name. Every real code is above them.
_BLANK, TOO_LONG = 0, 4
#: The names that a task caches for each state, before it starts afresh.
_MAX_CACHED_NAMES = 250_000


def split_entry(entry: str) -> tuple[str, str]:
    """Split the text that was reported for a label code into the class id ("" if none) and the spelling."""
    class_id, _, spelling = entry.rpartition("\n")
    return class_id, spelling


class LabelEncoder:
    """Turns names into label codes. It caches them, so that Python runs once for each name and not for each row."""

    def __init__(self, class_names: Mapping[str, str], max_name_length: int) -> None:
        self._class_names = class_names
        self._max_name_length = max_name_length
        self._known: dict[int, tuple[pa.Array, Array]] = {}
        self._unreported: list[tuple[int, str]] = []

    def encode(self, names: pa.Array, state: int) -> Array:
        if state not in self._known or len(self._known[state][1]) > _MAX_CACHED_NAMES:
            self._known[state] = pa.nulls(1, names.type), np.array([_BLANK], np.int64)
        known, codes = self._known[state]
        places = pc.index_in(names, known)
        if places.null_count:
            is_new = places.is_null()
            new = names.filter(is_new).dictionary_encode()
            places = pc.replace_with_mask(places, is_new, pc.add(new.indices, pa.scalar(len(known), pa.int32())))
            codes = np.append(codes, [self._code(name, state) for name in new.dictionary.to_pylist()])
            self._known[state] = pa.concat_arrays([known, new.dictionary]), codes
        return np.asarray(codes.take(places.to_numpy()))

    def report_new(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        """Yield a `NAMES` counter row for each code that was made since the last call."""
        if self._unreported:
            codes, entries = zip(*self._unreported, strict=True)
            self._unreported = []
            yield counter_batch(
                schema, counter_names.NAMES, np.array(codes), pa.array(entries), np.zeros(len(codes), np.int64)
            )

    def _code(self, given: str, state: int) -> int:
        spelling = clean_name(self._class_names.get(given, given))
        if not spelling:
            return _BLANK
        if len(spelling) > self._max_name_length:
            return TOO_LONG
        entry = f"{given}\n{spelling}" if self._class_names else spelling
        code = text_hash(entry) >> 1 & ~STATE_BITS | state
        self._unreported.append((code, entry))
        return code


class EncodedColumn(NamedTuple):
    """A batch's part of a staged column."""

    #: The integers of each row.
    values: Ragged
    #: Hashes whose sum changes with the content, but not with the order or the grouping of the rows.
    digests: Array
    #: How many of the items a strategy can use.
    usable: int
