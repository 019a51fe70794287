"""The result of `export`."""

from typing import Any, NotRequired, TypedDict

from pope_spark.results.common import CommandResult

#: Why an export lacks a question of its run. A question counts under the first cause that applies.
LEFT_OUT_CAUSES = {
    "other_strategy": "of another strategy",
    "other_split": "of another split",
    "removed_image": "the image has been removed",
    "excluded_image": "the image is on a list to exclude",
    "benchmark_image": "the image is one of the POPE benchmark's",
    "missing_file": "the image file is missing",
    "turned_image": "a position in an image that is turned by its EXIF orientation",
    "one_strategy_per_image": "training data takes one classic strategy for each image",
    "repeated_question": "a classic strategy asks the same",
    "incomplete_group": "its pair or matched group lost another question",
    "not_in_sample": "not in the sample of images",
}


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
    #: The sum of `repeated_question` and `incomplete_group` in `left_out`.
    balanced_left_out: int
    #: The run's other questions, by those `LEFT_OUT_CAUSES` that apply to any.
    left_out: dict[str, int]
    #: How many of the POPE benchmark's images were left out.
    benchmark_images_left_out: int
    #: The one split that was exported, if not all were.
    split: str | None
    labelled_by: NotRequired[list[str]]
    #: The questions of each split, if the run has splits.
    splits: NotRequired[dict[str, int]]
    #: The number of shards, with `--shard-rows`.
    shards: NotRequired[int]
