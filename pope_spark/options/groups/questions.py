"""The options that name a set of questions."""

from __future__ import annotations

from collections.abc import Iterator

from pope_spark.options.declaration import option
from pope_spark.options.groups.reading import ColumnNames, RecordLimit
from pope_spark.options.groups.runs import RunChoice
from pope_spark.options.groups.sampling import LabelField, Template
from pope_spark.options.kinds import SWITCH, RowsLike, rows, text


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
    split: str | None = option(
        text("NAME"),
        "use only this split of a run or an export, or `all`; if not given, `ask` and `score` take the test split, or "
        "else the validation split",
        default=None,
    )
    only_yes_no: bool = option(
        SWITCH, "leave out the questions whose label is neither yes nor no, and count them", default=False
    )

    @property
    def needs_questions(self) -> bool:
        """Whether the command cannot run without --questions or --tables."""
        return True

    def problems(self) -> Iterator[str]:
        given = (self.questions is not None) + (self.tables is not None)
        if given == 2 or (given == 0 and self.needs_questions):
            yield "Give either --questions or --tables."
        if given == 0 and self.split is not None:
            yield "--split needs --questions or --tables."
        if self.labels is not None and self.questions is None:
            yield "--labels is for --questions. A build's probes have their own labels."
