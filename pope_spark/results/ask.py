"""The result of `ask`."""

from typing import Any, NotRequired

from pope_spark.results.common import CommandResult


class AskResult(CommandResult):
    output: str
    questions: int
    distinct: int
    already_answered: int
    asked: int
    #: How many of the distinct questions have an answer that ended at the token limit.
    cut_off: int
    #: The fields that this job changed because the server refused them. None stands for a removed field.
    request_changes: dict[str, Any]
    #: The models that the server named in its replies, over the whole file.
    served_models: list[str]
    #: The request files of `batch`.
    files: list[str]
    #: Present with `describe`, where `distinct` counts the images.
    prompt: NotRequired[str]
