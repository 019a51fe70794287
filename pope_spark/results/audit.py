"""The result of `audit`."""

from typing import NotRequired, TypedDict

from pope_spark.results.common import CommandResult


class CommonNegative(TypedDict):
    object: str
    questions: int


class StrategyAudit(TypedDict):
    questions: int
    yes_share: float
    name_only_ceiling: float
    distinct_negatives: int
    top_negatives: list[CommonNegative]
    top_negatives_share: float | None
    duplicates: int
    #: The next two fields are present for `count` and `position`.
    question_only_ceiling: NotRequired[float]
    image_only_ceiling: NotRequired[float]
    #: The remaining fields are present only with `annotations`.
    context_only_accuracy: NotRequired[float | None]
    context_only_questions: NotRequired[int]
    wrong_labels: NotRequired[int]
    wrong_label_examples: NotRequired[list[dict[str, str]]]
    unchecked: NotRequired[int]


class AnnotationMatches(TypedDict):
    matched_images: int
    unmatched_images: int
    unmatched_names: list[str]


class AuditResult(CommandResult):
    strategies: dict[str, StrategyAudit]
    annotations: NotRequired[AnnotationMatches]
