"""The options of `stats`."""

from __future__ import annotations

from typing import ClassVar

from pope_spark.commands.ingest.options import AnnotationOptions
from pope_spark.options.groups.sampling import VocabularyOptions


class StatsOptions(VocabularyOptions, AnnotationOptions):
    """Compute object frequencies and co-occurrence, without writing probes."""

    main_options: ClassVar[tuple[str, ...]] = ("input", "output", "input_format", "min_frequency")
