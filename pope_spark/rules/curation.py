"""`curate` in plain Python. `pipeline/curation.py` must choose the same.

1. Keep the groups of an earlier release, but for those whose image is left out or whose label is contradicted.
2. The source's groups that pass the filters are the candidates. Repeats go to one strategy (`curation_repeats.py`).
3. Count the candidates by cell, and give each cell a quota (`curation_quotas.py`).
4. Take each cell's groups with the lowest *priority*, which is a seeded hash.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import product

from pope_spark.registry import CLASSIC
from pope_spark.rules.benchmark_images import is_benchmark_image
from pope_spark.rules.corrections import QuestionKey, question_key
from pope_spark.rules.curation_quotas import allocate
from pope_spark.rules.curation_repeats import arrival, race_speeds, races_by_cell, strategy_salt
from pope_spark.rules.curation_request import (
    ANY_NAME,
    WHOLE,
    Cell,
    Cells,
    Curation,
    CurationCounts,
    Stratum,
    name_numbers,
)
from pope_spark.rules.draws import MASK, image_hash, mix, text_hash
from pope_spark.rules.names import image_key, name_key
from pope_spark.rules.probes import Probe
from pope_spark.rules.settings import Settings
from pope_spark.rules.taxonomy import Taxonomy

#: The most cells to choose from. Where a wide vocabulary has more, they are sampled, which bounds the driver's work.
MAX_CELLS = 1_500_000
#: Absorbs the rounding of a product with a fraction such as 0.35.
_TOLERANCE = 1e-6

#: The probes of each group, by its priority.
Groups = dict[int, list[Probe]]


def priority(seed: int, probe: Probe) -> int:
    """Return the 63-bit priority of a probe's group, which an image and a slot, or an object and a pair, identify."""
    if probe.pair is None:
        assert probe.slot is not None
        group = image_hash(probe.image) + mix(probe.slot)
    else:
        group = text_hash(probe.object) + mix(probe.pair)
    return mix(group + strategy_salt(seed, probe.strategy) & MASK) >> 1


def hardest_count(pairs: int, fraction: float) -> int:
    """Return the most pairs that `--hardest` keeps. Pairs with equal scores are kept or dropped together."""
    return math.ceil(pairs * fraction - _TOLERANCE)


def corrected_labels(settings: Settings) -> dict[QuestionKey, str]:
    """Return the label that a build's `--corrections` give each question."""
    taxonomy = Taxonomy(settings.synonyms, ())
    rows = [(image, name, "", "", label) for image, name, label in settings.corrections]
    return {
        question_key(image, taxonomy.key(name), taxonomy.key(anchor), claim, settings.match_images): label
        for image, name, anchor, claim, label in [*rows, *settings.claim_corrections]
    }


def is_corrected(question: QuestionKey, label: str, corrections: Mapping[QuestionKey, str]) -> bool:
    """Return whether a correction gives the question another label, or doubts an object of its claim."""
    image, name, anchor, claim = question
    assumed = [(image, each, "", "") for each in (name, anchor) if claim]
    return corrections.get(question, label) != label or any(corrections.get(key, "yes") != "yes" for key in assumed)


def curate(
    probes: Sequence[Probe],
    curation: Curation,
    settings: Settings,
    earlier: Iterable[Probe] = (),
    passes_where: Callable[[Probe], bool] = lambda _: True,
) -> list[Probe]:
    """Return the probes of the curated run. `settings` are the source's, and `earlier` is the release to extend."""
    excluded = {image_key(image, curation.match_images) for image in curation.exclude_images}

    def is_allowed(probe: Probe) -> bool:
        is_benchmark = is_benchmark_image(probe.image) and not curation.keep_benchmark_images
        return not is_benchmark and image_key(probe.image, curation.match_images) not in excluded

    def stratum_of(probe: Probe) -> Stratum:
        return Stratum(probe.strategy, probe.split or WHOLE, probe.subset or WHOLE)

    kept = _groups(earlier, curation.seed, is_allowed, _still_true(probes, settings))
    kept_probes, kept_counts = [probe for group in kept.values() for probe in group], CurationCounts()
    for probe in kept_probes:
        kept_counts.add(stratum_of(probe), probe.object, probe.label)

    probes = [probe for probe in probes if probe.strategy in curation.strategies]
    splits = settings.splits or {WHOLE: 1.0}
    subsets = {*(probe.subset or WHOLE for probe in probes + kept_probes), *(curation.subsets or ())}
    strata = [Stratum(*each) for each in product(curation.strategies, splits, sorted(subsets))]
    numbers = name_numbers(Counter(name_key(probe.object) for probe in probes) + kept_counts.by_name, curation)

    def cell_of(group: list[Probe], has_names: bool = True) -> tuple[Stratum, int, int]:
        names = {probe.label: numbers.get(name_key(probe.object), ANY_NAME) for probe in group if has_names}
        return stratum_of(group[0]), names.get("yes", ANY_NAME), names.get("no", ANY_NAME)

    candidates = _groups(probes, curation.seed, is_allowed, passes_where, _is_hard(probes, curation.hardest))
    by_cell = races_by_cell(curation, len(probes))
    racing = {number: cell_of(group, by_cell) for number, group in candidates.items()}
    speeds = race_speeds(_counted(racing, strata), curation, splits, numbers if by_cell else None)
    speed_of = {
        number: speeds[stratum].by_names.get((yes, no), speeds[stratum].default)
        for number, (stratum, yes, no) in racing.items()
    }
    candidates = _without_repeats(candidates, speed_of, kept, curation.seed)

    cell_of_group = {number: cell_of(group) for number, group in candidates.items()}
    cells = _counted(cell_of_group, strata)
    quotas = Counter[tuple[Stratum, int, int]]()
    for stratum, amounts in allocate(cells, curation, splits, kept_counts, numbers).quotas.items():
        quotas.update({(stratum, cell.yes, cell.no): n for cell, n in zip(cells[stratum], amounts, strict=True)})

    chosen = []
    for number in sorted(candidates):
        if quotas[cell_of_group[number]]:
            quotas[cell_of_group[number]] -= 1
            chosen += candidates[number]
    # A new build numbers its groups anew, so the added ones follow those that are kept.
    first_pair = max((probe.pair + 1 for probe in kept_probes if probe.pair is not None), default=0)
    return kept_probes + [each if each.pair is None else each._replace(pair=each.pair + first_pair) for each in chosen]


def _question(probe: Probe, match: str = "exact") -> QuestionKey:
    """Without a claim, the anchor is no part of the question."""
    return question_key(probe.image, probe.object, probe.anchor if probe.claim else None, probe.claim, match)


def _groups(probes: Iterable[Probe], seed: int, *tests: Callable[[Probe], bool]) -> Groups:
    """Return the groups whose probes all pass every test."""
    groups: Groups = defaultdict(list)
    for probe in probes:
        groups[priority(seed, probe)].append(probe)
    return {number: group for number, group in groups.items() if all(test(each) for each in group for test in tests)}


def _still_true(source: Iterable[Probe], settings: Settings) -> Callable[[Probe], bool]:
    labels, corrections = {_question(probe): probe.label for probe in source}, corrected_labels(settings)
    return lambda probe: (
        labels.get(_question(probe), probe.label) == probe.label
        and not is_corrected(_question(probe, settings.match_images), probe.label, corrections)
    )


def _is_hard(probes: Collection[Probe], fraction: float | None) -> Callable[[Probe], bool]:
    def test(probe: Probe) -> bool:
        if fraction is None or probe.strategy not in CLASSIC or probe.label == "yes":
            return True
        scores = [each.context_score or 0 for each in probes if (each.strategy, each.label) == (probe.strategy, "no")]
        return sum(score >= (probe.context_score or 0) for score in scores) <= hardest_count(len(scores), fraction)

    return test


def _without_repeats(candidates: Groups, speeds: Mapping[int, float], kept: Groups, seed: int) -> Groups:
    """Run the race in each image. A kept group has its questions from the start, and a kept pair its slot."""
    asked = {_question(probe) for group in kept.values() for probe in group}
    lost = {number for number, group in candidates.items() if number in kept and group[0].pair is None}
    arrivals = sorted(
        (arrival(seed, image, group[0].strategy, number, speeds[number]), number, image)
        for number, group in candidates.items()
        for image in {probe.image for probe in group}
        if number not in lost
    )
    for _, number, image in arrivals:
        questions = {_question(probe) for probe in candidates[number] if probe.image == image}
        if asked.isdisjoint(questions):
            asked |= questions
        else:
            lost.add(number)
    return {number: group for number, group in candidates.items() if number not in lost}


def _counted(cell_of_group: Mapping[int, tuple[Stratum, int, int]], strata: Iterable[Stratum]) -> Cells:
    """Count the groups by cell. The strata draw groups at the same pace until they have met `MAX_CELLS` cells."""
    priorities = defaultdict(list)
    for number, cell in cell_of_group.items():
        priorities[cell].append(number)
    groups = Counter(stratum for stratum, _, _ in cell_of_group.values())
    sample = sorted(priorities, key=lambda cell: float(min(priorities[cell])) * groups[cell[0]])[:MAX_CELLS]
    cells: dict[Stratum, list[Cell]] = {stratum: [] for stratum in strata}
    for stratum, yes, no in sorted(sample, key=lambda cell: min(priorities[cell])):
        cells[stratum].append(Cell(yes, no, len(priorities[stratum, yes, no]), min(priorities[stratum, yes, no])))
    return cells
