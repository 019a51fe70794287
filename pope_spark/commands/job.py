"""What every command that reads annotations on an engine does first."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any

from pope_spark.annotations.source import ReadOptions, Source
from pope_spark.engines import start_engine
from pope_spark.errors import InputError
from pope_spark.failures import explained_failures, is_foreign
from pope_spark.files.location import Location, PathLike
from pope_spark.progress import log, stage
from pope_spark.rules.settings import Limits, Settings
from pope_spark.storage.scratch import Scratch
from pope_spark.storage.workspace import open_workspace

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from pope_spark.pipeline.facts import Staged
    from pope_spark.pipeline.vocabulary import Census

    Inputs = PathLike | DataFrame | Sequence[PathLike | DataFrame] | None


_MERGES_LISTED = 200


@dataclass(frozen=True)
class Job:
    """A started engine, with the input opened on it."""

    run_id: str
    scratch: Scratch
    sources: list[Source]
    read_options: ReadOptions

    @property
    def place(self) -> str:
        return ", ".join(source.name for source in self.sources)

    def description(self) -> dict[str, Any]:
        sources = [{"name": each.name, "format": each.format, "notes": list(each.notes)} for each in self.sources]
        options = asdict(self.read_options)
        if options["categories"]:  # `verify` may run in another folder
            options["categories"] = str(Location.parse(options["categories"]))
        return {"sources": sources, "options": options}


def picked(kind: type[Any], arguments: Mapping[str, Any]) -> Any:
    """A dataclass, from those of a command's arguments that bear the names of its fields."""
    given = {field.name: arguments[field.name] for field in fields(kind) if field.name in arguments}
    return kind(
        **{name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in given.items()}
    )


def output_folder(output: PathLike | None) -> Location:
    if output is None:
        raise InputError("Give the folder to write to as `output`.")
    return Location.parse(output)


def default_negatives(job: Job) -> str:
    """If one input cannot vouch for what it leaves out, none is trusted to."""
    return "verified" if any(source.negatives == "verified" for source in job.sources) else "unannotated"


@contextmanager
def start_job(inputs: Inputs, folder: Location, arguments: Mapping[str, Any]) -> Iterator[Job]:
    """`folder` gets the scratch space. `arguments` are the command's, with its reading and engine options."""
    from pope_spark.annotations.inputs import open_sources

    options = picked(ReadOptions, arguments)
    listed: list[Any] = [] if inputs is None else list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    if bool(listed) == bool(options.input_table):
        raise InputError("Name the annotations by a path, or by --input-table: one of the two.")
    paths = [Location.parse(each) for each in listed if isinstance(each, str | os.PathLike)]
    for path in paths:
        if f"{folder}/".startswith(f"{path}/"):
            raise InputError(
                f"{folder} lies in the input {path}, so it would be read as annotations. Move one of them."
            )
    frames = [each for each in listed if not isinstance(each, str | os.PathLike)]
    if not all(hasattr(frame, "sparkSession") for frame in frames):
        raise InputError("An input must be a path or a PySpark DataFrame.")

    session = frames[0].sparkSession if frames else arguments["spark"]
    uses_s3 = any(path.is_s3 for path in (*paths, folder)) or str(arguments.get("stats_from")).startswith("s3")
    choice = {name: arguments[name] for name in ("engine", "master", "remote", "delta_jars")}
    starting = start_engine(**choice, spark=session, uses_s3=uses_s3)
    # The engine stops first, so that no task is still writing when the scratch space is removed.
    with explained_failures(), open_workspace(folder) as work, starting as engine:
        from pope_spark.pipeline.facts import ImageError

        scratch = Scratch(engine, work.location)
        with stage("Opening the annotations"):
            job = Job(work.run_id, scratch, open_sources(scratch, listed, options), options)
        try:
            yield job
        except ImageError as error:
            raise InputError(f"{job.sources[error.source].locate(error.image)}: {error}") from error


def read_annotations(job: Job, settings: Settings, limits: Limits, may_be_empty: bool = False) -> tuple[Staged, Census]:
    from pope_spark.pipeline import facts, vocabulary

    with stage("Reading the annotations"):
        try:
            staged = facts.stage(job.scratch, [(each.records, each.class_names) for each in job.sources], limits)
        except Exception as error:
            for source in job.sources if is_foreign(error) else ():
                source.diagnose()
            raise
    with stage("Merging images and counting objects"):
        staged = facts.merge(job.scratch, staged)
        census = vocabulary.census_of(staged, settings, limits)

    if not (may_be_empty or census.is_mentioned.any()):
        found = census.totals.count("images")
        raise InputError(f"{job.place}: no usable image. {found:,} were read, and none has an object.")
    if shared := staged.totals.count("shared ids"):
        example = staged.totals.example("shared ids")
        log.warning("%d image ids, such as %r, are in more than one input. Their rows were merged.", shared, example)
    if census.bad_rows:
        log.warning("%d bad rows were left out, each with its whole image (--max-bad-rows).", census.bad_rows)
    return staged, census


def reading_counts(job: Job, staged: Staged, census: Census) -> dict[str, Any]:
    shared_names = sorted({name for source in job.sources for name in source.shared_names})
    return {
        "rows": staged.totals.count("rows"),
        "bad_rows": census.bad_rows,
        "images": census.totals.count("images"),
        "images_merged": census.totals.count("merged"),
        "unfit": census.totals.count("unfit"),
        "names_merged": sum(map(len, census.merges.values())),
        "name_merges": dict(list(census.merges.items())[:_MERGES_LISTED]),
        "shared_names": shared_names[:_MERGES_LISTED],
    }
