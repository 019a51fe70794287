"""The result of `report`."""

from typing import NotRequired

from pope_spark.results.common import CommandResult


class ReportResult(CommandResult):
    output: str | None
    run: str | None
    models: list[str]
    #: How many images the page embeds.
    thumbnails: int
    #: The images that have no thumbnail, if there are any, because no file could be found or read.
    missing_images: NotRequired[list[str]]
    #: Without `output`: the page in a frame, which a notebook displays.
    html: NotRequired[str]
