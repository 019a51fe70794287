"""The dict that a public function returns, which displays as the command line's summary."""

import html
from collections.abc import Mapping
from typing import Any

from pope_spark.commands import COMMANDS

# It sets no colour, and so follows the notebook's theme. A wide table scrolls, since wrapping would break its columns.
_STYLE = "font-family: monospace; font-size: 13px; white-space: pre; overflow-x: auto; line-height: 1.4"


class DisplayedResult(dict[str, Any]):
    """A command's result. It differs from a plain dict only in how it is displayed."""

    def __init__(self, values: Mapping[str, Any], command: str = "") -> None:
        super().__init__(values)
        self._command = command

    def __repr__(self) -> str:
        try:
            return COMMANDS[self._command].summarize(self)
        except (LookupError, TypeError, ValueError, AttributeError):  # the caller has changed the dict
            return repr({key: value for key, value in self.items() if key != "html"})

    def _repr_pretty_(self, printer: Any, _is_cycle: bool) -> None:
        """IPython would otherwise print any dict key by key."""
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        if "html" in self:
            return str(self["html"])
        return f'<pre style="{_STYLE}">{html.escape(repr(self))}</pre>'
