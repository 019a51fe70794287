"""CSV and TSV with a row for each image, or for each image and object."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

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
from pope_spark.readers.columns import choose_columns, wanted_columns
from pope_spark.readers.list_cells import BRACKETED, SEPARATORS, split_cells
from pope_spark.readers.source import ReadOptions
from pope_spark.readers.text_tables import SAMPLE_ROWS, Decoder
from pope_spark.readers.where import mentioned, text_type, typed_cells


class CsvDecoder(Decoder):
    """Cells are bound by each file's own header, never by position."""

    def __init__(self, files: Sequence[Location], options: ReadOptions, wanted: Collection[str]) -> None:
        super().__init__(options)
        self.wanted = wanted
        self.layout = require_layout(files[0], wanted)
        self.available = list(self.layout.columns)
        self.decimal_comma = self.layout.delimiter == ";"

    @abstractmethod
    def needed(self) -> Collection[str]:
        """The columns that `records` reads."""

    @abstractmethod
    def records(self, cells: pa.RecordBatch) -> dict[str, pa.Array]: ...

    def take_sample(self, files: Sequence[Location]) -> pa.RecordBatch:
        """The input's first rows. They settle the types for `--where`."""
        used = mentioned(self.options.where, self.available)
        columns = list(dict.fromkeys([*self.needed(), *used]))
        batches, rows = [rows_to_batch([], self.layout).select(columns)], 0
        for cells in (cells for file in files for cells in self._cells(file, columns)):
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

    def splittable(self, files: Sequence[Location]) -> bool:
        # An executor knows neither the file nor the number of a line, so it could not tell a title from a row.
        return self.layout.header_line == 1 and all(require_layout(file, self.wanted) == self.layout for file in files)

    def decode_lines(self, lines: pa.Array) -> pa.RecordBatch:
        table = parse_regular(join_lines(lines), self.layout)
        if table is not None and table.num_rows:
            return self._convert(table.combine_chunks().to_batches()[0])
        # Line by line, so that a cell of several lines, whose rest may lie in another task, is always refused.
        rows = [cells for line in lines.to_pylist() for _, cells in split_rows([line], self.layout, "CSV", 1)]
        return self._convert(rows_to_batch(rows, self.layout))

    def _cells(self, file: Location, columns: Collection[str]) -> Iterator[pa.RecordBatch]:
        layout: Layout = require_layout(file, self.wanted)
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
            role: self._holds_bare_lists(sample, column, files[0])
            for role, column in self.columns.items()
            if role != "image"
        }

    def needed(self) -> Collection[str]:
        return self.columns.values()

    def records(self, cells: pa.RecordBatch) -> dict[str, pa.Array]:
        lists = {role: split_cells(cells.column(self.columns[role]), bare) for role, bare in self.bare_lists.items()}
        return {"image": cells.column(self.columns["image"]), **lists}

    def _cells(self, file: Location, columns: Collection[str]) -> Iterator[pa.RecordBatch]:
        found = choose_columns(require_layout(file, self.wanted).columns, self.options, str(file))
        for role in found.keys() - self.columns.keys():
            raise InputError(f"{file} has the column {found[role]!r}, unlike the files before it. Pass it on its own.")
        return super()._cells(file, columns)

    def _holds_bare_lists(self, sample: pa.RecordBatch, column: str, file: Location) -> bool:
        """Whether `dog, cat` is two names. It is one in a table with a row for each object, where ids repeat."""
        cells = pc.utf8_trim_whitespace(sample.column(column))
        bare = cells.filter(pc.invert(pc.match_substring_regex(cells, BRACKETED)))
        separated = bare.filter(pc.match_substring_regex(bare, SEPARATORS))
        repeats = len(sample) - pc.count_distinct(sample.column(self.columns["image"])).as_py()
        sounds_plural = column.endswith("s") and not column.endswith("ss")
        if column == self.columns["objects"] and not sounds_plural and (repeats or not len(separated)):
            return False
        if len(separated) and len(separated) * 4 < repeats:
            raise InputError(
                f"{file}: is {separated[0].as_py()[:80]!r} in the column {column!r} one name or several? "
                "Most rows hold one name.\n"
                'Write such cells as lists, like ["dog", "cat"], or name the column `object` if each holds one name.'
            )
        return True


def _is_plain_number(ids: pa.Array) -> bool:
    """Ids such as 1e5 are text, though they spell a number."""
    return bool(text_type(ids) == pa.int64())
