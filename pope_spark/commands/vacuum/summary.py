"""The summary of `vacuum`."""

from typing import Any

from pope_spark.commands.shared.text import counted, printable

_REASONS_TO_KEEP = {
    "keep_days": "Earlier runs and replaced files are within --keep-days, the last of them until {until}.",
    "running_job": "Job {run_ids} may still be running. If it is dead, what it protects can go after {until}.",
    "clock_ahead": "A clock that is ahead dated files or runs in the future. They can go after {until}.",
}


def summarize(result: dict[str, Any]) -> str:
    freed = f"{counted(result['files_removed'], 'file')} ({result['bytes_freed'] / 1e6:,.1f} MB)"
    merged = f" Merged {result['files_merged']:,} small files." if result["files_merged"] else ""
    lines = [f"Removed {freed} from {result['tables']}.{merged}"]
    if result["files_kept"]:
        lines.append(
            f"Kept {counted(result['files_kept'], 'file')} that the last run does not need, "
            "and that may hold removed images."
        )
    for each in result["kept"]:
        lines.append(_REASONS_TO_KEEP[each["reason"]].format(until=each["until"], run_ids=", ".join(each["run_ids"])))
    return "\n".join(map(printable, lines))
