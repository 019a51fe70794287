"""What several results have in common."""

from typing import NotRequired, TypeAlias, TypedDict

#: The low and the high end of a 95% interval, if it is defined.
Interval: TypeAlias = list[float] | None


class CommandResult(TypedDict):
    #: What the command logged as warnings. Every public function adds it, after the command's own code has returned.
    warnings: NotRequired[list[str]]
