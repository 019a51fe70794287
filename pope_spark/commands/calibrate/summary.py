"""The summary of `calibrate`."""

from pope_spark.commands.shared.text import printable, table
from pope_spark.results import CalibrateResult


def summarize(result: CalibrateResult) -> str:
    header = ["--min-score", "--unsure-score", "pairs", "wrong yes", "wrong no", "kept yes", "kept no"]
    blocks = [
        table(header, [list(row.values()) for row in rows])
        for rows in (result["by_min_score"], result["by_unsure_score"])
    ]
    notes = [
        f"wrong: the fraction of adversarial probes with a wrong label, on {result['images']:,} images, "
        "with --min-objects 1.",
        "kept: the fraction of the truly present (yes) or truly absent (no) objects that can be asked about.",
    ]
    if names := result["unmatched_names"]:
        notes.append(printable(f"Not in the annotations, and so not evaluated: {', '.join(names):.300}"))
    return "\n\n".join([*blocks, "\n".join(notes)])
