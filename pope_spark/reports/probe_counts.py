"""Count a run's images, and its probes by strategy and name, in one pass of bounded memory."""

from __future__ import annotations

from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.audits.name_shortcut import SpilledHashes
from pope_spark.kernels.hashes import text_hashes
from pope_spark.questions.strategy_names import strategy_order

if TYPE_CHECKING:
    from pope_spark.storage.run import Run


@dataclass(frozen=True)
class NameCounts:
    asked: Counter[str] = field(default_factory=Counter)
    yes: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class ProbeCounts:
    images: int
    by_strategy: dict[str, NameCounts]


def count_probes(run: Run) -> ProbeCounts:
    by_strategy: dict[str, NameCounts] = defaultdict(NameCounts)
    with ExitStack() as stack:
        hashes = SpilledHashes(stack)
        for strategy in sorted(run.metadata.probes, key=strategy_order):
            for batch in run.batches("probes", ["image", "object", "label"], strategy):
                hashes.add(text_hashes(pc.unique(batch["image"])))
                by_strategy[strategy].asked.update(_counted(batch["object"]))
                by_strategy[strategy].yes.update(_counted(batch["object"].filter(pc.equal(batch["label"], "yes"))))
        images = sum(len(np.unique(partition)) for partition in hashes.sorted_partitions())
    return ProbeCounts(images, by_strategy)


def _counted(names: pa.Array) -> dict[str, int]:
    return {each["values"]: each["counts"] for each in pc.value_counts(names).to_pylist()}
