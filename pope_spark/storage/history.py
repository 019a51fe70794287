"""What has happened to a table since a run wrote it: by our own jobs, and by other people's."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any

from pope_spark.files.location import Location
from pope_spark.storage import delta_log
from pope_spark.storage.workspace import is_run_id


@dataclass(frozen=True)
class Commit:
    version: int
    operation: str
    writer: str
    #: As with OPTIMIZE, VACUUM and a new table property.
    keeps_rows: bool

    @property
    def is_ours(self) -> bool:
        job = self.writer.partition("/")[0]
        return job == "vacuum" or is_run_id(job)


@dataclass(frozen=True)
class History:
    #: The versions that hold the run's rows, its own first.
    alike: list[int]
    #: Someone else's first commit after those that changed rows.
    foreign: Commit | None = None


def history_since(table: Location, version: int, is_last: bool) -> History:
    """Only the last run is ever restored, so an earlier one's history ends with the first change."""
    commits = _commits_after(table, version)
    alike, foreign = [version], None
    for commit in commits if is_last else takewhile(lambda commit: commit.keeps_rows, commits):
        is_restore = commit.operation == "RESTORE" and any(
            delta_log.same_content(table, commit.version, each) for each in reversed(alike)
        )
        if is_restore or (commit.keeps_rows and alike[-1] == commit.version - 1):
            alike, foreign = [*alike, commit.version], None
        elif not (commit.keeps_rows or commit.is_ours):
            foreign = foreign or commit
    return History(alike, foreign)


def _commits_after(table: Location, version: int) -> Iterator[Commit]:
    for number in count(version + 1):
        if (actions := delta_log.actions_of(table, number)) is None:
            return
        info: dict[str, Any] = next((action["commitInfo"] for action in actions if "commitInfo" in action), {})
        changes = (
            action[kind].get("dataChange", True) for action in actions for kind in ("add", "remove") if action.get(kind)
        )
        yield Commit(
            number, str(info.get("operation", "a write")), str(info.get("userMetadata") or ""), not any(changes)
        )
