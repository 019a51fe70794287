"""The summary of `verify`."""

from typing import Any

from pope_spark.commands.shared.text import counted

_CHECKS = {
    "labels": "Every label agrees with the annotations",
    "repeats": "No question repeats",
    "pairs": "Every pair is whole",
    "splits": "Every image and every pair is in its own split",
    "subsets": "Every image is in its own subset",
    "columns": "Every image has its own values in the kept columns",
    "probes_fingerprint": "The probes are as they were written",
    "input_fingerprint": "The annotations are those of the run",
}


def summarize(result: dict[str, Any]) -> str:
    lines = []
    for name, check in result["checks"].items():
        lines.append(f"{'ok' if check['passed'] else 'FAILED':<8}{_CHECKS[name]}")
        if "examples" in check and not check["passed"]:
            lines[-1] += f": {counted(check['count'], 'exception')}, such as"
            lines += [
                "        " + ", ".join(f"{key} {value!r}" for key, value in each.items()) for each in check["examples"]
            ]
        elif not check["passed"]:
            lines[-1] += f": stored {check['stored']}, found {check['found']}"
    return "\n".join([*lines, f"Run {result['run_id']} {'passed' if result['passed'] else 'failed'}."])
