"""CSV and TSV as people save them: any usual delimiter, a title above the header, empty rows, loose header spelling."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pope_spark.errors import InputError
from pope_spark.files.location import Location, PathLike
from pope_spark.files.text import open_text, open_utf8, read_start

DELIMITERS = ",\t;|"
_HEADER_SEARCH_LINES = 50
_BATCH_ROWS = 50_000
_BLOCK_BYTES = 4 << 20


@dataclass(frozen=True)
class Layout:
    """How a table is written. `header_line` counts from 1, and is 0 where there is no header."""

    delimiter: str
    columns: tuple[str, ...]
    header_line: int
    #: Spaces follow the delimiters, as in `a, "b"`.
    padded: bool = False


def column_key(name: str) -> str:
    """What the spellings of one column name share: `Image ID`, `image_id` and `ImageID`."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def find_layout(location: Location, wanted: Collection[str]) -> Layout | None:
    """The earliest line and the delimiter that show the most of the wanted names, or None if no line shows one.

    A wanted column gets its wanted name in lower case, however the file spells it.
    """
    names = {column_key(name): name.strip().lower() for name in sorted(wanted)}
    lines = read_start(location).split("\n")[:_HEADER_SEARCH_LINES]
    best, most = None, 0
    for number, line in enumerate(lines, start=1):
        letters = column_key(line)
        if sum(key in letters for key in names) <= most:
            continue
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
            cells = [cell.strip() for cell in split_line(line, delimiter)]
            found = len(names.keys() & map(column_key, cells))
            if found > most:
                columns = _column_names(cells, wanted, names)
                best, most = Layout(delimiter, columns, number, padded=delimiter + " " in line), found
    for name in names.values():
        if best and best.columns.count(name) > 1:
            raise InputError(f"{location}, line {best.header_line}: two columns are named {name!r}. Rename one.")
    return best


def require_layout(location: Location, wanted: Collection[str]) -> Layout:
    layout = find_layout(location, wanted)
    if layout is None:
        first = read_start(location).strip().partition("\n")[0][:200]
        found = f"It starts with: {first}" if first else "It is empty."
        raise InputError(f"{location}: no header row names any of the columns {', '.join(sorted(wanted))}.\n{found}")
    return layout


def split_line(line: str, delimiter: str) -> list[str]:
    """The cells of one line, read leniently: for looking at a file, not for reading it."""
    return next(csv.reader([line.replace("\0", "")], delimiter=delimiter, skipinitialspace=True), [])


def read_rows(location: Location | PathLike, wanted: Collection[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row that is not empty, with the line on which it starts. Every row has every column of the header."""
    location = Location.parse(location)
    layout = require_layout(location, wanted)
    for line, cells in read_cells(location, layout):
        yield line, dict(zip(layout.columns, cells, strict=True))


def read_cells(location: Location, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """The rows below the header as lists, each as long as `layout.columns`."""
    with open_text(location) as text:
        lines = islice(text, layout.header_line, None)
        yield from split_rows(lines, layout, str(location), first_line=layout.header_line + 1)


def split_rows(lines: Iterable[str], layout: Layout, name: str, first_line: int) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(2**31 - 1)  # the default of 128 kB is less than a long answer or an embedded picture
    reader = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=layout.padded, strict=True)
    width = len(layout.columns)
    header = [column_key(column) for column in layout.columns]
    line = first_line
    try:
        for cells in reader:
            if len(cells) != width:
                if "".join(cells[width:]).strip():
                    raise InputError(
                        f"{name}, line {line}: {len(cells)} cells, but the table has {width} columns. "
                        f"Put double quotes round a cell that holds {layout.delimiter!r}."
                    )
                cells = cells[:width] + [""] * (width - len(cells))
            # Files joined with `cat` repeat their header.
            repeats_header = width > 1 and _may_name(cells[-1], header[-1]) and list(map(column_key, cells)) == header
            if "".join(cells).strip() and not repeats_header:
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: a double quote is misplaced or never closed ({error}). "
            "Put quotes round the whole cell, and double those inside it."
        ) from error


def csv_batches(location: Location | PathLike, wanted: Collection[str]) -> Iterator[pa.RecordBatch]:
    """The rows of `read_rows` as batches of strings, at Arrow's speed where the file is regular."""
    location = Location.parse(location)
    return layout_batches(location, require_layout(location, wanted))


def layout_batches(location: Location, layout: Layout) -> Iterator[pa.RecordBatch]:
    done = 0
    with open_utf8(location) as stream:
        while block := stream.read(_BLOCK_BYTES) + stream.readline():
            if not done:
                block = b"".join(block.splitlines(keepends=True)[layout.header_line :])
            table = parse_regular(block, layout)
            if table is None or not table.num_rows:
                break
            done += table.num_rows
            yield from table.to_batches()
        else:
            return
    rest = (cells for _, cells in islice(read_cells(location, layout), done, None))
    while rows := list(islice(rest, _BATCH_ROWS)):
        yield rows_to_batch(rows, layout)


def rows_to_batch(rows: list[list[str]], layout: Layout) -> pa.RecordBatch:
    columns = [pa.array([row[index] for row in rows], pa.string()) for index in range(len(layout.columns))]
    return pa.RecordBatch.from_arrays(columns, names=list(layout.columns))


def parse_regular(block: bytes, layout: Layout) -> pa.Table | None:
    """Whole lines parsed by Arrow, or None where `split_rows` might read them otherwise or refuse them."""
    quoted = b'"' in block
    if layout.padded or not block.strip() or (quoted and not _quotes_are_regular(block, layout.delimiter)):
        return None
    try:
        table = pyarrow.csv.read_csv(
            io.BytesIO(block),
            pyarrow.csv.ReadOptions(column_names=layout.columns, use_threads=False, block_size=len(block) + 1),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(layout.columns, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    blank = _is_blank(table.column(0))
    if pc.any(blank).as_py():
        table = table.filter(pc.invert(reduce(pc.and_, map(_is_blank, table.columns))))
    return None if _may_repeat_header(table.columns[-1], column_key(layout.columns[-1])) else table


def _quotes_are_regular(block: bytes, delimiter: str) -> bool:
    """Whether every quoted cell is whole and on one line. Arrow lets an open quote swallow the rows after it."""
    separator = re.escape(delimiter) if delimiter != "\t" else r"\t"
    cell = rf'(?:"(?:[^"\r\n]|"")*"|[^"\r\n{separator}]*)'
    whole = rf"^{cell}(?:[\r\n{separator}]{cell})*$"
    return bool(pc.match_substring_regex(pa.scalar(block, pa.large_binary()), whole).as_py())


def _may_repeat_header(cells: pa.ChunkedArray, key: str) -> bool:
    long_enough = cells.filter(pc.greater_equal(pc.binary_length(cells), len(key)))
    spelled = r"[^\pL\pN]*".join(["^", *map(re.escape, key), "$"])
    return bool(len(long_enough) and pc.any(pc.match_substring_regex(long_enough, spelled, ignore_case=True)).as_py())


def _may_name(cell: str, key: str) -> bool:
    return len(key) <= len(cell) <= 2 * len(key) + 2 and column_key(cell) == key


def _is_blank(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.equal(pc.binary_length(pc.utf8_trim_whitespace(column)), 0)


def _column_names(cells: list[str], wanted: Collection[str], names: dict[str, str]) -> tuple[str, ...]:
    """Lower-case names. A loose spelling takes the wanted name unless the file also has that name exactly."""
    exact = {name.strip().lower() for name in wanted}
    lowered = [cell.lower() for cell in cells]
    columns: list[str] = []
    for position, cell in enumerate(lowered):
        name = names.get(column_key(cell), cell)
        if cell in exact or name in lowered:
            name = cell
        if not name or (name in columns and name not in exact):
            name = f"{name}_{position}"
        columns.append(name)
    return tuple(columns)
