"""Splits: each image belongs to one. It is the input's own, or else a draw that the fractions and a key decide.

The splits are taken in the order of their names, so the order in which they were given does not matter.
"""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate

from pope_spark.errors import InputError
from pope_spark.rules.draws import Purpose, draw, text_hash
from pope_spark.rules.settings import Settings

#: The draw of a split always has this seed, so that `--seed` never moves an image.
SPLIT_SEED = 0
#: The value of `--split` that takes every question.
ALL_SPLITS = "all"
#: The value of `--splits` that ignores the input's own.
NO_SPLITS = "none"
#: The split of an image that has none, in an input whose other images have one.
TRAIN = "train"
#: Roboflow names the augmented copies of an image alike up to `.rf.`, in any folder. The group is what they share.
COPY_PATTERN = r"(?s)^(?:.*[/\\])?([^/\\]*?\.rf\.)[^/\\]*$"
MAX_SPLITS = 100


def split_of(key: str, splits: Mapping[str, float]) -> str | None:
    """Return the split that is drawn for a key, or None if there are no splits."""
    if not splits:
        return None
    return sorted(splits)[bisect_right(split_bounds(splits), draw(SPLIT_SEED, key, Purpose.SPLIT))]


def split_of_image(image: str, own: Iterable[str], value: str | None, settings: Settings) -> str | None:
    """Return an image's split, given the input's `own` splits of it, and its `value` under `--split-by`."""
    if settings.input_splits:
        return most_held_out(map(split_name, own))
    key = re.sub(COPY_PATTERN, r"\1", image) if settings.joins_copies else image
    return split_of(value or key, settings.splits)


def is_split_name(name: str) -> bool:
    """Exports name files and Hugging Face splits after a split, and `datasets` reserves `all`."""
    return bool(re.fullmatch("[a-z][a-z0-9_]{0,39}", name)) and name != ALL_SPLITS and not name.endswith("_questions")


def split_name(value: str) -> str:
    """Return the name of one of the input's own splits.

    >>> [split_name(each) for each in ("Train", "test-dev", "0")]
    ['train', 'test_dev', 'split_0']
    """
    name = re.sub("[^a-z0-9]+", "_", value.lower()).strip("_")
    if not value.isascii() or not name or name.endswith("_questions") or len(name) > 34:
        return f"split_{text_hash(value) >> 32:08x}"
    return name if is_split_name(name) else f"split_{name}"


def most_held_out(splits: Iterable[str]) -> str:
    return max(splits, key=lambda name: (held_out_rank(name), name != TRAIN, name), default=TRAIN)


def split_bounds(splits: Mapping[str, float]) -> list[int]:
    """Return the lowest draw of each split but the first."""
    return [int(total * 2**64) for total in accumulate(_exact(splits).values())][:-1]


def share_out(wanted: int, splits: Mapping[str, float]) -> dict[str, int]:
    """Divide a number among the splits by their fractions. The largest remainders get what rounding down leaves.

    >>> share_out(25, {"train": 0.8, "val": 0.1, "test": 0.1})
    {'test': 3, 'train': 20, 'val': 2}
    """
    exact = {name: wanted * fraction for name, fraction in _exact(splits).items()}
    shares = {name: int(share) for name, share in exact.items()}
    for name in sorted(exact, key=lambda name: shares[name] - exact[name])[: wanted - sum(shares.values())]:
        shares[name] += 1
    return shares


def settings_by_split(settings: Settings) -> dict[str, Settings]:
    """Return the settings with which images are matched within each split, in the order of the splits' names.

    They share out `--pairs-per-object`. A split whose share is 0 is left out.
    """
    if settings.pairs_per_object is None:
        return dict.fromkeys(sorted(settings.splits), settings)
    shares = share_out(settings.pairs_per_object, settings.splits)
    return {name: replace(settings, pairs_per_object=share) for name, share in shares.items() if share}


def _exact(splits: Mapping[str, float]) -> dict[str, Fraction]:
    """Return the fractions as the decimals that were typed, by name, and scaled to add up to exactly 1."""
    fractions = {name: Fraction(str(splits[name])) for name in sorted(splits)}
    return {name: fraction / sum(fractions.values()) for name, fraction in fractions.items()}


def held_out_rank(split: str) -> int:
    """Return 2 for a name of the test split, 1 for one of the validation split, and otherwise 0."""
    if re.search("(?<![a-z])(test|hold_?out)", split):
        return 2
    return 1 if re.search("(?<![a-z])(e?val|dev)", split) else 0


def chosen_split(splits: Collection[str], given: str | None, place: str, for_evaluation: bool = True) -> str | None:
    """Return the split that a command works on, or None for all questions.

    `given` is `--split`, and `place` names what has the `splits`. By default an evaluation takes the test split, or
    else the validation split, since a model may have been trained on the others.
    """
    if given == ALL_SPLITS or (given is None and not (splits and for_evaluation)):
        return None
    choices = ", ".join([*sorted(splits), ALL_SPLITS])
    if given is None:
        held_out = max(sorted(splits), key=held_out_rank)
        if not held_out_rank(held_out):
            raise InputError(
                f"{place} has no test or validation split, and the others may be training data. "
                f"Choose --split from {choices}."
            )
        return held_out
    if not splits:
        raise InputError(f"{place} has no splits. Build with --splits, such as train=0.8,val=0.1,test=0.1.")
    if given not in splits:
        raise InputError(f"{place} has no split {given!r}. Choose --split from {choices}.")
    return given
