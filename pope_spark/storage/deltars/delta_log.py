"""The Delta log of one table, through `deltalake`. It needs no engine."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, PostCommitHookProperties, Schema, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction, RemoveAction

from pope_spark.files.delta_tables import open_table
from pope_spark.files.location import Location
from pope_spark.storage.backend import ConflictError
from pope_spark.storage.spark.comments import COMMENTS, commented_schema
from pope_spark.storage.tables import APPLICATION, KIND_PROPERTY, TABLE_PROPERTIES, Table

_COMMIT_ATTEMPTS = 20
_KEEP_LOG = PostCommitHookProperties(cleanup_expired_logs=False)


@dataclass(frozen=True)
class DataFile:
    location: Location
    #: The value of the table's partition column, which the file itself does not hold.
    partition: str | None = None
    size: int = field(default=0, compare=False)
    #: The id of the vector that marks some of its rows as deleted. Delta identifies a file by both.
    deletion_vector: str | None = None


def is_table(location: Location) -> bool:
    return _entry(location, 0).exists() or any(
        entry.name.endswith(".json") for entry in (location / "_delta_log").children()
    )


def latest_version(location: Location) -> int:
    """Found in a few looks from the last checkpoint. A listing of the whole log takes longer every night."""
    version, step = 0, 1
    with suppress(FileNotFoundError, ValueError), (location / "_delta_log/_last_checkpoint").open() as source:
        version = json.loads(source.read())["version"]
    if not _entry(location, version).exists():
        return open_table(location).version()
    while step:
        version, step = (
            (version + step, step * 2) if _entry(location, version + step).exists() else (version, step // 2)
        )
    return version


def ensure_table(location: Location, table: Table, properties: Mapping[str, str] | None = None) -> None:
    """Create the table, empty. Both engines then write to the plain protocol that every reader accepts."""
    if is_table(location):
        return
    location.make_dir()
    try:
        DeltaTable.create(
            location.uri,
            commented_schema(table),
            description=COMMENTS.get(table.name, {}).get(""),
            partition_by=table.partition,
            configuration={**TABLE_PROPERTIES, KIND_PROPERTY: table.name, **(properties or {})},
            storage_options=location.scheme.object_store_options() or None,
            commit_properties=CommitProperties(max_commit_retries=0),
            raise_if_key_not_exists=False,
        )
    except DeltaError:
        if not is_table(location):  # else another job was first
            raise


def add_columns(location: Location, table: Table, run_id: str) -> None:
    """Give a table of an earlier release the columns that came later. Its rows have nulls there."""

    def attempt(snapshot: DeltaTable) -> int:
        stored = {each.name for each in snapshot.schema().fields}
        if lacking := [each for each in Schema.from_arrow(commented_schema(table)).fields if each.name not in stored]:
            stamp = _stamp(f"{run_id}/columns")
            snapshot.alter.add_columns(lacking, commit_properties=stamp, post_commithook_properties=_KEEP_LOG)
        return snapshot.version()

    on_latest(location, attempt)


def set_properties(location: Location, properties: dict[str, str], run_id: str) -> None:
    def attempt(snapshot: DeltaTable) -> int:
        snapshot.alter.set_table_properties(
            properties,
            raise_if_not_exists=False,
            commit_properties=_stamp(f"{run_id}/properties"),
            post_commithook_properties=_KEEP_LOG,
        )
        return snapshot.version()

    on_latest(location, attempt)


def data_files(location: Location, snapshot: DeltaTable) -> list[DataFile]:
    actions = pa.table(snapshot.get_add_actions(flatten=True))
    if not actions.num_rows:
        return []
    partition = next((name for name in actions.column_names if name.startswith("partition.")), "")
    files = []
    for action in actions.sort_by("path").to_pylist():
        vector = action.get("deletion_vector.pathOrInlineDv")
        vector_id = f"{vector}@{action['deletion_vector.offset']}" if vector else None
        files.append(
            DataFile(location / unquote(action["path"]), action.get(partition), action["size_bytes"], vector_id)
        )
    return files


def same_content(location: Location, first: int, second: int) -> bool:
    if first == second:
        return True
    return data_files(location, open_table(location, first)) == data_files(location, open_table(location, second))


def commit_files(
    snapshot: DeltaTable,
    table: Table,
    actions: Sequence[AddAction | RemoveAction],
    mode: str,
    run_id: str,
    number: int | None = None,
) -> int:
    """Commit directly on top of `snapshot`, or raise CommitFailedError. Returns the new version."""
    version = snapshot.version() + 1
    snapshot.create_write_transaction(
        list(actions),
        mode,
        snapshot.schema(),  # an overwrite would replace it, and `restore` does not bring a schema back
        partition_by=table.partition,
        commit_properties=_stamp(run_id, number),
        post_commithook_properties=_KEEP_LOG,
    )
    return version


def on_latest(location: Location, attempt: Callable[[DeltaTable], int]) -> int:
    """Repeat a commit from a fresh snapshot, so that it never lands on a version that it has not seen."""
    for _ in range(_COMMIT_ATTEMPTS):
        snapshot = open_table(location)
        seen = snapshot.version()
        try:
            return attempt(snapshot)
        except DeltaError as error:
            if not isinstance(error, CommitFailedError) and open_table(location).version() == seen:
                raise
    raise ConflictError(location)


def restore(location: Location, version: int, run_id: str, onto: int | None = None) -> None:
    """Make the table's latest version hold what `version` held, unless it does."""

    def attempt(snapshot: DeltaTable) -> int:
        if onto in (None, snapshot.version()) and not same_content(location, snapshot.version(), version):
            stamp = _stamp(f"{run_id}/restore")
            snapshot.restore(version, commit_properties=stamp, post_commithook_properties=_KEEP_LOG)
        return version

    on_latest(location, attempt)


def expired_files(
    location: Location, snapshot: DeltaTable, keep_hours: int, keep_versions: Collection[int]
) -> set[Location]:
    """Return the files that Delta's vacuum would delete. That itself commits first, and so fails on a full disk."""
    paths = snapshot.vacuum(
        keep_hours,
        dry_run=True,
        enforce_retention_duration=False,
        full=True,
        keep_versions=sorted(keep_versions) or None,
    )
    return {location / path for path in paths}


def add_action(
    location: Location, table: Table, file: DataFile, rows: int, size: int, changes_rows: bool = True
) -> AddAction:
    return AddAction(
        path=file.location.path[len(location.path) + 1 :],
        size=size,
        partition_values={table.partition: file.partition} if table.partition else {},
        modification_time=int(time.time() * 1000),
        data_change=changes_rows,
        stats=json.dumps({"numRecords": rows}),
    )


def remove_action(location: Location, table: Table, file: DataFile, changes_rows: bool = True) -> RemoveAction:
    partition = {table.partition: file.partition} if table.partition else {}
    return RemoveAction(
        file.location.path[len(location.path) + 1 :], changes_rows, int(time.time() * 1000), file.size, partition
    )


def actions_of(location: Location, version: int) -> list[dict[str, Any]] | None:
    text = commit_text(location, version)
    return None if text is None else [json.loads(line) for line in text.splitlines() if line]


def commit_text(location: Location, version: int) -> bytes | None:
    if not (entry := _entry(location, version)).exists():
        return None
    with entry.open() as source:
        return bytes(source.read())


def writer_of(location: Location, version: int) -> str | None:
    """The run that made a commit, by the commit's own metadata."""
    actions = actions_of(location, version) or ()
    return next((action["commitInfo"].get("userMetadata") for action in actions if "commitInfo" in action), None)


def _entry(location: Location, version: int) -> Location:
    return location / "_delta_log" / f"{version:020d}.json"


def _stamp(run_id: str, number: int | None = None) -> CommitProperties:
    claims = None if number is None else [Transaction(APPLICATION, number)]
    return CommitProperties({"userMetadata": run_id}, max_commit_retries=0, app_transactions=claims)
