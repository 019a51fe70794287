"""The options of `ingest`."""

from __future__ import annotations

from typing import ClassVar

from pope_spark.options.groups.engine import JobOptions
from pope_spark.options.groups.reading import InputOptions, Limits, ReadOptions, TextEncoding


class IngestOptions(InputOptions, ReadOptions, Limits, JobOptions, TextEncoding):
    """Store normalised annotations as one Delta table, which `build` reads as it would the input."""

    main_options: ClassVar[tuple[str, ...]] = ("input", "output", "input_format")
