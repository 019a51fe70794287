"""The result of `table`."""

from typing import NotRequired, TypedDict

from pope_spark.results.common import CommandResult, Interval


class TableRow(TypedDict):
    dataset: str
    model: str
    #: The tags that the row's scores share.
    tags: dict[str, str]
    #: A strategy, or `mean` for the unweighted mean of several.
    strategy: str
    metric: str
    mean: float | None
    #: None for a single score.
    std: float | None
    #: The number of scores.
    n: int
    incomplete: bool
    corrected: bool
    labelled_by: list[str]
    questions_fingerprint: str
    parser: str
    score_ids: list[str]
    #: The next three fields are present if the row was compared with the baseline.
    baseline: NotRequired[str]
    difference: NotRequired[float | None]
    interval: NotRequired[Interval]


class TableResult(CommandResult):
    rows: list[TableRow]
    #: The table in the chosen `format`.
    text: str
