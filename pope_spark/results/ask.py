"""The result of `ask`."""

from typing import Any, NotRequired

from pope_spark.results.common import CommandResult


class AskResult(CommandResult):
    output: str
    questions: int
    distinct: int
    already_answered: int
    asked: int
    #: The distinct position questions that were left out, and the images whose EXIF orientation is the cause.
    left_out: int
    turned_images: list[str]
    #: How many of the distinct questions have an answer that ended at the token limit.
    cut_off: int
    #: The fields that this job changed because the server refused them. None stands for a removed field.
    request_changes: dict[str, Any]
    #: The models that the server named in its replies, or a local model's revision, over the whole file.
    served_models: list[str]
    #: The request files of `batch`.
    files: list[str]
    #: Present if the questions are those of one split.
    split: NotRequired[str]
    #: Present with `describe`, where `distinct` counts the images.
    prompt: NotRequired[str]
