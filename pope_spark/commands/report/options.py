"""The options of `report`."""

from __future__ import annotations

from collections.abc import Iterator

from pope_spark.options.declaration import option
from pope_spark.options.groups.images import ImageFileOptions
from pope_spark.options.groups.runs import SCORES_HELP, RunChoice
from pope_spark.options.kinds import PathLike, RowsLike, integer, path, rows


class ReportOptions(ImageFileOptions, RunChoice):
    """Write one HTML page of charts about a build, stored scores or both. It works offline."""

    main_options = ("tables", "scores", "output", "image_root")

    output: PathLike | None = option(
        path("FILE.html"),
        "the page to write; if not given, report.html, but in Python the result displays the page",
        default=None,
    )
    image_root: RowsLike | None = option(
        rows("PATH"), "the folder of image files, or a Hugging Face dataset, for thumbnails", default=None
    )
    scores: PathLike | None = option(path(), SCORES_HELP, default=None)
    max_thumbnails: int = option(integer(0), "with --image-root, embed at most this many images", default=200)

    def problems(self) -> Iterator[str]:
        if self.tables is None and self.scores is None:
            yield "Give --tables, --scores or both: there is nothing to report on."
        elif self.image_root is not None and self.scores is None:
            yield "--image-root adds thumbnails to the models' mistakes, so it needs --scores."
