"""The result of `export`."""

from typing import NotRequired, TypedDict

from pope_spark.results.common import CommandResult


class ExcludedImages(TypedDict):
    listed: int
    matched: int


class ExportResult(CommandResult):
    to: str
    output: str
    run: str
    questions: int
    strategies: dict[str, int]
    files: list[str]
    excluded_images: ExcludedImages | None
    balanced_left_out: int
    labelled_by: NotRequired[list[str]]
    #: The questions of each split, if the run has splits.
    splits: NotRequired[dict[str, int]]
    #: The number of shards, with `--shard-rows`.
    shards: NotRequired[int]
