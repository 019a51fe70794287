"""Find the file of each image id, from `--image-root` and `--image-pattern`."""

import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs

from pope_spark.errors import InputError
from pope_spark.files.data_sets import DataSet, packed_images
from pope_spark.files.folders import IMAGE_SUFFIXES, relative_parts, visible_files
from pope_spark.files.json_writer import Column, joined
from pope_spark.files.location import Location
from pope_spark.images.decoding import read_image_bytes, refuse_other_content

_PLACEHOLDER = re.compile(r"\{(?:image)?\}")
_MAX_MISSING_SHOWN = 5


@dataclass(frozen=True)
class ImagePaths:
    """Maps image ids to file paths. Call `paths` for all the ids, and then `unpack` before opening any file."""

    root: Location | None
    pattern: str
    #: Whether paths include the root. They do not for a harness that has its own flag for the image folder.
    absolute: bool
    #: Whether the user gave the root. Only then must the files lie below it, and are its subfolders searched.
    is_root_given: bool = True

    def __post_init__(self) -> None:
        if not _PLACEHOLDER.search(self.pattern):
            raise InputError(f"--image-pattern {self.pattern!r} must hold {{image}}, as in '{{image}}.jpg'.")
        if self.root and not self.root.is_dir():
            raise InputError(
                f"--image-root {self.root} is not a folder. Give the folder or dataset that holds the images."
            )

    def paths(self, images: Column) -> Column:
        """Return each image's path. With a root, raise `InputError` if a file is missing, ambiguous or outside it."""
        names = self._apply_pattern(images)
        if self.root:
            distinct = pc.unique(names)
            found = self._locate(self.root, distinct)
            if found is not None:
                names = pa.array(found, names.type).take(pc.index_in(names, distinct))
        if not self.absolute:
            return names
        if self.root:
            return pc.if_else(pc.starts_with(names, "/"), names, joined(str(self.root).rstrip("/") + "/", names))
        # With "./" in front, a spreadsheet does not read the path as a formula, nor VLMEvalKit as a Python list.
        return pc.replace_substring_regex(names, r"^([=+\-@\[])", r"./\1")

    def unpack(self, folder: Path) -> Location | None:
        """Make sure that the paths returned so far exist as files, and return the folder that holds them.

        Images that are embedded in a dataset are extracted into `folder`. Plain files stay where they are.
        """
        return self.root

    def missing(self, images: Sequence[str]) -> set[str]:
        """Return the ids that have no file. Without a root, there are none."""
        names = self._apply_pattern(pa.array(images, pa.string()))
        absent = self._absent(names)
        return {image for image, name in zip(images, names.to_pylist(), strict=True) if name in absent}

    def _absent(self, names: pa.Array) -> set[str]:
        if not self.root:
            return set()
        return {name for name, found in self._search(self.root, names).items() if not found}

    def all_ids(self) -> list[str]:
        """Return the id of every image whose name fits the pattern, sorted."""
        first, *others = map(re.escape, _PLACEHOLDER.split(self.pattern))
        name = re.compile(first + "(.+)" + r"(?:\1)".join(others), re.DOTALL)
        return sorted(found[1] for found in map(name.fullmatch, self._all_names()) if found)

    def _all_names(self) -> Iterator[str]:
        if self.root:
            files = (file for file in visible_files(self.root) if file.suffix in IMAGE_SUFFIXES)
            yield from ("/".join(relative_parts(file, self.root)) for file in files)

    def _apply_pattern(self, images: Column) -> Column:
        first, *others = _PLACEHOLDER.split(self.pattern)
        return joined(first, *(part for text in others for part in (images, text)))

    def _search(self, root: Location, names: pa.Array) -> dict[str, list[str]]:
        """Return the files of the same name in subfolders, for each file that is not at its path.

        Datasets often have a subfolder for each split.
        """
        if self.is_root_given:
            _refuse_paths_outside(root, names)
        listed = names.to_pylist()
        try:
            infos = root.filesystem.get_file_info([posixpath.join(root.fs_path, name) for name in listed])
            not_at_path = {name for name, info in zip(listed, infos, strict=True) if info.type != fs.FileType.File}
            return {name: self._files_by_name.get(name, []) for name in sorted(not_at_path)}
        except (OSError, pa.ArrowInvalid) as error:
            raise InputError(f"Cannot look for the image files under {root}: {error}") from error

    def _locate(self, root: Location, names: pa.Array) -> list[str] | None:
        """Return each file's path below `root`, or None if all the names are right as they are."""
        candidates = self._search(root, names)
        missing = [name for name, found in candidates.items() if not found]
        if missing:
            shown = ", ".join(map(repr, missing[:_MAX_MISSING_SHOWN]))
            if len(missing) > _MAX_MISSING_SHOWN:
                shown += ", ..."
            raise InputError(
                f"{len(missing):,} of {len(names):,} image files are missing under {root}: {shown}\n"
                "Check --image-root. If the ids are not file names, try --image-pattern '{image}.jpg'."
            )
        for name, found in candidates.items():
            if len(found) > 1:
                raise InputError(
                    f"{root} holds {name!r} as both {found[0]} and {found[1]}. Narrow --image-root or --image-pattern."
                )
        if not candidates:
            return None
        return [candidates[name][0] if name in candidates else name for name in names.to_pylist()]

    @cached_property
    def _files_by_name(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        if self.root and self.is_root_given:
            for file in visible_files(self.root):
                files[file.name].append("/".join(relative_parts(file, self.root)))
        return files


@dataclass(frozen=True, kw_only=True)
class EmbeddedImagePaths(ImagePaths):
    """Paths for images that are stored in a dataset's rows. `unpack` extracts all the requested ones in one pass."""

    data_set: DataSet
    #: The folder in which the extracted files will end up. Absolute paths start with it.
    destination: str
    _files: dict[str, str] = field(default_factory=dict)

    def paths(self, images: Column) -> Column:
        names = self._apply_pattern(images)
        distinct = pc.unique(names)
        files = [self._files.setdefault(name, _file_name(name)) for name in distinct.to_pylist()]
        paths = [f"{self.destination}/{file}" for file in files] if self.absolute else files
        return pa.array(paths, pa.string()).take(pc.index_in(names, distinct))

    def unpack(self, folder: Path) -> Location:
        folder.mkdir(exist_ok=True)
        missing = dict(self._files)
        for image, content in self.data_set.with_ids_matching(missing).images(missing.__contains__):
            if content is not None:
                content = content if isinstance(content, bytes) else read_image_bytes(content)
                refuse_other_content(f"{image!r} of {self.data_set.name}", content)
                (folder / missing.pop(image)).write_bytes(content)
            if not missing:
                return Location.parse(folder)
        raise InputError(
            f"{len(missing):,} of {len(self._files):,} requested images are missing in {self.data_set.name}, "
            f"such as {min(missing, default='')!r}.\n"
            "Set --image-root to the dataset that the probes were built from, with all its splits."
        )

    def _absent(self, names: pa.Array) -> set[str]:
        wanted = set(names.to_pylist())
        found = self.data_set.with_ids_matching(wanted).images(wanted.__contains__)
        return wanted - {
            image for image, content in found if (content.exists() if isinstance(content, Location) else content)
        }

    def _all_names(self) -> Iterator[str]:
        for _, _, ids in self.data_set.blocks(lambda _: {}):
            yield from ids.to_pylist()


def open_image_paths(root: Any, pattern: str, absolute: bool, destination: str) -> ImagePaths:
    """Return the mapping from image ids to paths.

    Args:
        root: The value of `--image-root`: a folder, a dataset that embeds its images, or None to check no files.
        pattern: The value of `--image-pattern`, in which `{image}` stands for the id.
        absolute: Whether paths include the root.
        destination: The folder in which embedded images will end up, as absolute paths should name it.
    """
    if root is not None and (data_set := packed_images(root)):
        return EmbeddedImagePaths(None, pattern, absolute, data_set=data_set, destination=destination)
    return ImagePaths(None if root is None else Location.parse(root), pattern, absolute)


def find_image_files(ids: pa.Array, exported_paths: pa.Array | None, root: Any, pattern: str, scratch: str) -> pa.Array:
    """Return a path that can be opened for each image, or raise `InputError` if any file is missing.

    Args:
        ids: The image ids.
        exported_paths: The path that an export wrote for each image. Where it is not null, it replaces the id,
            unless the images are embedded in a dataset.
        root: The value of `--image-root`. If it is None, paths are relative to the working directory.
        pattern: The value of `--image-pattern`.
        scratch: A folder into which embedded images are extracted. It must exist for as long as the paths are used.
    """
    if root is None:
        image_paths = ImagePaths(Location.parse("."), pattern, absolute=True, is_root_given=False)
    else:
        image_paths = open_image_paths(root, pattern, True, scratch)
    names = ids
    if image_paths.root:
        if exported_paths is not None:
            names = pc.coalesce(exported_paths, ids)
        if root is not None:
            names = _moved_below(image_paths.root, names)
    paths = image_paths.paths(names.cast(pa.string()))
    image_paths.unpack(Path(scratch))
    return paths


def _is_below(root: Location, folder: str) -> bool:
    """Return whether a folder, given relative to `root` or as an absolute local path, is `root` or lies in it.

    A symbolic link in `root` counts as inside wherever it points, since caches keep their images that way.
    """
    if folder.startswith("/") and not root.is_local:
        return False
    path = Path((root / folder).path)
    # The root itself may have two spellings, as /tmp has on a Mac.
    return path.is_relative_to(root.path) or (
        root.is_local and path.resolve().is_relative_to(Path(root.path).resolve())
    )


def _refuse_paths_outside(root: Location, names: pa.Array) -> None:
    suspects = names.filter(pc.match_substring_regex(names, r"^/|(^|/)\.\./")).to_pylist()
    for folder, name in {posixpath.dirname(name): name for name in suspects}.items():
        if not _is_below(root, folder):
            raise InputError(
                f"The image {name!r} leads out of --image-root {root}. "
                "Correct the id, or give a folder that holds every image."
            )


def _moved_below(root: Location, paths: pa.Array) -> pa.Array:
    """Shorten each absolute path outside `root` to its longest ending whose folder is in `root`.

    An export has such paths if it was made on another machine, or for another copy of the images.
    """

    @cache
    def new_folder(folder: str) -> str:
        if not folder.startswith("/") or _is_below(root, folder):
            return folder
        parts = folder.strip("/").split("/")
        endings = ("/".join(parts[start:]) for start in range(len(parts)))
        return next((ending for ending in endings if (root / ending).is_dir()), "")

    split = map(posixpath.split, paths.to_pylist())
    return pa.array([posixpath.join(new_folder(folder), name) for folder, name in split], pa.string())


def _file_name(image: str) -> str:
    """Return the id if it is a safe image file name, and otherwise derive a unique one.

    The name needs an image extension, because harnesses recognise images by it.
    """
    if re.fullmatch(r"\w[\w.-]{0,150}", image, re.ASCII) and posixpath.splitext(image)[1].lower() in IMAGE_SUFFIXES:
        return image
    stem = re.sub(r"[^A-Za-z0-9]+", "_", image)[:100]
    return f"{stem}-{hashlib.sha256(image.encode()).hexdigest()[:12]}.jpg"
