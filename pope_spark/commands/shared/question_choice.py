"""Resolve a command's question options to a `QuestionSet`."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from pope_spark.files.location import Location, is_path
from pope_spark.files.rows.sources import listed, without_table_suffix
from pope_spark.options.groups.questions import QuestionOptions
from pope_spark.questions.attributes import frequency_attribute
from pope_spark.questions.memory import MemoryCheck
from pope_spark.questions.question_set import QuestionSet
from pope_spark.questions.reader import probes_as_questions, read_questions


def load_questions(
    options: QuestionOptions, needs_labels: bool = True, allow_text_only: bool = False, attributes: Collection[str] = ()
) -> QuestionSet:
    """Read the probes of a run if `--tables` is given, and otherwise the files of `--questions`.

    With `needs_labels`, a question file without labels raises `InputError`. `attributes` names further columns
    to read, where the questions have them.
    """
    if options.tables is None:
        return read_questions(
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
    # This import loads deltalake, which reading question files does not need.
    from pope_spark.commands.shared.run_choice import opened_run

    with opened_run(options.tables, options.run, options) as (run, _):
        MemoryCheck().add(sum(run.metadata.counts.get("probes", {}).values()))
        questions = probes_as_questions(run.batches("probes"), f"run {run.id}", attributes)
        if "frequency" in attributes:
            frequency = frequency_attribute(questions.object, run.arrow("frequencies"))
            questions = replace(questions, attributes={**questions.attributes, "frequency": frequency})
        return replace(questions, labelled_by=tuple(run.metadata.input.get("labelled_by", ())))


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
