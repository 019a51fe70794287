"""Resolve a command's question options to a `QuestionSet`."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.errors import InputError
from pope_spark.files.location import Location, is_path
from pope_spark.files.rows.sources import listed, without_table_suffix
from pope_spark.options.groups.questions import QuestionOptions
from pope_spark.questions.attributes import frequency_attribute
from pope_spark.questions.memory import MemoryCheck
from pope_spark.questions.question_set import REMOVED_IMAGE, QuestionSet
from pope_spark.questions.reader import probes_as_questions, read_questions
from pope_spark.questions.selection import split_to_use, used_questions
from pope_spark.rules.splits import chosen_split


def load_questions(
    options: QuestionOptions,
    needs_labels: bool = True,
    allow_text_only: bool = False,
    attributes: Collection[str] = (),
    for_evaluation: bool = False,
    keep_all: bool = False,
    field_names: Mapping[str, str] | None = None,
) -> QuestionSet:
    """Read the probes of a run if `--tables` is given, and otherwise the files of `--questions`.

    Args:
        options: Which questions to read. Those of other splits than `--split`, of images that were removed from the
            run's folder, and of other kinds under `--only-yes-no` are not returned.
        needs_labels: Whether a question file without labels is an error.
        allow_text_only: Whether a question may lack an image.
        attributes: The names of further columns to read, where the questions have them.
        for_evaluation: Whether `--split` defaults to the held-out split, rather than to all of them.
        keep_all: Whether to return those other questions too, for a caller that must recognise their answers.
        field_names: The field of the `image`, `question` or `object`, for a file that has it under no usual name.
    """
    if options.tables is not None:
        questions = _run_questions(options, attributes, for_evaluation, keep_all)
    else:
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
            options.only_yes_no,
            field_names,
        )
    if keep_all:
        return questions
    is_used, _ = used_questions(questions, split_to_use(questions, options.split, for_evaluation))
    return questions if is_used.all() else questions.take(is_used)


def _run_questions(
    options: QuestionOptions, attributes: Collection[str], for_evaluation: bool, keep_all: bool
) -> QuestionSet:
    # These imports load deltalake, which reading question files does not need.
    from pope_spark.commands.shared.run_choice import opened_run
    from pope_spark.storage.removed_images import removed_from_folder

    assert options.tables is not None
    with opened_run(options.tables, options.run, options) as (run, _):
        split = chosen_split(run.metadata.settings.splits, options.split, f"Run {run.id}", for_evaluation)
        probes = run.batches("probes")
        if split is None or keep_all:
            MemoryCheck().add(sum(run.metadata.probes.values()))
        else:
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
        is_removed = removed_from_folder(run).has(questions.image.values.cast(pa.string()))
        if is_removed.any():
            questions = questions.leaving_out(questions.whole_groups(is_removed[questions.image.codes]), REMOVED_IMAGE)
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
