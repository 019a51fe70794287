"""The options of `audit`."""

from __future__ import annotations

from collections.abc import Iterator

from pope_spark.options.declaration import flag, option
from pope_spark.options.groups.images import ImageMatch
from pope_spark.options.groups.questions import QuestionOptions
from pope_spark.options.groups.reading import FileOptions, TextEncoding
from pope_spark.options.kinds import RowsLike, integer, number, rows


class AuditOptions(QuestionOptions, ImageMatch, FileOptions, TextEncoding):
    """Measure how far questions can be answered without seeing the image."""

    main_options = ("questions", "tables", "annotations", "max_ceiling")

    annotations: RowsLike | None = option(
        rows("PATH", repeatable=True),
        "annotations, which add the context-only baseline and a check of the labels; repeatable",
        default=None,
    )
    max_ceiling: float | None = option(
        number("an accuracy from 0.5 to 1, such as 0.51", 1, or_equal=True),
        "exit with 3 if any strategy's name-only ceiling is above this",
        default=None,
    )
    seed: int = option(integer(), "the random seed for the baseline's sample of a large question set", default=0)

    def problems(self) -> Iterator[str]:
        if self.max_ceiling is not None and self.max_ceiling < 0.5:
            yield f"--max-ceiling {self.max_ceiling} can never pass: a guess is right half of the time. Try 0.51."
        if self.annotations is not None:
            return
        for name in self.changed(FileOptions):
            if name != "max_record_bytes":
                yield f"{flag(name)} says how to read --annotations, but none is given."
