"""From an image id to the path that an export gives for its picture."""

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs

from pope_spark.errors import InputError
from pope_spark.files.folders import relative_parts, visible_files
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
    #: Whether a picture may also lie in a subfolder.
    searches: bool = True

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
            distinct = pc.unique(names)
            if (found := self._located(self.root, distinct.to_pylist())) is not None:
                names = pa.array(found, names.type).take(pc.index_in(names, distinct))
        if not self.absolute:
            return names
        if self.root:
            return pc.if_else(pc.starts_with(names, "/"), names, joined(str(self.root).rstrip("/") + "/", names))
        # The same file, but no spreadsheet takes it for a formula, nor VLMEvalKit for a Python list.
        return pc.replace_substring_regex(names, r"^([=+\-@\[])", r"./\1")

    def _located(self, root: Location, names: list[str]) -> list[str] | None:
        """None if every picture lies where its name says. Data sets also keep them in a folder for each split."""
        try:
            infos = root.filesystem.get_file_info([posixpath.join(root.fs_path, name) for name in names])
            elsewhere = {name for name, info in zip(names, infos, strict=True) if info.type != fs.FileType.File}
            places = {name: self._by_name.get(name, []) for name in sorted(elsewhere)}
        except (OSError, pa.ArrowInvalid) as error:
            raise InputError(f"Cannot look for the pictures under {root}: {error}") from error
        if missing := [name for name, found in places.items() if not found]:
            shown = ", ".join(map(repr, missing[:_MISSING_SHOWN])) + (", ..." if len(missing) > _MISSING_SHOWN else "")
            raise InputError(
                f"{len(missing):,} of {len(names):,} pictures looked for are missing under {root}: {shown}\n"
                "Check --image-root. If the ids are not file names, try --image-pattern '{image}.jpg'."
            )
        for name, found in places.items():
            if len(found) > 1:
                raise InputError(
                    f"{root} holds {name!r} as both {found[0]} and {found[1]}. Narrow --image-root or --image-pattern."
                )
        return [places[name][0] if name in places else name for name in names] if places else None

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for file in visible_files(self.root) if self.root and self.searches else ():
            found[file.name].append("/".join(relative_parts(file, cast(Location, self.root))))
        return found
