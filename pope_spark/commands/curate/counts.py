"""What `curate` returns."""

from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.results.curate import CurateResult
from pope_spark.storage.run_record import RunRecord

_COMMONEST_OBJECTS = 10


def name_only_ceilings(counts: pa.Table, strategies: Iterable[str]) -> dict[str, float]:
    """`counts` is the table of `label_counts`."""
    return {strategy: _ceiling(counts.filter(pc.equal(counts["strategy"], strategy))) for strategy in strategies}


def result_of(output: str, record: RunRecord, counts: pa.Table, unchanged: bool) -> CurateResult:
    strategies, by_split = record.probes, _sums(counts, "split", "strategy")
    objects = sorted(_sums(counts, "object").items(), key=lambda each: (-each[1], each[0]))
    origin, has_subset = record.input["curated_from"], pc.is_valid(counts["subset"])
    return {
        "run_id": record.run_id,
        "output": output,
        "unchanged": unchanged,
        "engine": record.engine,
        "source_run": origin["run_id"],
        "questions": sum(strategies.values()),
        "strategies": strategies,
        "splits": {
            split: {strategy: by_split[split, strategy] for strategy in strategies} for split in record.settings.splits
        },
        "subsets": {name: count for (name,), count in sorted(_sums(counts.filter(has_subset), "subset").items())},
        "commonest_objects": {name: count for (name,), count in objects[:_COMMONEST_OBJECTS]},
        "name_only_ceiling": name_only_ceilings(counts, strategies) | {"all": _ceiling(counts)},
        "left_out": origin["left_out"],
        "extends": origin.get("extends"),
        "probes_fingerprint": record.probes_fingerprint,
    }


def _ceiling(counts: pa.Table) -> float:
    """Return the accuracy of answering every question with its object's commoner label in its subset."""
    sums = _sums(counts, "subset", "object", "label")
    names = {(subset, name) for subset, name, _ in sums}
    return sum(max(sums[*name, "yes"], sums[*name, "no"]) for name in names) / sums.total() if sums else 0.5


def _sums(counts: pa.Table, *columns: str) -> Counter[tuple[str, ...]]:
    rows = counts.group_by(list(columns)).aggregate([("questions", "sum")]).to_pylist()
    return Counter({tuple(row[column] for column in columns): row["questions_sum"] for row in rows})
