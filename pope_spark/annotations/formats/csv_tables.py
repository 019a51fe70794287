"""CSV and TSV with a row for each image, or for each image and object."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.columns import choose_columns, refuse_first, wanted_columns
from pope_spark.annotations.list_cells import is_bare_list, split_cells
from pope_spark.annotations.row_filter import mentioned, text_type, typed_cells
from pope_spark.annotations.source import ReadOptions
from pope_spark.annotations.text_tables import SAMPLE_FILES, SAMPLE_ROWS, Decoder
from pope_spark.errors import InputError
from pope_spark.files.lines import join_lines
from pope_spark.files.location import Location
from pope_spark.files.tabular import (
    Layout,
    layout_batches,
    parse_regular,
    read_cells,
    require_layout,
    rows_to_batch,
    split_rows,
)
from pope_spark.files.text import read_start

#: With more repeated ids than this for each cell that looks like a list, those cells may well be single names.
_REPEATS_PER_LIST = 4
_IN_DOUBT = (
    "is {} one name or several? Most rows hold one name.\n"
    'Write such cells as lists, like ["dog", "cat"], or name the column `object` if each holds one name.'
)


class CsvDecoder(Decoder):
    """Cells are bound by each file's own header, never by position."""

    def __init__(self, files: Sequence[Location], options: ReadOptions, wanted: Collection[str]) -> None:
        super().__init__(options)
        self.wanted = wanted
        self.layout = require_layout(files[0], wanted)
        self.first_line = read_start(files[0]).partition("\n")[0]
        self.available = list(self.layout.columns)
        self.decimal_comma = self.layout.delimiter == ";"

    @abstractmethod
    def needed(self) -> Collection[str]:
        """The columns that `records` reads."""

    @abstractmethod
    def records(self, cells: pa.RecordBatch) -> dict[str, pa.Array]: ...

    def check_header(self, file: Location, layout: Layout) -> None:
        """Refuse a file that says more than the first one did, and would lose it."""

    def take_sample(self, files: Sequence[Location]) -> pa.RecordBatch:
        """The input's first rows. They settle the types for `--where`."""
        used = mentioned(self.options.where, self.available)
        columns = list(dict.fromkeys([*self.needed(), *used]))
        batches, rows = [rows_to_batch([], self.layout).select(columns)], 0
        for cells in (cells for file in files[:SAMPLE_FILES] for cells in self._cells(file, columns)):
            batches.append(cells.select(columns))
            rows += len(cells)
            if rows >= SAMPLE_ROWS:
                break
        sample = pa.concat_batches(batches)
        self.where_types = {column: text_type(sample.column(column), self.decimal_comma) for column in used}
        return sample

    def read(self, file: Location) -> Iterator[pa.RecordBatch]:
        return map(self._convert, self._cells(file, [*self.needed(), *self.where_types]))

    def place(self, file: Location, row: int) -> str:
        line, _ = next(islice(read_cells(file, require_layout(file, self.wanted)), row, None))
        return f"line {line}"

    def starts_as_usual(self, first_line: str) -> bool:
        # A line does not say where it stood, so a title could not be told from a row, nor one header from another.
        return self.layout.header_line == 1 and not self.layout.padded and first_line == self.first_line

    def decode_lines(self, lines: pa.Array) -> pa.RecordBatch:
        lines = lines.filter(pc.not_equal(lines, self.first_line))
        table = parse_regular(join_lines(lines), self.layout)
        if table is not None and table.num_rows:
            return self._convert(table.combine_chunks().to_batches()[0])
        # Line by line, so that a cell of several lines, whose rest may lie in another task, is always refused.
        rows = [cells for line in lines.to_pylist() for _, cells in split_rows([line], self.layout, "CSV", 1)]
        return self._convert(rows_to_batch(rows, self.layout))

    def _cells(self, file: Location, columns: Collection[str]) -> Iterator[pa.RecordBatch]:
        layout = require_layout(file, self.wanted)
        self.check_header(file, layout)
        for column in columns:
            if column not in layout.columns:
                raise InputError(
                    f"{file}, line {layout.header_line}: there is no column {column!r}. "
                    f"Its columns are: {', '.join(layout.columns)}."
                )
        return layout_batches(file, layout)

    def _convert(self, cells: pa.RecordBatch) -> pa.RecordBatch:
        sizes = reduce(pc.add, map(pc.binary_length, cells.columns)).to_numpy() + cells.num_columns - 1
        own = [
            typed_cells(cells.column(column), column, data_type, self.decimal_comma)
            for column, data_type in self.where_types.items()
        ]
        return self.assemble(self.records(cells), sizes, own)


class CsvTable(CsvDecoder):
    def __init__(self, files: Sequence[Location], options: ReadOptions) -> None:
        super().__init__(files, options, [name for names in wanted_columns(options).values() for name in names])
        place = f"{files[0]}, line {self.layout.header_line}"
        self.columns = choose_columns(self.available, options, place)
        sample = self.take_sample(files)
        if self.columns["image"] in self.where_types and not _is_plain_number(sample.column(self.columns["image"])):
            self.where_types[self.columns["image"]] = pa.string()
        objects = self.columns["objects"]
        if text_type(sample.column(objects)) != pa.string():
            raise InputError(
                f"{place}: the column {objects!r} holds numbers or flags, but it must hold names.\n"
                'Name another with --objects-column. Write a name that is a number as a list: ["7"].'
            )
        self.bare_lists = {
            role: self._holds_bare_lists(sample, column) for role, column in self.columns.items() if role != "image"
        }

    def needed(self) -> Collection[str]:
        return self.columns.values()

    def records(self, cells: pa.RecordBatch) -> dict[str, pa.Array]:
        records = {"image": cells.column(self.columns["image"])}
        for role, bare_lists in self.bare_lists.items():
            names = cells.column(self.columns[role])
            if bare_lists is None:
                refuse_first(is_bare_list(names), names, _IN_DOUBT)
            records[role] = split_cells(names, bool(bare_lists))
        return records

    def check_header(self, file: Location, layout: Layout) -> None:
        found = choose_columns(layout.columns, self.options, f"{file}, line {layout.header_line}")
        for role in found.keys() - self.columns.keys():
            raise InputError(f"{file} has the column {found[role]!r}, unlike the files before it. Pass it on its own.")

    def _holds_bare_lists(self, sample: pa.RecordBatch, column: str) -> bool | None:
        """Whether `dog, cat` is two names, as it is unless the table has a row for each object. None if in doubt."""
        lists = pc.sum(is_bare_list(sample.column(column)), min_count=0).as_py()
        repeats = len(sample) - pc.count_distinct(sample.column(self.columns["image"])).as_py()
        sounds_plural = column.endswith("s") and not column.endswith("ss")
        if column == self.columns["objects"] and not sounds_plural and (repeats or not lists):
            return False
        return None if lists * _REPEATS_PER_LIST < repeats else True


def _is_plain_number(ids: pa.Array) -> bool:
    """Ids such as 1e5 are text, though they spell a number."""
    return bool(text_type(ids) == pa.int64())
