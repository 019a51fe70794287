"""The `score` command: score a model's answers against the labels."""

from dataclasses import replace

import pyarrow as pa

from pope_spark.commands.score.options import ScoreOptions
from pope_spark.commands.shared.public import command
from pope_spark.commands.shared.question_choice import load_questions, name_of_input
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.rows.sources import existing
from pope_spark.questions.coded import composite_ids
from pope_spark.questions.question_set import QuestionSet
from pope_spark.registry import MEASURES
from pope_spark.results import ScoreResult
from pope_spark.scoring.answer_fields import FIELD_OPTIONS
from pope_spark.scoring.answers import Answers, id_roles, read_answers
from pope_spark.scoring.bootstrap import warn_of_few_images
from pope_spark.scoring.corrections import apply_corrections
from pope_spark.scoring.image_metadata import read_metadata
from pope_spark.scoring.joins.outcomes import Outcomes, join_answers
from pope_spark.scoring.made_with import made_with
from pope_spark.scoring.parsers.listed_words import verdicts_by_word
from pope_spark.scoring.parsers.verdict import MISSING
from pope_spark.scoring.score_folder import StoredScore, metric_rows, outcome_columns
from pope_spark.scoring.score_summary import summarize, summarize_slices
from pope_spark.scoring.slices import Slicing, slice_questions
from pope_spark.scoring.store import unnamed_dataset


@command(ScoreOptions)
def score(options: ScoreOptions) -> ScoreResult:
    folder = None if options.scores is None else Location.parse(options.scores)
    earlier = [] if folder is None else StoredScore.read_all(folder)  # fails early if a newer release wrote the folder
    words = _answer_words(options)
    outcomes, answers = _match_answers(options, words)
    model = "" if folder is None else options.model or answers.recorded_model()
    counts: dict[str, int] = {}
    if options.corrections is not None:
        outcomes, counts = _correct(outcomes, options)
    questions = outcomes.questions
    slicings = _slicings(questions, options)

    result = summarize(outcomes, options.parser)
    dataset = options.dataset or name_of_input(options.questions if options.tables is None else options.tables)
    result["dataset"] = dataset.strip() if dataset else unnamed_dataset(result["questions_fingerprint"])
    result["tags"] = options.tags
    result["made_with"] = made_with(answers, outcomes.answer.take(questions.canonical_order))
    if words is not None:
        result["answer_words"] = len(words)
    if outcomes.left_out:
        result["left_out"] = outcomes.left_out
    if questions.only_split:
        result["split"] = questions.only_split
    if counts:
        result["corrected"], result["correction_files"] = counts, _correction_files(options)
    if questions.labelled_by:
        result["labelled_by"] = list(questions.labelled_by)
    if slicings:
        result["slices"] = {name: summarize_slices(outcomes, each, options.parser) for name, each in slicings.items()}
    is_answered = outcomes.verdict != MISSING
    warn_of_few_images(result["dataset"], questions.image.codes[is_answered], questions.strategy.codes[is_answered])
    if folder is None:
        return result
    details = outcome_columns(outcomes, {name: each.values for name, each in slicings.items()})
    return StoredScore.store(folder, earlier, model.strip(), result, details, metric_rows(result))


def _answer_words(options: ScoreOptions) -> dict[str, int] | None:
    if options.answer_words is None:
        return None
    from pope_spark.annotations.side_files.name_tables import read_pairs

    limit = options.max_record_bytes
    return verdicts_by_word(read_pairs(options.answer_words, "--answer-words", ("word",), ("verdict",), limit))


def _match_answers(options: ScoreOptions, answer_words: dict[str, int] | None) -> tuple[Outcomes, Answers]:
    names = {
        role: getattr(options, f"{option}_field") for role, option in (FIELD_OPTIONS | {"object": "object"}).items()
    }
    field_names = {role: name for role, name in names.items() if name} | id_roles(options.id_field or ())
    questions = _questions(options)
    limit, columns = options.max_record_bytes, options.given_columns
    answers = read_answers(options.answers, limit, field_names, questions, columns, options.template)
    for file in answers.files:
        if file.is_from_describe:
            raise InputError(f"{file.table.name} holds captions, and no answers.\nScore it with `pope-spark chair`.")
    outcomes = join_answers(
        questions,
        answers,
        parser=options.parser,
        match_images=options.match_images,
        allow_missing=options.allow_missing,
        allow_extra=options.allow_extra,
        allow_unparsed=options.allow_unparsed,
        trust_ids=options.trust_ids,
        split=options.split,
        answer_words=answer_words,
    )
    return outcomes, answers


def _questions(options: ScoreOptions) -> QuestionSet:
    """Read the questions, including those that are not to be scored."""
    id_parts = options.id_field if options.id_field and len(options.id_field) > 1 else ()
    names = {"image": options.image_field, "question": options.question_field, "object": options.object_field}
    questions = load_questions(
        options,
        allow_text_only=options.allow_text_only,
        attributes=[*(options.by or ()), *id_parts],
        for_evaluation=True,
        keep_all=True,
        field_names={role: name for role, name in names.items() if name},
    )
    if not id_parts:
        return questions
    if lacking := [name for name in id_parts if name not in questions.attributes]:
        raise InputError(
            f"The questions have no field {lacking[0]!r}. With several, --id-field names those of both sides."
        )
    ids = composite_ids([questions.attributes[name].to_arrow() for name in id_parts])
    return replace(questions, question_id=pa.chunked_array([ids]))


def _correct(outcomes: Outcomes, options: ScoreOptions) -> tuple[Outcomes, dict[str, int]]:
    from pope_spark.annotations.side_files.readers import read_corrections
    from pope_spark.scoring.question_corrections import has_question_file

    corrections = read_corrections(options.corrections, options.template, options.max_record_bytes)
    corrected, counts, unlisted = apply_corrections(outcomes, corrections, options.match_images, options.drop_unlisted)
    is_decided = options.drop_unlisted or options.keep_unlisted
    if unlisted and not is_decided and has_question_file(options.corrections, options.max_record_bytes):
        raise InputError(
            f"--corrections is a question file that does not list {unlisted:,} of the {len(outcomes.questions):,} "
            "questions.\nIf it leaves them out on purpose, as RePOPE does, give --drop-unlisted. To score them by "
            "their own labels, give --keep-unlisted."
        )
    return corrected, counts


def _correction_files(options: ScoreOptions) -> dict[str, int]:
    from pope_spark.annotations.side_files.correction_files import count_correction_rows

    return count_correction_rows(options.corrections, options.template, options.max_record_bytes)


def _slicings(questions: QuestionSet, options: ScoreOptions) -> dict[str, Slicing]:
    names, match = options.by or (), options.match_images
    metadata, annotated = {}, {}
    if options.metadata is not None:
        limit, columns = options.max_record_bytes, options.given_columns
        metadata = read_metadata(options.metadata, names, questions.image, match, limit, columns)
    if options.annotations is not None:
        # This import loads SciPy and the annotation readers, which nothing else here needs.
        from pope_spark.audits.question_measures import measure_questions

        measures = [name for name in names if name in MEASURES and name not in metadata]
        annotations = existing(options.annotations, "--annotations")
        annotated = measure_questions(questions, measures, annotations, options, match)
    return slice_questions(questions, names, metadata, annotated)
