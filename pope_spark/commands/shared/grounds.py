"""Check that the annotations give grounds for a "no". `rules/labels.py` states the rule."""

from collections.abc import Iterator

import numpy as np

from pope_spark.annotations.formats.scene_graphs import marks_only_some_instances
from pope_spark.commands.shared.annotation_input import AnnotationInput
from pope_spark.commands.shared.divided_input import DividedInput
from pope_spark.errors import InputError
from pope_spark.execution import counter_names
from pope_spark.pipeline.parts import frequencies_by_part
from pope_spark.pipeline.vocabulary import NameCounts
from pope_spark.progress import log, stage
from pope_spark.rules.labels import default_negatives
from pope_spark.rules.lost_names import fewest_to_be_missed
from pope_spark.rules.word_forms import free_text_examples

_NAMES_SHOWN = 3
#: In a smaller part, the absences may be a few corrections.
_FEWEST_CHECKED = 3
_TO_GO_ON = 'To ask "no" of whatever is not listed all the same, give --negatives unannotated.'


def negatives_of(annotations: AnnotationInput, name_counts: NameCounts) -> str:
    """Return the default of `--negatives` for this input."""
    counters = name_counts.counters
    images = counters.count(counter_names.IMAGES)
    if name_counts.fact_index:  # an image that has only facts says nothing of this
        images -= counters.count(counter_names.BLANK_IMAGES)
    by_labels = default_negatives(counters.count(counter_names.IMAGES_WITH_ABSENCES), images)
    return "verified" if "verified" in (annotations.default_negatives, by_labels) else "unannotated"


def refuse_incomplete_labels(annotations: AnnotationInput, name_counts: NameCounts) -> None:
    """Refuse an input that plainly does not list all that its images hold."""
    for source in annotations.sources:
        if source.cannot_prove_absence:
            raise InputError(f"{source.name}: {source.cannot_prove_absence}\n{_TO_GO_ON}")
    if examples := free_text_examples(name_counts.counts_by_key(), name_counts.taxonomy.forms):
        raise InputError(
            f"{annotations.name}: the names are free text, such as "
            f"{', '.join(f'{rarer!r} beside {commoner!r}' for rarer, commoner in examples)}. "
            "An object that is not listed may then be listed by another name, or not at all.\n"
            "Verified absences in a column `absent` would help, and so would --synonyms that map the names to a list "
            f"of classes. A WordNet folder as --hierarchy prevents most false labels. {_TO_GO_ON}"
        )


def refuse_verified_parts(divided: DividedInput) -> None:
    """Refuse to infer absences in a part that alone would ask only verified ones. A run has one rule for all images."""
    parts, counted = divided.parts, divided.name_counts
    if parts is None or not counted.counters.count(counter_names.IMAGES_WITH_ABSENCES):
        return
    counters = parts.counted(divided.staged, counted.name_index, np.full(counted.name_index.size, -1))
    checked = counters.by_id(counter_names.CHECKED_BY_PART, len(parts.names))
    for name, with_absences, images in zip(parts.names, checked.tolist(), parts.images.tolist(), strict=True):
        if with_absences >= _FEWEST_CHECKED and default_negatives(with_absences, images) == "verified":
            raise InputError(
                f"Most images of {name!r} list their absences, so what they do not list is unknown. Most other images "
                f"list none.\nBuild that source on its own, or give --negatives verified. {_TO_GO_ON}"
            )


def refuse_incomplete_boxes(annotations: AnnotationInput) -> None:
    """Refuse to count or locate objects in an input that does not mark all their instances."""
    for source in filter(marks_only_some_instances, annotations.sources):
        raise InputError(
            f"{source.name}: {source.caveat}, so its boxes prove no count or position.\n"
            "To take every instance for marked all the same, give --negatives unannotated."
        )


def warn_of_caveats(annotations: AnnotationInput) -> None:
    for source in annotations.sources:
        if source.caveat or source.negatives == "verified":
            caveat = source.caveat or "this format verifies only some absences."
            log.warning('%s: some "no" labels may be false: %s', source.name, caveat)


def refuse_unlike_parts(annotations: AnnotationInput, divided: DividedInput) -> None:
    """Refuse to pool parts if one lacks a name that the others make all but certain."""
    counted, settings, parts = divided.name_counts, divided.settings, divided.parts
    if parts is None or settings.has_subsets or len(parts.names) < 2:
        return
    with stage("Comparing the sources' names"):
        ids, counts, images = frequencies_by_part(divided.staged, counted.name_index, counted.frequencies, parts)
    totals, comparisons = counted.frequencies[ids], len(ids) * (len(parts.names) - 1)
    is_asked = np.array([counted.keys[each] not in counted.excluded_keys for each in ids], bool)
    is_asked &= totals >= settings.min_frequency

    def complaints() -> Iterator[str]:
        for name, own, own_images in zip(parts.names, counts, images.tolist(), strict=True):
            others = int(images.sum()) - own_images
            lacking = ids[(own == 0) & is_asked & (totals >= fewest_to_be_missed(own_images, others, comparisons))]
            if len(lacking):
                shown = ", ".join(repr(counted.display_names[each]) for each in lacking[:_NAMES_SHOWN])
                more = f" or {len(lacking) - _NAMES_SHOWN:,} more names" if len(lacking) > _NAMES_SHOWN else ""
                yield (
                    f"None of the {own_images:,} images of {name!r} has {shown}{more}, although "
                    f"{counted.frequencies[lacking[0]]:,} of the other {others:,} have the first."
                )

    if found := list(complaints()):
        columns = {column for source in annotations.sources for column in source.columns}
        column = min((each for each in columns if each.lower() in ("source", "dataset")), default="input")
        raise InputError(
            "\n".join(found[:_NAMES_SHOWN])
            + '\nThe sources seem to label different objects, so a "no" about those could be false. '
            f"Give --stats-by {column} to build each on its own, or --stats-by none to pool them all the same. "
            "--synonyms merges two names for one object."
        )
