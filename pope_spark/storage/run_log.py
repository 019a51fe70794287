"""The `runs` table. Its row is the one commit that makes a run count."""

import json
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from pope_spark.storage.backend import Backend, BackendTable, ConflictError, SweptJobError
from pope_spark.storage.run_record import RunRecord
from pope_spark.version import __version__

_JSON_COLUMNS = ("settings", "input", "counts", "statistics")


def finished_runs(backend: Backend, newest: int | None = None) -> list[RunRecord]:
    """Return the finished runs, oldest first. With `newest`, return only so many of the last."""
    return as_records(backend.run_rows(newest)[-newest:] if newest else backend.run_rows(None))


def as_records(rows: pa.Table) -> list[RunRecord]:
    records = []
    for row in rows.to_pylist():
        row |= {column: json.loads(row[column]) for column in _JSON_COLUMNS}
        row["table_versions"] = dict(row["table_versions"])
        row["finished_at"] = row["finished_at"].replace(tzinfo=UTC).isoformat(timespec="seconds")
        records.append(RunRecord.from_json(row))
    return records


def own_version(stored: BackendTable, record: RunRecord) -> int | None:
    """Return a run's version of a table, if the run has one and that commit is still its own.

    The number alone is not enough: a table that was deleted and written again reuses it.
    """
    version = record.table_versions.get(stored.table.name)
    return version if version is not None and stored.writer_of(version) in record.writers_of(stored.table) else None


def record_run(backend: Backend, record: RunRecord, only_after: str | None = None) -> None:
    """Add a run. With `only_after`, fail unless that run is still the last."""

    def row_after(earlier: pa.Table) -> dict[str, Any] | None:
        last = earlier.select(["run_id", "number"])[-1:].to_pylist() or [{"run_id": None, "number": 0}]
        if last[0]["run_id"] == record.run_id:  # the commit landed, and only its reply was lost
            return None
        if only_after and last[0]["run_id"] != only_after:
            raise ConflictError(backend)
        if backend.was_swept(record.run_id):
            raise SweptJobError(backend)
        row = record.to_json()
        return {
            **row,
            **{column: json.dumps(row[column]) for column in _JSON_COLUMNS},
            "number": last[0]["number"] + 1,
            "finished_at": datetime.now(UTC),
            "package_version": __version__,
            "format_version": record.lowest_format_version,
        }

    backend.add_run(row_after)
