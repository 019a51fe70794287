"""What `curate` returns."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.results.curate import CurateResult
from pope_spark.storage.run_record import RunRecord

_COMMONEST_OBJECTS = 10


def name_only_ceilings(counts: pa.Table, strategies: Iterable[str]) -> dict[str, float]:
    """`counts` is the table of `question_counts`."""
    return {strategy: _ceiling(counts.filter(pc.equal(counts["strategy"], strategy))) for strategy in strategies}


def result_of(output: str, record: RunRecord, counts: pa.Table, unchanged: bool) -> CurateResult:
    strategies, by_split = record.probes, _sums(counts, "split", "strategy")
    objects = sorted(_sums(counts, "object").items(), key=lambda each: (-each[1], each[0]))
    return {
        "run_id": record.run_id,
        "output": output,
        "unchanged": unchanged,
        "engine": record.engine,
        "source_run": record.input["curated_from"]["run_id"],
        "questions": sum(strategies.values()),
        "strategies": strategies,
        "splits": {
            split: {strategy: by_split[split, strategy] for strategy in strategies} for split in record.settings.splits
        },
        "commonest_objects": {name: count for (name,), count in objects[:_COMMONEST_OBJECTS]},
        "name_only_ceiling": name_only_ceilings(counts, strategies) | {"all": _ceiling(counts)},
        "left_out": origin_of(record)["left_out"],
        "probes_fingerprint": record.probes_fingerprint,
    }


def origin_of(record: RunRecord) -> dict[str, Any]:
    """Return what a curated run records of its source."""
    return cast(dict[str, Any], record.input["curated_from"])


def _ceiling(counts: pa.Table) -> float:
    """Return the accuracy of answering every question with its object's commoner label."""
    sums = _sums(counts, "object", "label")
    names = {name for name, _ in sums}
    return sum(max(sums[name, "yes"], sums[name, "no"]) for name in names) / sums.total()


def _sums(counts: pa.Table, *columns: str) -> Counter[tuple[str, ...]]:
    rows = counts.group_by(list(columns)).aggregate([("questions", "sum")]).to_pylist()
    return Counter({tuple(row[column] for column in columns): row["questions_sum"] for row in rows})
