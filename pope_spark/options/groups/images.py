"""The options that match image ids, and find image files."""

from __future__ import annotations

from pope_spark.options.declaration import Options, option
from pope_spark.options.kinds import RowsLike, choice, rows, text
from pope_spark.rules.names import IMAGE_MATCHES
from pope_spark.rules.settings import Settings


class ImageMatch(Options):
    match_images: str = option(
        choice(*IMAGE_MATCHES),
        "how image ids are matched between files: `stem` ignores folders and the extension, and `coco-id` also "
        "ignores a prefix such as `COCO_val2014_` and leading zeros",
        default=Settings.match_images,
    )


class ImageFileOptions(Options):
    image_root: RowsLike | None = option(
        rows("PATH"), "the folder of image files, or a Hugging Face dataset; it must hold every image", default=None
    )
    image_pattern: str = option(text(), "the pattern of an image's file name, such as `{image}.jpg`", default="{image}")
