"""The output folder: it gets a whole export or nothing, and never loses a file that is not an export's."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.questions.manifest import MANIFEST_FILE

_WORK_PREFIX = ".pope-spark-export-"
#: What a killed export, a harness's Python or a file browser leaves behind.
_LITTER = (_WORK_PREFIX, "__pycache__", ".DS_Store")


@contextmanager
def staged(output: Location) -> Iterator[tuple[Path, Path]]:
    """A folder to write the export in, and one for scratch. The first becomes `output` if the block succeeds."""
    _earlier_export(output)
    try:
        work = tempfile.TemporaryDirectory(prefix=_WORK_PREFIX, dir=_work_parent(output))
    except OSError as error:
        raise InputError(f"--output {output} cannot be written: {error.strerror}. Choose another folder.") from error
    with work:
        folder = Path(work.name, "export")
        folder.mkdir()
        yield folder, Path(work.name)
        _publish(folder, output)


def _work_parent(output: Location) -> Path | None:
    """A folder on the output's own disk, so that the finished files need only be renamed."""
    if not output.is_local:
        return None
    path = Path(output.path)
    return next(folder for folder in (path, *path.parents) if folder.exists())


def _earlier_export(output: Location) -> list[Location]:
    """The files of the export that this one replaces. Any other file is an error."""
    if output.exists() and not output.is_dir():
        raise InputError(f"--output {output} is a file. An export is a folder: give a new or empty one.")
    written = _written_files(output / MANIFEST_FILE)
    files = []
    unvisited = output.children()
    while unvisited:
        entry = unvisited.pop()
        name = entry.path[len(output.path) :].lstrip("/")
        if name in written:
            files.append(entry)
        elif any(path.startswith(name + "/") for path in written):
            unvisited += entry.children()
        elif not entry.name.startswith(_LITTER):
            raise InputError(
                f"--output {output} holds {name!r}, which is not part of an export.\n"
                "Give a new or empty folder. An earlier export is replaced only if nothing was added to it."
            )
    return files


def _written_files(manifest: Location) -> set[str]:
    try:
        with manifest.open() as file:
            return {str(name) for name in json.load(file)["written"]}
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def _publish(folder: Path, output: Location) -> None:
    if output.is_local and not output.exists():
        output.parent.make_dir()
        folder.rename(output.path)
        return
    # The manifest is the first to go and the last to come, so that it never describes another export's files.
    earlier = sorted(_earlier_export(output), key=lambda file: file != output / MANIFEST_FILE)
    for file in earlier:
        file.remove()
    for subfolder in {file.parent for file in earlier} - {output}:
        subfolder.remove()
    names = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
    try:
        for name in sorted(names, key=lambda name: name == MANIFEST_FILE):
            _move(folder / name, output / name)
    except BaseException:
        for top in {name.partition("/")[0] for name in names}:
            (output / top).remove()
        raise


def _move(source: Path, target: Location) -> None:
    if target.is_local:
        target.parent.make_dir()
        source.rename(target.path)
        return
    with source.open("rb") as file, target.create() as upload:
        shutil.copyfileobj(file, upload, 1 << 23)
