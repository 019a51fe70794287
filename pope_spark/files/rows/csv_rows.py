"""Read CSV, TSV and plain lists. Arrow parses regular blocks, and Python parses the rest and reports every error."""

import csv
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pope_spark.arrays.ragged import Array
from pope_spark.errors import InputError
from pope_spark.files.lines import filled, join_lines, line_blocks
from pope_spark.files.location import Location
from pope_spark.files.rows.csv_layout import DELIMITERS, Layout, is_header, split_line
from pope_spark.files.rows.decoration import MAY_BE_DECORATION, is_data
from pope_spark.files.rows.table import Block, FieldSelection, LineParser, ReadHints, RecordRows, Rows, column_key
from pope_spark.files.text import read_start, too_long
from pope_spark.rules.english import counted


class CsvRows(Rows):
    unit = "line"
    is_text = True

    def __init__(self, location: Location, hints: ReadHints, layout: Layout) -> None:
        super().__init__(location, hints)
        self._file, self.layout = location, layout
        self.format = "tsv" if layout.delimiter == "\t" else "csv"

    @property
    def columns(self) -> list[str]:
        return list(self.layout.columns)

    @property
    def header_place(self) -> str:
        return f"{self.where} {self.layout.header_line}" if self.layout.header_line else f"{self.name} (--columns)"

    def title(self, column: str) -> str:
        if not self.layout.header_line:
            return self.hints.given_columns[self.layout.columns.index(column)]
        line = read_start(self._file).split("\n")[self.layout.header_line - 1]
        return split_line(line, self.layout.delimiter)[self.layout.columns.index(column)].strip()

    def line_parser(self, wanted: FieldSelection) -> LineParser | None:
        # Executors get no line numbers, so they could not tell a title above the header from a row.
        if self.layout.header_line > 1 or self.layout.padded:
            return None
        header = read_start(self._file).partition("\n")[0] if self.layout.header_line else ""
        return _Parser(self.layout, wanted, self.where, self.hints.parse_limit, header)

    def _blocks(self, wanted: FieldSelection) -> Iterator[Block]:
        parser = _Parser(self.layout, wanted, self.where, self.hints.parse_limit)
        skipped = self.layout.header_line
        blocks = (
            (lines[max(skipped + 1 - numbers[0], 0) :], numbers[numbers > skipped])
            for lines, numbers in line_blocks(self._file, self.hints.parse_limit)
        )
        for lines, numbers in blocks:
            if (block := parser.parse_with_arrow(*filled(lines, numbers))) is not None:
                yield block
            else:  # a cell may now run on into the next block
                rows = parser.parse_with_python(
                    pair for some in chain([(lines, numbers)], blocks) for pair in _numbered(*some)
                )
                while block := parser.block_of(rows):
                    yield block


class ListRows(RecordRows):
    """A file with one value on each line. Comments are skipped, and a spreadsheet's quotes and empty cells removed."""

    format, unit, is_text = "list", "line", True

    def numbered(self) -> Iterator[tuple[int, str]]:
        assert self.location
        for block in line_blocks(self.location, self.hints.parse_limit):
            for number, line in _numbered(*block):
                line = line.strip().rstrip(DELIMITERS + " ")
                if quoted := re.fullmatch(r'"((?:[^"]|"")*)"', line):
                    yield number, quoted[1].replace('""', '"')
                elif (
                    line
                    and not re.match(r"#(\s|$)|```|sep=$", line)
                    and (line.isalpha() or is_data([line], self.where, number))
                ):
                    yield number, line


@dataclass(frozen=True)
class _Parser:
    layout: Layout
    wanted: FieldSelection
    where: str
    parse_limit: int
    header: str = ""

    def accepts(self, first_line: str) -> bool:
        if self.layout.header_line:
            return first_line == self.header
        cells = split_line(first_line, self.layout.delimiter)
        return len(cells) == len(self.layout.columns) and not is_header(cells, self.layout.columns)

    def __call__(self, lines: pa.Array, numbers: Array) -> Block:
        is_row = pc.not_equal(lines, self.header)
        lines, numbers = lines.filter(is_row), numbers[np.asarray(is_row)]
        block = self.parse_with_arrow(lines, numbers)
        # Line by line, so that a cell of several lines, whose rest may lie in another task, is always refused.
        rows = (row for line in _numbered(lines, numbers) for row in self.parse_with_python([line]))
        return self.block_of(rows, math.inf) if block is None else block

    def parse_with_arrow(self, lines: pa.Array, numbers: Array) -> Block | None:
        """Parse lines quickly, or return None if `parse_with_python` might read them differently or refuse them."""
        layout, text = self.layout, join_lines(lines)
        if not len(lines):
            return self.block_of(iter(()))
        if pc.any(pc.match_substring_regex(lines, MAY_BE_DECORATION)).as_py():
            return None
        if layout.padded or (b'"' in text.to_pybytes() and not _quotes_are_regular(text, layout.delimiter)):
            return None
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(text),
                pyarrow.csv.ReadOptions(column_names=layout.columns, use_threads=False, block_size=len(text) + 1),
                pyarrow.csv.ParseOptions(delimiter=layout.delimiter),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(layout.columns, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != len(lines) or _may_repeat_header(table.columns[-1], column_key(layout.columns[-1])):
            return None
        sizes = pc.binary_length(lines).to_numpy()
        if pc.any(_is_blank(table.column(0))).as_py():
            is_kept = ~np.asarray(reduce(pc.and_, map(_is_blank, table.columns)))
            table, numbers, sizes = table.filter(is_kept), numbers[is_kept], sizes[is_kept]
        cells = {name: table[path[0]].combine_chunks() for name, path in self.wanted.fields.items()}
        return Block(cells, self.wanted, self.where, numbers, sizes)

    def parse_with_python(self, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, int, list[str]]]:
        """Yield each row that is not empty, as its first line's number, its size in bytes and its cells."""
        layout, width = self.layout, len(self.layout.columns)
        header = list(map(column_key, layout.columns))
        start = size = 0

        def counted_lines() -> Iterator[str]:
            nonlocal start, size
            for number, line in lines:
                if '\\"' in line:
                    line = _with_doubled_quotes(line, layout.delimiter, is_inside_quotes=bool(start))
                if start:
                    size += 1  # the line feed inside a quoted cell
                else:
                    start = number
                size += len(line.encode())
                if size > self.parse_limit:
                    raise InputError(f"{too_long(f'{self.where} {start}')} Is a double quote never closed?")
                yield line + "\n"

        csv.field_size_limit(2**31 - 1)  # the default of 128 kB is less than a long answer or an embedded image
        try:
            for cells in csv.reader(
                counted_lines(), delimiter=layout.delimiter, skipinitialspace=layout.padded, strict=True
            ):
                if not is_data(cells, self.where, start):
                    cells = []
                if "".join(cells[width:]).strip():
                    raise InputError(
                        f"{self.where} {start}: {len(cells)} cells, but the table has {width} columns. "
                        f"Put double quotes around a cell that holds {layout.delimiter!r}."
                    )
                if not layout.header_line and len(cells) < width and "".join(cells).strip():
                    raise InputError(
                        f"{self.where} {start}: {counted(len(cells), 'cell')}, but --columns names {width}. "
                        "Complete the row, or remove it if it is a title."
                    )
                cells = cells[:width] + [""] * (width - len(cells))
                # Files joined with `cat` repeat their header.
                repeats_header = (
                    width > 1 and _may_name(cells[-1], header[-1]) and list(map(column_key, cells)) == header
                )
                if "".join(cells).strip() and not repeats_header:
                    yield start, size, cells
                start = size = 0
        except csv.Error as error:
            raise InputError(
                f"{self.where} {start}: a double quote is misplaced or never closed ({error}). "
                "Put quotes around the whole cell, and double those inside it."
            ) from error

    def block_of(self, rows: Iterator[tuple[int, int, list[str]]], most_bytes: float = 8 << 20) -> Block:
        """Take rows until they exceed `most_bytes`, and return them as a block."""
        held, size = [], 0
        for row in rows:
            held.append(row)
            size += row[1]
            if size > most_bytes:
                break
        places = {name: self.layout.columns.index(path[0]) for name, path in self.wanted.fields.items()}
        cells = {name: pa.array([row[2][place] for row in held], pa.string()) for name, place in places.items()}
        numbers, sizes = (np.array([row[part] for row in held], np.int64) for part in (0, 1))
        return Block(cells, self.wanted, self.where, numbers, sizes)


def _numbered(lines: pa.Array, numbers: Array) -> Iterator[tuple[int, str]]:
    yield from zip(numbers.tolist(), lines.to_pylist(), strict=True)


def _quotes_are_regular(block: pa.Buffer, delimiter: str) -> bool:
    """Return whether every quoted cell closes on its line. Arrow lets an open quote swallow the next rows."""
    separator = re.escape(delimiter) if delimiter != "\t" else r"\t"
    cell = rf'(?:"(?:[^"\r\n]|"")*"|[^"\r\n{separator}]*)'
    whole = rf"^{cell}(?:[\r\n{separator}]{cell})*$"
    return bool(pc.match_substring_regex(pa.scalar(block.to_pybytes(), pa.large_binary()), whole).as_py())


def _with_doubled_quotes(line: str, delimiter: str, is_inside_quotes: bool) -> str:
    """Rewrite a line whose quotes are escaped with backslashes, as Spark writes them. A standard line is kept."""
    whole, separator = '"' * is_inside_quotes + line, re.escape(delimiter)

    def fit(content: str) -> int:
        """Return 2 if quoted cells of this content make the whole line, 1 if the last is still open, and else 0."""
        cell = rf'(?: *"{content}"|(?! *")[^"{separator}]*+)'
        found = re.fullmatch(rf'(?:{cell}{separator})*+(?:{cell}|( *"{content}))', whole)
        return 0 if not found else 1 if found[1] else 2

    escaped = r'(?:[^"\\]|\\.)*+'
    if fit(escaped) <= fit('(?:[^"]|"")*+'):
        return line

    def unescaped(cell: re.Match[str]) -> str:
        return re.sub(r'\\([\\"])', lambda found: '""' if found[1] == '"' else "\\", cell[0])

    return re.sub(rf'"{escaped}"?', unescaped, whole)[is_inside_quotes:]


def _may_repeat_header(cells: pa.ChunkedArray, key: str) -> bool:
    long_enough = cells.filter(pc.greater_equal(pc.binary_length(cells), len(key)))
    spelled = r"[^\pL\pN]*".join(["^", *map(re.escape, key), "$"])
    return bool(len(long_enough) and pc.any(pc.match_substring_regex(long_enough, spelled, ignore_case=True)).as_py())


def _may_name(cell: str, key: str) -> bool:
    return len(key) <= len(cell) <= 2 * len(key) + 2 and column_key(cell) == key


def _is_blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.equal(pc.binary_length(pc.utf8_trim_whitespace(column)), 0)
