"""The `runs` table. Its row is the one commit that makes a run count, so `deltalake` writes it on both engines."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from pope_spark.errors import InputError
from pope_spark.files.delta_tables import open_table
from pope_spark.files.location import Location
from pope_spark.storage import delta_log
from pope_spark.storage.delta_log import ConflictError, DataFile
from pope_spark.storage.tables import FORMAT_VERSION, RUNS
from pope_spark.version import __version__

#: A row of `runs`, with its JSON columns parsed and its time in ISO 8601.
Record = dict[str, Any]

_JSON_COLUMNS = ("settings", "input", "counts", "statistics")
_READERS = 16


def finished_runs(folder: Location) -> list[Record]:
    """Oldest first."""
    location = folder / RUNS.name
    if delta_log.kind_of(location) != RUNS.name:
        return []
    return _read(location, open_table(location))


def own_version(folder: Location, record: Record, table: str) -> int | None:
    """A run's version of a table, if the run has one and that commit is still its own.

    The number alone is not enough: a table that was deleted and written again reuses it.
    """
    version: int | None = record["table_versions"].get(table)
    writers = (record["run_id"], record["statistics"]["written_by"])  # an append inherits the statistics
    return version if version is not None and delta_log.writer_of(folder / table, version) in writers else None


def record_run(folder: Location, record: Record, only_after: str | None = None) -> None:
    """Add a run. With `only_after`, fail unless that run is still the last."""
    location = folder / RUNS.name
    delta_log.ensure_table(location, RUNS)

    def attempt(latest: DeltaTable) -> int:
        earlier = _read(location, latest)
        if earlier and earlier[-1]["run_id"] == record["run_id"]:  # the commit landed, and only its reply was lost
            return latest.version()
        if only_after and earlier[-1]["run_id"] != only_after:
            raise ConflictError(folder)
        row = {
            **record,
            **{column: json.dumps(record[column]) for column in _JSON_COLUMNS},
            "number": earlier[-1]["number"] + 1 if earlier else 1,
            "finished_at": datetime.now(UTC),
            "package_version": __version__,
            "format_version": FORMAT_VERSION,
        }
        file = location / f"{record['run_id']}-{latest.version()}.parquet"
        with file.create() as sink:
            pq.write_table(pa.Table.from_pylist([row], RUNS.schema), sink)
        action = delta_log.add_action(location, RUNS, DataFile(file), 1, file.size())
        return delta_log.commit_files(latest, RUNS, [action], "append", record["run_id"])

    delta_log.on_latest(location, attempt)


def _rows_in(file: DataFile) -> list[Record]:
    with file.location.open() as source:
        return list(pq.ParquetFile(source).read(use_threads=False).to_pylist())


def _read(location: Location, snapshot: DeltaTable) -> list[Record]:
    # Each run is a file, and after years of nightly runs an object store's latency would add up.
    with ThreadPoolExecutor(_READERS) as pool:
        records = [row for rows in pool.map(_rows_in, delta_log.data_files(location, snapshot)) for row in rows]
    for record in records:
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{location.parent} has format version {record['format_version']}, written by pope-spark "
                f"{record.get('package_version')}. This release reads up to {FORMAT_VERSION}: upgrade pope-spark."
            )
        record.update({column: json.loads(record[column]) for column in _JSON_COLUMNS})
        record["table_versions"] = dict(record["table_versions"])
        record["finished_at"] = record["finished_at"].replace(tzinfo=UTC).isoformat(timespec="seconds")
    return sorted(records, key=lambda record: record["number"])
