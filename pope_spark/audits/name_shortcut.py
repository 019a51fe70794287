"""Measure how well a strategy's labels can be predicted from the asked name, the question or the image alone."""

from __future__ import annotations

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.arrays.ragged import Array
from pope_spark.kernels.hashes import combined, text_hashes
from pope_spark.results.audit import StrategyAudit, SubsetAudit

NO_SUBSET = ""
TOP_NEGATIVES = 10
_SPILL_FILES = 64


@dataclass
class _NameCounts:
    """Questions, counted by object and label."""

    yes: Counter[str] = field(default_factory=Counter)
    no: Counter[str] = field(default_factory=Counter)

    @property
    def correct(self) -> int:
        """The best classifier that sees only the name predicts each name's majority label, and gets so many right."""
        return (self.yes | self.no).total()

    def summary(self) -> SubsetAudit:
        questions = self.yes.total() + self.no.total()
        top = sorted(self.no.items(), key=lambda item: (-item[1], item[0]))[:TOP_NEGATIVES]
        return {
            "questions": questions,
            "yes_share": self.yes.total() / questions,
            "name_only_ceiling": self.correct / questions,
            "top_negatives": [{"object": name, "questions": count} for name, count in top],
        }


@dataclass
class LabelCounts:
    """One strategy's questions, counted by subset, object and label."""

    by_subset: defaultdict[str, _NameCounts] = field(default_factory=lambda: defaultdict(_NameCounts))
    #: The number of questions that repeat an earlier one about the same image.
    duplicates: int = 0
    #: With claims only: how many are answered correctly by the majority label of their text, and of their image.
    majority_correct: tuple[int, int] | None = None

    def add(self, subset: str | None, name: str, label: str, questions: int) -> None:
        counts = self.by_subset[subset or NO_SUBSET]
        (counts.yes if label == "yes" else counts.no)[name] += questions

    def summary(self) -> StrategyAudit:
        """Return the strategy's audit. There must be at least one question."""
        total = _NameCounts()
        for counts in self.by_subset.values():
            total.yes.update(counts.yes)
            total.no.update(counts.no)
        pooled = total.summary()
        questions, top = pooled["questions"], pooled["top_negatives"]
        audit: StrategyAudit = {
            "questions": questions,
            "yes_share": pooled["yes_share"],
            # A model can often tell the subsets apart, so opposite skews in two of them must not cancel.
            "name_only_ceiling": sum(counts.correct for counts in self.by_subset.values()) / questions,
            "distinct_negatives": len(total.no),
            "top_negatives": top,
            "top_negatives_share": sum(each["questions"] for each in top) / total.no.total() if top else None,
            "duplicates": self.duplicates,
        }
        if self.by_subset.keys() != {NO_SUBSET}:
            audit["subsets"] = {subset: counts.summary() for subset, counts in sorted(self.by_subset.items())}
        if self.majority_correct:
            audit["question_only_ceiling"], audit["image_only_ceiling"] = (
                correct / questions for correct in self.majority_correct
            )
        return audit


def count_labels(tables: Iterable[pa.Table]) -> LabelCounts:
    """Count one strategy's rows in a single pass. Hashes of the rows are spilled to disk, to bound the memory."""
    totals, keys = LabelCounts(), ["subset", "object", "label"]
    with ExitStack() as stack:
        asked, by_question, by_image = (SpilledHashes(stack) for _ in range(3))
        for table in tables:
            counts = table.group_by(keys, use_threads=False).aggregate([([], "count_all")])
            for row in zip(*(counts[name].to_pylist() for name in (*keys, "count_all")), strict=True):
                totals.add(*row)
            has_claims = "question" in table.column_names
            images, subjects = text_hashes(table["image"]), text_hashes(table["question" if has_claims else "object"])
            asked.add(combined(images, subjects))
            if has_claims:
                is_yes = np.asarray(pc.equal(table["label"], "yes"))
                by_question.add(_with_label(combined(subjects, text_hashes(table["subset"])), is_yes))
                by_image.add(_with_label(images, is_yes))
        totals.duplicates = sum(
            int(np.count_nonzero(partition[1:] == partition[:-1])) for partition in asked.sorted_partitions()
        )
        if by_question.files:
            totals.majority_correct = (
                sum(map(_majority_correct, by_question.sorted_partitions())),
                sum(map(_majority_correct, by_image.sorted_partitions())),
            )
    return totals


def _with_label(hashes: Array, is_yes: Array) -> Array:
    """Replace the lowest bit of each hash with the label."""
    return np.asarray((hashes & ~np.uint64(1)) | is_yes)


def _majority_correct(labelled: Array) -> int:
    """Count the rows that have their key's majority label. Each value is a hash whose lowest bit is the label."""
    _, groups = np.unique(labelled >> np.uint64(1), return_inverse=True)
    yeses = np.bincount(groups, labelled & np.uint64(1))
    return int(np.maximum(yeses, np.bincount(groups) - yeses).sum())


class SpilledHashes:
    """Hashes that are range-partitioned into temporary files, and read back one sorted partition at a time."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self.files: list[IO[bytes]] = []

    def add(self, hashes: Array) -> None:
        if not self.files:
            self.files = [self._stack.enter_context(tempfile.TemporaryFile()) for _ in range(_SPILL_FILES)]  # noqa: SIM115
        hashes = np.sort(hashes)
        limits = np.arange(1, _SPILL_FILES, dtype=np.uint64) * np.uint64(2**64 // _SPILL_FILES)
        for file, partition in zip(self.files, np.split(hashes, np.searchsorted(hashes, limits)), strict=True):
            file.write(partition.tobytes())

    def sorted_partitions(self) -> Iterator[Array]:
        for file in self.files:
            file.seek(0)
            yield np.sort(np.frombuffer(file.read(), np.uint64))
