"""The `audit` command: measure how well a question set can be answered without the images."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from pope_spark.audits.audited_questions import AuditedQuestions, questions_in_files, questions_in_run
from pope_spark.audits.name_shortcut import LabelCounts
from pope_spark.audits.summary import audit_names
from pope_spark.commands.audit.options import AuditOptions
from pope_spark.commands.shared.public import command
from pope_spark.commands.shared.question_choice import load_questions
from pope_spark.commands.shared.run_choice import opened_run
from pope_spark.engines import Engine, start_engine
from pope_spark.errors import InputError
from pope_spark.files.rows.sources import existing
from pope_spark.progress import log, stage
from pope_spark.registry import ABOUT_CLAIMS
from pope_spark.results import AuditResult
from pope_spark.rules.settings import Settings
from pope_spark.rules.splits import chosen_split
from pope_spark.storage.run import Run

#: A table with more probes is counted on an engine.
ROWS_WITHOUT_ENGINE = 20_000_000


@command(AuditOptions)
def audit(options: AuditOptions) -> AuditResult:
    result = _measure(options)
    if options.max_ceiling is None:
        return result
    highest = max(each["name_only_ceiling"] for each in result["strategies"].values())
    return result | {"max_ceiling": options.max_ceiling, "passed": highest <= options.max_ceiling}


def _measure(options: AuditOptions) -> AuditResult:
    annotations = [] if options.annotations is None else existing(options.annotations, "--annotations")
    if options.tables is None:
        questions = questions_in_files(load_questions(options, attributes=["subset"]), options.template)
        return _with_annotations(audit_names(questions), questions, annotations, options, Settings())
    with opened_run(options.tables, options.run, options) as (source, options):
        split = chosen_split(source.metadata.settings.splits, options.split, f"Run {source.id}", for_evaluation=False)
        questions = questions_in_run(source, split)
        if split and not questions.strategies:
            raise InputError(f"The {split} split of run {source.id} has no probes. Choose another --split.")
        if not questions.strategies:
            raise InputError(f"Run {source.id} has no probes to audit. Make some with `pope-spark build`.")
        is_large = sum(source.metadata.probes.values()) > ROWS_WITHOUT_ENGINE
        if is_large or options.names_an_engine:
            existence = [name for name in questions.strategies if name not in ABOUT_CLAIMS]
            with start_engine(options, [source.folder], delta="no") as engine:
                result = _count_on_engine(source, split, existence, engine)
            grouped = replace(questions, strategies=[name for name in questions.strategies if name in ABOUT_CLAIMS])
            result["strategies"] |= audit_names(grouped)["strategies"]
        else:
            result = audit_names(questions)
        return _with_annotations(result, questions, annotations, options, source.metadata.settings)


def _count_on_engine(run: Run, split: str | None, strategies: list[str], engine: Engine) -> AuditResult:
    """Count the labels and duplicates of `strategies` with Spark. None of them may ask about claims."""
    from pope_spark.pipeline.curation_queries import question_counts
    from pope_spark.pipeline.question_counts import repeats

    probes = run.dataframe("probes", engine.spark)
    if split is not None:
        probes = probes.where(probes["split"] == split)
    counts = {strategy: LabelCounts() for strategy in strategies}
    with stage("Counting the probes"):
        existence = probes.where(~probes["strategy"].isin(*ABOUT_CLAIMS))
        for row in question_counts(existence.select("strategy", "subset", "object", "label")).to_pylist():
            counts[row["strategy"]].add(row["subset"], row["object"], row["label"], row["questions"])
        for strategy, totals in counts.items():
            rows = run.metadata.probes[strategy]
            partitions = math.ceil(rows / (engine.max_shuffle_rows or rows))
            in_strategy = probes.where(probes["strategy"] == strategy)
            totals.duplicates = sum(
                repeats(in_strategy, partition, partitions).collect()[0]["repeats"] for partition in range(partitions)
            )
    return {"strategies": {strategy: totals.summary() for strategy, totals in counts.items()}}


def _with_annotations(
    result: AuditResult, questions: AuditedQuestions, annotations: list[Any], options: AuditOptions, settings: Settings
) -> AuditResult:
    """Add the checks against `annotations` to `result`, for the strategies that ask whether an object exists."""
    existence = {name: summary for name, summary in result["strategies"].items() if "image_only_ceiling" not in summary}
    if annotations and len(existence) < len(result["strategies"]):
        log.warning("--annotations checks only whether objects exist. `verify` checks the labels of every strategy.")
    if not annotations or not existence:
        return result
    # scikit-learn takes a second to load, and only this part needs it.
    from pope_spark.annotations.inputs import reading_options, record_batches
    from pope_spark.audits.annotation_check import AnnotationCheck
    from pope_spark.audits.label_matrices import read_label_matrices

    with stage("Reading the annotations"):
        matrices = read_label_matrices(
            record_batches(annotations, reading_options(options)), options.match_images, settings.synonyms
        )
        check = AnnotationCheck(matrices, options.seed, settings)
    with stage("Checking the labels and fitting the baseline"):
        result["strategies"] |= {
            name: check.check(questions.tables(name), summary) for name, summary in existence.items()
        }
    return result | {"annotations": check.matches()}
