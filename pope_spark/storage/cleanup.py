"""Freeing the files that no wanted run needs."""

import json
import math
import re
import time
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from deltalake import DeltaTable

from pope_spark.files.delta_tables import open_table
from pope_spark.files.location import Location
from pope_spark.storage import delta_log, run_log, workspace
from pope_spark.storage.build_folder import show_last_run, writing_run
from pope_spark.storage.removed_images import removed_images, without_their_corrections
from pope_spark.storage.rewrites import merged, small_files
from pope_spark.storage.run import Run, open_run, whole_version
from pope_spark.storage.run_log import Record
from pope_spark.storage.tables import DATA_TABLES, PROBES, RUN_FOLDER_PREFIX, RUNS, SKIPPED

_COMMITS_FOR_A_CHECKPOINT = 10


@dataclass
class Freed:
    files: int = 0
    bytes: int = 0


def compact(folder: Location) -> int:
    """Merge the small files that appends left, in a run of its own. Returns how many there were."""
    last = open_run(str(folder))
    version = whole_version(last, PROBES.name, newest=True) if len(last.record["batches"]) > 1 else None
    location = folder / PROBES.name
    if version is None or workspace.running_jobs(folder):
        return 0
    if small := small_files(delta_log.data_files(location, open_table(location, version))):
        with workspace.open_workspace(folder) as work, writing_run(None, folder, work.run_id, last) as writer:
            writer.exchange_files(SKIPPED, lambda _: [])
            writer.exchange_files(PROBES, partial(merged, location, PROBES, work.run_id))
            writer.finish({**last.record, "command": "compact"})
    return len(small)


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
    _vacuum_runs(folder)
    return freed


def _vacuum_runs(folder: Location) -> None:
    """A run whose probes are gone need not name a removed image any more."""
    if workspace.running_jobs(folder):
        return
    location, removed = folder / RUNS.name, removed_images(open_run(str(folder)))

    def revised(record: Record) -> str:
        settings = without_their_corrections(record["settings"], removed)
        is_needed = settings == record["settings"] or whole_version(Run(folder, record), PROBES.name) is not None
        return json.dumps(record["settings"] if is_needed else settings)

    before = delta_log.data_files(location, open_table(location))
    run_log.merge_files(folder, "vacuum", revised)
    snapshot = open_table(location)
    current = {file.location for file in delta_log.data_files(location, snapshot)}
    named = {record["run_id"] for record in run_log.finished_runs(folder)}
    # A job that has begun since is in no run yet, and so keeps the file that it may be about to commit.
    for file in location.children():
        is_replaced = file.name.startswith("vacuum-") or file.name.rpartition("-")[0] in named
        if (
            is_replaced
            and file not in current
            and file.name.endswith(".parquet")
            and int(file.name[:-8].rpartition("-")[2]) < snapshot.version()
        ):
            file.remove()
    if current != {file.location for file in before}:
        snapshot.create_checkpoint()


def _vacuum_table(folder: Location, name: str, keep_days: float) -> None:
    location = folder / name
    running, records, snapshot = _steady_view(folder, name)
    now = time.time()
    cutoff = min([now - keep_days * 86_400, *map(workspace.start_of, running)])
    young = [record for record in records if datetime.fromisoformat(record["finished_at"]).timestamp() >= cutoff]
    # A running job may be building on the run that was last when it began.
    wanted = records[-len(young) - 1 :] if running else young or records[-1:]
    kept = (whole_version(Run(folder, record, record is records[-1]), name) for record in wanted)
    versions = {version for version in kept if version is not None}

    # Files younger than the cutoff stay even if no commit names them yet, which protects a write in progress.
    delta_log.vacuum(snapshot, math.ceil((now - cutoff) / 3600), versions)

    named = {
        file.location
        for version in {*versions, snapshot.version()}
        for file in delta_log.data_files(location, open_table(location, version))
    }
    if snapshot.version() >= _COMMITS_FOR_A_CHECKPOINT:
        open_table(location).create_checkpoint()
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
