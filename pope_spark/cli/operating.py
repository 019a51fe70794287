"""`pope-spark runs`, `verify` and `vacuum`."""

from typing import Any

from pope_spark.cli.command import Command, Option
from pope_spark.cli.common_options import ENGINE_OPTIONS, RUN, TABLES
from pope_spark.cli.read_options import READ_OPTIONS
from pope_spark.cli.text import printable, table

_CHECKS = {
    "labels": "Every label agrees with the annotations",
    "repeats": "No question repeats",
    "pairs": "Every pair is whole",
    "probes_fingerprint": "The probes are as they were written",
    "input_fingerprint": "The annotations are those of the run",
}


def _render_runs(result: dict[str, Any]) -> str:
    rows = [
        [
            run["run_id"],
            run["finished_at"],
            "append" if len(run["batches"]) > 1 else run["command"],
            run["counts"]["images"],
            sum(run["counts"]["probes"].values()) if "probes" in run["counts"] else None,
            run["probes_fingerprint"],
            "present" if run["readable"] else "gone",
        ]
        for run in result["runs"]
    ]
    return table(["run", "finished", "command", "images read", "probes", "fingerprint", "files"], rows)


def _render_checks(result: dict[str, Any]) -> str:
    lines = []
    for name, check in result["checks"].items():
        lines.append(f"{'ok' if check['passed'] else 'FAILED':<8}{_CHECKS[name]}")
        if "examples" in check and not check["passed"]:
            lines[-1] += f": {check['count']:,} exceptions, such as"
            lines += [
                "        " + ", ".join(f"{key} {value!r}" for key, value in each.items()) for each in check["examples"]
            ]
        elif not check["passed"]:
            lines[-1] += f": stored {check['stored']}, found {check['found']}"
    return "\n".join([*lines, f"Run {result['run_id']} {'passed' if result['passed'] else 'failed'}."])


def _render_vacuum(result: dict[str, Any]) -> str:
    freed = f"{result['files_removed']:,} files ({result['bytes_freed'] / 1e6:,.1f} MB)"
    return printable(f"Removed {freed} from {result['tables']}.")


_ANNOTATIONS = Option(
    "annotations", "what the run was built from, appends included; repeatable", "path", repeatable=True
)
_KEEP_DAYS = Option("keep-days", "keep the runs of this many days (default: 7)", "float", "N")

COMMANDS = (
    Command("runs", "list the finished runs in a build's folder", (TABLES,), _render_runs),
    Command(
        "verify",
        "check a run against its annotations; reading options default to the run's",
        (TABLES, _ANNOTATIONS, RUN, *READ_OPTIONS, *ENGINE_OPTIONS),
        _render_checks,
    ),
    Command("vacuum", "free the space of old runs", (TABLES, _KEEP_DAYS), _render_vacuum),
)
