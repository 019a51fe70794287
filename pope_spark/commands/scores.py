"""`score`: a model's answers against the labels."""

from pope_spark.commands.public import command
from pope_spark.files.location import Location
from pope_spark.options.commands import ScoreOptions
from pope_spark.questions.reader import read_questions
from pope_spark.results import ScoreResult
from pope_spark.scoring.answer_fields import FIELD_OPTIONS
from pope_spark.scoring.answers import read_answers
from pope_spark.scoring.joins.outcomes import join_answers
from pope_spark.scoring.score_folder import store_score, stored_scores
from pope_spark.scoring.score_summary import summarize


@command(ScoreOptions)
def score(options: ScoreOptions) -> ScoreResult:
    folder = None if options.scores is None else Location.parse(options.scores)
    if folder is not None:
        stored_scores(folder)  # refuses a newer release's folder before any work is done
    named = {role: name for role, option in FIELD_OPTIONS.items() if (name := getattr(options, f"{option}_field"))}
    outcomes = join_answers(
        read_questions(
            options.questions, options.labels, options.template, options.max_record_bytes, options.label_field
        ),
        read_answers(options.answers, options.max_record_bytes, named),
        parser=options.parser,
        match_images=options.match_images,
        allow_missing=options.allow_missing,
        allow_extra=options.allow_extra,
    )
    result = summarize(outcomes, options.parser)
    return store_score(folder, options.model.strip(), result, outcomes) if folder and options.model else result
