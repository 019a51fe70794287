"""Freeing the files that no wanted run needs."""

import math
import time
from dataclasses import dataclass
from datetime import datetime

from pope_spark.files.location import Location
from pope_spark.storage import delta_log, run_log, workspace
from pope_spark.storage.table_io import RUN_FOLDER_PREFIX
from pope_spark.storage.tables import DATA_TABLES


@dataclass
class Freed:
    files: int = 0
    bytes: int = 0


def free_space(folder: Location, keep_days: float) -> Freed:
    freed = Freed()
    workspace.sweep(folder)
    for name in DATA_TABLES:
        location = folder / name
        if delta_log.is_table(location):
            before = {file: file.size() for file in location.walk()}
            _vacuum_table(folder, name, keep_days)
            gone = before.keys() - set(location.walk())
            freed.files += len(gone)
            freed.bytes += sum(before[file] for file in gone)
    return freed


def _vacuum_table(folder: Location, name: str, keep_days: float) -> None:
    location = folder / name
    # In this order, a run that finishes meanwhile is seen as running or as finished, never as neither.
    running = workspace.running_jobs(folder)
    records = run_log.finished_runs(folder)
    now = time.time()
    oldest_start = min(map(workspace.start_of, running), default=now)
    cutoff = min(now - keep_days * 86_400, oldest_start)
    young = [record for record in records if datetime.fromisoformat(record["finished_at"]).timestamp() >= cutoff]
    # A running job may be building on the run that was last when it began.
    wanted = records[-len(young) - 1 :] if running else young or records[-1:]
    versions = {record["table_versions"][name] for record in wanted if name in record["table_versions"]}

    snapshot = delta_log.open_table(location)
    # Files younger than the cutoff stay even if no commit names them yet, which protects a write in progress.
    hours = math.ceil((now - cutoff) / 3600)
    snapshot.vacuum(
        hours, dry_run=False, enforce_retention_duration=False, full=True, keep_versions=sorted(versions) or None
    )

    # A kill leaves Sail's temporary files, which Delta's vacuum does not see.
    named = [
        file.location.path
        for version in {*versions, snapshot.version()}
        for file in delta_log.data_files(location, delta_log.open_table(location, version))
    ]
    for entry in location.children():
        run_id = entry.name.removeprefix(RUN_FOLDER_PREFIX)
        is_old = workspace.is_run_id(run_id) and workspace.start_of(run_id) < cutoff
        is_finished = any(record["run_id"] == run_id for record in records)
        is_unused = is_old and not any(path.startswith(entry.path + "/") for path in named)
        if is_unused and (not entry.walk() or not (is_finished or run_id in workspace.running_jobs(folder))):
            entry.remove()
