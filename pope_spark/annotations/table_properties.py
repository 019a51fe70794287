"""The Delta table properties in which `ingest` stores what a `Source` says besides its records."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from pope_spark.annotations.source import CAVEAT_PROPERTY, LABELLER_PROPERTY, NEGATIVES_PROPERTY, Source
from pope_spark.errors import InputError
from pope_spark.rules.names import name_key

CANNOT_PROVE_ABSENCE_PROPERTY = "pope_spark.cannot_prove_absence"
#: A JSON array of names.
CLASSES_PROPERTY = "pope_spark.classes"
STATS_BY_PROPERTY = "pope_spark.stats_by"


def table_properties(sources: Sequence[Source], stats_by: str | None = None) -> dict[str, str]:
    """Return the properties of a table that holds these sources. An empty text stands for None.

    `stats_by` becomes the table's `Source.stats_by`. The table declares classes only if all sources declare the same.
    """
    are_alike = len({class_set(source.classes) for source in sources}) == 1
    classes = sources[0].classes if are_alike else None
    return {
        NEGATIVES_PROPERTY: "verified" if any(each.negatives == "verified" for each in sources) else "unannotated",
        CAVEAT_PROPERTY: _joined(source.caveat for source in sources),
        LABELLER_PROPERTY: "\n".join(sorted({model for source in sources for model in source.labelled_by})),
        CANNOT_PROVE_ABSENCE_PROPERTY: _joined(source.cannot_prove_absence for source in sources),
        CLASSES_PROPERTY: "" if classes is None else json.dumps(classes),
        STATS_BY_PROPERTY: stats_by or "",
    }


def with_ingested_properties(source: Source, properties: Mapping[str, str]) -> Source:
    """Restore what `table_properties` stored."""
    try:
        classes = tuple(map(str, json.loads(properties.get(CLASSES_PROPERTY) or "[]")))
    except (ValueError, TypeError):
        raise InputError(f"{source.name}: the property {CLASSES_PROPERTY} is not a JSON array of names.") from None
    return replace(
        source,
        negatives="verified" if properties.get(NEGATIVES_PROPERTY) == "verified" else source.negatives,
        caveat=properties.get(CAVEAT_PROPERTY) or source.caveat,
        labelled_by=tuple(properties.get(LABELLER_PROPERTY, "").splitlines()) or source.labelled_by,
        cannot_prove_absence=_cannot_prove_absence(properties),
        classes=classes or source.classes,
        stats_by=properties.get(STATS_BY_PROPERTY) or None,
    )


def _cannot_prove_absence(properties: Mapping[str, str]) -> str | None:
    if CANNOT_PROVE_ABSENCE_PROPERTY in properties:
        return properties[CANNOT_PROVE_ABSENCE_PROPERTY] or None
    # A table from before this property says where it came from only in its caveat.
    caveat = properties.get(CAVEAT_PROPERTY, "")
    if properties.get(NEGATIVES_PROPERTY) != "verified" and re.search("Visual Genome|GQA|Open Images", caveat):
        return f"{caveat}. Annotations with a fixed list of classes or verified absences would help."
    return None


def class_set(classes: Iterable[str] | None) -> frozenset[str] | None:
    """Return a list of classes in a form that is equal for lists that differ only in order or letter case."""
    return None if classes is None else frozenset(map(name_key, classes))


def _joined(texts: Iterable[str | None]) -> str:
    return " ".join(dict.fromkeys(filter(None, texts)))
