"""Decide which splits a job's images are in: the input's own, or those that `--splits` draws."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from pope_spark.errors import InputError
from pope_spark.execution import counter_names
from pope_spark.execution.counters import COUNTER_SCHEMA
from pope_spark.kernels.splits import Splitter, count_copies
from pope_spark.pipeline.parts import parts_of, value_sets
from pope_spark.pipeline.staging import Staged, refuse_several_values
from pope_spark.registry import SPLIT_KEYS, SPLITS
from pope_spark.rules.settings import Settings
from pope_spark.rules.splits import MAX_SPLITS, most_held_out, split_name
from pope_spark.storage.run_record import RunRecord


@dataclass(frozen=True)
class SplitPlan:
    #: The settings, with the fields about splits settled.
    settings: Settings
    splitter: Splitter | None
    #: The names that the input gives its splits, even if it has only one.
    own_splits: list[str]


def plan_splits(staged: Staged, settings: Settings, earlier: RunRecord | None, keeps_single: bool) -> SplitPlan:
    """`earlier` is the run that the job continues or checks, which keeps the rule that it was built with.

    An input with a single split of its own gets none, unless `keeps_single` is true.
    """
    if settings.splits and not settings.input_splits:
        refuse_several_values(staged, SPLIT_KEYS, "has two values under --split-by, so it has no one split.")
        if not settings.joins_copies and (earlier is None or earlier.own_splits is not None):
            copies = staged.rows.select("image").map_batches(count_copies, COUNTER_SCHEMA).sum_counters()
            settings = replace(settings, joins_copies=copies.count(counter_names.COPIES) > 0)
        return SplitPlan(settings, Splitter(settings.splits, settings.joins_copies), [])
    if not (settings.input_splits or staged.counters.count(counter_names.usable_in(SPLITS))):
        return SplitPlan(settings, None, [])

    sets = value_sets(staged, SPLITS)
    own = parts_of(SPLITS, sets or {}, _split_of, settings.splits)
    if sets is None or len(own.names) > MAX_SPLITS:
        raise InputError(
            f"The input's column `split` has over {MAX_SPLITS} values, so it can hardly name splits. "
            "Give --splits fractions, or `none`."
        )
    if earlier and not settings.input_splits:
        if earlier.own_splits and own.names != earlier.own_splits:
            raise InputError(
                f"The run holds only the input's split {earlier.own_splits[0]!r}, and so has no column `split`. "
                f"These images are in {', '.join(own.names)}, and would be mixed with it. "
                "Build again from all the splits, or give --splits none."
            )
        return SplitPlan(settings, None, own.names)
    if len(own.names) == 1 and not (settings.input_splits or keeps_single):
        return SplitPlan(settings, None, own.names)

    # A split keeps the fraction that it had in the full build. Only the matching and `curate` go by it.
    total = max(int(own.images.sum()), earlier.counts["images"] if earlier else 1)
    fractions = {name: count / total for name, count in zip(own.names, own.images.tolist(), strict=True)}
    fractions |= settings.splits
    if fractions.keys() != settings.splits.keys():
        fractions = {name: fraction / sum(fractions.values()) for name, fraction in fractions.items()}
    return SplitPlan(
        replace(settings, splits=fractions, input_splits=True), Splitter(fractions, own=own.index), own.names
    )


def _split_of(values: Iterable[str]) -> str:
    return most_held_out(map(split_name, values))
