"""The result of `verify`."""

from typing import Any, NotRequired, TypedDict

from pope_spark.results.common import CommandResult


class Check(TypedDict):
    passed: bool
    #: A check of rows has the next two fields, and a check of a fingerprint has the two after them.
    count: NotRequired[int]
    examples: NotRequired[list[dict[str, Any]]]
    stored: NotRequired[str]
    found: NotRequired[str]


class VerifyResult(CommandResult):
    run_id: str
    passed: bool
    checks: dict[str, Check]
