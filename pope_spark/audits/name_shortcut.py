"""What a strategy's labels give away through the asked name alone."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from pope_spark.kernels.hashes import combined, text_hashes
from pope_spark.results import StrategyAudit

TOP_NEGATIVES = 10
_SPILL_FILES = 64


@dataclass
class Tally:
    """One strategy's questions, counted by object and label."""

    yes: Counter[str] = field(default_factory=Counter)
    no: Counter[str] = field(default_factory=Counter)
    #: Questions that ask an (image, object) again.
    duplicates: int = 0

    def add(self, name: str, label: str, questions: int) -> None:
        (self.yes if label == "yes" else self.no)[name] += questions

    def summary(self) -> StrategyAudit:
        questions = self.yes.total() + self.no.total()
        top = sorted(self.no.items(), key=lambda item: (-item[1], item[0]))[:TOP_NEGATIVES]
        return {
            "questions": questions,
            "yes_share": self.yes.total() / questions,
            # The best that a table from name to answer can do: each name's commoner label.
            "name_only_ceiling": (self.yes | self.no).total() / questions,
            "distinct_negatives": len(self.no),
            "top_negatives": [{"object": name, "questions": count} for name, count in top],
            "top_negatives_share": sum(count for _, count in top) / self.no.total() if top else None,
            "duplicates": self.duplicates,
        }


def tally_questions(tables: Iterable[pa.Table]) -> Tally:
    """Count one strategy's (image, object, label) rows as they stream by."""
    tally = Tally()
    with ExitStack() as stack:
        # Repeats are found among 64-bit hashes, which wait on disk and come back a share at a time.
        shares = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(_SPILL_FILES)]
        for table in tables:
            counts = table.group_by(["object", "label"], use_threads=False).aggregate([([], "count_all")])
            for row in zip(*(counts[name].to_pylist() for name in ("object", "label", "count_all")), strict=True):
                tally.add(*row)
            asked = np.sort(combined(text_hashes(table["image"]), text_hashes(table["object"])))
            limits = np.arange(1, _SPILL_FILES, dtype=np.uint64) * np.uint64(2**64 // _SPILL_FILES)
            for share, hashes in zip(shares, np.split(asked, np.searchsorted(asked, limits)), strict=True):
                share.write(hashes.tobytes())
        for share in shares:
            share.seek(0)
            asked = np.sort(np.frombuffer(share.read(), np.uint64))
            tally.duplicates += int(np.count_nonzero(asked[1:] == asked[:-1]))
    return tally
