"""`ingest`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pope_spark.annotations.source import CAVEAT_PROPERTY, NEGATIVES_PROPERTY, ReadOptions
from pope_spark.commands.job import (
    default_negatives,
    output_folder,
    picked,
    read_annotations,
    reading_counts,
    start_job,
)
from pope_spark.errors import InputError
from pope_spark.files.location import PathLike
from pope_spark.kernels.texts import ANNOTATIONS, name_annotations
from pope_spark.progress import stage
from pope_spark.rules.settings import Limits, Settings
from pope_spark.storage import delta_log, tables
from pope_spark.storage.build_folder import check_table_path, holds_only
from pope_spark.storage.table_io import write_table

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from pope_spark.commands.job import Inputs


def ingest(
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
    """Store the normalised annotations as one Delta table at `output`, which `build` reads as it would the input."""
    arguments = dict(locals())
    folder, limits = output_folder(output), picked(Limits, arguments)
    check_table_path(folder)
    if not holds_only(folder, tables.ANNOTATIONS.name):
        raise InputError(
            f"{folder} holds something that `ingest` did not write. Choose a new or empty --output folder."
        )

    with start_job(input, folder, arguments) as job:
        from pope_spark.pipeline.vocabulary import trimmed
        from pope_spark.pipeline.workbench import map_batches

        caveats = " ".join(dict.fromkeys(source.caveat for source in job.sources if source.caveat))
        trust = {NEGATIVES_PROPERTY: default_negatives(job), CAVEAT_PROPERTY: caveats}
        # The table's properties cannot change in the commit that replaces its rows.
        stored = delta_log.open_table(folder).metadata().configuration if delta_log.is_table(folder) else trust
        if any(stored.get(key) != value for key, value in trust.items()):
            raise InputError(f"{folder} holds annotations whose negatives are of another kind. Choose a new folder.")

        settings = Settings(positives="first")  # keeps the listed order
        staged, census = read_annotations(job, settings, limits)
        vocabulary = trimmed(census, settings, limits)
        with stage("Writing the annotations"):
            naming = {"lexicon": vocabulary.lexicon, "names": vocabulary.name_array()}
            rows = map_batches(staged.rows, name_annotations, ANNOTATIONS, **naming)
            delta_log.ensure_table(folder, tables.ANNOTATIONS, trust)
            version = write_table(job.scratch.engine, folder, tables.ANNOTATIONS, {None: rows}, job.run_id)
        counts = {**reading_counts(job, staged, census), "objects": len(vocabulary.names)}
        return {"output": str(folder), "version": version, "input": job.description(), "counts": counts}
