"""Opening a job's annotations, and reading them. `build`, `stats`, `ingest` and `verify` all begin here."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pope_spark.annotations.formats.open_images import require_hierarchy
from pope_spark.annotations.inputs import open_sources, reading_options
from pope_spark.annotations.source import Source
from pope_spark.annotations.tables.separators import refuse_lists
from pope_spark.annotations.tables.spark_paths import through_spark
from pope_spark.commands.shared.text import counted
from pope_spark.engines.choice import should_spark_open
from pope_spark.engines.spark_start import DeltaNeed
from pope_spark.errors import InputError
from pope_spark.execution import counter_names
from pope_spark.external_errors import is_external
from pope_spark.files.folders import is_delta_table
from pope_spark.files.location import Location, is_path
from pope_spark.files.rows.memory_rows import is_spark_frame
from pope_spark.files.rows.sources import listed
from pope_spark.kernels.revisions import ImageSet
from pope_spark.kernels.staged_columns import KEPT, STAGED_COLUMNS, StagedColumn
from pope_spark.options.groups.engine import JobOptions
from pope_spark.options.groups.reading import Limits, ReadOptions
from pope_spark.progress import log, stage
from pope_spark.registry import BOXES, FACTS, PARTS, SIZES, SPLIT_KEYS
from pope_spark.results import InputFacts, ReadingCounts
from pope_spark.rules.settings import Settings
from pope_spark.rules.subsets import BY_INPUT
from pope_spark.storage.job import Job
from pope_spark.storage.stored_settings import stored_read_options

if TYPE_CHECKING:
    from pope_spark.pipeline.staging import Staged
    from pope_spark.pipeline.vocabulary import NameCounts


_MERGES_LISTED = 200
_INPUTS_NAMED = 5


@dataclass(frozen=True)
class AnnotationInput:
    """A started job and its inputs, which are opened when they are first needed."""

    job: Job
    #: Paths and DataFrames, as the user gave them.
    inputs: Sequence[Any]
    read_options: ReadOptions
    #: `--encoding`, if it was given.
    encoding: str | None
    #: The paths that only Spark can open, and a local folder for copies of those that Python must parse.
    spark_paths: Sequence[Location]
    copies: Location
    #: `--stats-by none`.
    pools: bool

    @cached_property
    def sources(self) -> list[Source]:
        with stage("Opening the annotations"):
            reachable, originals = [], {}
            for number, given in enumerate(self.inputs):
                if is_path(given) and (path := Location.parse(given)) in self.spark_paths:
                    given = through_spark(self.job.engine.spark, path, self.copies / str(number))
                    originals[str(given)] = str(path)
                reachable.append(given)
            sources = open_sources(self.job.execution, reachable, self.read_options)
            return [replace(source, name=originals.get(source.name, source.name)) for source in sources]

    @property
    def name(self) -> str:
        """The inputs, for a message."""
        names = [source.name for source in self.sources]
        others = f" and {len(names) - _INPUTS_NAMED:,} more" if len(names) > _INPUTS_NAMED else ""
        return ", ".join(names[:_INPUTS_NAMED]) + others

    @property
    def default_negatives(self) -> str:
        """If one input cannot vouch for the objects that it leaves out, none is trusted to."""
        return "verified" if any(source.negatives == "verified" for source in self.sources) else "unannotated"

    @property
    def kept_columns(self) -> pa.Schema:
        records = self.sources[0].records.schema
        return pa.schema(list(records.field(KEPT).type) if KEPT in records.names else [])

    def description(self) -> InputFacts:
        """Describe the input for `runs`."""
        description: InputFacts = {
            "sources": [{"name": each.name, "format": each.format, "notes": list(each.notes)} for each in self.sources],
            "options": stored_read_options(self.read_options),
            "writer": self.job.backend.writer,
        }
        if kept := self.kept_columns:
            description["kept_columns"] = {item.name: str(item.type) for item in kept}
        if self.encoding:
            description["options"]["encoding"] = self.encoding
        if models := {model for source in self.sources for model in source.labelled_by}:
            description["labelled_by"] = sorted(models)
        return description

    def read(
        self,
        sources: Sequence[Source],
        settings: Settings,
        limits: Limits,
        stored_names: Iterable[str] = (),
        without: ImageSet | None = None,
    ) -> tuple[Staged, NameCounts]:
        """Stage the `sources`, merge the rows of each image, drop the images `without`, and count the names.

        `stored_names` are the objects of another run's statistics, if those will be used.
        """
        from pope_spark.pipeline import revisions, staging, vocabulary

        staged = self._stage(sources, settings, limits)
        with stage("Merging images and counting objects"):
            staged = staging.merge(self.job.execution, staged)
            _refuse_conflicts(staged, self.kept_columns)
            if without and without.hashes and (removed := revisions.count_rows(staged.rows, without)):
                rows = self.job.execution.checkpoint(revisions.rows_without_images(staged.rows, without))
                staged = replace(staged, rows=rows, removed=removed)
            name_counts = vocabulary.name_counts_of(staged, settings, limits, stored_names)

        images = name_counts.counters.count(counter_names.IMAGES)
        if shared := staged.counters.count(counter_names.SHARED_IDS):
            example = staged.counters.example(counter_names.SHARED_IDS)
            log.warning(
                "%s in more than one input, such as %r. The rows were merged.",
                counted(shared, "image id", "are"),
                example,
            )
        if self.read_options.separator is None and name_counts.frequencies.sum() <= images:
            refuse_lists(
                self.name, [name_counts.display_names[number] for number in name_counts.frequencies.nonzero()[0]]
            )
        if name_counts.bad_rows:
            log.warning(
                "%s left out, each with its whole image (--max-bad-rows).",
                counted(name_counts.bad_rows, "bad row", "were"),
            )
        return staged, name_counts

    def require_objects(self, name_counts: NameCounts) -> None:
        if not name_counts.is_mentioned.any() and name_counts.fact_index:
            raise InputError(
                f"{self.name} has only facts, which do not list all the objects of an image. "
                "Build it with --strategies fact, or add annotations of objects."
            )
        if not name_counts.is_mentioned.any():
            images = name_counts.counters.count(counter_names.IMAGES)
            raise InputError(f"{self.name}: no usable image. {images:,} were read, and none has an object.")

    def counts(self, staged: Staged, name_counts: NameCounts, objects: int) -> ReadingCounts:
        """Return what a result's `counts` says about reading the input."""
        shared_names = sorted({name for source in self.sources for name in source.shared_names})
        return {
            "rows": staged.counters.count(counter_names.INPUT_ROWS),
            "bad_rows": name_counts.bad_rows,
            "images": name_counts.counters.count(counter_names.IMAGES),
            "images_merged": name_counts.counters.count(counter_names.MERGED_IMAGES),
            "unfit": name_counts.counters.count(counter_names.UNFIT_LABELS),
            "unknown": name_counts.counters.count(counter_names.UNKNOWN_LABELS),
            "objects": objects,
            "names_merged": sum(map(len, name_counts.merges.values())),
            "name_merges": dict(list(name_counts.merges.items())[:_MERGES_LISTED]),
            "shared_names": shared_names[:_MERGES_LISTED],
        }

    def _stage(self, sources: Sequence[Source], settings: Settings, limits: Limits) -> Staged:
        from pope_spark.pipeline import staging

        needed = [STAGED_COLUMNS[name] for name in sorted(settings.needed_columns)]
        for column in needed:
            _check_has_column(sources, column)
        with stage("Reading the annotations"):
            try:
                staged = staging.stage(
                    self.job.execution, [(each.records, each.class_names) for each in sources], limits
                )
            except Exception as error:
                if is_external(error):
                    for source in sources:
                        source.diagnose()
                raise
        for column in needed:
            if not staged.counters.count(counter_names.usable_in(column.name)):
                raise InputError(f"{self.name} has no {column.lacking}")
        if BOXES in settings.needed_columns:
            _check_boxes(sources, staged, settings)
        return staged


@dataclass(frozen=True)
class AnnotationRequest:
    """The annotations that a job is to read, and what they need of its engine. Nothing is opened yet."""

    inputs: Sequence[Any]
    read_options: ReadOptions
    encoding: str | None
    engine_options: JobOptions
    #: The locations that the engine must reach, and those of them that only Spark can open.
    reads: Sequence[Location]
    spark_paths: Sequence[Location]
    delta: DeltaNeed
    pools: bool

    @contextmanager
    def opened(self, job: Job) -> Iterator[AnnotationInput]:
        """Yield the annotations on a job that was started with `engine_options`, `reads` and `delta`."""
        from pope_spark.pipeline.staging import ImageError

        with tempfile.TemporaryDirectory() as copies:
            annotations = AnnotationInput(
                job, self.inputs, self.read_options, self.encoding, self.spark_paths, Location.parse(copies), self.pools
            )
            try:
                yield annotations
            except ImageError as error:
                source = annotations.sources[error.source]
                raise InputError(f"{source.locate(error.image) or source.name}: {error}") from error


def annotation_request(
    given: Any,
    output: Location,
    reading: ReadOptions,
    engine_options: JobOptions,
    settings: Settings,
    *,
    columns: Collection[str] = (),
    pools: bool = False,
    also_reads: Sequence[Location] = (),
) -> AnnotationRequest:
    """Check the annotations `given` for a job that writes to `output`, before any engine starts.

    It reads what `settings` needs, and the staged `columns` where the input has them. `pools` is `--stats-by none`.
    `also_reads` are other folders that the engine must reach.
    """
    inputs, columns = listed(given), {*columns, *settings.staged_columns, *([] if pools else [PARTS])}
    columns |= {SIZES} if len(inputs) > 1 else set()
    named = {PARTS: None if settings.stats_by == BY_INPUT else settings.stats_by, SPLIT_KEYS: settings.split_by}
    options = reading_options(
        reading,
        [STAGED_COLUMNS[name].source.name for name in columns],
        {STAGED_COLUMNS[name].source.name: column for name, column in named.items() if column},
        settings.keep_columns,
    )
    if bool(inputs) == bool(options.input_table):
        raise InputError("Name the annotations by a path, or by --input-table: one of the two.")
    paths = [Location.parse(each) for each in inputs if is_path(each)]
    for path in paths:
        if f"{output}/".startswith(f"{path}/"):
            raise InputError(
                f"{output} lies in the input {path}, so it would be read as annotations. Move one of them."
            )
    if frames := list(filter(is_spark_frame, inputs)):
        engine_options = replace(engine_options.part(JobOptions), spark=frames[0].sparkSession)

    reads = [*paths, *also_reads]
    spark_paths = [path for path in reads if should_spark_open(path, engine_options)]
    for path in paths:
        if path not in spark_paths and not path.exists():  # said now, since an engine is slow to start
            raise InputError(f"{path}: no such file or folder. Check the path.")
    delta: DeltaNeed = "no"
    if spark_paths:
        delta = "spark"
    elif options.input_table or any(map(is_delta_table, paths)):
        delta = "yes"
    if options.input_table:
        reads.append(Location.parse("catalog:"))
    encoding = getattr(reading, "encoding", None)
    return AnnotationRequest(inputs, options, encoding, engine_options, reads, spark_paths, delta, pools)


def _refuse_conflicts(staged: Staged, kept_columns: pa.Schema) -> None:
    from pope_spark.pipeline.staging import ImageError, refuse_several_values

    for name in kept_columns.names:
        if staged.counters.count(counter := counter_names.conflicts_in(name)):
            complaint = f"has two values of {name!r}.\n--keep-columns takes only columns that describe a whole image."
            raise ImageError(staged.rows, staged.counters.example(counter), complaint)
    if staged.counters.count(counter_names.SHARED_IDS):
        complaint = (
            "has two sizes in the inputs, so one id seems to name two images, whose labels would be mixed.\n"
            "Give the inputs different ids, or build them into different folders."
        )
        refuse_several_values(staged, SIZES, complaint)


def _check_has_column(sources: Sequence[Source], column: StagedColumn) -> None:
    lacking = [source for source in sources if column.source.name not in source.records.schema.names]
    if len(lacking) == len(sources):
        raise InputError(f"{sources[0].name} ({sources[0].format}) has no {column.lacking}")
    for source in (each for each in lacking if FACTS not in (column.name, each.format)):
        log.warning("%s has no %s, so it gives no probes that need them.", source.name, column.name)


def _check_boxes(sources: Sequence[Source], staged: Staged, settings: Settings) -> None:
    if not settings.hierarchy:
        require_hierarchy(sources)
    if count := staged.counters.count(counter_names.INSTANCES_WITHOUT_BOX):
        log.warning(
            "%s a box or the image's size. Such objects are not asked about.", counted(count, "instance", "lack")
        )
