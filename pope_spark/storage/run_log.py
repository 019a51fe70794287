"""The `runs` table. Its row is the one commit that makes a run count, so `deltalake` writes it on both engines."""

import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable

from pope_spark.errors import InputError
from pope_spark.files.delta_tables import open_table
from pope_spark.files.location import Location
from pope_spark.kernels.hashes import as_hex
from pope_spark.kernels.tally import Totals
from pope_spark.storage import delta_log
from pope_spark.storage.delta_log import ConflictError, DataFile
from pope_spark.storage.tables import FORMAT_VERSION, KIND_PROPERTY, REMOVED, RUNS
from pope_spark.version import __version__

#: A row of `runs`, with its JSON columns parsed and its time in ISO 8601.
Record = dict[str, Any]

_JSON_COLUMNS = ("settings", "input", "counts", "statistics")
_READERS = 16
_FILES_MERGED = 5


def finished_runs(folder: Location, newest: int | None = None) -> list[Record]:
    """Oldest first; with `newest`, only so many."""
    location = folder / RUNS.name
    if (
        not delta_log.is_table(location)
        or (snapshot := open_table(location)).metadata().configuration.get(KIND_PROPERTY) != RUNS.name
    ):
        return []
    try:
        return _read(location, snapshot, newest)
    except FileNotFoundError:  # `vacuum` has just merged the files
        return _read(location, open_table(location), newest)


def own_version(folder: Location, record: Record, table: str) -> int | None:
    """A run's version of a table, if the run has one and that commit is still its own.

    The number alone is not enough: a table that was deleted and written again reuses it.
    """
    version: int | None = record["table_versions"].get(table)
    inherited = record["statistics"].get("removed_by" if table == REMOVED.name else "written_by")
    writers = (record["run_id"], inherited or "")
    return version if version is not None and delta_log.writer_of(folder / table, version) in writers else None


def record_run(folder: Location, record: Record, only_after: str | None = None) -> None:
    """Add a run. With `only_after`, fail unless that run is still the last."""
    location = folder / RUNS.name
    delta_log.ensure_table(location, RUNS)

    def attempt(latest: DeltaTable) -> int:
        earlier = _read(location, latest, 1)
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
            "format_version": FORMAT_VERSION if REMOVED.name in record["table_versions"] else 1,
        }
        file = location / f"{record['run_id']}-{latest.version()}.parquet"
        with file.create() as sink:
            pq.write_table(pa.Table.from_pylist([row], RUNS.schema), sink)
        action = delta_log.add_action(location, RUNS, DataFile(file), 1, file.size())
        return delta_log.commit_files(latest, RUNS, [action], "append", record["run_id"])

    delta_log.on_latest(location, attempt)


def merge_files(folder: Location, run_id: str, revised: Callable[[Record], str]) -> None:
    """Put all rows into one file, each with the JSON of its `revised` settings."""
    location = folder / RUNS.name

    def attempt(latest: DeltaTable) -> int:
        files, records = delta_log.data_files(location, latest), _read(location, latest, None)
        rows, settings = _rows(files), pa.array(map(revised, records), pa.string())
        is_revised = rows["settings"].to_pylist() != settings.to_pylist()
        if len(files) < _FILES_MERGED and not is_revised:
            return latest.version()
        file = location / f"{run_id}-merged-{latest.version()}.parquet"
        with file.create() as sink:
            pq.write_table(
                rows.set_column(rows.schema.get_field_index("settings"), "settings", settings), sink, compression="zstd"
            )
        added = delta_log.add_action(location, RUNS, DataFile(file), len(rows), file.size(), is_revised)
        removed = (delta_log.remove_action(location, RUNS, each, is_revised) for each in files)
        return delta_log.commit_files(latest, RUNS, [added, *removed], "append", run_id)

    delta_log.on_latest(location, attempt)


def _rows_in(file: DataFile) -> pa.Table:
    with file.location.open() as source:
        try:
            return pq.ParquetFile(source).read(use_threads=False)
        except pa.ArrowInvalid as error:
            raise InputError(
                f"{file.location} is damaged ({error}). Restore it, or build into a new folder."
            ) from error


def _rows(files: Sequence[DataFile]) -> pa.Table:
    # Each run is a file until `vacuum` merges them, and an object store's latency would add up.
    with ThreadPoolExecutor(_READERS) as pool:
        tables = list(pool.map(_rows_in, files))
    if any(max(each["format_version"].to_pylist(), default=0) > FORMAT_VERSION for each in tables):
        newest = max((row for each in tables for row in each.to_pylist()), key=lambda row: row["format_version"])
        raise InputError(
            f"{files[0].location.parent.parent} has format version {newest['format_version']}, written by pope-spark "
            f"{newest.get('package_version')}. This release reads up to {FORMAT_VERSION}: upgrade pope-spark."
        )
    return pa.concat_tables(
        [RUNS.schema.empty_table(), *(each.select(RUNS.schema.names).cast(RUNS.schema) for each in tables)]
    ).sort_by("number")


def _read(location: Location, snapshot: DeltaTable, newest: int | None) -> list[Record]:
    rows = _rows(delta_log.data_files(location, snapshot))
    records: list[Record] = rows[-newest if newest else 0 :].to_pylist()
    for record in records:
        record.update({column: json.loads(record[column]) for column in _JSON_COLUMNS})
        record["table_versions"] = dict(record["table_versions"])
        record["finished_at"] = record["finished_at"].replace(tzinfo=UTC).isoformat(timespec="seconds")
    return records


def revised_counts(record: Record, probes: Totals, sign: int) -> Record:
    """A record's fingerprint and counts, with some probes added or taken away."""
    counts = record["counts"] | {"name_only_ceiling": dict.fromkeys(record["counts"]["probes"])}
    for name in ("probes", "fallbacks"):
        counts[name] = {key: count + sign * probes.count(f"{name} {key}") for key, count in counts[name].items()}
    return {
        "counts": counts,
        "probes_fingerprint": as_hex(int(record["probes_fingerprint"], 16) + sign * probes.digest("probes")),
    }
