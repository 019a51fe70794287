"""The options of `chair`."""

from __future__ import annotations

from pope_spark.options.declaration import option
from pope_spark.options.groups.images import ImageMatch
from pope_spark.options.groups.questions import QuestionOptions
from pope_spark.options.groups.reading import FileOptions, TextEncoding
from pope_spark.options.groups.stored_score import StoreOptions
from pope_spark.options.kinds import SWITCH, PathLike, RowsLike, choice, path, rows, side_file, text


class ChairOptions(StoreOptions, QuestionOptions, ImageMatch, FileOptions, TextEncoding):
    """Measure how often a model's captions mention objects that are not in the image (CHAIR)."""

    main_options = ("captions", "annotations", "match_images", "model", "scores")

    captions: RowsLike = option(rows("PATH", repeatable=True), "the model's captions: files or folders; repeatable")
    annotations: RowsLike = option(rows("PATH", repeatable=True), "the images' annotations, in any format; repeatable")
    reference_captions: RowsLike | None = option(
        rows("PATH", repeatable=True),
        "captions that people wrote, whose objects also count as present; repeatable",
        default=None,
    )
    caption_field: str | None = option(text("NAME"), "the field of --captions that holds the text", default=None)
    image_field: str | None = option(text("NAME"), "the field of --captions that holds the image id", default=None)
    parser: str = option(
        choice("default", "chair"),
        "how mentions are found: `chair` follows the original script, and `default` also understands negation, "
        "compounds and other senses",
        default="default",
    )
    words: PathLike | None = option(
        path("FILE"), "a list of each class's words in CHAIR's format, in the place of the built-in one", default=None
    )
    synonyms: RowsLike | None = option(
        side_file(), "a table of alias and name, for the annotations and the captions alike", default=None
    )
    hierarchy: RowsLike | None = option(
        side_file(), "a table of child and parent; a relative of a present object is no hallucination", default=None
    )
    negatives: str | None = option(
        choice("unannotated", "verified"),
        "which objects count as absent: any `unannotated` one, or only `verified` absences; if not given, `verified` "
        "where most images have some",
        default=None,
    )
    allow_missing: bool = option(
        SWITCH,
        "score the captions that are there, though some are empty, or lacking for an image of --questions or --tables",
        default=False,
    )

    @property
    def needs_questions(self) -> bool:
        return False
