"""Refusing a choice that is smaller than was asked for, and warning of one whose splits are out of proportion."""

from collections.abc import Mapping

from pope_spark.errors import InputError
from pope_spark.kernels.curation import Bar
from pope_spark.pipeline.curation import Choice
from pope_spark.progress import log
from pope_spark.rules.curation import Curation, group_size

#: A split may fall this far below its share of a strategy without a warning.
_SPLIT_TOLERANCE = 0.2
_OBJECTS_NAMED = 5


def check_choice(choice: Choice, curation: Curation, splits: Mapping[str, float]) -> None:
    chosen = dict.fromkeys(curation.mix, 0)
    for stratum in choice.strata:
        chosen[stratum.strategy] += stratum.chosen * group_size(stratum.strategy)
    if choice.exhausted:
        reason = _why_exhausted(choice, curation, choice.exhausted, chosen[choice.exhausted])
        if not all(chosen.values()):
            raise InputError(f"These options allow no set with every strategy of the mix.\n{reason}")
        if curation.size is not None:
            raise InputError(
                f"--size asks for {curation.size:,} questions, but these options allow {sum(chosen.values()):,}.\n"
                f"{reason}\nLower --size or leave it out, change those options or --mix, or build more probes."
            )
        log.info("%s", reason)
    for stratum in choice.strata:
        size = group_size(stratum.strategy)
        share, found = chosen[stratum.strategy] * splits[stratum.split], stratum.chosen * size
        if found < min(share * (1 - _SPLIT_TOLERANCE), share - size):
            log.warning(
                "The split %s has %d %s questions and not about %d, because it has no more that fit.",
                *(stratum.split, found, stratum.strategy, round(share)),
            )


def _why_exhausted(choice: Choice, curation: Curation, strategy: str, chosen: int) -> str:
    """Account for every question of the strategy that ran out."""
    strata = [each for each in choice.strata if each.strategy == strategy]
    nearly_full = (curation.max_per_object or 0) - group_size(strategy)
    full = [name for name, count in choice.objects.most_common() if count > nearly_full]
    examples = f" (reached by {', '.join(full[:_OBJECTS_NAMED])}{', ...' if len(full) > _OBJECTS_NAMED else ''})"
    bars = {
        "about images that are left out": Bar.EXCLUDED,
        "dropped by --hardest": Bar.TOO_EASY,
        "in groups that would repeat a question of another strategy": Bar.REPEATED,
    }
    groups = {text: sum(each.barred[bar] for each in strata) for text, bar in bars.items()}
    groups[f"over --max-per-object{examples if full else ''}"] = sum(each.over_cap for each in strata)
    refused = {text: count * group_size(strategy) for text, count in groups.items() if count}
    parts = [f"{chosen:,} chosen", *(f"{count:,} {text}" for text, count in refused.items())]
    return (
        f"The strategy {strategy}, which is {curation.mix[strategy]:.1%} of the mix, ran out. "
        f"It has {chosen + sum(refused.values()):,} questions: {'; '.join(parts)}."
    )
