"""The summary of `runs`."""

from typing import Any

from pope_spark.commands.shared.text import printable, table


def summarize(result: dict[str, Any]) -> str:
    rows = [
        [
            run["run_id"],
            run["finished_at"],
            "append" if run["command"] == "build" and len(run["batches"]) > 1 else run["command"],
            run["counts"]["images"],
            sum(run["counts"]["probes"].values()) if "probes" in run["counts"] else None,
            run["probes_fingerprint"],
            "present" if run["readable"] else "gone",
        ]
        for run in result["runs"]
    ]
    header = ["run", "finished", "command", "images read", "probes", "fingerprint", "files"]
    # A removal or a compaction repeats the `input` of the run before it.
    conditions = [
        run["input"].get("options", {}).get("where") if run["command"] in ("build", "stats") else None
        for run in result["runs"]
    ]
    if any(conditions):
        header, rows = [*header, "where"], [[*row, where] for row, where in zip(rows, conditions, strict=True)]
    listing = table(header, rows)
    marked = [(run["run_id"], run["input"].get("labelled_by")) for run in result["runs"]]
    notes = [printable(f"{run} is model-labelled, by {', '.join(models)}.") for run, models in marked if models]
    return "\n".join([listing, *notes])
