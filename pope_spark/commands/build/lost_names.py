"""Find the names of stored statistics that a new input has lost, and withhold them from its negatives."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from pope_spark.commands.shared.divided_input import DividedInput
from pope_spark.commands.shared.subset_plan import declared_classes
from pope_spark.execution import counter_names
from pope_spark.pipeline.parts import frequencies_by_part
from pope_spark.pipeline.vocabulary import Subset, Vocabulary
from pope_spark.progress import log
from pope_spark.rules.lost_names import fewest_to_be_missed, fewest_to_be_renamed
from pope_spark.rules.names import name_key
from pope_spark.storage.run_record import NotedNames, RunRecord

_NAMES_SHOWN = 10


@dataclass(frozen=True)
class LostNames:
    """Each maps names to their stored counts, with the commonest first."""

    withheld: dict[str, int] = field(default_factory=dict)
    #: Those whose absence alone is too unlikely, without a new name as a further sign.
    certain: dict[str, int] = field(default_factory=dict)


def withhold_lost_names(
    vocabulary: Vocabulary, divided: DividedInput, stored: Mapping[str, Mapping[str, int]], record: RunRecord
) -> tuple[Vocabulary, LostNames]:
    """`stored` has the frequencies of each subset in the run `record`."""
    keys = list(map(name_key, vocabulary.names))
    is_certain, is_withheld = np.zeros(len(keys), bool), np.zeros(len(keys), bool)
    for number, subset in enumerate(vocabulary.subsets):
        if not (subset.frequencies.any() and stored.get(subset.name)):
            continue
        counts = {name_key(name): count for name, count in stored[subset.name].items()}
        certain, possible = _lost(divided, subset, counts, record)
        for own in np.flatnonzero((vocabulary.subset_numbers == number) & vocabulary.in_statistics).tolist():
            is_certain[own], is_withheld[own] = keys[own] in certain, keys[own] in certain or keys[own] in possible

    def listed(is_chosen: np.ndarray) -> dict[str, int]:
        names, _ = vocabulary.distinct_names()
        totals = dict(
            zip(names.to_pylist(), vocabulary.by_name(vocabulary.frequencies * is_chosen).tolist(), strict=True)
        )
        chosen = {vocabulary.names[each] for each in np.flatnonzero(is_chosen)}
        return {name: totals[name] for name in sorted(chosen, key=lambda name: (-totals[name], name))}

    if not is_withheld.any():
        return vocabulary, LostNames()
    lost = LostNames(listed(is_withheld), listed(is_certain))
    shown = ", ".join(map(repr, list(lost.withheld)[:_NAMES_SHOWN]))
    more = f" and {len(lost.withheld) - _NAMES_SHOWN:,} more" if len(lost.withheld) > _NAMES_SHOWN else ""
    log.warning('This input seems to have lost %s%s, so none of its images is asked "no" about that.', shown, more)
    return replace(vocabulary, is_withheld=is_withheld), lost


def _lost(
    divided: DividedInput, subset: Subset, stored: Mapping[str, int], record: RunRecord
) -> tuple[set[str], set[str]]:
    """Return the keys that are certainly lost, and those that may have become one of the batch's new names."""
    counted = divided.name_counts
    own = {counted.keys[each]: int(subset.frequencies[each]) for each in np.flatnonzero(subset.is_mentioned)}
    images = subset.images - (0 if subset.name else counted.counters.count(counter_names.BLANK_IMAGES))
    # Earlier releases did not note the number, which the labels then tell well enough.
    stored_images = record.counted_images(subset.name) or max(
        *stored.values(), sum(stored.values()) * images // sum(own.values())
    )
    lacking = {key: count for key, count in stored.items() if key not in own}
    fewest = fewest_to_be_missed(images, stored_images, len(stored))
    certain = {key for key, count in lacking.items() if count >= fewest}
    if not subset.name:
        certain |= _lost_by_a_part(divided, stored, stored_images)

    noted = record.statistics.get("input_names") or NotedNames(counts={}, unlisted_count=0)
    seen_before = stored.keys() | set(map(name_key, noted["counts"])) | counted.excluded_keys
    new = max((count for key, count in own.items() if key not in seen_before), default=0)
    rare = sum(count == 1 for count in (*stored.values(), *noted["counts"].values()))
    rare += len(noted["counts"]) if noted["unlisted_count"] else 0
    fewest = fewest_to_be_renamed(new if new > noted["unlisted_count"] else 0, images, stored_images, len(stored), rare)
    return certain, {key for key, count in lacking.items() if count >= fewest}


def _lost_by_a_part(divided: DividedInput, stored: Mapping[str, int], stored_images: int) -> set[str]:
    """Return the keys that one of the pooled inputs does not declare, or that one of the parts has lost."""
    counted, parts, lost = divided.name_counts, divided.parts, set()
    for source in divided.plan.sources:
        if (declared := declared_classes(source, divided.settings)) is not None:
            lost |= stored.keys() - declared
    if parts and len(parts.names) > 1:
        ids, counts, images = frequencies_by_part(divided.staged, counted.name_index, counted.frequencies, parts)
        stored_counts = np.array([stored.get(counted.keys[each], 0) for each in ids])
        for own, own_images in zip(counts, images.tolist(), strict=True):
            fewest = fewest_to_be_missed(own_images, stored_images, len(stored) * len(parts.names))
            lost.update(counted.keys[each] for each in ids[(own == 0) & (stored_counts >= fewest)])
    return lost
