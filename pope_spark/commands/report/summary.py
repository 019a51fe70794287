"""The summary of `report`."""

from pope_spark.commands.shared.text import counted, printable
from pope_spark.results import ReportResult


def summarize(result: ReportResult) -> str:
    thumbnails = f", with thumbnails of {counted(result['thumbnails'], 'image')}" if result["thumbnails"] else ""
    if missing := result.get("missing_images"):
        thumbnails += f"; {counted(len(missing), 'missing image', 'have')} none"
    if result["output"] is None:
        return f"Made a report{thumbnails}. It is not saved, because no output was given."
    return f"Wrote {printable(result['output'])}{thumbnails}"
