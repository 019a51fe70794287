"""The options of `ingest`."""

from __future__ import annotations

from typing import ClassVar

from pope_spark.options.declaration import option
from pope_spark.options.groups.engine import JobOptions
from pope_spark.options.groups.reading import InputOptions, Limits, ReadOptions, TextEncoding
from pope_spark.options.groups.sampling import KeptColumns, SubsetOptions
from pope_spark.options.kinds import MAX_CHANGE

#: An input that lacks more of the images in the output is taken for a batch that was meant to be appended.
MOST_IMAGES_MISSING = 0.5


class AnnotationOptions(InputOptions, SubsetOptions, ReadOptions, Limits, JobOptions, TextEncoding):
    """The options of every command that writes what it reads from annotations."""


class IngestOptions(KeptColumns, AnnotationOptions):
    """Store normalised annotations as one Delta table, which `build` reads as it would the input."""

    main_options: ClassVar[tuple[str, ...]] = ("input", "output", "input_format")

    max_change: float = option(
        MAX_CHANGE,
        "commit nothing, and fail with exit status 3, if the input lacks more than this fraction of the table's images",
        default=MOST_IMAGES_MISSING,
    )
