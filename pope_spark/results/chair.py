"""The result of `chair`."""

from typing import NotRequired, TypedDict

from pope_spark.results.common import Interval
from pope_spark.results.score import ScoreDescription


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


class ChairResult(ChairMetrics, ScoreDescription):
    negatives: str
    #: The number of images without a caption. The stored scores of earlier releases lack it.
    missing: NotRequired[int]
    #: A hash of the images, their labels and the words. Only scores with the same one can be compared.
    fingerprint: str
