"""The options of `score`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pope_spark.options.declaration import flag, option
from pope_spark.options.groups.images import ImageMatch
from pope_spark.options.groups.questions import QuestionOptions
from pope_spark.options.groups.reading import FileOptions, TextEncoding
from pope_spark.options.groups.stored_score import StoreOptions
from pope_spark.options.kinds import SWITCH, RowsLike, choice, rows, side_file, text
from pope_spark.options.name_lists import name_list
from pope_spark.registry import MEASURES

PARSERS = ("default", "pope", "opera", "lmms-eval", "vlmevalkit", "vcd")


class ScoreOptions(StoreOptions, QuestionOptions, ImageMatch, FileOptions, TextEncoding):
    """Score a model's answers by strategy, pooled, and as the mean F1."""

    main_options = ("questions", "tables", "answers", "model", "scores")

    answers: RowsLike = option(rows("PATH", repeatable=True), "the model's answers: files or folders; repeatable")
    answer_field: str | None = option(
        text("NAME"),
        "the answers' field with the model's reply, or a path such as `choices.0.message.content`",
        default=None,
    )
    id_field: str | None = option(text("NAME"), "the answers' field with the question's id", default=None)
    image_field: str | None = option(text("NAME"), "the answers' field with the image", default=None)
    question_field: str | None = option(
        text("NAME"), "the answers' field with the question or the prompt", default=None
    )
    probability_field: str | None = option(text("NAME"), "the answers' field with the probability of yes", default=None)
    corrections: RowsLike | None = option(
        side_file(), "a table of image, object and label, which overrides the questions' labels", default=None
    )
    drop_unlisted: bool = option(
        SWITCH, "drop the questions that --corrections does not list, as RePOPE's figures do", default=False
    )
    by: str | Sequence[str] | None = option(
        name_list(),
        "break the metrics down by `object`, `split`, `subset`, `template`, `frequency`, `context_score`, `area`, "
        "or a column of the questions or of --metadata",
        default=None,
    )
    metadata: RowsLike | None = option(rows(), "a table with a row for each image, and columns for --by", default=None)
    annotations: RowsLike | None = option(
        rows("PATH", repeatable=True),
        "annotations that give any questions a `frequency`, `context_score` and `area` for --by",
        default=None,
    )
    parser: str = option(choice(*PARSERS), "parse and count answers as this evaluator does", default="default")
    allow_missing: bool = option(SWITCH, "score the answered questions, and report the rest as missing", default=False)
    allow_extra: bool = option(
        SWITCH, "ignore answers that match no question, such as those to questions that RePOPE dropped", default=False
    )
    allow_text_only: bool = option(
        SWITCH, "also score questions that have no image, such as some of HallusionBench's", default=False
    )

    def problems(self) -> Iterator[str]:
        if self.corrections is None and self.drop_unlisted:
            yield "--drop-unlisted needs --corrections."
        if self.corrections is not None and self.parser == "vcd":
            yield "--parser vcd uses the label to parse an answer, so it cannot be combined with --corrections."
        if self.metadata is not None and self.by is None:
            yield "--metadata needs --by, which names its columns."
        if self.annotations is not None and not set(self.by or ()) & set(MEASURES):
            yield f"--annotations needs --by with some of {', '.join(MEASURES)}."
        if self.annotations is None:
            for name in self.changed(FileOptions):
                if name not in ("max_record_bytes", "columns"):
                    yield f"{flag(name)} says how to read --annotations, but none is given."
