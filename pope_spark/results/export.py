"""The result of `export`."""

from typing import Any, NotRequired, TypedDict

from pope_spark.results.common import CommandResult


class ExcludedImages(TypedDict):
    listed: int
    matched: int


class HistoryStep(TypedDict):
    """A build with its appends, or a curation, as a data card tells of it. It names no folder."""

    #: "build" or "curate", or "unknown" for what an earlier release did not record of a curated run's source.
    command: str
    run: str
    #: The digest of `--exclude-images`.
    exclude_images: str | None
    #: The number of ids that `remove` was given for the step's folder.
    removed_images: int
    #: Of a build: how the labels were read, with each distinct value that its batches had.
    labels: NotRequired[dict[str, list[Any]]]
    #: Of a curation: the images that it left out by cause, and the earlier release that it extends.
    left_out: NotRequired[dict[str, int]]
    extends: NotRequired[dict[str, Any]]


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
