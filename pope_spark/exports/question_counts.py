"""How many questions an export holds, by split, strategy, object and label."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.files.json_writer import joined

#: Stands for the split of an export that has none.
NO_SPLIT = ""
TRAIN = "train"
_KEYS = ["split", "strategy", "object"]
_CELLS = pa.schema({**dict.fromkeys(_KEYS, pa.string()), "yes": pa.int64(), "no": pa.int64()})


class QuestionCounts:
    def __init__(self, splits: Sequence[str], strategies: Sequence[str]) -> None:
        """The arguments give the order of the results, which leave out whatever has no questions."""
        self._splits, self._strategies = splits, strategies
        self._cells = _CELLS.empty_table()

    def add(self, strategy: str, cells: pa.Table) -> None:
        """Count one strategy's questions, given as the rows of `count_by_object`."""
        splits = cells["split"] if "split" in cells.column_names else pa.repeat(NO_SPLIT, len(cells))
        columns = {"split": splits, "strategy": pa.repeat(strategy, len(cells)), "object": cells["object"]}
        columns |= {label: pc.if_else(pc.equal(cells["label"], label), cells["amount"], 0) for label in ("yes", "no")}
        self._cells = _summed(pa.concat_tables([self._cells, pa.table(columns, _CELLS)]), _KEYS)

    @property
    def total(self) -> int:
        return self.labels().total()

    def of_split(self, split: str) -> int:
        return self.labels(split=split).total()

    def of_strategy(self, strategy: str) -> int:
        return self.labels(strategy=strategy).total()

    def labels(self, **values: str) -> Counter[str]:
        """Return how many questions with this `split` or `strategy` are a "yes", and how many a "no"."""
        cells = self._with(values)
        return Counter({label: pc.sum(cells[label]).as_py() or 0 for label in ("yes", "no")})

    def by_split_and_strategy(self) -> dict[tuple[str, str], Counter[str]]:
        cells = [(split, strategy) for split in self._splits for strategy in self._strategies]
        return {cell: labels for cell in cells if (labels := self.labels(split=cell[0], strategy=cell[1])).total()}

    def name_only_ceiling(self, **values: str) -> float:
        """Return the accuracy of answering each of these questions with the commoner label of its object."""
        names = _summed(self._with(values), ["object"])
        return int(pc.sum(pc.max_element_wise(names["yes"], names["no"])).as_py()) / self.labels(**values).total()

    def most_skewed_names(self, strategy: str, limit: int) -> list[dict[str, Any]]:
        """Return the objects whose two labels differ most in number, as rows of `object`, `yes` and `no`."""
        names = _summed(self._with({"strategy": strategy}), ["object"])
        names = names.append_column("skew", pc.abs(pc.subtract(names["yes"], names["no"])))
        skewed = names.filter(pc.field("skew") > 0).sort_by([("skew", "descending"), ("object", "ascending")])
        return list(skewed.drop_columns("skew").slice(0, limit).to_pylist())

    def _with(self, values: dict[str, str]) -> pa.Table:
        cells = self._cells
        for name, value in values.items():
            cells = cells.filter(pc.equal(cells[name], value))
        return cells


def count_by_object(questions: pa.Table, by: str) -> pa.Table:
    """Return the `amount` of questions for each `object`, `label` and, if they have that column, value of `by`.

    A name in a subset counts as a name of its own, as in `audit`: opposite skews in two subsets must not cancel.
    """
    keys = [name for name in (by, "object", "label", "subset") if name in questions.column_names]
    counts = questions.group_by(keys, use_threads=False).aggregate([([], "count_all")])
    columns = {name: counts[name].cast(pa.string()) for name in keys}
    if "subset" in columns:
        columns["object"] = joined(columns["object"], " (", columns.pop("subset"), ")")
    return pa.table(columns | {"amount": counts["count_all"]})


def _summed(cells: pa.Table, keys: list[str]) -> pa.Table:
    sums = cells.group_by(keys, use_threads=False).aggregate([("yes", "sum"), ("no", "sum")])
    return sums.select([*keys, "yes_sum", "no_sum"]).rename_columns([*keys, "yes", "no"])
