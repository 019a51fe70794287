"""Check that every image that was to be described has a caption."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pope_spark.captions.caption_files import Captions
from pope_spark.errors import InputError
from pope_spark.progress import log
from pope_spark.rules.english import counted
from pope_spark.rules.names import image_key, matching_advice
from pope_spark.scoring.shared_stems import refuse_shared_stems


class Coverage(NamedTuple):
    #: The keys of the images that were to be described, as far as they are known.
    images: set[str]
    #: The captions to score.
    rows: list[int]
    #: The number of images without a caption.
    missing: int


def caption_coverage(captions: Captions, expected: Sequence[str] | None, match: str, allow_missing: bool) -> Coverage:
    """Find the captions to score, and raise InputError if any is missing, unless `allow_missing` is set.

    `expected` has the ids of the images that were to be described. Without it, they are those of the files' records,
    and as many more as `ask` has noted. An empty caption is missing.
    """
    images = set(captions.images) if expected is None else _expected_keys(captions, expected, match)
    total = max(len(images), captions.images_to_describe if expected is None else 0)
    rows = [row for row, image in enumerate(captions.images) if image in images and captions.texts[row]]
    counts = Counter(captions.images[row] for row in rows)
    if missing := total - len(counts):
        summary = f"{missing:,} of {total:,} images have no caption"
        if empty := [row for row, image in enumerate(captions.images) if image in images and image not in counts]:
            summary += f", such as the empty one in {captions.answers.place(empty[0])}"
        elif len(images) > len(counts):
            summary += f", such as {min(images - counts.keys())!r}"
        if not (allow_missing and rows):
            otherwise = ", or use --allow-missing to score the rest" if rows else ""
            raise InputError(f"{summary}.\nAsk for those again{otherwise}.")
        log.warning("%s. The scores cover only the rest.", summary)
    if repeated := [image for image, count in counts.items() if count > 1]:
        log.warning(
            "%s several captions, such as %r. Each of them counts.",
            counted(len(repeated), "image", "have"),
            repeated[0],
        )
    return Coverage(images, rows, missing)


def _expected_keys(captions: Captions, expected: Sequence[str], match: str) -> set[str]:
    keys = {image_key(image, match) for image in expected}
    refuse_shared_stems(expected, match, keys, "The questions")
    others = sum(image not in keys for image in captions.images)
    if others == len(captions.images):
        raise InputError(
            f"No caption is about an image of the questions. They have ids such as {expected[0]!r}, and the captions "
            f"ids such as {captions.answers.image[0]!r}. {matching_advice(match)}"
        )
    if others:
        log.info("%s about other images than the questions', and will be left out.", counted(others, "caption", "are"))
    return keys
