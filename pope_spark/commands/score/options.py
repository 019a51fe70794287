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
    id_field: str | Sequence[str] | None = option(
        name_list(),
        "the answers' field with the question's id, or several that both the answers and the questions have",
        default=None,
    )
    image_field: str | None = option(text("NAME"), "the answers' field with the image", default=None)
    question_field: str | None = option(
        text("NAME"), "the answers' field with the question or the prompt", default=None
    )
    object_field: str | None = option(
        text("NAME"), "the field with the object, in files without a question; --template gives the text", default=None
    )
    probability_field: str | None = option(text("NAME"), "the answers' field with the probability of yes", default=None)
    corrections: RowsLike | None = option(
        side_file(), "a table of image, object and label, which overrides the questions' labels", default=None
    )
    drop_unlisted: bool = option(
        SWITCH, "drop the questions that --corrections does not list, as RePOPE's figures do", default=False
    )
    keep_unlisted: bool = option(
        SWITCH, "keep the labels of the questions that a question file in --corrections does not list", default=False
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
    answer_words: RowsLike | None = option(
        side_file(),
        "a table of word and verdict in the place of the English rules; the longest word at an answer's start decides",
        default=None,
    )
    allow_unparsed: bool = option(
        SWITCH, "score the answers even if over a fifth of them cannot be read as yes or no", default=False
    )
    trust_ids: bool = option(
        SWITCH, "accept answers to an export that carry neither their question nor their image", default=False
    )
    allow_missing: bool = option(SWITCH, "score the answered questions, and report the rest as missing", default=False)
    allow_extra: bool = option(
        SWITCH, "ignore answers that match no question, such as those to questions that RePOPE dropped", default=False
    )
    allow_text_only: bool = option(
        SWITCH, "also score questions that have no image, such as some of HallusionBench's", default=False
    )

    def problems(self) -> Iterator[str]:
        for name in ("drop_unlisted", "keep_unlisted"):
            if self.corrections is None and getattr(self, name):
                yield f"{flag(name)} needs --corrections."
        if self.drop_unlisted and self.keep_unlisted:
            yield "Give either --drop-unlisted or --keep-unlisted."
        if self.answer_words is not None and self.parser != "default":
            yield f"--answer-words takes the place of a parser's rules, so it cannot go with --parser {self.parser}."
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
