"""From counts of (label, verdict) to POPE's figures. "Yes" is the positive class."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pope_spark.questions.coded import Ints, Mask
from pope_spark.scoring.bootstrap import Floats

#: A no label answered no, yes and unparsed, then a yes label likewise.
CELLS = 6


def cell_numbers(is_yes: Mask, verdict: Ints) -> Ints:
    return np.asarray(is_yes * np.int8(3) + verdict)


@dataclass(frozen=True)
class Confusion:
    """Each field has the shape of the counts without their last axis, so one formula serves all resamples."""

    n: Floats
    tp: Floats
    fp: Floats
    tn: Floats
    fn: Floats
    unparsed: Floats
    right: Floats
    yeses: Floats

    @property
    def f1(self) -> Floats:
        return _ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    @property
    def yes_ratio(self) -> Floats:
        return _ratio(self.yeses, self.n)

    def counts(self) -> dict[str, int]:
        return {name: int(getattr(self, name)) for name in ("n", "tp", "fp", "tn", "fn", "unparsed")}

    def ratios(self) -> dict[str, float | None]:
        return {
            "f1": figure(self.f1),
            "accuracy": figure(_ratio(self.right, self.n)),
            "precision": figure(_ratio(self.tp, self.tp + self.fp)),
            "recall": figure(_ratio(self.tp, self.tp + self.fn)),
            "yes_ratio": figure(self.yes_ratio),
        }


def confusion(cells: Any, parser: str) -> Confusion:
    """The parsers differ in where an unparsed answer goes, and in what their yes ratio counts."""
    tn, fp, unparsed_no, fn, tp, unparsed_yes = np.moveaxis(np.asarray(cells, np.float64), -1, 0)
    n, right, unparsed, yeses = np.sum(cells, axis=-1), tp + tn, unparsed_no + unparsed_yes, tp + fp
    if parser == "lmms-eval":  # in none of the four counts; and its yes ratio is that of the labels
        yeses = tp + fn + unparsed_yes
    elif parser == "vlmevalkit":  # a no, except for accuracy
        tn, fn = tn + unparsed_no, fn + unparsed_yes
    else:  # wrong under either label
        fp, fn = fp + unparsed_no, fn + unparsed_yes
        yeses = tp + fp if parser == "vcd" else yeses
    return Confusion(n, tp, fp, tn, fn, unparsed, right, yeses)


def figure(value: Any) -> float | None:
    """A number for JSON: null where it is undefined."""
    return None if np.isnan(value) else float(value)


def _ratio(part: Floats, whole: Floats) -> Floats:
    return np.asarray(np.divide(part, whole, out=np.full(np.shape(part), np.nan), where=whole != 0))
