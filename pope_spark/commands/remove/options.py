"""The options of `remove`."""

from __future__ import annotations

from pope_spark.options.declaration import option
from pope_spark.options.groups.engine import JobOptions
from pope_spark.options.groups.images import ImageMatch
from pope_spark.options.groups.reading import TextEncoding
from pope_spark.options.groups.runs import TABLES_HELP, Restore
from pope_spark.options.kinds import RUN_FOLDER, SWITCH, RowsLike, TablesLike, side_file


class RemoveOptions(ImageMatch, Restore, JobOptions, TextEncoding):
    """Make a new run without some images. The statistics stay, and later appends leave the images out."""

    main_options = ("tables", "images")

    tables: TablesLike = option(RUN_FOLDER, TABLES_HELP)
    images: RowsLike = option(side_file(), "the images to remove: a list of ids, or a question file")
    allow_missing: bool = option(
        SWITCH, "record the ids for later appends to leave out, even if none is an image of the run", default=False
    )
