"""How many questions an export holds, by split, strategy and label."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import pyarrow as pa

#: Stands for the split of an export that has none.
NO_SPLIT = ""
TRAIN = "train"


class QuestionCounts:
    def __init__(self, splits: Iterable[str], strategies: Iterable[str]) -> None:
        """The arguments give the order of the results, which leave out whatever has no questions."""
        self._cells = [(split, strategy) for split in splits for strategy in strategies]
        self._labels: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)

    def add(self, split: str, strategy: str, label: str, count: int) -> None:
        self._labels[split, strategy][label] += count

    def add_batch(self, strategy: str, questions: pa.Table) -> None:
        columns = [name for name in ("split", "label") if name in questions.column_names]
        for row in questions.group_by(columns, use_threads=False).aggregate([([], "count_all")]).to_pylist():
            self.add(row.get("split", NO_SPLIT), strategy, row["label"], row["count_all"])

    @property
    def total(self) -> int:
        return sum(labels.total() for labels in self._labels.values())

    def by_split_and_strategy(self) -> dict[tuple[str, str], Counter[str]]:
        return {cell: self._labels[cell] for cell in self._cells if self._labels[cell].total()}

    def of_split(self, split: str) -> int:
        return sum(labels.total() for cell, labels in self._labels.items() if cell[0] == split)

    def of_strategy(self, strategy: str) -> int:
        return sum(labels.total() for cell, labels in self._labels.items() if cell[1] == strategy)
