"""Lay out the rows of `table` as text, Markdown, LaTeX or CSV. Names are escaped, so that they stay text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, groupby, pairwise, product
from typing import NamedTuple

from pope_spark.registry import METRIC_TITLES
from pope_spark.results import TableRow
from pope_spark.scoring.catalogue import model_label

_TITLES = METRIC_TITLES | {"chair_s": "CHAIRs", "chair_i": "CHAIRi", "mean_length": "words"}
_LOWER_IS_BETTER = ("false_yes_rate", "calibration_error", "chair_s", "chair_i")
_WITHOUT_A_BEST = ("yes_ratio", "mean_length")
_INCOMPLETE, _UNPARSED, _UNLIKE = "†", "*", "‡"
_LATEX_SIGNS = {"±": r"\pm", "+": "+", "-": "-", _INCOMPLETE: r"^\dagger", _UNPARSED: "^*", _UNLIKE: r"^\ddagger"}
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
    #: From the outermost heading down to the metric's.
    titles: tuple[str, ...]
    is_lower_better: bool


class _Line(NamedTuple):
    #: Under `--layout strategies`, the data set and the strategy.
    block: tuple[str, ...]
    label: str
    #: The row of each column.
    cells: list[TableRow | None]


@dataclass(frozen=True)
class _Grid:
    """The rows by line and column."""

    columns: list[_Column]
    lines: list[_Line]
    rows: list[TableRow]
    over: str | None

    @classmethod
    def of(cls, rows: list[TableRow], labels: list[str], over: str | None, layout: str) -> "_Grid":
        cells: dict[tuple[tuple[str, ...], str], dict[_Column, TableRow]] = {}
        scopes: dict[tuple[str, ...], dict[_Column, None]] = {}
        # The model with the most strategies decides their order.
        sizes = Counter((row["dataset"], _label(row)) for row in rows)
        datasets = list(dict.fromkeys(row["dataset"] for row in rows))
        for row in sorted(rows, key=lambda row: (datasets.index(row["dataset"]), -sizes[row["dataset"], _label(row)])):
            scope = _one_line(_heading(row)), _one_line(row["strategy"])
            block, above = (scope, ()) if layout == "strategies" else ((), scope)
            column = _Column((*above, _title(row)), row["metric"] in _LOWER_IS_BETTER)
            scopes.setdefault(block, {})[column] = None
            cells.setdefault((block, _label(row)), {})[column] = row
        columns = list(dict.fromkeys(column for each in scopes.values() for column in each))
        lines = [
            _Line(block, _one_line(label), list(map(cells[block, label].get, columns)))
            for block, label in product(scopes, labels)
            if (block, label) in cells
        ]
        return cls(columns, lines, rows, over)

    @cached_property
    def usual_count(self) -> int:
        return max(row["n"] for row in self.rows)

    @property
    def label_titles(self) -> list[str]:
        return ["set", "strategy", "model"] if self.lines[0].block else ["model"]

    def figures(self) -> Iterator[list[str]]:
        """Yield the labels and the figures of each line, and below it those of its differences."""
        for line in self.lines:
            yield [*line.block, line.label, *(_value(row, self.usual_count) for row in line.cells)]
            for baseline, differences in _differences(line):
                yield [*line.block, f"  minus {baseline}", *(" ".join(each).strip() for each in differences)]

    def headers(self) -> list[list[tuple[str, int]]]:
        """Return each line of headings, as titles with the numbers of columns that they span."""
        lines = []
        for depth in range(1, len(self.columns[0].titles) + 1):
            spans = groupby(column.titles[:depth] for column in self.columns)
            lines.append([(titles[-1], len(list(span))) for titles, span in spans])
        return lines

    def notes(self) -> list[str]:
        rows, notes = self.rows, ["Figures are percentages."]
        if any(row["metric"] == "mean_length" for row in rows):
            notes = ["Figures are percentages, except for a caption's mean length in words. A lower CHAIR is better."]
        if self.usual_count > 1:
            unless = ", or as many as n says" if any(1 < row["n"] < self.usual_count for row in rows) else ""
            notes.append(f"Mean ± sample standard deviation over {self.over}, of {self.usual_count} scores{unless}.")
            notes += ["A figure without ± is a single score."] if any(row["n"] == 1 for row in rows) else []
        if any(row["identical"] for row in rows):
            notes.append(f"Identical: every {self.over} has the same answers, so there is no spread to measure.")
        if any(row.get("interval") for row in rows):
            notes.append("Brackets hold the 95% interval of a difference, from paired resamples of the images.")
            notes.append("It covers the choice of images, but not wrong labels or the spread between seeds.")
        if any(row["incomplete"] for row in rows):
            notes.append(f"{_INCOMPLETE} Incomplete: some answers are missing, so it is not averaged or compared.")
        if any(row["unparsed"] for row in rows):
            notes.append(f"{_UNPARSED} Some answers are unparsed. They lower accuracy, and are not read as a yes.")
        for label, unlike in dict.fromkeys((_label(row), "; ".join(row["unlike_settings"])) for row in rows):
            notes += [f"{_UNLIKE} The answers of {label} were not made like the others: {unlike}."] if unlike else []
        if uses := dict.fromkeys(f"{row['parser']} for {row['dataset']}" for row in rows if row["parser"] != "default"):
            notes.append(f"Parser: {', '.join(uses)}.")
        return list(map(_one_line, notes))


def format_table(rows: list[TableRow], labels: list[str], over: str | None, layout: str, format: str) -> str:
    """Return the table without a line break at its end. `labels` orders the models. The rest are options."""
    return _FORMATS[format](_Grid.of(rows, labels, over, layout))


def _label(row: TableRow) -> str:
    return model_label(row["model"], row["tags"])


def _title(row: TableRow) -> str:
    is_of_captions = (row["strategy"], row["metric"]) == ("captions", "recall")
    return "object recall" if is_of_captions else _TITLES[row["metric"]]


def _heading(row: TableRow) -> str:
    marks = ["corrected"] if row["corrected"] and not re.search(r"\(corrected\b", row["dataset"]) else []
    if row["labelled_by"]:
        marks.append("model-labelled")
    return f"{row['dataset']} ({', '.join(marks)})" if marks else row["dataset"]


def _one_line(name: str) -> str:
    return "".join(char if char.isprintable() else " " for char in name)


def _scale(row: TableRow) -> int:
    return 1 if row["metric"] == "mean_length" else 100


def _mean(row: TableRow) -> str:
    return "n/a" if row["mean"] is None else f"{_scale(row) * row['mean']:.2f}"


def _value(row: TableRow | None, usual_count: int) -> str:
    if row is None:
        return ""
    text = _mean(row)
    if row["std"] is not None:
        text += " (identical)" if row["identical"] else f" ± {_scale(row) * row['std']:.2f}"
    marks = {_UNPARSED: row["unparsed"], _INCOMPLETE: row["incomplete"], _UNLIKE: row["unlike_settings"]}
    text += "".join(mark for mark, applies in marks.items() if applies)
    return f"{text} (n={row['n']})" if 1 < row["n"] < usual_count else text


def _differences(line: _Line) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Yield each baseline of the line, with the difference and its interval in each column."""

    def texts(row: TableRow) -> tuple[str, str]:
        if row["difference"] is None:
            return "n/a", ""
        bounds = row["interval"]
        return (
            f"{_scale(row) * row['difference']:+.2f}",
            f"[{100 * bounds[0]:+.2f}, {100 * bounds[1]:+.2f}]" if bounds else "",
        )

    for baseline in dict.fromkeys(row["baseline"] for row in line.cells if row and "baseline" in row):
        yield (
            _one_line(baseline),
            [texts(row) if row and row.get("baseline") == baseline else ("", "") for row in line.cells],
        )


def _without_repeated_blocks(grid: _Grid) -> Iterator[list[str]]:
    """Yield the grid's figures, with a data set or a strategy named only in its first line."""
    depth, before = len(grid.lines[0].block), list[str]()
    for line in grid.figures():
        yield [*("" if line[: at + 1] == before[: at + 1] else line[at] for at in range(depth)), *line[depth:]]
        before = line


def _text(grid: _Grid) -> str:
    margin = [""] * len(grid.label_titles)
    headers = [
        [*margin, *(cell for title, span in line for cell in [title, *[""] * (span - 1)])] for line in grid.headers()
    ]
    headers[-1][: len(margin)] = grid.label_titles
    lines = [*headers, *_without_repeated_blocks(grid)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligned = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    return "\n".join([*aligned, "", *grid.notes()])


def _markdown(grid: _Grid) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$@]|:(?=//)", r"\\\g<0>", text.strip())

    labels = len(grid.label_titles)
    lines = [
        [*grid.label_titles, *(escaped(" / ".join(column.titles)) for column in grid.columns)],
        [*["---"] * labels, *["---:"] * len(grid.columns)],
        *([*map(escaped, line[:labels]), *line[labels:]] for line in _without_repeated_blocks(grid)),
    ]
    return "\n".join([*(f"| {' | '.join(line)} |" for line in lines), "", escaped(" ".join(grid.notes()))])


def _latex(grid: _Grid) -> str:
    """Return a `tabular` for the package booktabs. The notes are comments, for the caption.

    To keep it narrow, a block's name and an interval each get a line of their own.
    """
    lines = [rf"\begin{{tabular}}{{@{{}}l{'c' * len(grid.columns)}@{{}}}}", r"\toprule", *_latex_headers(grid)]
    for block, group in groupby(grid.lines, lambda line: line.block):
        members = list(group)
        lines.append(r"\midrule")
        if block:
            lines.append(
                rf"\multicolumn{{{len(grid.columns) + 1}}}{{@{{}}l}}{{\textit{{{_latex_name(', '.join(block))}}}}} \\"
            )
        best = [_best(column) for column in zip(*(line.cells for line in members), strict=True)]
        for line in members:
            figures = [_latex_figure(_value(row, grid.usual_count)) for row in line.cells]
            for at, row in enumerate(line.cells):
                if row and not row["incomplete"] and _mean(row) == best[at]:
                    figures[at] = figures[at].replace(_mean(row), rf"\textbf{{{_mean(row)}}}", 1)
            lines.append(_latex_line(_latex_name(line.label), figures))
            for baseline, differences in _differences(line):
                changes, intervals = (list(map(_latex_figure, part)) for part in zip(*differences, strict=True))
                lines.append(_latex_line(rf"\quad minus {_latex_name(baseline)}", changes))
                lines += [_latex_line("", intervals)] if any(intervals) else []
    notes = [*grid.notes(), *(["The best figure is bold."] if any(r"\textbf" in line for line in lines) else [])]
    return "\n".join([*(f"% {note}" for note in notes), *lines, r"\bottomrule", r"\end{tabular}%"])


def _latex_headers(grid: _Grid) -> Iterator[str]:
    for line in grid.headers()[:-1]:
        yield _latex_line("", [rf"\multicolumn{{{span}}}{{c}}{{{_latex_name(title)}}}" for title, span in line])
        starts = list(accumulate((span for _, span in line), initial=2))
        yield " ".join(rf"\cmidrule(lr){{{start}-{stop - 1}}}" for start, stop in pairwise(starts))
    titles = [
        _latex_name(each.titles[-1]) + (r"\,$\downarrow$" if each.is_lower_better else "") for each in grid.columns
    ]
    yield _latex_line("Model", titles)


def _best(cells: Sequence[TableRow | None]) -> str | None:
    """Return the best figure among a column's complete scores, or None if there is no fair contest."""
    rows = [row for row in cells if row and row["mean"] is not None and not row["incomplete"]]
    if len(rows) < 2 or rows[0]["metric"] in _WITHOUT_A_BEST or any(row["unlike_settings"] for row in rows):
        return None
    return (min if rows[0]["metric"] in _LOWER_IS_BETTER else max)(map(_mean, rows), key=float)


def _latex_line(label: str, cells: Sequence[str]) -> str:
    return " & ".join([label, *cells]) + r" \\"


def _latex_name(name: str) -> str:
    return re.sub(r"([-',])(?=\1)", r"\1{}", name.strip().translate(_LATEX_ESCAPES))  # no ligatures


def _latex_figure(text: str) -> str:
    return "".join(f"${_LATEX_SIGNS[char]}$" if char in _LATEX_SIGNS else char for char in text)


def _csv(grid: _Grid) -> str:
    """Return unrounded fractions, with one number in each cell."""

    def guarded(name: str) -> str:
        return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name  # or it would be a formula

    def numbers(row: TableRow) -> dict[str, object]:
        low, high = row.get("interval") or (None, None)
        return {**row, "low": low, "high": high, "unlike_settings": "; ".join(row["unlike_settings"])}

    parts = ["mean"]
    if grid.over is not None:
        parts += ["std", "n"]
    if any("difference" in row for row in grid.rows):
        parts += ["difference", "low", "high"]
    flags = ("incomplete", "identical", "unparsed", "unlike_settings")
    parts += [flag for flag in flags if any(row.get(flag) for row in grid.rows)]
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    titles = [column.titles if part == "mean" else (*column.titles, part) for column in grid.columns for part in parts]
    writer.writerow([*grid.label_titles, *(guarded(" / ".join(title)) for title in titles)])
    for line in grid.lines:
        found = [numbers(row) if row else {} for row in line.cells]
        writer.writerow(
            [*map(guarded, (*line.block, line.label)), *(cell.get(part) for cell in found for part in parts)]
        )
    return output.getvalue().removesuffix("\n")


_FORMATS: dict[str, Callable[[_Grid], str]] = {"text": _text, "markdown": _markdown, "latex": _latex, "csv": _csv}
