"""`build` and `stats`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pope_spark.annotations.source import ReadOptions
from pope_spark.commands.build_job import run_build
from pope_spark.files.location import PathLike
from pope_spark.rules.settings import CLASSIC, Limits
from pope_spark.rules.wording import DEFAULT_TEMPLATE

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from pope_spark.commands.job import Inputs


def build(
    input: Inputs = None,
    output: PathLike | None = None,
    *,
    strategies: str | Sequence[str] = CLASSIC,
    pairs_per_image: int = 3,
    min_objects: int | None = None,
    pairs_per_object: int | str = 100,
    num_images: int | None = None,
    exclude_images: PathLike | None = None,
    seed: int = 0,
    positives: str = "seeded",
    negatives: str | None = None,
    stats_scope: str = "all",
    on_exhausted: str = "fail",
    template: str = DEFAULT_TEMPLATE,
    wording: str = "natural",
    phrases: PathLike | None = None,
    append: bool = False,
    stats_from: PathLike | None = None,
    run: str | None = None,
    input_table: str | None = None,
    input_format: str | None = None,
    where: str | None = None,
    image_column: str = "image",
    objects_column: str = "objects",
    absent_column: str | None = None,
    categories: PathLike | None = None,
    min_score: float | None = None,
    unsure_score: float | None = None,
    min_area: float = 0.0,
    keep_difficult: bool = False,
    synonyms: PathLike | None = None,
    hierarchy: PathLike | None = None,
    corrections: PathLike | None = None,
    match_images: str = "exact",
    exclude_objects: PathLike | None = None,
    min_frequency: int = 0,
    max_rank: int | None = None,
    max_bad_rows: int = 0,
    max_objects: int = Limits.max_objects,
    max_names: int = Limits.max_names,
    max_name_length: int = Limits.max_name_length,
    max_record_bytes: int = ReadOptions.max_record_bytes,
    engine: str | None = None,
    master: str | None = None,
    remote: str | None = None,
    delta_jars: PathLike | None = None,
    spark: SparkSession | None = None,
) -> dict[str, Any]:
    """Write statistics and probes to the folder `output`, and return the run's summary.

    `input` is a path, a DataFrame, or a list of them. `spark` is a session to use; the other keywords are the flags.
    """
    return run_build("build", dict(locals()))


def stats(
    input: Inputs = None,
    output: PathLike | None = None,
    *,
    input_table: str | None = None,
    input_format: str | None = None,
    where: str | None = None,
    image_column: str = "image",
    objects_column: str = "objects",
    absent_column: str | None = None,
    categories: PathLike | None = None,
    min_score: float | None = None,
    unsure_score: float | None = None,
    min_area: float = 0.0,
    keep_difficult: bool = False,
    synonyms: PathLike | None = None,
    hierarchy: PathLike | None = None,
    corrections: PathLike | None = None,
    match_images: str = "exact",
    exclude_objects: PathLike | None = None,
    min_frequency: int = 0,
    max_rank: int | None = None,
    max_bad_rows: int = 0,
    max_objects: int = Limits.max_objects,
    max_names: int = Limits.max_names,
    max_name_length: int = Limits.max_name_length,
    max_record_bytes: int = ReadOptions.max_record_bytes,
    engine: str | None = None,
    master: str | None = None,
    remote: str | None = None,
    delta_jars: PathLike | None = None,
    spark: SparkSession | None = None,
) -> dict[str, Any]:
    """Write the statistics alone, and return the run's summary."""
    return run_build("stats", dict(locals()))
