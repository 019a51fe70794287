"""Images that are stored turned or mirrored, with an EXIF orientation that says how to show them.

Some annotation tools draw on the stored pixels, and others on the upright image. Models are shown the upright image,
so a position that comes from the first kind of tool may be false.
"""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from pope_spark.external_errors import require_modules
from pope_spark.files.folders import for_each
from pope_spark.files.location import Location
from pope_spark.images.paths import open_image_paths
from pope_spark.images.upright import orientation_of
from pope_spark.questions.coded import NONE, Mask
from pope_spark.registry import NEEDING_UPRIGHT_IMAGES
from pope_spark.rules.claims import POSITION_CLAIMS

if TYPE_CHECKING:
    from pope_spark.questions.question_set import QuestionSet

_IMAGES_NAMED = 10
#: Two aspect ratios count as equal within this fraction, since resizing rounds the sides.
_SHAPE_TOLERANCE = 0.02
#: What each orientation does to stored pixels: swap x and y, then mirror left to right, then mirror top to bottom.
_STEPS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


class ImageHeader(NamedTuple):
    """An image file's size in stored pixels, and its EXIF orientation."""

    width: int
    height: int
    orientation: int

    @property
    def is_turned(self) -> bool:
        return self.orientation != 1

    @property
    def upright_size(self) -> tuple[int, int]:
        swaps_axes, _, _ = _STEPS[self.orientation]
        return (self.height, self.width) if swaps_axes else (self.width, self.height)

    def annotated_frame(self, size: Sequence[float]) -> Literal["stored", "upright", "either", "neither"]:
        """Return which frame has the shape of the annotations' (width, height). The file may have been resized."""
        is_stored, is_upright = (
            math.isclose(size[0] * height, size[1] * width, rel_tol=_SHAPE_TOLERANCE)
            for width, height in ((self.width, self.height), self.upright_size)
        )
        if is_stored:
            return "either" if is_upright else "stored"
        return "upright" if is_upright else "neither"

    def upright_box(self, box: Sequence[float]) -> list[float]:
        """Move (left, top, right, bottom), as fractions of the stored pixels, to its place in the upright image."""
        left, top, right, bottom = box
        swaps_axes, mirrors_x, mirrors_y = _STEPS[self.orientation]
        if swaps_axes:
            left, top, right, bottom = top, left, bottom, right
        if mirrors_x:
            left, right = 1 - right, 1 - left
        if mirrors_y:
            top, bottom = 1 - bottom, 1 - top
        return [left, top, right, bottom]


def read_headers(paths: Mapping[str, str]) -> dict[str, ImageHeader]:
    """Map each image id to the header of its file. A file that cannot be read is left out: decoding reports it."""
    files = [Location.parse(path) for path in paths.values()]
    headers = zip(paths, for_each(_read_header, files), strict=True)
    return {image: header for image, header in headers if header}


def doubtful_images(ids: Iterable[str], root: Any, pattern: str) -> set[str]:
    """Return the ids whose EXIF orientation makes their boxes doubtful. Their position questions must be left out.

    `root` and `pattern` are the values of `--image-root` and `--image-pattern`. A missing file raises `InputError`.
    """
    images = list(ids)
    if not images:
        return set()
    with tempfile.TemporaryDirectory() as scratch:
        files = open_image_paths(root, pattern, True, scratch)
        paths = files.paths(pa.array(images, pa.string())).to_pylist()
        files.unpack(Path(scratch))
        return doubtful_among(dict(zip(images, paths, strict=True)))


def doubtful_among(paths: Mapping[str, str]) -> set[str]:
    """Do what `doubtful_images` does, for a caller that has the path of each id's file."""
    require_modules("PIL")
    return {image for image, header in read_headers(paths).items() if header.is_turned}


def named(images: Sequence[str]) -> str:
    """Return the first of these ids, for a message."""
    others = f" and {len(images) - _IMAGES_NAMED:,} more" if len(images) > _IMAGES_NAMED else ""
    return ", ".join(map(repr, sorted(images)[:_IMAGES_NAMED])) + others


def doubtful_questions(questions: QuestionSet, paths: pa.Array) -> tuple[Mask, list[str]]:
    """Return the position questions in the groups that hold a doubtful image, and those images.

    `paths` has the file of each image, by its code. A question without a `pair` is a group of its own.
    """
    claims = np.flatnonzero(np.isin(questions.claim.values.to_pylist(), list(POSITION_CLAIMS.values())))
    strategies = np.flatnonzero(np.isin(questions.strategies, NEEDING_UPRIGHT_IMAGES))
    is_position = np.isin(questions.claim.codes, claims) | np.isin(questions.strategy.codes, strategies)
    codes = np.unique(questions.image.codes[is_position])
    if not len(codes):
        return is_position, []
    files = zip(questions.image.values.take(codes).to_pylist(), paths.take(codes).to_pylist(), strict=True)
    images = sorted(doubtful_among(dict(files)))
    is_doubtful = questions.image.positions_in(pa.array(images, pa.large_string())) != NONE
    return questions.whole_groups(is_position & is_doubtful), images


def _read_header(location: Location) -> ImageHeader | None:
    from PIL import Image

    try:
        with location.filesystem.open_input_file(location.fs_path) as file, Image.open(file) as image:
            return ImageHeader(image.width, image.height, orientation_of(image))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None
