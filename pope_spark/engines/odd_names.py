"""Both engines silently skip a file whose name starts with `_` or `.`, and Hadoop fails on a colon."""

import tempfile
from functools import cache
from pathlib import Path

from pope_spark.errors import InputError
from pope_spark.files.location import Location


def under_a_plain_name(file: Location, *, reads_colons: bool) -> Location:
    """The file itself, or a link to it that lasts as long as this process."""
    if not file.name.startswith(("_", ".")) and (reads_colons or ":" not in file.name):
        return file
    if not file.is_local:
        raise InputError(f"{file}: the engines cannot read a file with this name. Rename it.")
    link = Path(tempfile.mkdtemp(dir=_links().name), "input" + file.name.replace(":", "-"))
    link.symlink_to(file.path)
    return Location.parse(link)


@cache
def _links() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="pope-spark-")
