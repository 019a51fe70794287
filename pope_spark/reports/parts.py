"""The building blocks of a report. All text here is plain; the page and the charts escape it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

#: More columns of numbers do not fit beside a long name on A4 paper.
_MAX_NUMBER_COLUMNS = 7


class Whisker(NamedTuple):
    """A value and its interval, drawn in a cell. Each position is a fraction of the cell's width."""

    low: float
    value: float
    high: float
    zero: float


@dataclass(frozen=True)
class Cell:
    text: str = ""
    #: A second, smaller line.
    detail: str = ""
    #: The length of a bar, as a fraction of the cell's width.
    bar: float | None = None
    whisker: Whisker | None = None


Row = Sequence[str | Cell]


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: Sequence[Row]
    #: How many of the first columns hold text. The rest hold numbers.
    text_columns: int = 1
    #: How many of the first rows go on paper, if not all.
    printed_rows: int | None = None


class LegendEntry(NamedTuple):
    name: str
    color: str
    #: As SVG's `stroke-dasharray`.
    dashes: str


@dataclass(frozen=True)
class Chart:
    #: A plotly.js figure.
    figure: dict[str, Any]
    #: The page draws the legend, because plotly.js cannot wrap a long name.
    legend: list[LegendEntry]


@dataclass(frozen=True)
class HeatMap:
    """A square matrix with `names` on both axes. A fraction that is None stays blank."""

    names: list[str]
    fractions: list[list[float | None]]
    hover_texts: list[list[str]]

    @property
    def highest(self) -> float:
        """Return the top of the scale, which starts at 0."""
        return max((fraction or 0 for row in self.fractions for fraction in row), default=0) or 1


class Caption(NamedTuple):
    image: str
    #: The text in pieces. A piece that is a hallucination comes with the object that it names.
    pieces: list[tuple[str, str | None]]


@dataclass(frozen=True)
class Panel:
    title: str
    note: str = ""
    chart: Chart | None = None
    tables: Sequence[Table] = ()
    heat_map: HeatMap | None = None
    #: What `mistakes.js` shows.
    mistakes: dict[str, Any] | None = None
    #: Example captions for each model.
    captions: dict[str, list[Caption]] | None = None
    wide: bool = False


@dataclass(frozen=True)
class Topic:
    """A question that a reader has, its answer in words, and the panels that back the answer up."""

    title: str
    answers: list[str]
    panels: list[Panel]


@dataclass(frozen=True)
class Section:
    title: str
    note: str
    topics: list[Topic]
    #: What a reader must know before trusting the numbers, such as "model-labelled".
    flags: list[str] = field(default_factory=list)


def percent(value: float | None) -> str:
    """Format a fraction as a percentage without the percent sign, or None as a dash."""
    return "-" if value is None else f"{100 * value:.1f}"


def with_interval(value: float | None, ends: Sequence[float] | None) -> Cell:
    return Cell(percent(value), f"{percent(ends[0])} to {percent(ends[1])}" if ends else "")


def ranked_bars(names: Sequence[str], values: Sequence[int], unit: str) -> Table:
    """Return a table of objects, with a bar for each one's count."""
    highest = max(values, default=0) or 1
    rows: list[Row] = [
        [name, f"{value:,}", Cell(bar=value / highest)] for name, value in zip(names, values, strict=True)
    ]
    return Table(["Object", unit, ""], rows)


def printable_tables(header: list[str], rows: Sequence[Row]) -> list[Table]:
    """Split a table into as few as fit a page's width. Each repeats the first column."""
    columns = len(header) - 1
    tables = -(-columns // _MAX_NUMBER_COLUMNS)
    width = -(-columns // tables)
    return [
        Table([header[0], *header[start : start + width]], [[row[0], *row[start : start + width]] for row in rows])
        for start in range(1, len(header), width)
    ]
