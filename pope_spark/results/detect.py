"""The result of `detect` and `calibrate`."""

from typing import TypedDict

from pope_spark.results.common import CommandResult


class BadPicture(TypedDict):
    image: str
    problem: str


class DetectResult(CommandResult):
    output: str
    model: str
    revision: str
    pictures: int
    already_detected: int
    detected: int
    bad_rows: list[BadPicture]


class Threshold(TypedDict):
    min_score: float
    unsure_score: float
    #: Adversarial pairs that the annotations can judge, and the fractions of their labels that they contradict.
    pairs: int
    wrong_yes: float | None
    wrong_no: float | None
    #: The fractions of the true presences and absences that can still be asked about.
    kept_yes: float | None
    kept_no: float | None


class CalibrateResult(CommandResult):
    images: int
    unmatched_names: list[str]
    by_min_score: list[Threshold]
    by_unsure_score: list[Threshold]
