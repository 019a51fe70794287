"""Read the images of a page. Unlike an export, a page does without those that are missing."""

import contextlib
import posixpath
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from pope_spark.errors import InputError
from pope_spark.external_errors import require_modules
from pope_spark.files.folders import IMAGE_SUFFIXES, relative_parts, visible_files
from pope_spark.files.location import Location
from pope_spark.images.decoding import image_data_url
from pope_spark.images.orientation import ImageHeader, read_headers
from pope_spark.images.paths import EmbeddedImagePaths, ImagePaths, open_image_paths
from pope_spark.rules.names import image_key

_MAX_PROBLEMS_SHOWN = 5


class PageImage(NamedTuple):
    url: str
    header: ImageHeader


def read_page_images(
    ids: Sequence[str], root: Any, pattern: str, match: str, max_side: int | None
) -> tuple[dict[str, PageImage], dict[str, str]]:
    """Return the images that can be found and decoded, and the problem with each of the others."""
    require_modules("PIL")
    images, paths, problems = {}, {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        finder = _Finder(open_image_paths(root, pattern, True, scratch), match)
        for image in ids:
            try:
                paths[image] = finder.path(image)
            except InputError as error:
                problems[image] = str(error)
        with contextlib.suppress(InputError):  # it extracts all that it finds first, and the others are named below
            finder.files.unpack(Path(scratch))
        for image, path in paths.items():
            try:
                if not Location.parse(path).exists():
                    raise InputError("it is not in the dataset")
                images[image] = PageImage(image_data_url(path, max_side), read_headers({image: path})[image])
            except InputError as error:
                problems[image] = str(error)
    return images, problems


def describe_problems(problems: Mapping[str, str], wanted: int) -> str:
    """Name the first of the images that `read_page_images` did without, on one line, as the log needs it."""
    listed = [f"{image} ({problem.splitlines()[0].rstrip('.')})" for image, problem in problems.items()]
    shown = ", ".join(listed[:_MAX_PROBLEMS_SHOWN]) + (", ..." if len(listed) > _MAX_PROBLEMS_SHOWN else ".")
    return f"{len(problems):,} of {wanted:,} images are missing or unreadable: {shown}"


class _Finder:
    """Finds an image by its own name, or else by its key under `--match-images`."""

    def __init__(self, files: ImagePaths, match: str) -> None:
        self.files, self._match = files, match

    def path(self, image: str) -> str:
        if self.files.root:
            # An absolute path may come from another machine, so its endings are tried too, the longest first.
            parts = image.split("/") if image.startswith("/") else [image]
            for start in range(len(parts)):
                with contextlib.suppress(InputError):  # the search by key names the cause
                    return str(self.files.paths(pa.array(["/".join(parts[start:])]))[0].as_py())
        elif self._match == "exact":
            return str(self.files.paths(pa.array([image]))[0].as_py())
        found = self._names_by_key.get(image_key(image, self._match), [])
        if image in found and not self.files.root:
            found = [image]
        if len(found) != 1:
            raise InputError(f"it could be {' or '.join(found)}" if found else "no file has that name")
        if self.files.root:
            return str(self.files.root / found[0])
        return str(self.files.paths(pa.array(found))[0].as_py())

    @cached_property
    def _names_by_key(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        if isinstance(self.files, EmbeddedImagePaths):
            for _, _, ids in self.files.data_set.blocks(lambda _: {}):
                for image in ids.to_pylist():
                    names[image_key(image, self._match)].append(image)
        elif root := self.files.root:
            for file in visible_files(root):
                if posixpath.splitext(file.name)[1].lower() in IMAGE_SUFFIXES:
                    names[image_key(file.name, self._match)].append("/".join(relative_parts(file, root)))
        return names
