"""Decides whether two ids that `--match-images` could make equal name one image.

Equal keys alone do not prove it: GQA's `2345.jpg` is not COCO's `000000002345.jpg`, nor is `val/1.jpg` `train/1.jpg`.
"""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from pope_spark.rules.names import IMAGE_MATCHES, image_key

LOOSEST_MATCH = IMAGE_MATCHES[-1]
_COCO_STEM = re.compile(r"(COCO_[a-z]+[0-9]{4}_)?[0-9]{12}")
#: A name that any folder may have, such as `front`, `17` or `frame_000017`.
_COMMON_STEM = re.compile(r"[^0-9]*[0-9]{0,6}")
#: How often numbers match by chance is measured on the neighbours of a sample of them.
_NEIGHBOURS, _SAMPLE = (-4, -3, -2, -1, 1, 2, 3, 4), 2000
_LONGEST_NUMBER = 18


def are_one_coco_image(*images: str) -> bool:
    """Return whether ids with one key are all COCO's file names, which keep their number from release to release."""
    return all(_COCO_STEM.fullmatch(image_key(image, "stem")) for image in images)


def tightest_match(first: str, second: str) -> str:
    """Return the strictest `--match-images` under which two ids with one key are equal."""
    return next(match for match in IMAGE_MATCHES if image_key(first, match) == image_key(second, match))


def neighbours(keys: Collection[str]) -> list[str]:
    """Return the numbers just above and below a sample of those keys that are numbers."""
    numbers = sorted(map(int, filter(_is_number, keys)))
    return [str(number + step) for number in numbers[:: len(numbers) // _SAMPLE + 1] for step in _NEIGHBOURS]


@dataclass(frozen=True)
class SimilarImages:
    """The images of some data whose ids have the key of a listed id, or of a number's `neighbours`."""

    #: By key, the ids that no list matches.
    unmatched: Mapping[str, Sequence[str]]
    #: The keys and the folders of the ids that a list matches.
    matched_keys: Collection[str]
    matched_folders: Collection[str]
    #: Whether the data is only a part, so that the lists may well name folders that it lacks.
    is_partial: bool

    def misspelt(self, keys: Mapping[str, str], matching: Collection[str]) -> dict[str, str]:
        """Return the ids of one list that miss their image, each with the data's id for it.

        `keys` maps the list's ids to their keys, and `matching` holds those of its ids that match an image.
        """
        missed: dict[str, str] = {}
        same_number: dict[str, str] = {}
        for listed, key in keys.items():
            for image in self.unmatched.get(key, ()):
                if are_one_coco_image(listed, image):
                    missed[listed] = image
                elif listed not in matching and not self._is_in_another_folder(listed, image, key):
                    (missed if tightest_match(listed, image) == "stem" else same_number)[listed] = image
        if same_number:
            numbers = [key for listed, key in keys.items() if listed not in matching and _is_number(key)]
            if not self._is_chance(same_number, len(numbers), neighbours(keys.values())):
                missed |= same_number
        return missed

    def _is_in_another_folder(self, listed: str, image: str, key: str) -> bool:
        """Return whether the two ids' folders differ, and there is a sign that folders tell images apart."""
        ours, theirs = folder_of(listed), folder_of(image)
        if ours.endswith(theirs) or theirs.endswith(ours):
            return False
        is_repeated = len(self.unmatched[key]) > 1 or key in self.matched_keys
        may_be_repeated = self.is_partial and bool(_COMMON_STEM.fullmatch(image_key(listed, "stem")))
        return is_repeated or may_be_repeated or ours in self.matched_folders

    def _is_chance(self, hits: Collection[str], numbers: int, controls: Sequence[str]) -> bool:
        """Return whether a list's numbers hit images little more often than their neighbours, `controls`, do."""
        if 2 * len(hits) > numbers:
            return False
        expected = numbers * sum(key in self.unmatched for key in controls) / len(controls)
        # A bare number may well be an image's id in COCO's JSON. A file name such as `2345.jpg` needs more evidence.
        allowance = 0 if any(map(str.isdigit, hits)) else 2
        return len(hits) <= 2 * expected + 3 * math.sqrt(expected) + allowance


def folder_of(image: str) -> str:
    """Return an id's folders between slashes, so that a shorter way to write them is a suffix of a longer one."""
    folders = [part for part in re.split(r"[/\\]", image)[:-1] if part not in ("", ".")]
    return "/".join(["", *folders, ""])


def _is_number(key: str) -> bool:
    return key.isascii() and key.isdigit() and len(key) <= _LONGEST_NUMBER
