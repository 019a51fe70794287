"""`audit`: how far a set of questions can be answered without looking."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pope_spark.annotations.source import ReadOptions
from pope_spark.audits.asked import Asked, asked_in_files, asked_in_run
from pope_spark.audits.name_shortcut import Tally
from pope_spark.audits.summary import audit_names
from pope_spark.commands.job import picked
from pope_spark.engines import Engine, start_engine
from pope_spark.errors import InputError
from pope_spark.files.location import Location, PathLike
from pope_spark.progress import log, stage
from pope_spark.questions.reader import load_questions
from pope_spark.rules.names import IMAGE_MATCHES
from pope_spark.rules.settings import flag
from pope_spark.rules.wording import DEFAULT_TEMPLATE
from pope_spark.scoring.records.opening import given_locations
from pope_spark.storage.run import Run, open_run

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


#: A table with more probes is counted on an engine.
ROWS_WITHOUT_ENGINE = 20_000_000
#: Build settings under which a true label may differ from the annotations as they were read.
_RELABELLING_SETTINGS = ("synonyms", "corrections")

Paths = PathLike | Sequence[PathLike]


def audit(
    *,
    questions: Paths | None = None,
    labels: Paths | None = None,
    template: str = DEFAULT_TEMPLATE,
    tables: PathLike | None = None,
    run: str | None = None,
    annotations: Paths | None = None,
    match_images: str = "exact",
    seed: int = 0,
    input_format: str | None = None,
    image_column: str = "image",
    objects_column: str = "objects",
    absent_column: str | None = None,
    categories: PathLike | None = None,
    min_score: float | None = None,
    unsure_score: float | None = None,
    min_area: float = 0.0,
    keep_difficult: bool = False,
    max_record_bytes: int = ReadOptions.max_record_bytes,
    engine: str | None = None,
    master: str | None = None,
    remote: str | None = None,
    delta_jars: PathLike | None = None,
    spark: SparkSession | None = None,
) -> dict[str, Any]:
    """Audit question files, or a build's folder. `annotations` are read as `build` reads its input.

    Both guessers learn from the labels, so they measure a shortcut, not what a given model does.
    """
    options = picked(ReadOptions, dict(locals()))
    _check_values(questions, labels, tables, run, match_images, seed)
    if annotations is None and (
        given := [name for name, value in vars(options).items() if value != getattr(ReadOptions, name)]
    ):
        raise InputError(f"{flag(given[0])} says how to read --annotations, but none is given.")
    annotation_paths = None if annotations is None else given_locations(annotations, "--annotations")

    if questions is not None:
        asked = asked_in_files(load_questions(questions, labels, template), template)
        result = audit_names(asked)
    elif tables is not None:
        source = open_run(tables, run)
        asked = asked_in_run(source)
        if not asked.strategies:
            raise InputError(f"Run {source.id} has no probes to audit. Make some with `pope-spark build`.")
        if engine or master or remote or spark or sum(source.record["counts"]["probes"].values()) > ROWS_WITHOUT_ENGINE:
            with start_engine(engine, master, remote, delta_jars, spark, Location.parse(tables).is_s3) as started:
                result = _count_on_engine(source, asked.strategies, started)
        else:
            result = audit_names(asked)
        if annotation_paths:
            _warn_of_relabelling(source)
    if annotation_paths:
        _add_annotations(result, asked, annotation_paths, options, match_images, seed)
    return result


def _check_values(questions: object, labels: object, tables: object, run: object, match: str, seed: int) -> None:
    if (questions is None) == (tables is None):
        raise InputError("Give either --questions PATH or --tables DIR.")
    if run is not None and tables is None:
        raise InputError("--run chooses a run of --tables, so it doesn't go with --questions.")
    if labels is not None and questions is None:
        raise InputError("--labels is for --questions. A build's probes have their own labels.")
    if match not in IMAGE_MATCHES:
        raise InputError(f"--match-images must be one of {', '.join(IMAGE_MATCHES)}, not {match!r}.")
    if type(seed) is not int:
        raise InputError(f"--seed must be a whole number, not {seed!r}.")


def _count_on_engine(run: Run, strategies: list[str], engine: Engine) -> dict[str, Any]:
    from pope_spark.pipeline.question_counts import label_counts, repeats

    probes = run.dataframe("probes", engine.spark)
    tallies = {strategy: Tally() for strategy in strategies}
    with stage("Counting the probes"):
        for row in label_counts(probes).toArrow().to_pylist():
            tallies[row["strategy"]].add(row["object"], row["label"], row["questions"])
        for strategy, tally in tallies.items():
            rows = run.record["counts"]["probes"][strategy]
            shares = math.ceil(rows / (engine.rows_per_shuffle or rows))
            own = probes.where(probes["strategy"] == strategy)
            tally.duplicates = sum(repeats(own, share, shares).collect()[0]["repeats"] for share in range(shares))
    return {"strategies": {strategy: tally.summary() for strategy, tally in tallies.items()}}


def _warn_of_relabelling(run: Run) -> None:
    for setting in _RELABELLING_SETTINGS:
        if run.record["settings"].get(setting):
            log.warning("This run used --%s, and the audit doesn't: labels that it changed count as wrong.", setting)


def _add_annotations(
    result: dict[str, Any], asked: Asked, paths: list[Location], options: ReadOptions, match: str, seed: int
) -> None:
    # scikit-learn takes a second to load, and only this part needs it.
    from pope_spark.annotations.inputs import record_batches
    from pope_spark.audits.against_annotations import AnnotationCheck
    from pope_spark.audits.scenes import read_scenes

    with stage("Reading the annotations"):
        check = AnnotationCheck(read_scenes(record_batches(paths, options), match), seed)
    with stage("Checking the labels and fitting the guesser"):
        for strategy, findings in result["strategies"].items():
            findings.update(check.check(asked.tables(strategy), findings["questions"]))
    result["annotations"] = check.matches()
