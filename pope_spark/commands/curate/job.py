"""The job of `curate`: choose groups of probes, word them, and commit them with the source's statistics."""

from collections.abc import Mapping

import pyarrow as pa

from pope_spark.annotations.tables.row_filter import apply_where, check_evaluation
from pope_spark.commands.curate.counts import name_only_ceilings, result_of
from pope_spark.commands.curate.left_out import LeftOut, find_left_out, removals_of
from pope_spark.commands.curate.record import is_repeat, new_record, note_extension
from pope_spark.commands.curate.request import Request
from pope_spark.commands.curate.shortfall import check_balance, check_kept, check_plan, warn_of_short_splits
from pope_spark.errors import InputError, PopeSparkError
from pope_spark.execution.dataset import ArrowDataset, from_spark, union
from pope_spark.kernels.curation import Encoding, Filters, reword
from pope_spark.pipeline.curation import Plan, chosen_probes, plan_choice
from pope_spark.pipeline.curation_extension import Kept, keep_groups
from pope_spark.pipeline.curation_queries import curation_counts, existence_questions, highest_easy_score, label_counts
from pope_spark.pipeline.revisions import probe_counters
from pope_spark.progress import log, stage
from pope_spark.registry import CLASSIC, STRATEGIES
from pope_spark.results.curate import CurateResult
from pope_spark.rules import wording
from pope_spark.rules.curation import corrected_labels
from pope_spark.rules.curation_request import WHOLE, CurationCounts
from pope_spark.rules.dataset_spellings import spoken_name
from pope_spark.rules.settings import Settings
from pope_spark.storage.job import Job
from pope_spark.storage.removed_images import as_table
from pope_spark.storage.run import Run, dataset_of
from pope_spark.storage.run_log import finished_runs
from pope_spark.storage.run_writer import check_output, restore_last_run, writing_run
from pope_spark.storage.tables import COOCCURRENCE, FREQUENCIES, OPTIONAL_PROBE_COLUMNS, PROBES, REMOVED, SKIPPED


def curate_run(job: Job, request: Request) -> CurateResult:
    """Whatever can fail on the data fails before anything is written."""
    source, last = request.source, _last_run(job, request.source)
    removals = removals_of([] if request.forget_removals else [*request.runs, *filter(None, [last])])
    if last and is_repeat(last, request, removals):
        log.info("The source and settings are those of run %s, so nothing is written", last.id)
        restore_last_run(job.backend, job.run_id)
        return result_of(str(job.backend), last.metadata, label_counts(_probes(job, last)), True)

    record = new_record(job, request, removals)
    with stage("Finding the images to leave out"):
        probes = [_probes(job, run) for run in request.runs]
        left_out = find_left_out(probes, request, removals)
        record.input["curated_from"]["left_out"] = left_out.counts
    kept = None
    if request.earlier:
        kept = _keep(job, request, request.earlier, left_out)
        note_extension(record, request.earlier, kept)
    rows, expected = _choose(job, request, left_out, kept)
    with stage("Counting the questions"):
        counts = label_counts(rows)
        record = record.with_probes(probe_counters([rows]), +1)
        record.counts["name_only_ceiling"] = dict(name_only_ceilings(counts, record.probes))
    _check_set(curation_counts(counts), expected, request)

    tables = {table: [dataset_of(source, table.name, job.execution)] for table in (COOCCURRENCE, FREQUENCIES)}
    tables |= {SKIPPED: [], record.table(PROBES.name): [rows.with_constants(batch=record.batches[0])]}
    with writing_run(job.backend, job.run_id, None) as writer:
        for table, parts in tables.items():
            with stage(f"Writing {table.name}"):
                writer.write(table, parts)
        if removals.hashes:
            writer.write(REMOVED, [as_table(removals)])
        record = writer.finish(record)
    return result_of(str(job.backend), record, counts, False)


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


def _probes(job: Job, run: Run) -> ArrowDataset:
    return dataset_of(run, PROBES.name, job.execution)


def _splits(source: Run) -> Mapping[str, float]:
    return source.metadata.settings.splits or {WHOLE: 1.0}


def _keep(job: Job, request: Request, earlier: Run, left_out: LeftOut) -> Kept:
    source, settings = request.source, request.source.metadata.settings
    encoding = Encoding(request.curation.seed, list(STRATEGIES), list(_splits(source)))
    filters = Filters(left_out.by_reason, corrections=corrected_labels(settings), match=settings.match_images)
    sizes = sum(earlier.metadata.probes.values()), sum(source.metadata.probes.values())
    with stage("Checking the earlier release"):
        kept = keep_groups(job.execution, _probes(job, earlier), _probes(job, source), sizes, encoding, filters)
    check_kept(kept.counts, request.curation)
    return kept


def _choose(job: Job, request: Request, left_out: LeftOut, kept: Kept | None) -> tuple[ArrowDataset, int]:
    """Return the probes of the curated run, and how many they should be."""
    source, curation, kept_counts = request.source, request.curation, kept.counts if kept else CurationCounts()
    plan = _plan(job, request, left_out, kept)
    check_plan(plan, curation, source.metadata.probes, kept_counts)

    # A column that no probe fills would only slow the writing.
    filled = {"split", "template", "subset", *(name for run in request.runs for name in run.metadata.optional_columns)}
    unused = {"batch", *OPTIONAL_PROBE_COLUMNS} - filled
    columns = [name for name in source.metadata.table(PROBES.name).schema.names if name not in unused]
    parts = [kept.probes.select(*(name for name in columns if name in kept.probes.schema.names))] if kept else []
    if added := plan.chosen().total():
        with stage("Taking the questions"):
            probes = _probes(job, source).select(*columns)
            rows = chosen_probes(job.execution, probes, plan, kept.first_pair if kept else 0)
            rows = _worded(rows, source, curation.templates) if curation.templates else rows
        parts.insert(0, rows.select(*columns))
    return union(parts), added + kept_counts.by_stratum.total()


def _plan(job: Job, request: Request, left_out: LeftOut, kept: Kept | None) -> Plan:
    source, curation = request.source, request.curation
    probes, counts, place = _probes(job, source), source.metadata.probes, f"Run {source.id}"
    passing = probes
    if curation.where is not None:
        passing = from_spark(apply_where(probes.to_spark(), curation.where, place, probes.schema.names))
    easy_up_to = {}
    if curation.hardest is not None:
        with stage("Finding the hardest pairs"):
            scores = probes.select("strategy", "label", "context_score").to_spark()
            for strategy in filter(CLASSIC.__contains__, curation.strategies):
                score = highest_easy_score(scores, strategy, counts[strategy] // 2, curation.hardest)
                if score is not None:
                    easy_up_to[strategy] = score
    filters, splits = Filters(left_out.by_reason, easy_up_to), _splits(source)
    has_all_slots = source.metadata.whole_strategy is not None
    with stage("Choosing the questions"):
        try:
            return plan_choice(job.execution, probes, passing, counts, has_all_slots, curation, splits, filters, kept)
        except Exception:
            check_evaluation(probes.to_spark(), curation.where, place)
            raise


def _check_set(chosen: CurationCounts, expected: int, request: Request) -> None:
    curation, earlier = request.curation, request.earlier
    if chosen.by_stratum.total() != expected:
        raise PopeSparkError("Two groups have drawn the same priority, which is very rare. Use another --seed.")
    if curation.balance and earlier:
        check_balance(chosen, bool(earlier.metadata.curation.get("balance")))
    if isinstance(curation.size, int) or (curation.size is None and curation.mix):
        warn_of_short_splits(chosen, _splits(request.source))


def _worded(rows: ArrowDataset, source: Run, templates: tuple[str, ...]) -> ArrowDataset:
    settings = source.metadata.settings
    asked = existence_questions(rows.select("object", "question", "claim", "template").to_spark())
    if not (names := sorted({name for name, _ in asked})):
        return rows
    vocabulary = sorted({*names, *source.arrow(FREQUENCIES.name, ["object"])["object"].to_pylist()})
    if settings.wording == "natural" and (settings.exclude_objects or settings.min_frequency):
        # The build said "pan (for cooking)" in full if another pan exists, even a trimmed one that no table lists.
        untrimmed = _questions(vocabulary, settings.template, settings)
        rivals = {spoken_name(name) for name, question in asked if question not in (None, untrimmed[name])}
        vocabulary = sorted(rivals.union(vocabulary))
    by_template = (_questions(vocabulary, template, settings) for template in templates)
    questions = pa.array([by_name[name] for by_name in by_template for name in names], pa.string())
    texts = {"names": pa.array(names), "templates": pa.array(templates), "questions": questions}
    return rows.map_batches(reword, rows.schema, schema=rows.schema, **texts)


def _questions(names: list[str], template: str, settings: Settings) -> dict[str, str]:
    return dict(zip(names, wording.questions(names, template, phrases=settings.phrases), strict=True))
