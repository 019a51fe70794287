"""The options of `calibrate`."""

from __future__ import annotations

from pope_spark.options.declaration import option
from pope_spark.options.groups.images import ImageMatch
from pope_spark.options.groups.reading import FileOptions, TextEncoding
from pope_spark.options.kinds import RowsLike, rows, side_file


class CalibrateOptions(ImageMatch, FileOptions, TextEncoding):
    """Show how many of a detector's labels are wrong, and how many are kept, at each threshold."""

    main_options = ("detections", "annotations")

    detections: RowsLike = option(rows("PATH"), "the table that `detect` wrote")
    annotations: RowsLike = option(
        rows("PATH", repeatable=True), "the true labels of some of the same images; repeatable"
    )
    synonyms: RowsLike | None = option(
        side_file(),
        "a table of alias and name, for objects that the detector and the annotations name differently",
        default=None,
    )
