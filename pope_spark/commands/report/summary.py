"""The summary of `report`."""

from pope_spark.commands.shared.text import printable
from pope_spark.results import ReportResult


def summarize(result: ReportResult) -> str:
    thumbnails = f", with thumbnails of {result['thumbnails']:,} images" if result["thumbnails"] else ""
    return f"Wrote {printable(result['output'])}{thumbnails}"
