"""The result of `report`."""

from pope_spark.results.common import CommandResult


class ReportResult(CommandResult):
    output: str
    run: str | None
    models: list[str]
    #: How many images the page embeds.
    thumbnails: int
