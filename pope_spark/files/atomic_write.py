"""Write a file or a new folder atomically, so that readers see all of it or nothing."""

import ctypes
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pope_spark.files.location import Location

TEMPORARY_PREFIX = ".pope-spark-"


@contextmanager
def temporary_path_in(folder: Location) -> Iterator[Location]:
    """Yield a unique hidden path in `folder`, and delete whatever is still there on exit."""
    temporary = folder / f"{TEMPORARY_PREFIX}{secrets.token_hex(6)}"
    try:
        yield temporary
    finally:
        with suppress(OSError):
            temporary.remove()


@contextmanager
def atomic_write(target: Location, folder: Location | None = None) -> Iterator[Location]:
    """Yield a temporary path that becomes `target` if the block succeeds.

    The temporary path lies in `folder`, or else beside the target.
    """
    with temporary_path_in(folder or target.parent) as temporary:
        yield temporary
        if temporary.is_local and not temporary.is_dir():
            # Only Windows needs the right to write for this. Databricks' volumes let a file be written just once.
            with open(temporary.path, "rb" if os.name == "posix" else "r+b") as file:
                os.fsync(file.fileno())
        publish(temporary, target)


def publish(temporary: Location, target: Location) -> None:
    """Move a finished file into place: by a rename, or by an upload that appears only when it is complete."""
    target.parent.make_dir()
    if temporary.root == target.root:
        temporary.filesystem.move(temporary.fs_path, target.fs_path)
        return
    with temporary.open() as file, target.create() as upload:
        shutil.copyfileobj(file, upload, 1 << 23)


def exchange(first: Location, second: Location) -> bool:
    """Swap two local folders atomically. Return False if the operating system or the disk cannot."""
    if os.name != "posix":
        return False
    library = ctypes.CDLL(None)
    paths = os.fsencode(first.path), os.fsencode(second.path)
    if hasattr(library, "renameat2"):  # Linux: AT_FDCWD and RENAME_EXCHANGE
        return bool(library.renameat2(-100, paths[0], -100, paths[1], 2) == 0)
    if hasattr(library, "renamex_np"):  # macOS: RENAME_SWAP
        return bool(library.renamex_np(*paths, 2) == 0)
    return False
