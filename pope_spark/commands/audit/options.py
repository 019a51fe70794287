"""The options of `audit`."""

from __future__ import annotations

from collections.abc import Iterator

from pope_spark.options.declaration import flag, option
from pope_spark.options.groups.images import ImageMatch
from pope_spark.options.groups.questions import QuestionOptions
from pope_spark.options.groups.reading import FileOptions, TextEncoding
from pope_spark.options.kinds import RowsLike, integer, rows


class AuditOptions(QuestionOptions, ImageMatch, FileOptions, TextEncoding):
    """Measure how far questions can be answered without seeing the image."""

    main_options = ("questions", "tables", "annotations")

    annotations: RowsLike | None = option(
        rows("PATH", repeatable=True),
        "annotations, which add the context-only baseline and a check of the labels; repeatable",
        default=None,
    )
    seed: int = option(integer(), "the random seed for the baseline's sample of a large question set", default=0)

    def problems(self) -> Iterator[str]:
        if self.annotations is not None:
            return
        for name in self.changed(FileOptions):
            if name != "max_record_bytes":
                yield f"{flag(name)} says how to read --annotations, but none is given."
