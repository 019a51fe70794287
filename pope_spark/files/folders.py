"""The files of an input folder. Engines skip some and read others silently, so the list is made here."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from pope_spark.errors import InputError
from pope_spark.files.location import Location

T = TypeVar("T")

PICTURE_SUFFIXES = frozenset(".avif .bmp .dng .heic .jp2 .jpeg .jpg .mpo .pfm .png .tif .tiff .webp".split())  # noqa: SIM905
_DELTA_LOG = "_delta_log"
_REMOTE_REQUESTS = 32


def is_delta_table(folder: Location) -> bool:
    return folder.is_dir() and bool((folder / _DELTA_LOG).children())


def is_hidden_from_engines(file: Location) -> bool:
    """Engines take such a file for a writer's mark, and read it as empty even if it is named outright."""
    return file.name.startswith(("_", "."))


def relative_parts(file: Location, folder: Location) -> list[str]:
    return file.path[len(folder.path) :].strip("/").split("/")


def visible_files(folder: Location) -> list[Location]:
    """Without hidden files, and without writers' marks and work folders such as `_SUCCESS` and `_temporary/`."""
    files = []
    for file in folder.walk():
        *folders, name = relative_parts(file, folder)
        if _DELTA_LOG in folders:
            table = folder / "/".join(folders[: folders.index(_DELTA_LOG)])
            raise InputError(f"{folder} holds the Delta table {table}. Pass that table, or a folder without tables.")
        hidden = any(part.startswith(".") or (part.startswith("_") and "=" not in part) for part in folders)
        if not (hidden or name.startswith((".", "~$")) or (name.startswith("_") and not file.suffix)):
            files.append(file)
    return files


def for_each(read: Callable[[Location], T], files: Sequence[Location]) -> list[T]:
    """Small reads of many files: together in an object store, where each is mostly waiting."""
    if all(file.is_local for file in files):
        return list(map(read, files))
    with ThreadPoolExecutor(_REMOTE_REQUESTS) as pool:
        return list(pool.map(read, files))
