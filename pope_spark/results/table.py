"""The result of `table`."""

from typing import NotRequired, TypedDict

from pope_spark.results.common import CommandResult, Interval


class TableRow(TypedDict):
    dataset: str
    model: str
    #: The tags that the row's scores share.
    tags: dict[str, str]
    #: A strategy, `mean` for the unweighted mean of several, or with `by` a slice such as `area=low`.
    strategy: str
    metric: str
    mean: float | None
    #: None for a single score.
    std: float | None
    #: The number of scores.
    n: int
    #: Whether several scores all have the same answers.
    identical: bool
    incomplete: bool
    #: The number of unparsed answers, in all the scores.
    unparsed: int
    #: How the making of the answers differs from the baseline's or the first row's, or between the scores.
    unlike_settings: list[str]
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
