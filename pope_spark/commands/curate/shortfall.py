"""Refusing a set that is not what was asked for, with the cause and a size that works."""

from collections import Counter
from collections.abc import Mapping

from pope_spark.errors import InputError
from pope_spark.pipeline.curation import Plan
from pope_spark.progress import log
from pope_spark.rules.curation import MAX_CELLS
from pope_spark.rules.curation_quotas import Demand
from pope_spark.rules.curation_request import Curation, CurationCounts, ExclusionReason, Stratum

#: A split may fall this far below its share of a strategy without a warning.
_SPLIT_TOLERANCE = 0.2
_REASONS = {
    ExclusionReason.REMOVED: "about removed images",
    ExclusionReason.EXCLUDED: "dropped by --exclude-images",
    ExclusionReason.BENCHMARK: "about POPE's images (see --keep-benchmark-images)",
    ExclusionReason.TOO_EASY: "dropped by --hardest",
    ExclusionReason.REPEATED: "in groups that would repeat a question",
}
_SAMPLED = f"The names have too many combinations, so only a sample of {MAX_CELLS:,} was considered."


def check_kept(kept: CurationCounts, curation: Curation) -> None:
    """Refuse a size that an earlier release already exceeds."""
    sizes: Mapping[str, int] | Mapping[None, int | None]
    sizes = curation.size if isinstance(curation.size, Mapping) else {None: curation.size}
    for split, size in sizes.items():
        questions = sum(count for stratum, count in kept.by_stratum.items() if split in (None, stratum.split))
        if size is not None and questions > size:
            raise InputError(
                f"--size asks for {size:,} questions{f' in {split}' if split else ''}, but the earlier release has "
                f"{questions:,} that stay. --extend only adds: raise --size, or leave --extend out."
            )


def check_plan(plan: Plan, curation: Curation, source_counts: Mapping[str, int], kept: CurationCounts) -> None:
    questions = kept.by_stratum.copy()
    for stratum, quotas in plan.allocation.quotas.items():
        questions[stratum] += stratum.group_size * sum(quotas)
    demand = plan.allocation.exhausted or Demand(None, None, None)
    reason = _why_exhausted(plan, curation, source_counts, demand)
    if lacking := _lacking(+questions, curation):
        raise InputError(f"These options allow no set with {lacking}.\n{reason}")
    if plan.allocation.exhausted and curation.size is not None:
        sizes = plan.allocation.sizes
        if any(map(curation.starved_by, sizes.values())):
            raise InputError(f"These options allow no set with a whole group of every strategy of the mix.\n{reason}")
        working = ",".join(f"{split}={size}" if split else str(size) for split, size in sizes.items())
        asked = curation.size if isinstance(curation.size, int) else curation.size[str(demand.split)]
        raise InputError(
            f"--size asks for {asked:,} questions{f' in {demand.split}' if demand.split else ''}, but these options "
            f"allow {sizes[demand.split]:,}.\n{reason}\n"
            f"Use --size {working}, change the other options, or build more probes."
        )
    if curation.size is None:
        if plan.is_sampled:
            log.warning("%s A larger set may exist.", _SAMPLED)
        log.info("%s", reason)


def check_balance(chosen: CurationCounts, was_balanced: bool) -> None:
    """Only the groups of an earlier release can keep a set from being balanced."""
    for (strategy, split), ceiling in chosen.unbalanced().items():
        problem = f"the name-only ceiling of {strategy}{f' in {split}' if split else ''} is {ceiling:.4f}"
        if not was_balanced:
            raise InputError(
                f"--balance: {problem}, since the earlier release is not balanced, and too few of the questions that "
                "can be added make up for that.\nRaise --size, or leave out --balance or --extend."
            )
        # To refuse here would block a takedown.
        log.warning("--balance: %s, since no pairs that fit make up for those that were dropped.", problem)


def warn_of_short_splits(chosen: CurationCounts, splits: Mapping[str, float]) -> None:
    by_strategy, by_split = Counter[str](), Counter[tuple[str, str]]()
    for stratum, questions in chosen.by_stratum.items():
        by_strategy[stratum.strategy] += questions
        by_split[stratum[:2]] += questions
    for strategy, total in sorted(by_strategy.items()):
        for split, fraction in splits.items():
            share, found = total * fraction, by_split[strategy, split]
            if found < min(share * (1 - _SPLIT_TOLERANCE), share - 2 * Stratum(strategy, split, "").group_size):
                log.warning(
                    "The split %s has %d %s questions and not about %d, because it has no more that fit.",
                    *(split, found, strategy, round(share)),
                )


def _lacking(questions: Counter[Stratum], curation: Curation) -> str | None:
    """Name what the options ask for, but what would get no question at all."""
    splits = curation.size if isinstance(curation.size, Mapping) else None
    for place, (what, asked) in enumerate(
        [
            ("every strategy of the mix", curation.mix),
            ("every split of --size", splits),
            ("every subset", curation.subsets),
        ]
    ):
        if set(asked or ()) - {stratum[place] for stratum in questions}:
            return what
    return None if questions else "any question"


def _why_exhausted(plan: Plan, curation: Curation, source_counts: Mapping[str, int], demand: Demand) -> str:
    """Account for every question of the strategies that ran out."""
    strategies = [demand.strategy] if demand.strategy else curation.strategies
    total = sum(source_counts[strategy] for strategy in strategies)
    usable = elsewhere = chosen = 0
    for stratum, groups in zip(plan.encoding.strata, plan.groups.by_stratum.tolist(), strict=True):
        if demand.covers(stratum):
            usable += groups * stratum.group_size
            chosen += sum(plan.allocation.quotas.get(stratum, ())) * stratum.group_size
        elif stratum.strategy in strategies:
            elsewhere += groups * stratum.group_size
    parts = {text: sum(plan.excluded[name][reason] for name in strategies) for reason, text in _REASONS.items()}
    parts["dropped by --where"] = total - usable - elsewhere - sum(parts.values())
    parts["in other splits or subsets"] = elsewhere
    limits = {"--balance": curation.balance, "--max-per-object": curation.max_per_object}
    causes = " and ".join(flag for flag, value in limits.items() if value)
    parts[f"left over under {causes}" if causes else "left over"] = usable - chosen
    account = "; ".join([f"{chosen:,} chosen", *(f"{count:,} {text}" for text, count in parts.items() if count)])

    subject = f"The strategy {demand.strategy}" if demand.strategy else "The source"
    places = [f"the {kind} {name}" for kind, name in (("split", demand.split), ("subset", demand.subset)) if name]
    place = f" in {' and '.join(places)}" if places else ""
    return f"{subject} ran out{place}. It has {total:,} questions: {account}." + f"\n{_SAMPLED}" * plan.is_sampled
