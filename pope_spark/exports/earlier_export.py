"""What an export may replace in its output folder: only an earlier export, and by default only an untouched one."""

import json
import zlib

from pope_spark.errors import InputError
from pope_spark.files.atomic_write import TEMPORARY_PREFIX
from pope_spark.files.folders import for_each, relative_parts, visible_files
from pope_spark.files.location import Location
from pope_spark.files.text import read_whole
from pope_spark.images.orientation import named
from pope_spark.questions.manifest import MANIFEST_FILE, MANIFEST_FOLDER, read_manifest
from pope_spark.rules.english import counted

#: Files that a killed export, a harness's Python or a file browser leaves behind. They do not block an export.
_IGNORED_PREFIXES = (TEMPORARY_PREFIX, "__pycache__", ".DS_Store")
_CHUNK_BYTES = 1 << 20


def checksum(file: Location) -> int:
    """Return a CRC-32 of a file's size and content.

    Of a Parquet file, which may hold gigabytes of images, only the end is read. Its footer describes all the rest.
    """
    with file.open() as stream:
        total = zlib.crc32(str(stream.size()).encode())
        if file.suffix == ".parquet":
            stream.seek(max(0, stream.size() - _CHUNK_BYTES))
        while chunk := stream.read(_CHUNK_BYTES):
            total = zlib.crc32(chunk, total)
    return total


def earlier_files(output: Location) -> dict[str, Location]:
    """Return the files of the earlier export in `output` by name. Raise `InputError` if it holds any other file."""
    if output.exists() and not output.is_dir():
        raise InputError(f"--output {output} is a file. An export is a folder: give a new or empty one.")
    manifest = read_manifest(output, allow_unfinished=True)
    written = manifest.written if manifest else frozenset()
    files = {}
    unvisited = output.children()
    while unvisited:
        entry = unvisited.pop()
        name = "/".join(relative_parts(entry, output))
        if name in written:
            files[name] = entry
        elif any(path.startswith(name + "/") for path in written):
            unvisited += entry.children()
        elif not _is_leftover(entry, name):
            raise InputError(
                f"--output {output} holds {name!r}, which is not part of an export.\n"
                "Give a new or empty folder. An earlier export is replaced only if nothing was added to it."
            )
    return files


def refuse_to_lose_work(output: Location, files: dict[str, Location], to: str) -> None:
    """Raise `InputError` if `files`, the `earlier_files` of `output`, are of another format or have been edited."""
    if not files:
        return
    manifest = json.loads(read_whole(output / MANIFEST_FILE, encoding="utf-8"))
    way_on = "Choose another --output, or replace the export with --overwrite."
    if manifest.get("to", to) != to:  # an unfinished export names no format
        held = named([name for name in files if not name.startswith(f"{MANIFEST_FOLDER}/")])
        raise InputError(f"--output {output} holds an export in the format {manifest['to']}: {held}.\n{way_on}")
    recorded = manifest.get("checksums", {})  # earlier releases wrote none
    names = sorted(files.keys() & recorded.keys())
    found = for_each(checksum, [files[name] for name in names])
    if edited := [name for name, total in zip(names, found, strict=True) if total != recorded[name]]:
        others = f", along with {counted(len(edited) - 1, 'more file')}" if len(edited) > 1 else ""
        raise InputError(f"{output / edited[0]} was changed after it was exported{others}.\n{way_on}")


def _is_leftover(entry: Location, name: str) -> bool:
    if entry.name.startswith(_IGNORED_PREFIXES):
        return True
    # VLMEvalKit creates an empty `images` folder beside its questions.
    return entry.is_dir() and name in ("manifest", "images") and not visible_files(entry)
