"""Resolve a command's question options to a `QuestionSet`."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.files.location import Location, is_path
from pope_spark.files.rows.sources import listed, without_table_suffix
from pope_spark.options.groups.questions import QuestionOptions
from pope_spark.questions.attributes import frequency_attribute
from pope_spark.questions.memory import MemoryCheck
from pope_spark.questions.question_set import QuestionSet
from pope_spark.questions.reader import probes_as_questions, read_questions
from pope_spark.questions.splits import in_split, log_split, split_to_use
from pope_spark.rules.splits import chosen_split


def load_questions(
    options: QuestionOptions,
    needs_labels: bool = True,
    allow_text_only: bool = False,
    attributes: Collection[str] = (),
    for_evaluation: bool = False,
    keep_other_splits: bool = False,
) -> QuestionSet:
    """Read the probes of a run if `--tables` is given, and otherwise the files of `--questions`.

    Args:
        options: Which questions to read. Only those of `--split` are returned.
        needs_labels: Whether a question file without labels is an error.
        allow_text_only: Whether a question may lack an image.
        attributes: The names of further columns to read, where the questions have them.
        for_evaluation: Whether `--split` defaults to the held-out split, rather than to all of them.
        keep_other_splits: Whether to return every split, for a caller that must recognise answers to the others.
    """
    if options.tables is not None:
        return _run_questions(options, attributes, for_evaluation, keep_other_splits)
    questions = read_questions(
        options.questions,
        options.labels,
        options.template,
        options.max_record_bytes,
        options.label_field,
        needs_labels,
        options.given_columns,
        allow_text_only,
        attributes,
    )
    split = None if keep_other_splits else split_to_use(questions, options.split, for_evaluation)
    if split is None:
        return questions
    log_split(split, options.split)
    return questions.take(in_split(questions, split))


def _run_questions(
    options: QuestionOptions, attributes: Collection[str], for_evaluation: bool, keep_other_splits: bool
) -> QuestionSet:
    # This import loads deltalake, which reading question files does not need.
    from pope_spark.commands.shared.run_choice import opened_run

    assert options.tables is not None
    with opened_run(options.tables, options.run, options) as (run, _):
        split = chosen_split(run.metadata.settings.splits, options.split, f"Run {run.id}", for_evaluation)
        probes = run.batches("probes")
        if split is None or keep_other_splits:
            MemoryCheck().add(sum(run.metadata.probes.values()))
        else:
            log_split(split, options.split)
            probes = MemoryCheck().counting(batch.filter(pc.field("split") == split) for batch in probes)
        has_frequency = "frequency" in attributes
        questions = probes_as_questions(
            probes, f"run {run.id}", [*attributes, "subset"] if has_frequency else attributes
        )
        if split is not None and split not in questions.splits:
            raise InputError(f"The {split} split of run {run.id} has no probes. Choose another --split, or `all`.")
        if has_frequency:
            frequency = frequency_attribute(questions.object, questions.attributes["subset"], run.arrow("frequencies"))
            questions = replace(questions, attributes={**questions.attributes, "frequency": frequency})
        return replace(questions, labelled_by=tuple(run.metadata.labelled_by))


def name_of_input(given: Any) -> str | None:
    """Return the name of a file without its extension, of a folder, or of the folder that holds several paths.

    Tables in memory have no name.
    """
    items = [given.folder] if hasattr(given, "record") else listed(given)
    paths = [Location.parse(item) for item in items if is_path(item)]
    if not paths:
        return None
    common = paths[0]
    while common != common.parent and not all(f"{path}/".startswith(f"{common}/") for path in paths):
        common = common.parent
    return without_table_suffix(common.name) or None
