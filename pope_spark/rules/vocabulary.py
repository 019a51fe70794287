"""The vocabulary: which objects there are, how each is spelled, and how many images contain it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from pope_spark.registry import BOXES
from pope_spark.rules.corrections import refuted_entries
from pope_spark.rules.facts import Fact, corrected_facts, fact_of, resolve_facts, shown_predicates
from pope_spark.rules.labels import Image, Record, corrections_by_image, merge_records, resolve_labels, with_boxes
from pope_spark.rules.names import clean_image_id, clean_name, image_key, name_key
from pope_spark.rules.panoptic import leftover_links
from pope_spark.rules.settings import Settings
from pope_spark.rules.taxonomy import Taxonomy

Frequencies = Mapping[str, int]


def count_frequencies(images: Iterable[Image]) -> dict[str, int]:
    """Return each object's number of images, in rank order. One that is only ever verified absent has 0."""
    counts: Counter[str] = Counter()
    for image in images:
        counts.update(dict.fromkeys(image.absent, 0))
        counts.update(image.present)
    return ranked(counts)


def ranked(counts: Mapping[str, int]) -> dict[str, int]:
    """Return the counts in rank order: by count, descending, then by name."""
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def read_images(records: Iterable[Record], settings: Settings) -> list[Image]:
    """Return one `Image` for each image id, in order of first appearance.

    This merges each image's records, resolves its labels, drops the objects that `--exclude-objects` and
    `--min-frequency` trim, and gives each remaining object the spelling that the tables show.
    """
    records = list(records)
    merged = merge_records(records)
    instances: dict[str, list[Record]] = defaultdict(list)
    if BOXES in settings.staged_columns:
        for record in records:
            instances[clean_image_id(record["image"])] += record.get("instances") or ()
    facts: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        facts[clean_image_id(record["image"])] += (
            row for row in record.get("facts") or () if row["label"] != "unknown"
        )
    fact_rows = [row for rows in facts.values() for row in rows]
    mentions = [
        [name for names in lists.values() for name in names]
        + [row[role] for row in facts[image] for role in ("object", "anchor") if row.get(role)]
        for image, lists in merged.items()
    ]
    taxonomy = taxonomy_of(settings, [name for names in mentions for name in names])
    corrections = corrections_by_image(settings, taxonomy)
    refuted = refuted_entries(settings.claim_corrections, settings.match_images, taxonomy.key)
    images = []
    for image, lists in merged.items():
        corrected = corrections.get(image_key(image, settings.match_images), {})
        implied = {
            key for row in facts[image] if row["label"] == "yes" for key in fact_of(row, taxonomy.key)[:2] if key
        }
        resolved = resolve_labels(image, lists, corrected, taxonomy, implied)
        images.append(with_boxes(resolved, lists, instances[image], corrected, taxonomy) if instances else resolved)

    uses: Counter[str] = Counter()
    for names in mentions:
        uses.update(set(map(taxonomy.spelling, names)))
    shown = shown_spellings({**dict.fromkeys(side_file_spellings(settings, taxonomy), 0), **uses})

    frequency = Counter(key for image in images for key in image.present)
    excluded = set(map(taxonomy.key, settings.exclude_objects))

    def kept(keys: Iterable[str]) -> list[str]:
        return [shown[key] for key in keys if key not in excluded and frequency[key] >= settings.min_frequency]

    predicates = shown_predicates(clean_name(row["predicate"]) for row in fact_rows)
    claims = corrected_facts(settings.claim_corrections, partial(image_key, match=settings.match_images), taxonomy.key)

    def facts_of(image: str) -> dict[Fact, bool]:
        own = image_key(image, settings.match_images)
        doubted = {key for key, label in corrections.get(own, {}).items() if label != "yes"}
        rows = ((fact_of(row, taxonomy.key), row["label"]) for row in facts[image])
        resolved = resolve_facts(rows, claims.get(own, {}), excluded | doubted).items()
        return {
            Fact(shown[name], shown.get(anchor, ""), predicates[key]): is_true
            for (name, anchor, key), is_true in resolved
        }

    return [
        Image(
            image.id,
            tuple(kept(image.askable)),
            frozenset(kept(image.present)),
            frozenset(kept(image.barred)),
            frozenset(kept(image.absent)),
            {name: boxes for key, boxes in image.boxes.items() for name in kept([key])},
            {name: area for key, area in image.areas.items() for name in kept([key])},
            refuted=frozenset(refuted.get(image_key(image.id, settings.match_images), ())),
            facts=facts_of(image.id),
            is_blank=image.is_blank,
        )
        for image in images
    ]


def taxonomy_of(settings: Settings, names: Sequence[str]) -> Taxonomy:
    """Return how these raw names, and those of the side files, relate to each other."""
    taxonomy = Taxonomy(settings.synonyms, settings.hierarchy, leftover_links(names))
    taxonomy.link([*names, *(name for _, name, _ in settings.corrections)], settings.wordnet)
    return taxonomy


def shown_spellings(uses: Mapping[str, int]) -> dict[str, str]:
    """Return, for each name key, the spelling that most images use. Ties go by code point order."""
    shown: dict[str, str] = {}
    for spelling in sorted(uses, key=lambda spelling: (-uses[spelling], spelling)):
        shown.setdefault(name_key(spelling), spelling)
    return shown


def side_file_spellings(settings: Settings, taxonomy: Taxonomy) -> set[str]:
    """Return the names that the taxonomy or `--corrections` can add to an image's labels."""
    corrected = (taxonomy.spelling(name) for _, name, _ in settings.corrections)
    return {*taxonomy.spellings.values(), *taxonomy.linked_spellings, *corrected}
