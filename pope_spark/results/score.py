"""The result of `score` and `compare`."""

from typing import Literal, NotRequired, TypedDict

from pope_spark.results.common import CommandResult, Interval


class ClaimResult(TypedDict):
    n: int
    accuracy: float | None
    f1: float | None
    yes_ratio: float | None


class Metrics(TypedDict):
    f1: float | None
    accuracy: float | None
    precision: float | None
    recall: float | None
    yes_ratio: float | None
    false_yes_rate: float | None
    f1_interval: Interval
    n: int
    tp: int
    fp: int
    tn: int
    fn: int
    unparsed: int
    missing: int
    pair_accuracy: float | None
    #: The next two fields are present for the questions of matched groups of four, which make a claim.
    group_accuracy: NotRequired[float | None]
    claims: NotRequired[dict[str, ClaimResult]]
    #: The remaining fields are present if any answers have a probability, and cover only those answers.
    n_probabilities: NotRequired[int]
    auroc: NotRequired[float | None]
    auroc_interval: NotRequired[Interval]
    best_f1: NotRequired[float | None]
    best_threshold: NotRequired[float]
    calibration_error: NotRequired[float]


class Slice(Metrics):
    #: None for the questions that have no value.
    value: str | None
    accuracy_interval: Interval
    precision_interval: Interval
    recall_interval: Interval
    yes_ratio_interval: Interval
    false_yes_rate_interval: Interval
    #: For a third, the least and the greatest number among its `yes` and among its `no` questions.
    ranges: NotRequired[dict[str, list[float]]]


class Hallucination(TypedDict):
    anchor: NotRequired[str]
    object: str
    false_yes: int
    asked: int
    rate: float


class Miss(TypedDict):
    object: str
    missed: int
    asked: int
    rate: float


class UnparsedAnswer(TypedDict):
    answer: str
    count: int


class MadeWith(TypedDict):
    """How a score's answers or captions were made. What their files do not say is None."""

    files: list[str]
    #: What `ask --describe` asked, or the line that `ask` added to each question, which may be empty.
    prompt: str | None
    max_tokens: int | None
    served_model: str | None
    #: Equal for two scores of one set exactly if their answers are.
    answers_hash: str


class ScoreDescription(CommandResult):
    """The fields that the results of `score` and `chair` share."""

    parser: str
    #: Every result has the next four fields, but the stored scores of earlier releases may lack them.
    parser_version: NotRequired[int]
    made_with: NotRequired[MadeWith]
    dataset: NotRequired[str]
    tags: NotRequired[dict[str, str]]
    #: The detectors, if any labels are a model's.
    labelled_by: NotRequired[list[str]]
    #: The next two fields are present only for a stored score.
    model: NotRequired[str]
    score_id: NotRequired[str]
    #: The id of the stored score in whose place this one now counts.
    replaces: NotRequired[str]


class ScoreResult(ScoreDescription):
    strategies: dict[str, Metrics]
    pooled: Metrics
    mean_f1: float | None
    mean_f1_interval: Interval
    extra: int
    #: The answer files' field for `answer`, `id`, `image` and `question`.
    fields: dict[str, str | None]
    hallucinated_objects: list[Hallucination]
    hallucinated_pairs: list[Hallucination]
    unparsed_answers: list[UnparsedAnswer]
    questions_fingerprint: str
    #: Present if the questions are those of one split.
    split: NotRequired[str]
    #: The number of questions that are not part of the set, by reason.
    left_out: NotRequired[dict[str, int]]
    corrected: NotRequired[dict[str, int]]
    #: The number of rows in each file of `corrections`.
    correction_files: NotRequired[dict[str, int]]
    #: The number of `answer_words`, if they took the place of the English rules.
    answer_words: NotRequired[int]
    slices: NotRequired[dict[str, list[Slice]]]
    #: `score` always returns this field, but the stored scores of earlier releases lack it.
    missed_objects: NotRequired[list[Miss]]


class Change(TypedDict):
    base: float | None
    new: float | None
    difference: float | None
    interval: NotRequired[Interval]


class Changes(TypedDict):
    n: int
    f1: Change
    recall: Change
    yes_ratio: Change
    false_yes_rate: Change
    pair_accuracy: Change
    group_accuracy: NotRequired[Change]
    #: The next fields are present if both models' answers carry probabilities.
    auroc: NotRequired[Change]
    best_f1: NotRequired[Change]
    calibration_error: NotRequired[Change]
    fixed: int
    broken: int


class SliceChanges(Changes):
    #: None for the questions that have no value.
    value: str | None


class ScoreName(TypedDict):
    model: str
    #: The latest of `score_ids`, of which there are several only with `over`.
    score_id: str
    score_ids: list[str]
    #: The tags that those scores share.
    tags: dict[str, str]


class Flip(TypedDict):
    strategy: str
    question_id: str | None
    image: str
    question: str
    label: str
    base_answer: str
    new_answer: str
    change: Literal["fixed", "broken"]


class SetComparison(TypedDict):
    dataset: str
    corrected: bool
    labelled_by: list[str]
    base: ScoreName
    new: ScoreName
    parser: str
    questions_fingerprint: str
    strategies: dict[str, Changes]
    pooled: Changes
    mean_f1: Change
    #: Present with `by`, if the set has that slice.
    slices: NotRequired[dict[str, list[SliceChanges]]]
    flipped: list[Flip]
    #: How the making of the answers differs, such as "token limit 64 or 512".
    unlike_settings: list[str]
    failed_strategies: list[str]
    #: None without `max_drop`.
    passed: bool | None


class UncomparedSet(TypedDict):
    dataset: str
    questions_fingerprint: str
    parser: str
    reason: str
    #: Whether it fails the gate of `max_drop`, as every set that the base has does.
    required: bool


class ChairComparison(TypedDict):
    dataset: str
    labelled_by: list[str]
    base: ScoreName
    new: ScoreName
    parser: str
    fingerprint: str
    chair_s: Change
    chair_i: Change
    recall: Change
    mean_length: Change
    unlike_settings: list[str]
    #: Those of `chair_s` and `chair_i` that rose by more than `max_drop`, or are undefined.
    failed_metrics: list[str]
    #: None without `max_drop`.
    passed: bool | None


class CompareResult(CommandResult):
    max_drop: float | None
    #: Whether all `sets` and `chair_sets` passed, and none of `uncompared_sets` is required. None without `max_drop`.
    passed: bool | None
    sets: list[SetComparison]
    uncompared_sets: list[UncomparedSet]
    #: Present if both models have CHAIR scores.
    chair_sets: NotRequired[list[ChairComparison]]
