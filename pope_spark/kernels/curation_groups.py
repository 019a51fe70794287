"""The kernels of `curate` that work on numbers: on probes as `ENCODED`, and on groups as `GROUPS`."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pope_spark.arrays.batches import Batches, batch_of, regrouped
from pope_spark.arrays.ragged import Array, is_among, run_starts
from pope_spark.execution.counters import COUNTER_SCHEMA, TaskCounters, counter_batch, with_counters
from pope_spark.kernels.curation import ENCODED, NAME_BITS, PRIORITY, Encoding, arrivals, stratum_of, uniform
from pope_spark.kernels.hashes import U64, mix
from pope_spark.rules.curation_request import ExclusionReason

GROUPS = with_counters(priority=pa.int64(), cell=pa.int64())
#: A part of a cell's count. `draws` is about how many groups its stratum has before the cell's first.
CELL_COUNTS = pa.schema({"cell": pa.int64(), "groups": pa.int64(), "lowest": pa.int64(), "draws": pa.float64()})
#: A priority, and the place of its cell in a `ByCell`.
RANKED = pa.schema({"place": pa.int64(), "priority": pa.int64()})
PRIORITIES = pa.schema({PRIORITY: pa.int64()})
COMPARED = with_counters(**dict(zip(ENCODED.names, ENCODED.types, strict=True)))
#: The counters.
BY_STRATUM, BY_REASON, BY_BIN, MOVED_IMAGES = "by stratum", "by reason", "by bin", "moved images"
#: The `reason` of a probe that is only there to be compared with.
EVIDENCE = -1

_Columns = dict[str, Array]


@dataclass(frozen=True)
class ByCell:
    """A number for each of some cells, whose ids ascend."""

    cells: Array
    values: Array

    def find(self, cells: Array) -> tuple[Array, Array]:
        """Return the rows whose cell is listed, and the place of each one's cell."""
        places = np.searchsorted(self.cells, cells)
        rows = np.flatnonzero(self.cells.take(places, mode="clip") == cells) if len(self.cells) else places[:0]
        return rows, places[rows]


def list_groups(batches: Batches, encoding: Encoding) -> Iterator[pa.RecordBatch]:
    """Read all the probes of some groups, and yield the groups that are whole and have no reason to be left out.

    It counts these `BY_STRATUM`, and all whole groups `BY_REASON`: a row for each strategy, a column for each reason.
    """
    rows = _columns(batches, "priority", "cell", "reason")
    order, starts, cells, reasons, is_whole = _assembled(rows, encoding)
    is_kept = is_whole & (reasons == ExclusionReason.NONE)
    yield batch_of(GROUPS, {"priority": rows["priority"][order[starts[is_kept]]], "cell": cells[is_kept]})
    counters = TaskCounters()
    counters.add_ids(BY_STRATUM, stratum_of(cells[is_kept]), 0)
    counters.add_ids(BY_REASON, (encoding.strategy_of(cells) * len(ExclusionReason) + reasons)[is_whole], 0)
    yield from counters.batches(GROUPS)


def complete_cells(batches: Batches, encoding: Encoding) -> Iterator[pa.RecordBatch]:
    """Yield the probes of the groups that `list_groups` would, each with the whole id of its cell."""
    rows = _columns(batches, *ENCODED.names)
    order, starts, cells, reasons, is_whole = _assembled(rows, encoding)
    lengths = np.diff(starts, append=len(order))
    is_kept = is_whole & (reasons == ExclusionReason.NONE)
    kept = order[np.repeat(is_kept, lengths)]
    columns = {name: column[kept] for name, column in rows.items()}
    yield batch_of(ENCODED, columns | {"cell": np.repeat(cells[is_kept], lengths[is_kept])})


def as_evidence(batches: Batches) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        reasons = pa.array(np.full(len(batch), EVIDENCE, np.int8))
        yield batch.set_column(batch.schema.get_field_index("reason"), "reason", reasons)


def compare_with_source(batches: Batches, encoding: Encoding) -> Iterator[pa.RecordBatch]:
    """Read all the probes of some images, the source's as `EVIDENCE`, and yield the others as `COMPARED`.

    Those that have the opposite label in the source get that reason. `MOVED_IMAGES` has another split there.
    """
    source, rows = _parted(_columns(batches, *ENCODED.names))
    is_contradicted = is_among(rows["question"] ^ 1, np.sort(source["question"]))
    rows["reason"] = np.maximum(rows["reason"], is_contradicted * np.int8(ExclusionReason.CONTRADICTED))
    yield batch_of(COMPARED, rows)

    staying = rows["reason"] <= ExclusionReason.CONTRADICTED
    images, splits = rows["image"][staying], encoding.split_of(rows["cell"][staying])
    is_known = is_among(images, np.sort(source["image"]))
    is_in_place = is_among(images + splits, np.sort(source["image"] + encoding.split_of(source["cell"])))
    if len(moved := np.unique(images[is_known & ~is_in_place])):
        yield counter_batch(COMPARED, MOVED_IMAGES, moved[:1], pa.array([""]), np.array([len(moved)]))


def drop_repeats(batches: Batches, encoding: Encoding, speeds: Array, by_cell: ByCell) -> Iterator[pa.RecordBatch]:
    """Read all the candidates of some images, with the kept probes as `EVIDENCE`, and yield the winners of the race.

    `speeds` has each stratum's, and `by_cell` the exceptions.
    """
    kept, rows = _parted(_columns(batches, *ENCODED.names))
    strategy, speed = encoding.strategy_of(rows["cell"]), speeds[stratum_of(rows["cell"])]
    listed, places = by_cell.find(rows["cell"])
    speed[listed] = by_cell.values[places]
    is_matched = encoding.matches_images[strategy]
    times = arrivals(rows["image"], encoding.salts[strategy], speed)
    goes_first = uniform(mix(rows["priority"][is_matched].view(U64) + U64(1))) < speed[is_matched]
    times[is_matched] = np.where(goes_first, -np.inf, np.inf)

    # A *part* is the probes of one group about one image.
    parts = np.unique(rows["priority"] ^ rows["image"], return_inverse=True)[1]
    distinct, questions = np.unique(rows["question"] >> 1, return_inverse=True)
    is_taken = is_among(distinct, np.sort(kept["question"] >> 1))
    has_won = np.zeros(len(parts), bool)

    def where_no_part(running: Array, fails: Array) -> Array:
        has_failed = np.zeros(len(parts), bool)
        has_failed[parts[running[fails]]] = True
        return np.asarray(running[~has_failed[parts[running]]])

    # A part that is first at all its questions wins whatever the others do. So rounds give what a queue would.
    running = np.flatnonzero(is_matched | ~is_among(rows["priority"], np.sort(kept["priority"])))
    while len(running := where_no_part(running, is_taken[questions[running]])):
        first = np.full(len(distinct), np.inf)
        np.minimum.at(first, questions[running], times[running])
        winners = where_no_part(running, times[running] > first[questions[running]])
        has_won[winners] = is_taken[questions[winners]] = True
    yield batch_of(ENCODED, {name: column[has_won] for name, column in rows.items()})


def count_cells(batches: Batches, groups: Array, has_names: bool) -> Iterator[pa.RecordBatch]:
    """Read groups, and yield `CELL_COUNTS`. `groups` has the number of each stratum."""
    for batch in regrouped(batches, scale=8):
        cells = batch["cell"].to_numpy()
        if not has_names:
            cells = stratum_of(cells) << 2 * NAME_BITS
        table = pa.table({"cell": cells, "priority": batch["priority"]})
        sums = table.group_by("cell", use_threads=False).aggregate([("priority", "count"), ("priority", "min")])
        cells, counts, lowest = (sums[name].to_numpy() for name in ("cell", "priority_count", "priority_min"))
        draws = lowest.astype(np.float64) * groups[stratum_of(cells)]
        yield batch_of(CELL_COUNTS, {"cell": cells, "groups": counts, "lowest": lowest, "draws": draws})


def count_bins(batches: Batches, quotas: ByCell, bits: int) -> Iterator[pa.RecordBatch]:
    """Read groups, and count those of the listed cells `BY_BIN`: by the cell's place and the priority's first bits."""
    counters = TaskCounters()
    for places, priorities in _in_cells(batches, quotas):
        counters.add_ids(BY_BIN, (places << bits) + (priorities >> 63 - bits), len(quotas.cells) << bits)
    yield from counters.batches(COUNTER_SCHEMA)


def groups_in_bins(batches: Batches, bins: ByCell, bits: int) -> Iterator[pa.RecordBatch]:
    """Read groups, and yield as `RANKED` those that are in the given bin of their cell."""
    for places, priorities in _in_cells(batches, bins):
        is_inside = priorities >> 63 - bits == bins.values[places]
        yield batch_of(RANKED, {"place": places[is_inside], "priority": priorities[is_inside]})


def nth_lowest(batches: Batches, ranks: Array) -> Iterator[pa.RecordBatch]:
    """Read all the `RANKED` rows of some cells, and yield for each the one with its rank, counting from 1."""
    places, priorities = _columns(batches, *RANKED.names).values()
    order = np.lexsort((priorities, places))
    starts = np.flatnonzero(run_starts(places[order]))
    rows = order[starts + ranks[places[order[starts]]] - 1]
    yield batch_of(RANKED, {"place": places[rows], "priority": priorities[rows]})


def priorities_up_to(batches: Batches, highest: ByCell | None) -> Iterator[pa.RecordBatch]:
    """Read groups, and yield the `PRIORITIES` of those up to the highest of their cell, or with None of all."""
    if highest is None:
        yield from (batch_of(PRIORITIES, {PRIORITY: batch["priority"]}) for batch in batches)
        return
    for places, priorities in _in_cells(batches, highest):
        yield batch_of(PRIORITIES, {PRIORITY: priorities[priorities <= highest.values[places]]})


def _in_cells(batches: Batches, listed: ByCell) -> Iterator[tuple[Array, Array]]:
    for batch in regrouped(batches, scale=8):
        rows, places = listed.find(batch["cell"].to_numpy())
        yield places, batch["priority"].to_numpy()[rows]


def _columns(batches: Batches, *names: str) -> _Columns:
    held = list(batches)
    return {name: np.concatenate([batch[name].to_numpy() for batch in held] or [np.zeros(0, int)]) for name in names}


def _parted(rows: _Columns) -> tuple[_Columns, _Columns]:
    """Return the evidence, and the other rows."""
    is_evidence = rows["reason"] == EVIDENCE
    evidence, others = ({name: rows[name][mask] for name in rows} for mask in (is_evidence, ~is_evidence))
    return evidence, others


def _assembled(rows: _Columns, encoding: Encoding) -> tuple[Array, Array, Array, Array, Array]:
    """Return the rows' order by group, and each group's start in it, its cell, its reason, and whether it is whole.

    In the rare case that two groups have the same 63-bit priority, neither is whole.
    """
    order = np.argsort(rows["priority"])
    starts = np.flatnonzero(run_starts(rows["priority"][order]))
    cells = np.bitwise_or.reduceat(rows["cell"][order], starts)
    sizes = encoding.group_sizes[encoding.strategy_of(rows["cell"][order[starts]])]
    is_whole = np.diff(starts, append=len(order)) == sizes
    return order, starts, cells, np.maximum.reduceat(rows["reason"][order], starts), is_whole
