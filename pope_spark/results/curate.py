"""The result of `curate`."""

from typing import TypedDict

from pope_spark.results.common import CommandResult


class LeftOutImages(TypedDict):
    """The images with probes that were left out, by cause. An image can count under several."""

    removed_images: int
    benchmark_images: int
    excluded_images: int


class Extension(TypedDict):
    """What became of the questions of the earlier release."""

    run_id: str
    probes_fingerprint: str | None
    kept: int
    #: By cause: the keys of `LeftOutImages`, and "contradicted".
    dropped: dict[str, int]


class CurateResult(CommandResult):
    run_id: str
    output: str
    unchanged: bool
    engine: str
    #: The id of the run that the questions were chosen from.
    source_run: str
    questions: int
    #: The questions by strategy.
    strategies: dict[str, int]
    #: The questions by split, and then by strategy. It is empty if the source has no splits.
    splits: dict[str, dict[str, int]]
    #: The questions by subset. It is empty if the source has no subsets.
    subsets: dict[str, int]
    #: The ten objects with the most questions, and their numbers.
    commonest_objects: dict[str, int]
    #: By strategy, and under "all" for the whole set.
    name_only_ceiling: dict[str, float]
    left_out: LeftOutImages
    extends: Extension | None
    probes_fingerprint: str | None
