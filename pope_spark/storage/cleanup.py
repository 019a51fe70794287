"""Freeing the files that no wanted run needs."""

import math
import re
import time
from dataclasses import dataclass
from datetime import datetime

from deltalake import DeltaTable

from pope_spark.files.delta_tables import open_table
from pope_spark.files.location import Location
from pope_spark.storage import delta_log, run_log, workspace
from pope_spark.storage.build_folder import show_last_run
from pope_spark.storage.run_log import Record
from pope_spark.storage.tables import DATA_TABLES, RUN_FOLDER_PREFIX, RUNS


@dataclass
class Freed:
    files: int = 0
    bytes: int = 0


def free_space(folder: Location, keep_days: float) -> Freed:
    freed = Freed()
    workspace.sweep(folder)
    # Delta keeps whatever a table's latest version names, even if a run that crashed put it there.
    show_last_run(folder, "vacuum")
    for name in DATA_TABLES:
        location = folder / name
        if delta_log.kind_of(location) == name:
            before = {file: file.size() for file in location.walk()}
            _vacuum_table(folder, name, keep_days)
            gone = before.keys() - set(location.walk())
            freed.files += len(gone)
            freed.bytes += sum(before[file] for file in gone)
    return freed


def _vacuum_table(folder: Location, name: str, keep_days: float) -> None:
    location = folder / name
    running, records, snapshot = _steady_view(folder, name)
    now = time.time()
    cutoff = min([now - keep_days * 86_400, *map(workspace.start_of, running)])
    young = [record for record in records if datetime.fromisoformat(record["finished_at"]).timestamp() >= cutoff]
    # A running job may be building on the run that was last when it began.
    wanted = records[-len(young) - 1 :] if running else young or records[-1:]
    versions = {version for record in wanted if (version := run_log.own_version(folder, record, name)) is not None}

    # Files younger than the cutoff stay even if no commit names them yet, which protects a write in progress.
    delta_log.vacuum(snapshot, math.ceil((now - cutoff) / 3600), versions)

    named = {
        file.location
        for version in {*versions, snapshot.version()}
        for file in delta_log.data_files(location, open_table(location, version))
    }
    _remove_leftovers(location, named, {record["run_id"] for record in records}, cutoff)


def _steady_view(folder: Location, name: str) -> tuple[list[str], list[Record], DeltaTable]:
    """The running jobs, the finished runs and the table, read while no job began or ended."""
    while True:
        running = workspace.running_jobs(folder)
        runs_version = open_table(folder / RUNS.name).version()
        records, snapshot = run_log.finished_runs(folder), open_table(folder / name)
        is_same_crowd = running == workspace.running_jobs(folder)
        if is_same_crowd and runs_version == open_table(folder / RUNS.name).version():
            return running, records, snapshot


def _remove_leftovers(location: Location, named: set[Location], finished: set[str], cutoff: float) -> None:
    """What Delta's vacuum does not see: Sail's temporary files after a kill, empty folders, and Hadoop's checksums."""
    for entry in location.children():
        run_id = entry.name.removeprefix(RUN_FOLDER_PREFIX)
        is_old = workspace.is_run_id(run_id) and workspace.start_of(run_id) < cutoff
        if is_old and run_id not in workspace.running_jobs(location.parent):
            files = set(entry.walk())
            if not files or not (run_id in finished or files & named):
                entry.remove()

    files = set(location.walk())
    for file in files:
        checksum = re.fullmatch(r"\.(.+\.parquet)\.crc", file.name)
        if checksum and file.parent / checksum[1] not in files:
            file.remove()
