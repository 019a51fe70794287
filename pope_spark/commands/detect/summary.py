"""The summary of `detect`."""

from pope_spark.commands.shared.text import counted, printable
from pope_spark.results import DetectResult


def summarize(result: DetectResult) -> str:
    bad = f", and {len(result['bad_rows']):,} skipped as bad rows" if result["bad_rows"] else ""
    now, before = result["detected"], result["already_detected"]
    return "\n".join(
        printable(line)
        for line in (
            f"{counted(result['pictures'], 'image')}: {now:,} processed now, {before:,} in earlier runs{bad}.",
            f"{result['output']} holds the detections of {result['model']}@{result['revision']}.",
        )
    )
