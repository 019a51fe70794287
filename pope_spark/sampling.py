"""POPE's statistics and negatives in plain Python, without Spark.

A record is `{"image": ..., "objects": [...]}`, with optional lists `unfit` and `absent`.

>>> records = [
...     {"image": "a", "objects": ["dog", "Ball"]},
...     {"image": "b", "objects": ["dog", "ball", "cat"]},
...     {"image": "c", "objects": [" dog "]},
... ]
>>> frequencies, rankings = object_frequencies(records), cooccurrence_rankings(records)
>>> frequencies
{'dog': 3, 'Ball': 2, 'cat': 1}
>>> select_negative(frequencies, rankings, ["dog"], ["ball"], "adversarial", anchor="dog")
Negative(object='cat', fallback=False)
"""

from collections.abc import Iterable
from typing import Any

from pope_spark.errors import InputError
from pope_spark.rules.classic import Negative, pick_negative
from pope_spark.rules.labels import Record
from pope_spark.rules.names import clean_image_id, name_key
from pope_spark.rules.pairs import Rankings, count_pairs
from pope_spark.rules.settings import Settings
from pope_spark.rules.vocabulary import Frequencies, count_frequencies, read_images
from pope_spark.rules.word_forms import form_groups

__all__ = ["cooccurrence_rankings", "normalize_records", "object_frequencies", "select_negative"]


def normalize_records(records: Iterable[Record]) -> list[dict[str, Any]]:
    """Return one record for each image, in order of first appearance.

    Each object is listed once, in the spelling that most images use. `unfit` and `absent` appear only where they are
    not empty. A malformed record raises `InputError`.
    """
    normalized = []
    for image in read_images(records, Settings()):
        extras = {"unfit": sorted(image.present - set(image.askable)), "absent": sorted(image.absent)}
        extras = {column: names for column, names in extras.items() if names}
        normalized.append({"image": image.id, "objects": list(image.askable), **extras})
    return normalized


def object_frequencies(records: Iterable[Record]) -> dict[str, int]:
    """Return the number of images that contain each object, most frequent first. Ties go by name."""
    return count_frequencies(read_images(records, Settings()))


def cooccurrence_rankings(records: Iterable[Record]) -> dict[str, dict[str, int]]:
    """Return `{anchor: {other object: number of images with both}}`, highest first. Ties go by name."""
    return count_pairs(read_images(records, Settings()))


def select_negative(
    frequencies: Frequencies,
    rankings: Rankings,
    objects: Iterable[str],
    history: Iterable[str],
    strategy: str,
    *,
    anchor: str | None = None,
    seed: int = 0,
    image: str | int = "",
    slot: int = 0,
    absent: Iterable[str] | None = None,
) -> Negative:
    """Pick an object to ask a "no" question about, and say whether the strategy fell back to `popular`.

    Given the same `seed`, `image` and `slot`, this picks what `build` picks. It raises `InputError` if no object is
    left.

    - `frequencies` and `rankings` are the results of `object_frequencies` and `cooccurrence_rankings`.
    - `objects` are the image's objects, and `history` is what has been asked about it. Neither is picked, and nor is
      a word form of an object, such as its plural.
    - `strategy` is "random", "popular" or "adversarial".
    - `anchor` is the present object that `adversarial` looks up in `rankings`. It is never picked.
    - `seed`, `image` (an id) and `slot` (the number of the yes/no pair in the image) decide the draw of `random`.
    - `absent`, if given, lists the verified absences. Only those can then be picked.
    """
    if any(isinstance(names, str) for names in (objects, history, absent)):
        raise InputError("`objects`, `history` and `absent` are lists of names, not one name.")
    vocabulary = {name_key(name): name for name in frequencies}
    keys = set(vocabulary) if absent is None else set(vocabulary) & set(map(name_key, absent))
    present = set(map(name_key, [*objects, anchor]))
    forms = [key for group in form_groups([*vocabulary, *present]) if present.intersection(group) for key in group]
    keys -= present.union(forms, map(name_key, history))
    shown_anchor = None if anchor is None else vocabulary.get(name_key(anchor), anchor)
    eligible = {vocabulary[key] for key in keys}
    return pick_negative(frequencies, rankings, eligible, strategy, shown_anchor, seed, clean_image_id(image), slot)
