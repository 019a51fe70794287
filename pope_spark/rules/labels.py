"""The rule of labels: in an image a name is present, absent or unknown, and an unknown name is never asked about.

A record lists names under `objects` (present), `unfit` (present, but not to be asked about, for instance because it is
too small), `absent` (verified not to be there) and `unknown`. A name that it does not list is absent only if there are
grounds for that. It is unknown:

- if negatives must be verified, which is the default where most images list absences (`default_negatives`);
- if it is a word form, a relative or a covering class of a name that may be present, or a true fact names it
  (`resolve_labels`);
- if the image has no annotation at all (`Image.is_blank`);
- if the image's source does not label it (`rules/subsets.py`), or its batch has lost it (`rules/lost_names.py`).
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pope_spark.errors import InputError
from pope_spark.rules.corrections import changed_objects
from pope_spark.rules.difficulty import largest_areas
from pope_spark.rules.facts import Fact
from pope_spark.rules.instances import Box, box_of, countable_boxes
from pope_spark.rules.names import clean_image_id, image_key, name_key
from pope_spark.rules.settings import Settings
from pope_spark.rules.taxonomy import Taxonomy

Record = Mapping[str, Any]
_LISTS = ("objects", "unfit", "absent", "unknown")


@dataclass(frozen=True)
class Image:
    """An image's labels, after synonyms, corrections and the hierarchy have been applied."""

    id: str
    #: The objects that may be a "yes", in the order in which the records list them.
    askable: tuple[str, ...]
    #: The objects that the statistics count: the askable ones, and those that are present but unfit.
    present: frozenset[str]
    #: The objects that must never be a "no", because they are or may be in the image.
    barred: frozenset[str]
    #: The objects that are verified absent.
    absent: frozenset[str]
    #: All the boxes of each object that can be counted, if a strategy needs them.
    boxes: Mapping[str, list[Box]] = field(default_factory=dict)
    #: The largest box of each present object that has one, as a fraction of the image, if boxes are read.
    areas: Mapping[str, float] = field(default_factory=dict)
    #: The (object, anchor, value) entries of `count` and `position` that corrections contradict, with name keys.
    refuted: frozenset[tuple[str, str, int]] = frozenset()
    #: Whether each recorded fact is true.
    facts: Mapping[Fact, bool] = field(default_factory=dict)
    #: Whether nothing is, or may be, present. Such an image may never have been looked at.
    is_blank: bool = False


def default_negatives(images_with_absences: int, images: int) -> str:
    """Return the default of `--negatives`. Where most images list what they lack, the unlisted rest is unknown."""
    return "verified" if 2 * images_with_absences > images else "unannotated"


def corrections_by_image(settings: Settings, taxonomy: Taxonomy) -> dict[str, dict[str, str]]:
    """Return `--corrections` as `{image key: {name key: label}}`, or raise if any of them conflict."""
    corrections: dict[str, dict[str, str]] = defaultdict(dict)
    conflicts = []
    for image, name, label in settings.corrections:
        labels = corrections[image_key(image, settings.match_images)]
        if labels.setdefault(taxonomy.key(name), label) != label:
            conflicts.append(f"--corrections gives {name!r} in image {image!r} two labels. Keep one.")
    if conflicts:
        raise InputError("\n".join(conflicts))
    return {image: dict(sorted(labels.items())) for image, labels in corrections.items()}


def merge_records(records: Iterable[Record]) -> dict[str, dict[str, list[str]]]:
    """Validate the records, and join those of each image: `{image id: {column: names}}`. Blank names go."""
    merged: dict[str, dict[str, list[str]]] = {}
    for number, record in enumerate(records, start=1):
        if not isinstance(record, Mapping) or "objects" not in record:
            raise InputError(f"Record {number} must be a mapping with `image` and `objects`.")
        image = clean_image_id(record.get("image"))
        if not image:
            raise InputError(f"Record {number} has no image id.")
        lists = merged.setdefault(image, {column: [] for column in _LISTS})
        own = {}
        for column in _LISTS:
            names = record.get(column)
            if names is None:
                names = []
            elif isinstance(names, str):
                names = [names]
            if not isinstance(names, Iterable) or not all(isinstance(name, str | None) for name in names):
                raise InputError(f"Record {number} (image {image!r}): `{column}` must be a list of names.")
            own[column] = list(filter(name_key, names))
        unfit = set(map(name_key, own["unfit"]))  # within one record, that word stands
        own["objects"] = [name for name in own["objects"] if name_key(name) not in unfit]
        for column in _LISTS:
            lists[column] += own[column]
    return merged


def resolve_labels(
    image: str,
    lists: Mapping[str, list[str]],
    corrections: Mapping[str, str],
    taxonomy: Taxonomy,
    implied: Collection[str] = (),
) -> Image:
    """Resolve one image's lists of names into its labels, which are name keys.

    `lists` comes from `merge_records`, and `corrections` is this image's entry of `corrections_by_image`. A correction
    overrides the annotations. An object whose labels conflict is asked neither as a "yes" nor as a "no".
    `implied` has the names in the image's true facts.
    """
    seen = lists["objects"] + lists["unfit"]
    # One name that is both seen and absent is a conflict. Of two synonyms, the one that is seen wins.
    disputed = set(map(name_key, seen)) & set(map(name_key, lists["absent"]))
    fit = {taxonomy.key(name) for name in lists["objects"] if name_key(name) not in disputed}
    present = set(map(taxonomy.key, seen))
    unknown = set(map(taxonomy.key, lists["unknown"]))
    absent = set(map(taxonomy.key, lists["absent"])) - present - unknown

    def corrected(label: str) -> set[str]:
        return {key for key in corrections if corrections[key] == label}

    fit = fit - set(corrections) | corrected("yes")
    present = present - set(corrections) | corrected("yes")
    absent = absent - set(corrections) | corrected("no")
    possible = present | (unknown - set(corrections)) | corrected("unknown")
    # A true fact bars a "no", but an image that has only facts stays blank.
    absent -= (implied := set(implied) - set(corrections))
    possible |= implied if possible else set()

    # "No animal" beside a dog is a conflict too: neither is asked, and other animals are not inferred absent.
    contradicted = absent & taxonomy.above(possible)
    fit -= taxonomy.below(contradicted) - corrected("yes")
    absent -= contradicted
    absent |= taxonomy.below(absent)
    absent -= taxonomy.forms_of(possible)
    barred = possible | taxonomy.above(possible) | (taxonomy.below(possible) - absent)
    barred |= taxonomy.covering(possible) | taxonomy.doubted_by(possible)

    listed = dict.fromkeys([*map(taxonomy.key, lists["objects"]), *corrections])
    askable = tuple(key for key in listed if key in fit)
    return Image(image, askable, frozenset(present), frozenset(barred), frozenset(absent), is_blank=not possible)


def with_boxes(
    image: Image,
    lists: Mapping[str, list[str]],
    instances: Iterable[Record],
    corrections: Mapping[str, str],
    taxonomy: Taxonomy,
) -> Image:
    """Return the image with `boxes` and `areas` filled in from its instances."""
    boxes_by_key = [(taxonomy.key(each["object"]), box_of(each)) for each in instances if name_key(each["object"])]
    seen = set(map(taxonomy.key, lists["objects"] + lists["unfit"]))
    unknown = set(map(taxonomy.key, lists["unknown"]))
    # An unknown dog may be one more dog, and so may the box of "dogs".
    doubted = changed_objects(corrections, seen) | unknown | taxonomy.doubted_by(seen | unknown)
    return replace(
        image,
        boxes=countable_boxes(boxes_by_key, image.askable, seen, doubted, taxonomy.above, taxonomy.below),
        areas=largest_areas((key, box) for key, box in boxes_by_key if key in image.present),
    )
