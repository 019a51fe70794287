"""What `curate` is asked for, and the terms in which it counts its candidates.

The unit of choice is a *group*: a classic or balanced pair, or a matched group. A *stratum* is one strategy in one
split and one subset. A *cell* is the groups of a stratum that ask about the same names.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from pope_spark.registry import STRATEGIES
from pope_spark.rules.names import name_key

#: The one split of a run that has no splits, and its one subset if it has no subsets.
WHOLE = ""
#: The number of all the names that need not be told apart, since no option can limit them.
ANY_NAME = 0
#: Under `--balance`, a size counts as reached if this much of it is.
REACHED = 0.995
#: Under `--balance`, the highest name-only ceiling that the groups of an earlier release may cause.
HIGHEST_CEILING = 0.505


@dataclass(frozen=True)
class Curation:
    """Each field is the option of the same name, resolved: one that names a file holds the file's content."""

    #: The strategies of `mix`, or without one all that the source has.
    strategies: tuple[str, ...]
    mix: Mapping[str, float] | None = None
    size: int | Mapping[str, int] | None = None
    subsets: Mapping[str, float] | None = None
    balance: bool = False
    max_per_object: int | None = None
    hardest: float | None = None
    where: str | None = None
    templates: tuple[str, ...] = ()
    exclude_images: tuple[str, ...] = ()
    match_images: str = "exact"
    keep_benchmark_images: bool = False
    seed: int = 0

    def fraction_of(self, strategy: str) -> float:
        return self.mix[strategy] if self.mix else 1 / len(self.strategies)

    def starved_by(self, size: int) -> str | None:
        """Return a strategy of the mix whose share of this size is less than one group, if there is one."""
        shares = {strategy: round(size * fraction, 6) for strategy, fraction in (self.mix or {}).items()}
        return next((strategy for strategy, share in shares.items() if share < STRATEGIES[strategy].group_size), None)


class ExclusionReason(IntEnum):
    """Why a group is not a candidate, or is dropped from an earlier release. The highest that applies is reported."""

    NONE = 0
    REPEATED = 1
    TOO_EASY = 2
    CONTRADICTED = 3
    BENCHMARK = 4
    EXCLUDED = 5
    REMOVED = 6


class Stratum(NamedTuple):
    strategy: str
    split: str
    subset: str

    @property
    def group_size(self) -> int:
        return STRATEGIES[self.strategy].group_size


class Cell(NamedTuple):
    #: The numbers of the names that its groups ask about with each label.
    yes: int
    no: int
    groups: int
    lowest_priority: int


#: Each stratum's cells, in the order of their lowest priority.
Cells = Mapping[Stratum, list[Cell]]


@dataclass
class CurationCounts:
    """Counts of questions, such as those that are kept from an earlier release. Names go by their keys."""

    by_stratum: Counter[Stratum] = field(default_factory=Counter)
    by_name: Counter[str] = field(default_factory=Counter)
    #: How much more often each name is a "yes" than a "no".
    surplus: defaultdict[Stratum, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def add(self, stratum: Stratum, name: str, label: str, questions: int = 1) -> None:
        self.by_stratum[stratum] += questions
        self.by_name[name_key(name)] += questions
        self.surplus[stratum][name_key(name)] += questions if label == "yes" else -questions

    def ceiling(self, strata: Iterable[Stratum]) -> float:
        """Return the accuracy, on these strata, of giving each name its commoner label in its subset."""
        questions, surplus = 0, Counter[tuple[str, str]]()
        for stratum in strata:
            questions += self.by_stratum[stratum]
            surplus.update({(stratum.subset, name): amount for name, amount in self.surplus[stratum].items()})
        return (questions + sum(map(abs, surplus.values()))) / (2 * questions) if questions else 0.5

    def unbalanced(self) -> dict[tuple[str, str], float]:
        """Return the ceiling of each (strategy, split) that is above what `--balance` allows."""
        parts = defaultdict(list)
        for stratum in self.by_stratum:
            parts[stratum.strategy, stratum.split].append(stratum)
        ceilings = {part: self.ceiling(strata) for part, strata in sorted(parts.items())}
        return {part: ceiling for part, ceiling in ceilings.items() if ceiling > HIGHEST_CEILING}


def name_numbers(questions: Mapping[str, int], curation: Curation) -> dict[str, int]:
    """Number the names that the cells must tell apart, given the most `questions` that each name key could get."""
    cap = curation.max_per_object
    limited = [name for name, count in questions.items() if curation.balance or (cap is not None and count > cap)]
    return {name: number for number, name in enumerate(sorted(limited), ANY_NAME + 1)}
