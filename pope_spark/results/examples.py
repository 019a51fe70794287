"""The result of `examples`."""

from pope_spark.results.common import CommandResult


class ExamplesResult(CommandResult):
    output: str
    copied: list[str]
    #: The files that the folder had already, and that were left as they were.
    kept: list[str]
