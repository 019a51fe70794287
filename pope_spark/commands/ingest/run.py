"""`ingest`: convert annotations of any format into one Delta table with a row for each image."""

from pope_spark.annotations.source import CAVEAT_PROPERTY, LABELLER_PROPERTY, NEGATIVES_PROPERTY
from pope_spark.commands.ingest.options import IngestOptions
from pope_spark.commands.shared.annotation_input import AnnotationInput, annotation_request
from pope_spark.commands.shared.public import command
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.kernels.texts import ANNOTATIONS, name_annotations
from pope_spark.options.groups.reading import Limits
from pope_spark.progress import stage
from pope_spark.registry import BOXES
from pope_spark.results import IngestResult
from pope_spark.rules.settings import Settings
from pope_spark.storage import tables
from pope_spark.storage.job import start_job


@command(IngestOptions)
def ingest(options: IngestOptions) -> IngestResult:
    output, limits = Location.parse(options.output), options.part(Limits)
    request = annotation_request(options.input, output, options, options, [BOXES])
    with (
        start_job(output, request.engine_options, request.reads, request.delta) as job,
        request.opened(job) as annotations,
    ):
        from pope_spark.pipeline.vocabulary import trimmed

        table = job.backend.only_table(tables.ANNOTATIONS)
        if not table.is_free():
            raise InputError(f"{table} holds something that `ingest` did not write. Choose a new or empty --output.")
        # The table's properties cannot change in the commit that replaces its rows.
        properties = _provenance(annotations)
        stored = table.properties() or properties
        if any(stored.get(key, "") != value for key, value in properties.items()):
            raise InputError(
                f"{output} holds annotations whose labels or negatives are of another kind. Choose a new folder."
            )

        settings = Settings(positives="first")  # keeps the listed order
        staged, name_counts = annotations.read(settings, limits)
        vocabulary = trimmed(name_counts, settings, limits)
        with stage("Writing the annotations"):
            rows = staged.rows.map_batches(
                name_annotations, ANNOTATIONS, name_index=vocabulary.name_index, names=vocabulary.name_array()
            )
            table.ensure(job.run_id, properties)
            version = table.write([rows], job.run_id)
        counts = annotations.counts(staged, name_counts, len(vocabulary.names))
        return {"output": str(table), "version": version, "input": annotations.description(), "counts": counts}


def _provenance(annotations: AnnotationInput) -> dict[str, str]:
    """Return the table properties that tell a later build how far these labels can be trusted."""
    caveats = dict.fromkeys(source.caveat for source in annotations.sources if source.caveat)
    return {
        NEGATIVES_PROPERTY: annotations.default_negatives,
        CAVEAT_PROPERTY: " ".join(caveats),
        LABELLER_PROPERTY: "\n".join(annotations.description().get("labelled_by", ())),
    }
