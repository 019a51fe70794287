"""The steps of `curate` on groups: assembling them, counting them by cell, and taking the chosen ones' probes."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

from pope_spark.arrays.ragged import Array
from pope_spark.arrays.spark_bridge import to_arrow
from pope_spark.execution.context import ExecutionContext
from pope_spark.execution.counters import COUNTER_SCHEMA
from pope_spark.execution.dataset import ArrowDataset, union
from pope_spark.kernels import curation_groups as kernels
from pope_spark.kernels.curation import (
    ENCODED,
    NAME_BITS,
    PRIORITY,
    Encoding,
    Filters,
    add_priorities,
    encode,
    keep_listed,
    stratum_of,
)
from pope_spark.kernels.curation_groups import ByCell
from pope_spark.rules import curation as rule
from pope_spark.rules.curation_request import Cell, Cells, ExclusionReason, Stratum

#: A task holds about so many encoded probes at once, or a quarter as many whole ones.
ROWS_PER_TASK = 1_000_000
#: The priorities of up to so many groups are sent to every task. More meet their probes in a shuffle.
BROADCAST_GROUPS = 1_000_000
#: The histogram of priorities has up to 2 to this power of bins, which the cells share.
HISTOGRAM_BITS = 18
HIGHEST_PRIORITY = 2**63 - 1


@dataclass(frozen=True)
class Groups:
    """Stored rows of `kernels.curation_groups.GROUPS`, with their counts."""

    rows: ArrowDataset
    #: The number of rows of each stratum.
    by_stratum: Array
    #: The questions of each strategy's whole groups, by the reason for which they are not among the rows, or NONE.
    by_reason: Mapping[str, Mapping[ExclusionReason, int]]


def encoded(probes: ArrowDataset, encoding: Encoding, filters: Filters, has_questions: bool = True) -> ArrowDataset:
    """Return the probes as `ENCODED`. Unless `has_questions`, they lack what only repeats and contradictions need."""
    columns = ["image", "strategy", "slot", "pair", "object", "label", "split", "subset"]
    columns += ["anchor", "claim"] * has_questions + ["context_score"] * bool(filters.easy_up_to)
    schema = ENCODED if has_questions else pa.schema(map(ENCODED.field, ("priority", "cell", "reason")))
    return probes.select(*columns).map_batches(encode, schema, encoding=encoding, filters=filters, schema=schema)


def shuffled(execution: ExecutionContext, rows: ArrowDataset, key: str, count: int) -> ArrowDataset:
    """Repartition about `count` rows."""
    return execution.repartition(rows, key, partitions_for(count))[0]


def partitions_for(rows: int) -> int:
    return max(1, ceil(rows / ROWS_PER_TASK))


def groups_of(execution: ExecutionContext, rows: ArrowDataset, encoding: Encoding) -> Groups:
    """Assemble encoded probes, which must be partitioned so that each group's are together."""
    listed = rows.map_batches(kernels.list_groups, kernels.GROUPS, encoding=encoding)
    groups, counters = execution.checkpoint_with_counters(listed)
    counts = counters.by_id(kernels.BY_REASON, len(encoding.strategies) * len(ExclusionReason))
    questions = counts.reshape(len(encoding.strategies), -1) * encoding.group_sizes[:, None]
    by_reason = {
        strategy: dict(zip(ExclusionReason, amounts, strict=True))
        for strategy, amounts in zip(encoding.strategies, questions.tolist(), strict=True)
    }
    return Groups(groups, counters.by_id(kernels.BY_STRATUM, len(encoding.strata)), by_reason)


def cells_of(groups: Groups, encoding: Encoding, has_names: bool = True) -> Cells:
    """Count the groups by cell, and bring up to `MAX_CELLS` of the counts to the driver."""
    parts = groups.rows.map_batches(
        kernels.count_cells, kernels.CELL_COUNTS, groups=groups.by_stratum, has_names=has_names
    )
    sums = F.sum("groups").alias("groups"), F.min("lowest").alias("lowest"), F.min("draws").alias("draws")
    counts = parts.to_spark().groupBy("cell").agg(*sums)
    most_cells = min(int(groups.by_stratum.sum()), len(encoding.strata) * (len(encoding.numbers) + 1) ** 2)
    if has_names and most_cells > rule.MAX_CELLS:
        counts = counts.orderBy("draws", "lowest").limit(rule.MAX_CELLS)
    table = to_arrow(counts).sort_by("lowest")
    ids, mask = table["cell"].to_numpy(), (1 << NAME_BITS) - 1
    columns = (
        stratum_of(ids),
        ids >> NAME_BITS & mask,
        ids & mask,
        table["groups"].to_numpy(),
        table["lowest"].to_numpy(),
    )
    cells: list[list[Cell]] = [[] for _ in encoding.strata]
    for stratum, *fields in zip(*(column.tolist() for column in columns), strict=True):
        cells[stratum].append(Cell(*fields))
    return dict(zip(encoding.strata, cells, strict=True))


def by_cell(values: Mapping[Stratum, Mapping[tuple[int, int], float]], encoding: Encoding, kind: type) -> ByCell:
    """Turn a value for each stratum and pair of names into the form that the kernels look up."""
    ids, amounts = [], []
    for number, stratum in enumerate(encoding.strata):
        for (yes, no), amount in values.get(stratum, {}).items():
            ids.append((number << NAME_BITS | yes) << NAME_BITS | no)
            amounts.append(amount)
    cells = np.array(ids, np.int64)
    order = np.argsort(cells)
    return ByCell(cells[order], np.array(amounts, kind)[order])


def highest_priorities(execution: ExecutionContext, groups: Groups, quotas: ByCell) -> Array:
    """Return, for each cell with a quota of n, the n-th lowest priority of its groups.

    A histogram finds its bin, and only the groups in that bin are sorted. So a large cell needs no large task.
    """
    count = len(quotas.cells)
    bits = max(0, HISTOGRAM_BITS - count.bit_length())
    counted = groups.rows.map_batches(kernels.count_bins, COUNTER_SCHEMA, quotas=quotas, bits=bits).sum_counters()
    histogram = counted.by_id(kernels.BY_BIN, count << bits).reshape(count, -1)
    is_before = histogram.cumsum(axis=1) < quotas.values[:, None]
    bins, ranks = is_before.sum(axis=1), quotas.values - (histogram * is_before).sum(axis=1)

    inside = groups.rows.map_batches(kernels.groups_in_bins, kernels.RANKED, bins=ByCell(quotas.cells, bins), bits=bits)
    by_place = shuffled(execution, inside, "place", int(histogram[np.arange(count), bins].sum()))
    found = by_place.map_batches(kernels.nth_lowest, kernels.RANKED, ranks=ranks).to_arrow()
    return np.asarray(found.sort_by("place")["priority"].to_numpy())


def probes_of(
    execution: ExecutionContext,
    probes: ArrowDataset,
    encoding: Encoding,
    groups: Groups,
    highest: ByCell | None,
    count: int,
) -> ArrowDataset:
    """Return the probes of the `count` groups up to the `highest` priority of their cell, or with None of all.

    They have the column `PRIORITY`, and are stored, so that reading them again is cheap.
    """
    limits = np.full(len(encoding.strategies), HIGHEST_PRIORITY if highest is None else -1)
    if highest is not None:
        np.maximum.at(limits, encoding.strategy_of(highest.cells), highest.values)
    chosen = groups.rows.map_batches(kernels.priorities_up_to, kernels.PRIORITIES, highest=highest)
    schema = pa.schema([*probes.schema, *kernels.PRIORITIES])
    among = np.sort(chosen.to_arrow()[PRIORITY].to_numpy()) if count <= BROADCAST_GROUPS else None
    rows = probes.map_batches(add_priorities, schema, encoding=encoding, highest=limits, among=among)
    if among is not None:
        return execution.checkpoint(rows)
    passing = (
        groups.by_stratum.reshape(len(limits), -1).sum(axis=1) * encoding.group_sizes * (limits / HIGHEST_PRIORITY)
    )
    by_priority = shuffled(execution, union([rows, chosen]), PRIORITY, 4 * int(passing.sum()))
    return by_priority.map_batches(keep_listed, schema)
