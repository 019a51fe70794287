"""Deletes files in a table's folder, for `vacuum`."""

from __future__ import annotations

import re
from contextlib import suppress

from pope_spark.files.folders import for_each
from pope_spark.files.location import Location
from pope_spark.storage import workspace
from pope_spark.storage.backend import (
    Retention,
)
from pope_spark.storage.tables import DATA_FILE_NAME, RUN_FOLDER_PREFIX


def remove_file(file: Location) -> None:
    with suppress(FileNotFoundError):  # another vacuum was first
        file.remove()


def remove_leftovers(location: Location, named: set[Location], retention: Retention) -> None:
    """Delete what Delta's vacuum does not see: the files of killed jobs, empty folders, and Hadoop's checksums."""
    for entry in location.children():
        run_id = entry.name.removeprefix(RUN_FOLDER_PREFIX)
        is_old = workspace.is_run_id(run_id) and workspace.start_of(run_id) < retention.cutoff
        if is_old and run_id not in {*retention.running, *workspace.job_deadlines(location.parent)}:
            files = set(entry.walk())
            if not files or not (run_id in retention.finished or files & named):
                ours = [file for file in files if DATA_FILE_NAME.fullmatch(file.name)]
                for_each(remove_file, [entry] if len(ours) == len(files) else ours)

    files = set(location.walk())
    for file in files:
        checksum = re.fullmatch(r"\.(.+\.parquet)\.crc", file.name)
        if checksum and file.parent / checksum[1] not in files:
            remove_file(file)
