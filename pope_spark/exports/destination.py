"""Publish an export's folder all at once or not at all, without ever deleting a file that no export wrote."""

import os
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from pope_spark.errors import InputError
from pope_spark.exports.earlier_export import checksum, earlier_files, refuse_to_lose_work
from pope_spark.files.atomic_write import TEMPORARY_PREFIX, exchange, publish
from pope_spark.files.folders import for_each
from pope_spark.files.location import Location
from pope_spark.questions.manifest import MANIFEST_FILE, mark_unfinished
from pope_spark.storage.nesting import check_outside_tables

_LOCK_FILE = "lock"


@dataclass(frozen=True)
class Destination:
    """Where an export goes, and under which names."""

    output: Location
    #: The value of `--to`.
    to: str
    dataset: str
    #: Whether an earlier export is replaced even if it was edited, or has another format.
    overwrite: bool = False


@dataclass
class Staging:
    """Where an export is put together. Nothing here outlasts the export."""

    #: The local folder that becomes the output.
    folder: Path
    scratch: Path
    #: Scratch space for tasks, on the output's storage.
    task_folder: Location
    #: The files that tasks wrote to an object store, by their names in the export. They never come to the driver.
    remote_files: dict[str, Location] = field(default_factory=dict)
    _checksums: dict[str, int] = field(default_factory=dict)

    def add(self, file: Location, name: str, its_checksum: int) -> None:
        """Make a file in `task_folder` a part of the export, under this relative path."""
        self._checksums[name] = its_checksum
        if file.is_local:
            publish(file, Location.parse(self.folder / name))
        else:
            self.remote_files[name] = file

    def checksums(self) -> dict[str, int]:
        """Return the checksum of each of `files`, by which a later export sees whether it was edited."""
        known = self._checksums
        return {name: known[name] if name in known else checksum(file) for name, file in sorted(self.files().items())}

    def files(self) -> dict[str, Location]:
        """Return the export's files so far, by their relative paths."""
        local = [path for path in self.folder.rglob("*") if path.is_file()]
        return {path.relative_to(self.folder).as_posix(): Location.parse(path) for path in local} | self.remote_files


@contextmanager
def staged_output(destination: Destination) -> Iterator[Staging]:
    """Yield a staging area, whose files become the output if the block succeeds.

    Raise `InputError` first if the output holds anything but an earlier export that may be replaced.
    """
    output = destination.output
    check_outside_tables(output)
    earlier = earlier_files(output)
    if not destination.overwrite:
        refuse_to_lose_work(output, earlier, destination.to)
    parent, prefix = _staging_parent(output), f"{TEMPORARY_PREFIX}export-{zlib.crc32(os.fsencode(str(output))):08x}-"
    for place in {parent, output}:
        _reclaim(place, prefix)
    name = prefix + secrets.token_hex(6)
    scratch = Path(parent.path, name)
    task_folder = (parent / name if output.is_local else output) / name
    with ExitStack() as stack:
        try:
            (scratch / "export").mkdir(parents=True)
        except OSError as error:
            raise InputError(
                f"--output {output} cannot be written: {error.strerror}. Choose another folder."
            ) from error
        stack.callback(_remove, parent / name)
        stack.callback(_remove, task_folder)
        _try_lock(stack.enter_context((scratch / _LOCK_FILE).open("wb")))
        staging = Staging(scratch / "export", scratch, task_folder)
        yield staging
        _publish(staging, output)


def _reclaim(place: Location, prefix: str) -> None:
    """Delete the staging areas of killed exports to the same output. A running export holds a lock on its own."""
    with suppress(OSError):
        for entry in place.children():
            if entry.name.startswith(prefix):
                with open(Path(entry.path, _LOCK_FILE), "ab") if entry.is_local else nullcontext() as lock:
                    if lock is None or _try_lock(lock):
                        _remove(entry)


def _try_lock(lock: BinaryIO) -> bool:
    """Lock a file until it is closed. Return False if another process has it locked."""
    try:
        import fcntl

        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except (ImportError, OSError):  # Windows and some mounted disks have no such locks
        pass
    return True


def _remove(folder: Location) -> None:
    with suppress(OSError):
        folder.remove()


def _staging_parent(output: Location) -> Location:
    """Choose where to stage: on the output's file system, so that publishing is a rename, and beside it if possible."""
    path = Path(output.path if output.is_local else tempfile.gettempdir()).resolve()
    if (
        output.is_local
        and os.access(path.parent, os.W_OK)
        and not path.is_mount()
        and not Path.cwd().is_relative_to(path)
    ):
        return Location.parse(path.parent)
    return Location.parse(next(folder for folder in (path, *path.parents) if folder.exists()))


def _publish(staging: Staging, output: Location) -> None:
    folder = staging.folder
    if output.is_local and not output.exists():
        publish(Location.parse(folder), output)
        return
    old_names = set(earlier_files(output))
    if output.is_local:
        target = Path(output.path).resolve()
        if not folder.is_relative_to(target):
            shutil.copymode(target, folder)
            if exchange(Location.parse(folder), Location.parse(target)):
                return
    # The folders cannot be swapped atomically, so publish file by file, with the manifest last.
    # Until then, the manifest marks the export as unfinished, and lists the files that a retry may replace.
    files = staging.files()
    names = set(files)
    mark_unfinished(output, names | old_names)
    for name in old_names - names:
        (output / name).remove()
    for name in _folders(old_names) - _folders(names):
        (output / name).remove()
    sources = {output / name: files[name] for name in sorted(names - {MANIFEST_FILE})}
    for_each(lambda target: publish(sources[target], target), list(sources))
    publish(files[MANIFEST_FILE], output / MANIFEST_FILE)


def _folders(files: set[str]) -> set[str]:
    return {str(folder) for file in files for folder in PurePosixPath(file).parents}
