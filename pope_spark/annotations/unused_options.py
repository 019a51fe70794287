"""One reading option serves several inputs, so it is a mistake only if none of them has a use for it."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from pope_spark.errors import InputError
from pope_spark.options.groups.reading import ReadOptions

T = TypeVar("T")


class UnusedOptionError(InputError):
    """An input has nothing for these options to act on."""

    def __init__(self, message: str, *options: str) -> None:
        super().__init__(message)
        self.options = options


class OptionUse:
    """Opens inputs one by one. `takers` says for each option how many of them are in a format that takes it."""

    def __init__(self, takers: Mapping[str, int]) -> None:
        self._remaining = Counter(takers)

    def call(self, open_input: Callable[[ReadOptions], T], options: ReadOptions) -> T:
        """Open an input, without the options that it has no use for. The last input that could have one raises."""
        while True:
            try:
                return open_input(options)
            except UnusedOptionError as error:
                self._remaining.subtract(error.options)
                if self._remaining[error.options[0]] <= 0:
                    raise
                unset: dict[str, Any] = dict.fromkeys(error.options)
                options = replace(options, **unset)
