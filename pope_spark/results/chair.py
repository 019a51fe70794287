"""The result of `chair`."""

from typing import NotRequired, TypedDict

from pope_spark.results.common import CommandResult, Interval


class HallucinatedObject(TypedDict):
    object: str
    captions: int
    mentions: int


class ChairMetrics(TypedDict):
    #: The fraction of captions that mention an absent object.
    chair_s: float
    chair_s_interval: Interval
    #: The fraction of mentions that name an absent object. None if there is no mention.
    chair_i: float | None
    chair_i_interval: Interval
    #: The fraction of the images' objects that their captions mention.
    recall: float | None
    recall_interval: Interval
    #: In words.
    mean_length: float
    images: int
    captions: int
    hallucinating_captions: int
    mentions: int
    hallucinated_mentions: int
    hallucinated_objects: list[HallucinatedObject]


class ChairResult(ChairMetrics, CommandResult):
    parser: str
    negatives: str
    #: A hash of the images, their labels and the words. Only scores with the same one can be compared.
    fingerprint: str
    dataset: str
    tags: dict[str, str]
    #: The detectors, if the annotations are model-labelled.
    labelled_by: NotRequired[list[str]]
    model: NotRequired[str]
    score_id: NotRequired[str]
