"""The options of `review`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pope_spark.options.declaration import option
from pope_spark.options.groups.images import ImageFileOptions, ImageMatch
from pope_spark.options.groups.questions import QuestionOptions
from pope_spark.options.groups.reading import FileOptions, TextEncoding
from pope_spark.options.groups.runs import SCORES_HELP
from pope_spark.options.kinds import PathLike, RowsLike, integer, path, rows, side_file, text
from pope_spark.options.name_lists import name_list


class ReviewOptions(ImageFileOptions, ImageMatch, QuestionOptions, FileOptions, TextEncoding):
    """Write a page on which a person can check the labels that stored models contradict, or a random sample."""

    main_options = ("scores", "tables", "output", "image_root", "top", "sample")

    scores: PathLike | None = option(path(), SCORES_HELP, default=None)
    output: PathLike | None = option(path("FILE.html"), "the page to write, which needs --image-root", default=None)
    image_root: RowsLike | None = option(
        rows("PATH"), "the folder of image files, or a Hugging Face dataset", default=None
    )
    dataset: str | None = option(text("NAME"), "use only the scores of this data set", default=None)
    models: str | Sequence[str] | None = option(name_list(), "let only these models vote", default=None)
    strategies: str | Sequence[str] | None = option(name_list(), "review only these strategies", default=None)
    corrections: RowsLike | None = option(
        side_file(),
        "earlier rounds, which the page saves with its own; if they conflict, only the conflicts are asked",
        default=None,
    )
    top: int = option(integer(0), "list at most this many suspect labels", default=300)
    sample: int = option(integer(0), "mix in this many random questions, to estimate the labels' error rate", default=0)
    seed: int = option(integer(), "the random seed for --sample and the page's order", default=0)
    annotations: RowsLike | None = option(
        rows("PATH", repeatable=True), "annotations whose boxes are drawn on the images; repeatable", default=None
    )
    synonyms: RowsLike | None = option(
        side_file(),
        "the table of alias and name that the build had, so that an alias's boxes are drawn too",
        default=None,
    )
    max_side: int | None = option(
        integer(1), "shrink the images to at most this many pixels a side, for a smaller page", default=None
    )

    @property
    def needs_questions(self) -> bool:
        return False

    def problems(self) -> Iterator[str]:
        if (self.scores is None) == (self.tables is None and self.questions is None):
            yield "Give --scores, or else --tables or --questions with --sample."
        elif self.scores is None:
            if not self.sample and self.corrections is None:
                yield "Without --scores no label is suspect. Give --sample, such as --sample 200."
            if self.dataset is not None or self.models is not None:
                yield "--dataset and --models choose among --scores."
        if self.image_root is not None and self.output is None:
            yield "--image-root is for the page, so it needs --output."
        if self.synonyms is not None and self.annotations is None:
            yield "--synonyms is for the boxes, so it needs --annotations."
