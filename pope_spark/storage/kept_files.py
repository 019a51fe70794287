"""What a vacuum has left besides the last run: why, and until when."""

import math
import time
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise
from typing import Literal

from pope_spark.results.vacuum import KeptFiles
from pope_spark.storage import run_log, workspace
from pope_spark.storage.backend import Backend, SpareFile
from pope_spark.storage.run import Run, backend_of, readable_version
from pope_spark.storage.tables import DATA_TABLES


def spare_files(last: Run) -> list[SpareFile] | None:
    """Return the data files that the last run does not need, or None if the backend cannot list them."""
    found = []
    for stored in map(backend_of(last).table, DATA_TABLES.values()):
        if (files := stored.spare_files(partial(readable_version, last, stored.table.name))) is None:
            return None
        found += files
    return found


def reasons_to_keep(backend: Backend, keep_days: float, files: list[SpareFile] | None) -> list[KeptFiles]:
    """Explain these spare files. Each reason has the time from which it no longer holds."""
    now, jobs = time.time(), backend.job_deadlines()
    kept = [_reason("running_job", [run_id], deadline) for run_id, deadline in jobs.items()]
    if files == []:
        return kept

    records = run_log.finished_runs(backend)
    # A run's end is also when it replaced the files of the run before it, and Delta counts their age from then.
    times = [(record.run_id, record.finished_time) for record in records[1:]]
    for file in files or ():
        if file.run_id not in jobs:
            times.append((file.run_id, max(file.modified, workspace.start_of(file.run_id) if file.run_id else 0)))
    # Delta takes whole hours, and through Spark a margin adds one. `finished_at` has whole seconds.
    hours = math.ceil(keep_days * 24) + (1 if keep_days and files is None else 0)
    retention = hours * 3600 + 1

    if future := [(run_id, when) for run_id, when in times if when > now]:
        kept.append(_reason("clock_ahead", [each for each, _ in future], max(when for _, when in future) + retention))
    if keep_days and (recent := [(run_id, when) for run_id, when in times if now - retention < when <= now]):
        earlier_runs = [run.run_id for run, next_run in pairwise(records) if now - retention < next_run.finished_time]
        kept.append(_reason("keep_days", earlier_runs, max(when for _, when in recent) + retention))
    return kept


def _reason(reason: Literal["keep_days", "running_job", "clock_ahead"], run_ids: list[str], until: float) -> KeptFiles:
    return {
        "reason": reason,
        "run_ids": sorted(set(filter(None, run_ids))),
        "until": datetime.fromtimestamp(math.ceil(until), UTC).isoformat(),
    }
