"""`verify`: check a run's stored probes against the annotations, with code that is independent of the sampler."""

from dataclasses import replace

from pope_spark.annotations.side_files.wordnet import read_wordnet
from pope_spark.commands.shared.annotation_input import annotation_request
from pope_spark.commands.shared.lineage import row_filter_of
from pope_spark.commands.shared.public import command
from pope_spark.commands.shared.run_choice import opened_run
from pope_spark.commands.verify.options import VerifyOptions
from pope_spark.errors import InputError
from pope_spark.files.encoding import using_encoding
from pope_spark.files.location import Location, is_path
from pope_spark.files.rows.sources import listed
from pope_spark.kernels.hashes import as_hex
from pope_spark.options.groups.reading import Limits
from pope_spark.options.kinds import PathLike
from pope_spark.progress import stage
from pope_spark.results import Check, VerifyResult
from pope_spark.rules.wordnet import WordNet
from pope_spark.storage.job import start_job
from pope_spark.storage.run import Run, dataset_of
from pope_spark.storage.run_record import RunRecord
from pope_spark.storage.tables import PROBES


@command(VerifyOptions)
def verify(options: VerifyOptions) -> VerifyResult:
    reads = [Location.parse(each) for each in listed(options.annotations) if is_path(each)]
    with opened_run(options.tables, options.run, options, reads) as (run, options):
        return _verify(run, options)


def _verify(run: Run, options: VerifyOptions) -> VerifyResult:
    record = run.metadata
    run.batches(PROBES.name)  # fails at once if the run has none, or they are gone
    settings = replace(record.settings, wordnet=_wordnet(record, options.hierarchy))
    reading = _with_stored_read_options(options, run)
    limits = Limits(**record.input["limits"] | {"max_bad_rows": 2**62})

    request = annotation_request(
        options.annotations, run.folder, reading, options, settings, pools=not settings.has_subsets
    )
    with (
        using_encoding(reading.encoding),
        start_job(run.folder, request.engine_options, request.reads, request.delta, may_be_nested=True) as job,
        request.opened(job) as source,
    ):
        from pope_spark.commands.shared.divided_input import read_divided
        from pope_spark.pipeline.verification import check_probes

        execution = job.execution
        divided = read_divided(source, settings, limits, statistics=record, earlier=record)
        staged, name_counts = divided.staged, divided.name_counts
        if settings.needs_objects:
            source.require_objects(name_counts)
        with stage("Checking the probes"):
            probes = dataset_of(run, PROBES.name, execution)
            findings, digest = check_probes(
                execution, probes, record.probes, staged, name_counts, settings, divided.image_columns
            )

    checks = {
        name: Check(passed=not each.count, count=each.count, examples=each.examples) for name, each in findings.items()
    }
    fingerprints = {"probes_fingerprint": (record.probes_fingerprint or "", as_hex(digest))}
    if record.has_one_input:
        fingerprints["input_fingerprint"] = (record.input_fingerprint, name_counts.fingerprint)
    for name, (stored, found) in fingerprints.items():
        checks[name] = {"passed": found == stored, "stored": stored, "found": found}
    return {"run_id": run.id, "passed": all(each["passed"] for each in checks.values()), "checks": checks}


def _wordnet(record: RunRecord, given: PathLike | None) -> WordNet | None:
    """Read the WordNet that the run was built with. It is too large for a run to store."""
    if record.wordnet_digest is None:
        if given is not None:
            raise InputError(f"--hierarchy: run {record.run_id} was built without WordNet. Leave the option out.")
        return None
    wordnet = read_wordnet(given or record.input["wordnet"])
    if wordnet.digest != record.wordnet_digest:
        raise InputError(f"Run {record.run_id} was built with another WordNet. Name its folder with --hierarchy.")
    return wordnet


def _with_stored_read_options(options: VerifyOptions, run: Run) -> VerifyOptions:
    """Read the annotations as the run did, except where the user says otherwise."""
    stored = dict(run.metadata.input["options"])
    if options.annotations is not None:
        stored["input_table"] = None
    stored["where"] = row_filter_of(run)
    return replace(options, **{name: value for name, value in stored.items() if not options.was_given(name)})
