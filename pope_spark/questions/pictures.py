"""From an image id to the path that an export gives for its picture."""

import posixpath
import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs

from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.questions.json_lines import Column, joined

_PLACEHOLDER = re.compile(r"\{(?:image)?\}")
_MISSING_SHOWN = 5


@dataclass(frozen=True)
class Pictures:
    root: Location | None
    pattern: str
    #: Whether paths include the root. They don't for a harness that has its own flag for the pictures' folder.
    absolute: bool

    def __post_init__(self) -> None:
        if not _PLACEHOLDER.search(self.pattern):
            raise InputError(f"--image-pattern {self.pattern!r} must hold {{image}}, as in '{{image}}.jpg'.")
        if self.root and not self.root.is_dir():
            raise InputError(f"--image-root {self.root} is not a folder. Give the folder that holds the pictures.")

    def paths(self, images: Column) -> Column:
        """Each image's path, after checking that the picture is there."""
        first, *others = _PLACEHOLDER.split(self.pattern)
        names = joined(first, *(part for text in others for part in (images, text)))
        if self.root:
            _check_present(self.root, pc.unique(names).to_pylist())
        if not self.absolute:
            return names
        if self.root:
            return pc.if_else(pc.starts_with(names, "/"), names, joined(str(self.root).rstrip("/") + "/", names))
        # The same file, but no spreadsheet takes it for a formula, nor VLMEvalKit for a Python list.
        return pc.replace_substring_regex(names, r"^([=+\-@\[])", r"./\1")


def _check_present(root: Location, names: list[str]) -> None:
    paths = [posixpath.join(root.fs_path, name) for name in names]
    try:
        found = root.filesystem.get_file_info(paths)
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"Cannot look for the pictures under {root}: {error}") from error
    missing = sorted(name for name, info in zip(names, found, strict=True) if info.type != fs.FileType.File)
    if missing:
        shown = ", ".join(map(repr, missing[:_MISSING_SHOWN])) + (", ..." if len(missing) > _MISSING_SHOWN else "")
        raise InputError(
            f"{len(missing):,} of {len(names):,} pictures looked for are missing under {root}: {shown}\n"
            "Check --image-root. If the ids are not file names, add a pattern such as --image-pattern '{image}.jpg'."
        )
