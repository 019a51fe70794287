"""Lay out the rows of `table` as text, Markdown, LaTeX or CSV. Names are escaped, so that they stay text."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from pope_spark.registry import METRIC_TITLES
from pope_spark.results import TableRow
from pope_spark.scoring.catalogue import model_label

_TITLES = METRIC_TITLES | {"chair_s": "CHAIRs", "chair_i": "CHAIRi", "mean_length": "words"}
_INCOMPLETE = "†"
_LATEX_ESCAPES = str.maketrans(
    {
        **{char: f"\\{char}" for char in "&%$#_{}"},
        **{char: f"{{{char}}}" for char in "[]*`"},  # after a line break, LaTeX reads [ and * as its arguments
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
    }
)


class _Column(NamedTuple):
    dataset: str
    strategy: str
    metric: str


@dataclass(frozen=True)
class _Grid:
    """The rows by model and column."""

    columns: list[_Column]
    cells: dict[str, dict[_Column, TableRow]]
    rows: list[TableRow]
    over: str | None

    @classmethod
    def of(cls, rows: list[TableRow], over: str | None) -> "_Grid":
        columns: dict[_Column, None] = {}
        cells: dict[str, dict[_Column, TableRow]] = {}
        for row in rows:
            column = _Column(_one_line(_heading(row)), _one_line(row["strategy"]), _TITLES[row["metric"]])
            columns[column] = None
            cells.setdefault(_one_line(model_label(row["model"], row["tags"])), {})[column] = row
        datasets = list(dict.fromkeys(column.dataset for column in columns))
        return cls(sorted(columns, key=lambda column: datasets.index(column.dataset)), cells, rows, over)

    @property
    def usual_count(self) -> int:
        return max(row["n"] for row in self.rows)

    def lines(self) -> Iterator[tuple[str, list[str]]]:
        """Yield the label and the figures of each model, and below it those of its differences."""
        usual_count = self.usual_count
        for label, cells in self.cells.items():
            found = [cells.get(column) for column in self.columns]
            yield label, [_value(row, usual_count) for row in found]
            for baseline in dict.fromkeys(row["baseline"] for row in cells.values() if "baseline" in row):
                figures = [_difference(row) if row and row.get("baseline") == baseline else "" for row in found]
                yield f"  minus {_one_line(baseline)}", figures

    def headers(self) -> list[list[tuple[str, int]]]:
        """Return the lines of data sets, strategies and metrics, as titles with the numbers of columns they span."""
        return [
            [(key[-1], len(list(group))) for key, group in groupby(column[:depth] for column in self.columns)]
            for depth in (1, 2, 3)
        ]

    def notes(self) -> list[str]:
        notes = ["Figures are percentages."]
        if any(row["metric"] == "mean_length" for row in self.rows):
            notes = ["Figures are percentages, except for a caption's mean length in words. A lower CHAIR is better."]
        if self.usual_count > 1:
            unless = ", or as many as n says" if any(row["n"] < self.usual_count for row in self.rows) else ""
            notes.append(f"Mean ± sample standard deviation over {self.over}, of {self.usual_count} scores{unless}.")
        if any(row.get("interval") for row in self.rows):
            notes.append("Brackets hold the 95% interval of a difference, from paired resamples of the images.")
            notes.append("It covers the choice of images, but not wrong labels or the spread between seeds.")
        if any(row["incomplete"] for row in self.rows):
            notes.append(f"{_INCOMPLETE} Incomplete: some questions have no answer, so it is not averaged or compared.")
        if parsers := sorted({row["parser"] for row in self.rows} - {"default"}):
            uses = dict.fromkeys(
                f"{row['parser']} for {row['dataset']}" for row in self.rows if row["parser"] in parsers
            )
            notes.append(f"Parser: {', '.join(uses)}.")
        return list(map(_one_line, notes))


def format_table(rows: list[TableRow], over: str | None, format: str) -> str:
    """Return the table in one of the formats of `--format`, without a line break at its end."""
    return _FORMATS[format](_Grid.of(rows, over))


def _heading(row: TableRow) -> str:
    marks = ["corrected"] if row["corrected"] and not re.search(r"\(corrected\b", row["dataset"]) else []
    if row["labelled_by"]:
        marks.append("model-labelled")
    return f"{row['dataset']} ({', '.join(marks)})" if marks else row["dataset"]


def _one_line(name: str) -> str:
    return "".join(char if char.isprintable() else " " for char in name)


def _scale(row: TableRow) -> int:
    return 1 if row["metric"] == "mean_length" else 100


def _value(row: TableRow | None, usual_count: int) -> str:
    if row is None:
        return ""
    text = "n/a" if row["mean"] is None else f"{_scale(row) * row['mean']:.2f}"
    if row["std"] is not None:
        text += f" ± {_scale(row) * row['std']:.2f}"
    if row["incomplete"]:
        return text + _INCOMPLETE
    return f"{text} (n={row['n']})" if row["n"] < usual_count else text


def _difference(row: TableRow) -> str:
    if row["difference"] is None:
        return "n/a"
    text, bounds = f"{_scale(row) * row['difference']:+.2f}", row["interval"]
    return f"{text} [{100 * bounds[0]:+.2f}, {100 * bounds[1]:+.2f}]" if bounds else text


def _text(grid: _Grid) -> str:
    headers = [["", *(cell for title, span in line for cell in [title, *[""] * (span - 1)])] for line in grid.headers()]
    headers[-1][0] = "model"
    lines = [*headers, *([label, *figures] for label, figures in grid.lines())]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligned = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    return "\n".join([*aligned, "", *grid.notes()])


def _markdown(grid: _Grid) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$@]|:(?=//)", r"\\\g<0>", text)

    lines = [
        ["model", *(escaped(" / ".join(column)) for column in grid.columns)],
        ["---", *["---:"] * len(grid.columns)],
        *([escaped(label.strip()), *figures] for label, figures in grid.lines()),
    ]
    return "\n".join([*(f"| {' | '.join(line)} |" for line in lines), "", escaped(" ".join(grid.notes()))])


def _latex(grid: _Grid) -> str:
    """Return a `tabular` that needs no package. The notes are comments, for the caption."""

    def escaped(name: str) -> str:
        indent = r"\quad " if name.startswith(" ") else ""
        return indent + re.sub(r"([-',])(?=\1)", r"\1{}", name.strip().translate(_LATEX_ESCAPES))  # no ligatures

    def figure(text: str) -> str:
        text = re.sub(r"[-+±]", lambda sign: r"$\pm$" if sign[0] == "±" else f"${sign[0]}$", text)
        return text.replace(_INCOMPLETE, r"$^\dagger$")

    headers = [
        ["", *(rf"\multicolumn{{{span}}}{{c}}{{{escaped(title)}}}" for title, span in line)] for line in grid.headers()
    ]
    headers[-1][0] = "Model"
    body = [[escaped(label), *map(figure, figures)] for label, figures in grid.lines()]
    return "\n".join(
        [
            *(f"% {note}" for note in grid.notes()),
            rf"\begin{{tabular}}{{l{'c' * len(grid.columns)}}}",
            r"\hline",
            *(" & ".join(line) + r" \\" for line in headers),
            r"\hline",
            *(" & ".join(line) + r" \\" for line in body),
            r"\hline",
            r"\end{tabular}",
        ]
    )


def _csv(grid: _Grid) -> str:
    """Return unrounded fractions, with one number in each cell."""

    def guarded(name: str) -> str:
        return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name  # or it would be a formula

    def numbers(row: TableRow) -> dict[str, object]:
        low, high = row.get("interval") or (None, None)
        return {**row, "low": low, "high": high}

    parts = ["mean"]
    if grid.over is not None:
        parts += ["std", "n"]
    if any("difference" in row for row in grid.rows):
        parts += ["difference", "low", "high"]
    if any(row["incomplete"] for row in grid.rows):
        parts.append("incomplete")
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    titles = [column if part == "mean" else (*column, part) for column in grid.columns for part in parts]
    writer.writerow(["model", *(guarded(" / ".join(title)) for title in titles)])
    for label, cells in grid.cells.items():
        found = [numbers(cells[column]) if column in cells else {} for column in grid.columns]
        writer.writerow([guarded(label), *(cell.get(part) for cell in found for part in parts)])
    return output.getvalue().removesuffix("\n")


_FORMATS: dict[str, Callable[[_Grid], str]] = {"text": _text, "markdown": _markdown, "latex": _latex, "csv": _csv}
