"""The job of `curate`: choose groups of probes, word them, and commit them with the source's statistics."""

import json
from dataclasses import asdict
from typing import cast

import pyarrow as pa

from pope_spark.commands.curate.counts import name_only_ceilings, origin_of, result_of
from pope_spark.commands.curate.left_out import find_left_out, merged, removals_of
from pope_spark.commands.curate.shortfall import check_choice
from pope_spark.commands.shared.lineage import history_of, row_filter_of
from pope_spark.errors import InputError
from pope_spark.execution.dataset import ArrowDataset
from pope_spark.kernels.curation import reword
from pope_spark.kernels.revisions import ImageSet
from pope_spark.pipeline.curation import Choice, choose
from pope_spark.pipeline.curation_queries import existence_questions, highest_easy_score, question_counts
from pope_spark.pipeline.image_lists import ImageLists
from pope_spark.pipeline.revisions import probe_counters
from pope_spark.progress import log, stage
from pope_spark.registry import CLASSIC
from pope_spark.results import RunCounts
from pope_spark.results.build import CuratedFrom
from pope_spark.results.curate import CurateResult
from pope_spark.rules import wording
from pope_spark.rules.curation import NO_SPLIT, Curation
from pope_spark.rules.dataset_spellings import spoken_name
from pope_spark.rules.settings import Settings
from pope_spark.storage.job import Job
from pope_spark.storage.removed_images import as_table, without_their_corrections
from pope_spark.storage.run import Run, dataset_of
from pope_spark.storage.run_log import finished_runs
from pope_spark.storage.run_record import RunRecord
from pope_spark.storage.run_writer import check_output, foreign_changes, restore_last_run, writing_run
from pope_spark.storage.stored_settings import digest
from pope_spark.storage.tables import COOCCURRENCE, FREQUENCIES, PROBES, REMOVED, SKIPPED


def curate_run(
    job: Job, source: Run, curation: Curation, exclusions: ImageLists, forget_removals: bool
) -> CurateResult:
    """Whatever can fail on the data fails before anything is written."""
    last = _last_run(job, source)
    removals = removals_of([] if forget_removals else [source, *([last] if last else [])])
    record = _record(job, source, curation, removals)
    if last and last.metadata.batches == record.batches and not foreign_changes(last) and last.is_readable():
        log.info("The source and settings are those of run %s, so nothing is written", last.id)
        restore_last_run(job.backend, job.run_id)
        return result_of(str(job.backend), last.metadata, _counts(dataset_of(last, PROBES.name, job.execution)), True)

    with stage("Finding the images to leave out"):
        probes = dataset_of(source, PROBES.name, job.execution)
        left_out = find_left_out([probes], source.metadata, removals, curation.keep_benchmark_images, exclusions)
        origin_of(record)["left_out"] = left_out.counts
    choice = _choose(job, source, curation, merged([left_out.removed, left_out.benchmark, left_out.excluded]))
    rows = _worded(choice, source, curation.templates) if curation.templates else choice.rows
    rows = rows.select(*(name for name in PROBES.schema.names if name != "batch"))
    with stage("Counting the questions"):
        counts = _counts(choice.rows)
        record = record.with_probes(probe_counters([rows]), +1)
        record.counts["name_only_ceiling"] = dict(name_only_ceilings(counts, curation.mix))

    tables = {table: [dataset_of(source, table.name, job.execution)] for table in (COOCCURRENCE, FREQUENCIES)}
    tables |= {SKIPPED: [], PROBES: [rows.with_constants(batch=record.batches[0])]}
    with writing_run(job.backend, job.run_id, None) as writer:
        for table, parts in tables.items():
            with stage(f"Writing {table.name}"):
                writer.write(table, parts)
        if removals.hashes:
            writer.write(REMOVED, [as_table(removals)])
        record = writer.finish(record)
    return result_of(str(job.backend), record, counts, False)


def _counts(probes: ArrowDataset) -> pa.Table:
    return question_counts(probes.select("strategy", "split", "object", "label").to_spark())


def _last_run(job: Job, source: Run) -> Run | None:
    """Return the output's last run, if it has one. Refuse an output that holds a build."""
    check_output(job.backend)
    records = finished_runs(job.backend, 1)
    if not records:
        return None
    last = Run(job.backend, records[0], is_last=True)
    if not last.metadata.is_curated or last.id == source.id:
        held = "the source run" if last.id == source.id else "a build"
        raise InputError(f"{job.backend} holds {held}, which the curated run would replace. Choose another --output.")
    return last


def _choose(job: Job, source: Run, curation: Curation, excluded: ImageSet) -> Choice:
    probes, counts = dataset_of(source, PROBES.name, job.execution), source.metadata.probes
    splits = source.metadata.settings.splits or {NO_SPLIT: 1.0}
    easy_up_to = {}
    if curation.hardest is not None:
        with stage("Finding the hardest pairs"):
            scores = probes.select("strategy", "label", "context_score").to_spark()
            for strategy in filter(CLASSIC.__contains__, curation.mix):
                score = highest_easy_score(scores, strategy, counts[strategy] // 2, curation.hardest)
                if score is not None:
                    easy_up_to[strategy] = score
    with stage("Choosing the questions"):
        choice = choose(job.execution, probes, counts, curation, splits, easy_up_to, excluded)
    check_choice(choice, curation, splits)
    return choice


def _worded(choice: Choice, source: Run, templates: tuple[str, ...]) -> ArrowDataset:
    settings, names = source.metadata.settings, sorted(choice.objects)
    vocabulary = sorted({*names, *source.arrow(FREQUENCIES.name, ["object"])["object"].to_pylist()})
    if settings.wording == "natural" and (settings.exclude_objects or settings.min_frequency):
        # The build said "pan (for cooking)" in full if another pan exists, even a trimmed one that no table lists.
        as_built = existence_questions(choice.rows.select("object", "question", "claim", "template").to_spark())
        untrimmed = _questions(vocabulary, settings.template, settings)
        rivals = {spoken_name(name) for name, question in as_built if question != untrimmed[name]}
        vocabulary = sorted(rivals.union(vocabulary))
    by_template = (_questions(vocabulary, template, settings) for template in templates)
    questions = pa.array([by_name[name] for by_name in by_template for name in names], pa.string())
    texts = {"names": pa.array(names), "templates": pa.array(templates), "questions": questions}
    return choice.rows.map_batches(reword, PROBES.schema, schema=PROBES.schema, **texts)


def _questions(names: list[str], template: str, settings: Settings) -> dict[str, str]:
    return dict(zip(names, wording.questions(names, template, phrases=settings.phrases), strict=True))


def _record(job: Job, source: Run, curation: Curation, removals: ImageSet) -> RunRecord:
    """Return the row of `runs`, as far as it is known before the choice. What describes the labels is the source's."""
    earlier = source.metadata
    stored = asdict(curation) | {"exclude_images": digest(curation.exclude_images) if curation.exclude_images else None}
    settings = {**earlier.stored_settings, "strategies": list(curation.mix), "curation": json.loads(json.dumps(stored))}
    settings = without_their_corrections(settings, removals)
    described = earlier.input.copy()
    described["options"] = earlier.input["options"] | {"where": row_filter_of(source)}
    origin = {
        "tables": str(source.folder),
        "run_id": source.id,
        "probes_fingerprint": earlier.probes_fingerprint,
        "has_one_input": earlier.has_one_input,
        "history": history_of(source),
    }
    described["curated_from"] = cast(CuratedFrom, origin)
    statistics = earlier.statistics.copy()
    statistics.pop("removed_by", None)
    statistics["written_by"] = job.run_id
    if removals.hashes:
        statistics["removed_by"] = job.run_id
    removed = {match: hashes.tolist() for match, hashes in removals.hashes.items()}
    counts = {name: count for name, count in earlier.counts.items() if name in RunCounts.__required_keys__}
    return RunRecord(
        "curate",
        job.engine.name,
        settings,
        described,
        cast(RunCounts, counts | dict.fromkeys(("probes", "fallbacks"), dict.fromkeys(curation.mix, 0))),
        statistics,
        earlier.input_fingerprint,
        probes_fingerprint=None,
        batches=[digest("curate", earlier.batches, earlier.probes_fingerprint, settings, removed)],
    )
