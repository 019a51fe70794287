"""The options of `detect`."""

from __future__ import annotations

from pope_spark.options.declaration import option
from pope_spark.options.groups.engine import JobOptions
from pope_spark.options.groups.reading import TextEncoding
from pope_spark.options.kinds import PathLike, RowsLike, choice, integer, path, rows, side_file, text


class DetectOptions(JobOptions, TextEncoding):
    """Detect objects in unlabelled images, as input for `build`. Run it again to resume."""

    main_options = ("images", "output", "model", "objects")

    images: RowsLike = option(
        rows("PATH"), "a folder of image files, or a Parquet, Delta or Hugging Face table of images"
    )
    output: PathLike = option(path(), "the Delta table, or `catalog:SCHEMA`, to add the detections to")
    model: str = option(path("NAME"), "a Hugging Face detector's name or folder", default="facebook/detr-resnet-50")
    objects: RowsLike | None = option(
        side_file(), "the object names to look for, with an open-vocabulary detector", default=None
    )
    image_column: str = option(text("NAME"), "the column that holds the image ids", default="image")
    ids_from: str | None = option(choice("row"), "`row` uses the row numbers of a dataset as image ids", default=None)
    batch_size: int = option(integer(1), "the maximum number of images in one batch for the model", default=4)
    workers: int | None = option(
        integer(1),
        "the number of tasks that run at once; if not given, one on Sail and one for each core on Spark",
        default=None,
    )
    max_pixels: int = option(integer(1), "an image with more pixels than this counts as a bad row", default=64_000_000)
    max_bad_rows: int = option(integer(0), "skip up to this many images that are corrupt or too large", default=0)
