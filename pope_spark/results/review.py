"""The result of `review`."""

from typing import NotRequired, TypedDict

from pope_spark.results.common import CommandResult


class Suspect(TypedDict):
    image: str
    object: str
    question: str
    label: str
    #: Each model's yes or no.
    votes: dict[str, str]
    against: int
    #: The label in the first score without corrections, if it is not `label`. None if every score has corrections.
    original_label: NotRequired[str | None]
    #: The next fields are present for a question about a count, a position or a fact.
    claim: NotRequired[str]
    anchor: NotRequired[str | None]


class ReviewResult(CommandResult):
    output: str | None
    models: list[str]
    #: How many labels some model contradicts.
    contradicted: int
    suspects: list[Suspect]
    sample: list[Suspect]
    #: With `--corrections`: how many questions its rows agree on, and how many they give two labels.
    settled: NotRequired[int]
    conflicts: NotRequired[int]
    #: The images that the page leaves out, if there are any, because no file could be found or read.
    missing_images: NotRequired[list[str]]
    #: The images whose position questions the page leaves out, if there are any, because of their EXIF orientation.
    turned_images: NotRequired[list[str]]
