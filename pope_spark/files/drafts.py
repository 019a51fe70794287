"""The one way in which a file or a new folder appears whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pope_spark.files.location import Location

DRAFT_PREFIX = ".pope-spark-"


@contextmanager
def draft_in(folder: Location) -> Iterator[Location]:
    """A hidden name that nobody else has. Whatever still bears it at the end is removed."""
    draft = folder / f"{DRAFT_PREFIX}{secrets.token_hex(6)}"
    try:
        yield draft
    finally:
        with suppress(OSError):
            draft.remove()


@contextmanager
def drafted(target: Location, folder: Location | None = None) -> Iterator[Location]:
    """Where to write what becomes `target` if the block succeeds. It lies in `folder`, or else beside the target."""
    with draft_in(folder or target.parent) as draft:
        yield draft
        if draft.is_local and not draft.is_dir():
            with open(draft.path, "r+b") as file:
                os.fsync(file.fileno())
        publish(draft, target)


def publish(draft: Location, target: Location) -> None:
    """A rename; or from a local file to an object store, an upload, which shows only once it is whole."""
    target.parent.make_dir()
    if draft.root == target.root:
        draft.filesystem.move(draft.fs_path, target.fs_path)
        return
    with draft.open() as file, target.create() as upload:
        shutil.copyfileobj(file, upload, 1 << 23)
