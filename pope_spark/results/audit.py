"""The result of `audit`."""

from typing import NotRequired, TypedDict

from pope_spark.results.common import CommandResult


class CommonNegative(TypedDict):
    object: str
    questions: int


class SubsetAudit(TypedDict):
    questions: int
    yes_share: float
    name_only_ceiling: float
    top_negatives: list[CommonNegative]
    #: The remaining fields are present only with `annotations`.
    context_only_accuracy: NotRequired[float | None]
    wrong_labels: NotRequired[int]


class StrategyAudit(TypedDict):
    questions: int
    yes_share: float
    name_only_ceiling: float
    distinct_negatives: int
    top_negatives: list[CommonNegative]
    top_negatives_share: float | None
    duplicates: int
    #: Present if the questions have subsets.
    subsets: NotRequired[dict[str, SubsetAudit]]
    #: The next two fields are present for the strategies that ask about claims.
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
    #: The next two fields are present only with `max_ceiling`.
    max_ceiling: NotRequired[float]
    passed: NotRequired[bool]
