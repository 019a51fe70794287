"""Counters: the counts that a kernel emits beside its rows, and that the engine adds up.

They travel as extra rows of the kernel's own output. So they cost no second pass, and a task that is retried is
counted once. Spark's accumulators promise neither, and Spark Connect has none. `counter_names.py` lists their names.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain, repeat
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.batches import Batches, batch_of
from pope_spark.arrays.ragged import Array
from pope_spark.arrays.spark_bridge import to_arrow

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

#: The `amount`s of rows with equal `counter`, `key` and `text` are added up. In a data row, all four are null.
COUNTER_SCHEMA = pa.schema({"counter": pa.string(), "key": pa.int64(), "text": pa.string(), "amount": pa.int64()})
_GROUPING = ["counter", "key", "text"]


def with_counters(**columns: pa.DataType) -> pa.Schema:
    """Return the schema of a kernel that yields both data rows with these columns and counter rows."""
    return pa.schema([*pa.schema(columns), *COUNTER_SCHEMA])


def has_counters(schema: pa.Schema) -> bool:
    return set(COUNTER_SCHEMA.names) <= set(schema.names)


def data_schema(schema: pa.Schema) -> pa.Schema:
    """Return the schema without the columns of counter rows."""
    if not has_counters(schema):
        return schema
    return pa.schema(item for item in schema if item.name not in COUNTER_SCHEMA.names)


class TaskCounters:
    """What one task has counted. The kernel ends with `yield from counters.batches(schema)`."""

    def __init__(self) -> None:
        self._amounts: Counter[str] = Counter()
        self._vectors: dict[str, Array] = {}
        self._digests: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._texts: dict[str, Counter[tuple[int, str]]] = defaultdict(Counter)

    def add(self, name: str, amount: int | np.integer) -> None:
        self._amounts[name] += int(amount)

    def add_ids(self, name: str, ids: Array, size: int) -> None:
        """Count how often each id below `size` occurs."""
        self.add_by_id(name, np.bincount(ids, minlength=size))

    def add_by_id(self, name: str, amounts: Array) -> None:
        """Add an amount for each id."""
        self._vectors[name] = amounts + self._vectors[name] if name in self._vectors else amounts

    def add_digests(self, name: str, digests: Array) -> None:
        """Add hashes modulo 2^64, which gives a checksum that does not depend on the order of the rows."""
        self._digests[name] += int(digests.sum(dtype=np.uint64))

    def add_examples(self, name: str, texts: pa.Array) -> None:
        """Count the texts, and keep the smallest as an example, so that every engine reports the same one."""
        if len(texts):
            self.add(name, len(texts))
            smallest = pc.min(texts).as_py()
            self._examples[name] = min(smallest, self._examples.get(name, smallest))

    def add_texts(self, name: str, texts: Mapping[int, str], limit: int, amounts: Iterable[int] = ()) -> None:
        """Report a text, and perhaps an amount, for each key. Further keys are ignored once there are `limit`."""
        known = self._texts[name]
        for item, amount in zip(texts.items(), chain(amounts, repeat(0)), strict=False):
            if item in known or len(known) < limit:
                known[item] += amount

    def batches(self, schema: pa.Schema) -> list[pa.RecordBatch]:
        """Return the counts as rows of `schema`, whose data columns are null."""
        rows = [(name, 0, "", amount) for name, amount in self._amounts.items()]
        rows += [(name, 0, text, 0) for name, text in self._examples.items()]
        rows += [(name, *item, amount) for name, known in self._texts.items() for item, amount in known.items()]
        for name, digest in self._digests.items():
            # A digest goes in two halves, keyed by their shift, so that the engine's sum cannot overflow.
            rows += [(name, shift, "", (digest >> shift) & 0xFFFF_FFFF) for shift in (0, 32)]
        batches = []
        if rows:
            columns = zip(*rows, strict=True)
            batches.append(batch_of(schema, dict(zip(COUNTER_SCHEMA.names, columns, strict=True))))
        for name, counts in self._vectors.items():
            if len(ids := np.flatnonzero(counts)):
                batches.append(counter_batch(schema, name, ids, pa.repeat("", len(ids)), counts[ids]))
        return batches


def counter_batch(schema: pa.Schema, name: str, keys: Array, texts: pa.Array, amounts: Array) -> pa.RecordBatch:
    return batch_of(schema, {"counter": pa.repeat(name, len(keys)), "key": keys, "text": texts, "amount": amounts})


class Counters:
    """The counter rows of all tasks, on the driver. Each method reads what its namesake in `TaskCounters` added."""

    def __init__(self, rows: pa.Table) -> None:
        self.table = rows

    @classmethod
    def empty(cls) -> Counters:
        return cls(COUNTER_SCHEMA.empty_table())

    @classmethod
    def of(cls, batches: Batches) -> Counters:
        """Collect the counter rows of a kernel that runs on the driver."""
        return cls(pa.Table.from_batches(batches, COUNTER_SCHEMA))

    def __add__(self, other: Counters) -> Counters:
        return Counters(pa.concat_tables([self.table, other.table], promote_options="permissive"))

    def summed(self) -> Counters:
        """Return the same counts with one row for each counter, key and text."""
        sums = self.table.group_by(_GROUPING, use_threads=False).aggregate([("amount", "sum")])
        return Counters(sums.rename_columns(COUNTER_SCHEMA.names).cast(COUNTER_SCHEMA))

    def rows(self, name: str) -> pa.Table:
        return self.table.filter(pc.equal(self.table["counter"], name))

    def count(self, name: str) -> int:
        return sum(self.rows(name)["amount"].to_pylist())

    def by_id(self, name: str, size: int) -> Array:
        rows = self.rows(name)
        counts = np.zeros(size, np.int64)
        np.add.at(counts, rows["key"].to_numpy(), rows["amount"].to_numpy())
        return counts

    def digest(self, name: str) -> int:
        return int(sum(row["amount"] << row["key"] for row in self.rows(name).to_pylist()) % 2**64)

    def example(self, name: str) -> str:
        return str(min(filter(None, self.rows(name)["text"].to_pylist())))


def sum_in_spark(frame: DataFrame, limit: int | None = None) -> Counters:
    """Add up the counter rows of a DataFrame in the engine, and collect at most `limit` of the sums."""
    from pyspark.sql import functions as F

    sums = frame.where(F.col("counter").isNotNull()).groupBy(*_GROUPING).agg(F.sum("amount").alias("amount"))
    return Counters(to_arrow(sums if limit is None else sums.limit(limit)).cast(COUNTER_SCHEMA))
