"""The `score` command: score a model's answers against the labels."""

from pope_spark.commands.score.options import ScoreOptions
from pope_spark.commands.shared.public import command
from pope_spark.commands.shared.question_choice import load_questions, name_of_input
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.files.rows.sources import existing
from pope_spark.progress import log
from pope_spark.questions.question_set import QuestionSet
from pope_spark.registry import MEASURES
from pope_spark.results import ScoreResult
from pope_spark.scoring.answer_fields import FIELD_OPTIONS
from pope_spark.scoring.answers import read_answers
from pope_spark.scoring.bootstrap import warn_of_few_images
from pope_spark.scoring.corrections import apply_corrections
from pope_spark.scoring.image_metadata import read_metadata
from pope_spark.scoring.joins.outcomes import Outcomes, join_answers
from pope_spark.scoring.parsers.verdict import MISSING
from pope_spark.scoring.score_folder import StoredScore, metric_rows, outcome_columns
from pope_spark.scoring.score_summary import summarize, summarize_slices
from pope_spark.scoring.slices import Slicing, slice_questions
from pope_spark.scoring.store import unnamed_dataset


@command(ScoreOptions)
def score(options: ScoreOptions) -> ScoreResult:
    folder = None if options.scores is None else Location.parse(options.scores)
    if folder is not None:
        StoredScore.read_all(folder)  # fail early if a newer release wrote this folder
    outcomes, model = _match_answers(options)
    counts = None
    if options.corrections is not None:
        outcomes, counts = _correct(outcomes, options)
    questions = outcomes.questions
    slicings = _slicings(questions, options)

    result = summarize(outcomes, options.parser)
    dataset = options.dataset or name_of_input(options.questions if options.tables is None else options.tables)
    result["dataset"] = dataset.strip() if dataset else unnamed_dataset(result["questions_fingerprint"])
    result["tags"] = options.tags
    if questions.only_split:
        result["split"] = questions.only_split
    if counts:
        result["corrected"] = counts
    if questions.labelled_by:
        result["labelled_by"] = list(questions.labelled_by)
    if slicings:
        result["slices"] = {name: summarize_slices(outcomes, each, options.parser) for name, each in slicings.items()}
    is_answered = outcomes.verdict != MISSING
    warn_of_few_images(result["dataset"], questions.image.codes[is_answered], questions.strategy.codes[is_answered])
    if folder is None:
        return result
    details = outcome_columns(outcomes, {name: each.values for name, each in slicings.items()})
    return StoredScore.store(folder, model, result, details, metric_rows(result))


def _match_answers(options: ScoreOptions) -> tuple[Outcomes, str]:
    """Return the outcomes, and the model's name if the score is to be stored."""
    field_names = {}
    for role, option in FIELD_OPTIONS.items():
        if name := getattr(options, f"{option}_field"):
            field_names[role] = name
    questions = load_questions(
        options,
        allow_text_only=options.allow_text_only,
        attributes=options.by or (),
        for_evaluation=True,
        keep_other_splits=True,
    )
    answers = read_answers(options.answers, options.max_record_bytes, field_names, questions, options.given_columns)
    for file in answers.files:
        if file.is_from_describe:
            raise InputError(f"{file.table.name} holds captions, and no answers.\nScore it with `pope-spark chair`.")
    model = "" if options.scores is None else options.model or answers.recorded_model()
    outcomes = join_answers(
        questions,
        answers,
        parser=options.parser,
        split=options.split,
        match_images=options.match_images,
        allow_missing=options.allow_missing,
        allow_extra=options.allow_extra,
    )
    return outcomes, model.strip()


def _correct(outcomes: Outcomes, options: ScoreOptions) -> tuple[Outcomes, dict[str, int]]:
    from pope_spark.annotations.side_files.readers import read_corrections
    from pope_spark.scoring.question_corrections import has_question_file

    corrections = read_corrections(options.corrections, options.template, options.max_record_bytes)
    corrected, counts, unlisted = apply_corrections(outcomes, corrections, options.match_images, options.drop_unlisted)
    if unlisted and not options.drop_unlisted and has_question_file(options.corrections, options.max_record_bytes):
        log.warning(
            "--corrections is a question file that does not list %s of the %s questions, so they keep their labels. "
            "If it leaves them out on purpose, as RePOPE does, add --drop-unlisted.",
            f"{unlisted:,}",
            f"{len(outcomes.questions):,}",
        )
    return corrected, counts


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
