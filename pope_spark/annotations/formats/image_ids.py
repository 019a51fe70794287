"""Choose the image id of a label file, when both its content and its file name give one."""

import posixpath
from collections.abc import Sequence
from functools import cache

from pope_spark.errors import InputError
from pope_spark.files.folders import IMAGE_SUFFIXES
from pope_spark.files.location import Location, without_compression_suffix
from pope_spark.progress import log

_CHOOSE = "Say which to believe: --ids-from content, or --ids-from file-name."


class ImageIdResolver:
    """Applies `--ids-from` to the files of one input. `field` is the field that names the image, for messages."""

    def __init__(self, field: str, ids_from: str | None, files: Sequence[Location]) -> None:
        if ids_from == "row":
            raise InputError("--ids-from row is for Hugging Face data sets. Here, give `content` or `file-name`.")
        self._field, self._ids_from = field, ids_from
        self._files: dict[str, Location] = {}
        self._image_files_in = cache(_image_files_in)
        self._label_files = {_split(file.name)[0]: file for file in files}
        self._has_warned = False

    def of(self, file: Location, named: str) -> str:
        """Return the file's image id. `named` is the image that its content names, or an empty string."""
        stem, (named_stem, suffix) = _split(file.name)[0], _split(named)
        image = named or stem
        if named and stem not in (named_stem, named_stem + suffix) and self._ids_from != "content":
            folders = (file.parent, *(file.parent.parent / name for name in ("JPEGImages", "images")))
            image_file = next(filter(None, (self._image_files_in(folder).get(stem) for folder in folders)), None)
            if self._ids_from:
                image = image_file or stem + suffix
            elif image_file:
                raise InputError(
                    f"{file}: its {self._field} is {named!r}, but it is named after {image_file!r}.\n{_CHOOSE}"
                )
            elif other := self._label_file_of(named, file):
                raise InputError(f"{file}: its {self._field} is {named!r}, which {other} is named after.\n{_CHOOSE}")
            elif not self._has_warned and not any(named_stem in self._image_files_in(folder) for folder in folders):
                self._has_warned = True
                log.warning(
                    "%s: its %s, %r, is taken as the image, though it disagrees with the file's name. %s",
                    file,
                    self._field,
                    named,
                    _CHOOSE,
                )
        if self._files.setdefault(image, file) != file:
            other_way = "" if self._ids_from == "file-name" else f", fix its {self._field}, or use --ids-from file-name"
            raise InputError(f"{self._files[image]} and {file} both describe {image!r}. Remove one{other_way}.")
        return image

    def _label_file_of(self, image: str, file: Location) -> Location | None:
        """Return the label file that is named after the image: in the input, or beside `file`."""
        stem, suffix = _split(image)
        if other := self._label_files.get(stem) or self._label_files.get(stem + suffix):
            return other
        beside = file.parent / (stem + file.suffix)
        return beside if stem and beside.exists() else None


def _split(path: str) -> tuple[str, str]:
    return posixpath.splitext(without_compression_suffix(posixpath.basename(path.replace("\\", "/"))))


def _image_files_in(folder: Location) -> dict[str, str]:
    return {_split(file.name)[0]: file.name for file in folder.children() if file.suffix in IMAGE_SUFFIXES}
