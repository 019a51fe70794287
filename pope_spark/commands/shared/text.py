"""Format plain text for a terminal or a log."""

import unicodedata
from collections.abc import Iterable, Sequence

from pope_spark.rules.english import counted as counted

_EXAMPLES = 5


def printable(text: str) -> str:
    """Escape the control characters in users' text, so that it cannot control the terminal."""
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) == "Cc" else char for char in text)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Format aligned columns. Numbers are right-aligned, floats have four decimals, and None is a dash."""
    values = [list(row) for row in rows]
    numeric = [any(isinstance(row[column], int | float) for row in values) for column in range(len(header))]
    cells = [list(header), *([_cell(value) for value in row] for row in values)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        ).rstrip()
        for row in cells
    )


def line(title: str, text: str) -> str:
    """Format one line of a summary, with its title in the margin."""
    return f"{title:<9}{printable(text)}"


def some(items: Iterable[str]) -> str:
    """List the first few items."""
    listed = list(items)
    return ", ".join(listed[:_EXAMPLES]) + (", ... (see --json)" if len(listed) > _EXAMPLES else "")


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.4f}" if isinstance(value, float) else printable(str(value))
