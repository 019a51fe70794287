"""`ingest`: convert annotations of any format into one Delta table with a row for each image."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from pope_spark.annotations.table_properties import CLASSES_PROPERTY, table_properties
from pope_spark.commands.ingest.options import IngestOptions
from pope_spark.commands.shared.annotation_input import AnnotationInput, annotation_request
from pope_spark.commands.shared.public import command
from pope_spark.commands.shared.run_settings import settings_from
from pope_spark.errors import GateError, InputError
from pope_spark.files.location import Location
from pope_spark.kernels.texts import name_annotations
from pope_spark.options.groups.reading import Limits
from pope_spark.progress import stage
from pope_spark.registry import BOXES, FACTS, SPLITS
from pope_spark.results import IngestResult
from pope_spark.rules.subsets import POOLED
from pope_spark.storage.backend import BackendTable
from pope_spark.storage.job import start_job
from pope_spark.storage.tables import ANNOTATIONS

if TYPE_CHECKING:
    from pope_spark.commands.shared.divided_input import DividedInput


@command(IngestOptions)
def ingest(options: IngestOptions) -> IngestResult:
    output, limits = Location.parse(options.output), options.part(Limits)
    settings = replace(settings_from(options), positives="first")  # keeps the listed order
    request = annotation_request(
        options.input, output, options, options, settings, columns=[BOXES, SPLITS], pools=options.stats_by == POOLED
    )
    with (
        start_job(output, request.engine_options, request.reads, request.delta) as job,
        request.opened(job) as annotations,
    ):
        from pope_spark.commands.shared import grounds
        from pope_spark.commands.shared.divided_input import read_divided
        from pope_spark.pipeline.vocabulary import subsets_of, trimmed

        earlier = job.backend.only_table(ANNOTATIONS)
        if not earlier.is_free():
            raise InputError(f"{earlier} holds something that `ingest` did not write. Choose a new or empty --output.")
        for source in annotations.sources:
            if source.format == FACTS:
                raise InputError(
                    f"{source.name} holds facts, which `ingest` does not store. Give it to `build` as it is."
                )
        divided = read_divided(annotations, settings, limits, keeps_single_split=True)
        staged, name_counts, columns = divided.staged, divided.name_counts, divided.image_columns
        annotations.require_objects(name_counts)
        # The table no longer shows which input an image came from, so a build could not make this check.
        if grounds.negatives_of(annotations, name_counts) != "verified":
            grounds.refuse_unlike_parts(annotations, divided)
        properties = table_properties(annotations.sources, "subset" if divided.subsets else None)
        vocabulary = trimmed(name_counts, subsets_of(staged, name_counts, None), None, settings, limits)
        result: IngestResult = {
            "output": str(earlier),
            "version": 0,
            "input": annotations.description(),
            "counts": annotations.counts(staged, name_counts, len(vocabulary.names)),
        }
        if (stored := earlier.properties()) is not None:
            _refuse_other_kind(output, stored, properties)
            _refuse_overwriting(earlier, annotations, divided, options.max_change, result)

        with stage("Writing the annotations"):
            table = job.backend.only_table(ANNOTATIONS.with_columns(pa.schema(columns.fields)))
            arguments = {"name_index": vocabulary.name_index, "names": vocabulary.name_array(), "columns": columns}
            rows = staged.rows.map_batches(name_annotations, table.table.schema, schema=table.table.schema, **arguments)
            table.ensure(job.run_id, properties)
            version = table.write([rows], job.run_id)
            table.repair_properties(job.run_id, properties)
        return {**result, "version": version}


def _refuse_other_kind(output: Location, stored: Mapping[str, str], properties: Mapping[str, str]) -> None:
    """The table's properties cannot change in the commit that replaces its rows. Only the classes may follow later."""
    if any(stored.get(key, "") != value for key, value in properties.items() if key != CLASSES_PROPERTY):
        raise InputError(
            f"{output} holds annotations whose labels, negatives or subsets are of another kind. Choose a new folder."
        )


def _refuse_overwriting(
    table: BackendTable, annotations: AnnotationInput, divided: DividedInput, max_change: float, result: IngestResult
) -> None:
    from pope_spark.pipeline.increment import fraction_missing

    if max_change >= 1 or (version := table.first_readable([table.latest()])) is None:
        return
    with stage("Looking for the table's images"):
        stored = table.read(version, annotations.job.execution).select("image")
        missing = fraction_missing(stored, stored.to_spark().count(), divided.staged.rows)
    if missing > max_change:
        raise GateError(
            f"{table}: nothing was committed, since {missing:.0%} of its images are not in this input, and would be "
            "lost.\nGive all the inputs, choose another --output, or give --max-change 1 to replace the table.",
            {**result, "version": version, "passed": False},
        )
