"""The choice of `rules/curation.py`, on a table of any size.

The tasks turn the probes into a few numbers each, shuffle these into groups, and count the groups by cell. The driver
sees only the cells. Whole probes are read again at the end, when it is known which are wanted.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pope_spark.execution.context import ExecutionContext
from pope_spark.execution.counters import COUNTER_SCHEMA
from pope_spark.execution.dataset import ArrowDataset, union
from pope_spark.kernels import curation_groups as kernels
from pope_spark.kernels.curation import ENCODED, NAMES, SUBSETS, Encoding, Filters, renumber_pairs, survey
from pope_spark.pipeline import curation_groups as steps
from pope_spark.pipeline.curation_extension import Kept
from pope_spark.registry import ABOUT_EXISTENCE, PER_IMAGE
from pope_spark.rules.curation_quotas import Allocation, allocate
from pope_spark.rules.curation_repeats import race_speeds, races_by_cell
from pope_spark.rules.curation_request import Cells, Curation, CurationCounts, ExclusionReason, name_numbers
from pope_spark.rules.names import name_key


@dataclass(frozen=True)
class Plan:
    """The candidates, and how many of them to take."""

    encoding: Encoding
    groups: steps.Groups
    cells: Cells
    allocation: Allocation
    #: Each strategy's questions that are no candidates, by reason. Those that fail `--where` are not among them.
    excluded: Mapping[str, Mapping[ExclusionReason, int]]

    @property
    def is_sampled(self) -> bool:
        """Whether there were too many cells to consider them all."""
        return bool(sum(cell.groups for own in self.cells.values() for cell in own) < self.groups.by_stratum.sum())

    def chosen(self) -> Counter[str]:
        """Return the number of questions to take of each strategy."""
        questions = Counter[str]()
        for stratum, quotas in self.allocation.quotas.items():
            questions[stratum.strategy] += stratum.group_size * sum(quotas)
        return questions


def plan_choice(
    execution: ExecutionContext,
    probes: ArrowDataset,
    passing: ArrowDataset,
    probe_counts: Mapping[str, int],
    has_all_slots: bool,
    curation: Curation,
    splits: Mapping[str, float],
    filters: Filters,
    kept: Kept | None,
) -> Plan:
    """Find the candidates and their quotas.

    `passing` has those of the source's `probes` that pass `--where`. `has_all_slots` says that no image of the source
    lacks a slot under one per-image strategy that it has under another.
    """
    kept_counts = kept.counts if kept else CurationCounts()
    rows = sum(probe_counts[strategy] for strategy in curation.strategies)
    encoding = _encoding(probes, curation, list(splits), kept_counts)
    if has_all_slots and not kept and _can_deal(curation, rows):
        encoding = replace(encoding, speeds=list(map(curation.fraction_of, curation.strategies)))
    if kept or (_has_rivals(curation) and not encoding.speeds):
        before, groups = _race(
            execution, steps.encoded(passing, encoding, filters), rows, encoding, curation, splits, kept
        )
    else:
        candidates = steps.encoded(passing, encoding, filters, has_questions=False)
        by_group = steps.shuffled(execution, candidates, "priority", rows // len(encoding.speeds or [1]))
        before = groups = steps.groups_of(execution, by_group, encoding)

    excluded = {}
    for strategy, by_reason in before.by_reason.items():
        repeated = by_reason[ExclusionReason.NONE] - groups.by_reason[strategy][ExclusionReason.NONE]
        repeated += probe_counts[strategy] - sum(by_reason.values()) if encoding.speeds else 0
        excluded[strategy] = {**by_reason, ExclusionReason.NONE: 0, ExclusionReason.REPEATED: repeated}
    cells = steps.cells_of(groups, encoding)
    return Plan(encoding, groups, cells, allocate(cells, curation, splits, kept_counts, encoding.numbers), excluded)


def chosen_probes(execution: ExecutionContext, probes: ArrowDataset, plan: Plan, first_pair: int) -> ArrowDataset:
    """Return the probes that a plan chooses, which must be some, with the column `PRIORITY`."""
    amounts = {
        stratum: {cell[:2]: quota for cell, quota in zip(plan.cells[stratum], quotas, strict=True) if quota}
        for stratum, quotas in plan.allocation.quotas.items()
    }
    quotas = steps.by_cell(amounts, plan.encoding, np.int64)
    highest = replace(quotas, values=steps.highest_priorities(execution, plan.groups, quotas))
    rows = steps.probes_of(execution, probes, plan.encoding, plan.groups, highest, int(quotas.values.sum()))
    return rows.map_batches(renumber_pairs, rows.schema, first=first_pair) if first_pair else rows


def _encoding(probes: ArrowDataset, curation: Curation, splits: list[str], kept: CurationCounts) -> Encoding:
    """Survey the probes for their names and subsets."""
    texts = probes.select("strategy", "object", "subset")
    counters = texts.map_batches(survey, COUNTER_SCHEMA, strategies=curation.strategies).sum_counters()
    questions, names = kept.by_name.copy(), counters.rows(NAMES)
    for name, count in zip(names["text"].to_pylist(), names["amount"].to_pylist(), strict=True):
        questions[name_key(name)] += count
    subsets = {*counters.rows(SUBSETS)["text"].to_pylist(), *(curation.subsets or ())}
    subsets.update(stratum.subset for stratum in kept.by_stratum)
    return Encoding(curation.seed, curation.strategies, splits, sorted(subsets), name_numbers(questions, curation))


def _can_deal(curation: Curation, rows: int) -> bool:
    """Return whether the first strategy in an image takes all its slots, given that every strategy has them all.

    The race then needs no shuffle, since each task can deal out its images by itself.
    """
    is_filtered = curation.where is not None or curation.hardest is not None or races_by_cell(curation, rows)
    return _has_rivals(curation) and set(curation.strategies) <= set(PER_IMAGE) and not is_filtered


def _has_rivals(curation: Curation) -> bool:
    """Return whether two of the strategies can ask the same question."""
    return len(set(curation.strategies) & set(ABOUT_EXISTENCE)) > 1


def _race(
    execution: ExecutionContext,
    candidates: ArrowDataset,
    rows: int,
    encoding: Encoding,
    curation: Curation,
    splits: Mapping[str, float],
    kept: Kept | None,
) -> tuple[steps.Groups, steps.Groups]:
    """Return the groups of the encoded `candidates` with their repeats, and without them."""
    # If no group spans two images, one shuffle by image serves every step.
    is_local = kept is None and not encoding.matches_images.any()
    together = steps.shuffled(execution, candidates, "image" if is_local else "priority", rows)
    before = steps.groups_of(execution, together, encoding)
    by_cell = _has_rivals(curation) and races_by_cell(curation, rows)
    cells = steps.cells_of(before, encoding, has_names=by_cell)
    speeds = race_speeds(cells, curation, splits, encoding.numbers if by_cell else None)

    racing = together.map_batches(kernels.complete_cells, ENCODED, encoding=encoding)
    if not is_local:
        racing = union([racing, kept.evidence]) if kept else racing
        racing = steps.shuffled(execution, racing, "image", rows + (kept.counts.by_stratum.total() if kept else 0))
    winners = racing.map_batches(
        kernels.drop_repeats,
        ENCODED,
        encoding=encoding,
        speeds=np.array([speeds[stratum].default for stratum in encoding.strata]),
        by_cell=steps.by_cell({stratum: each.by_names for stratum, each in speeds.items()}, encoding, np.float64),
    )
    if encoding.matches_images.any():
        winners = steps.shuffled(execution, winners.select("priority", "cell", "reason"), "priority", rows)
    return before, steps.groups_of(execution, winners, encoding)
