"""The options that name a set of questions."""

from __future__ import annotations

from collections.abc import Iterator

from pope_spark.options.declaration import option
from pope_spark.options.groups.reading import ColumnNames, RecordLimit
from pope_spark.options.groups.runs import RunChoice
from pope_spark.options.groups.sampling import LabelField, Template
from pope_spark.options.kinds import RowsLike, rows


class LabelOptions(Template, LabelField):
    labels: RowsLike | None = option(
        rows("PATH", repeatable=True),
        "label files, for question files without labels, such as LLaVA's or AMBER's",
        default=None,
    )


class QuestionOptions(RunChoice, LabelOptions, ColumnNames, RecordLimit):
    questions: RowsLike | None = option(
        rows("PATH", repeatable=True), "an export, or question files or folders; repeatable", default=None
    )

    def problems(self) -> Iterator[str]:
        if (self.questions is None) == (self.tables is None):
            yield "Give either --questions or --tables."
        if self.labels is not None and self.questions is None:
            yield "--labels is for --questions. A build's probes have their own labels."
