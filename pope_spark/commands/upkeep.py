"""`runs` and `vacuum`."""

from typing import Any

from pope_spark.errors import InputError
from pope_spark.failures import explained_failures
from pope_spark.files.location import Location, PathLike
from pope_spark.storage.cleanup import free_space
from pope_spark.storage.run import Run, require_runs


def runs(*, tables: PathLike) -> dict[str, Any]:
    """The finished runs in a build's folder, oldest first. `readable` says whether a run's files are still there."""
    folder = Location.parse(tables)
    with explained_failures():
        return {"runs": [{**record, "readable": Run(folder, record).is_readable()} for record in require_runs(folder)]}


def vacuum(*, tables: PathLike, keep_days: float = 7) -> dict[str, Any]:
    """Delete the files of runs older than `keep_days`, but never those of the last one, or of one in progress."""
    if isinstance(keep_days, bool) or not isinstance(keep_days, int | float) or not 0 <= keep_days <= 36_500:
        raise InputError(f"--keep-days is {keep_days!r}. It must be a number from 0 to 36,500.")
    folder = Location.parse(tables)
    with explained_failures():
        require_runs(folder)
        freed = free_space(folder, keep_days)
    return {"tables": str(folder), "files_removed": freed.files, "bytes_freed": freed.bytes}
