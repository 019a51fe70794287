"""Records such as `{"image": ..., "objects": [...]}`, one a line (JSONL) or in one array."""

import io
import json
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from pope_spark.annotations.columns import choose_columns, to_records, wanted_columns
from pope_spark.annotations.records import NAMES, RECORD_SCHEMA, BadRow, shown
from pope_spark.annotations.row_filter import NOT_LIKE_THE_REST, json_type, mentioned
from pope_spark.annotations.source import ReadOptions
from pope_spark.annotations.text_tables import SAMPLE_FILES, SAMPLE_ROWS, Decoder
from pope_spark.errors import InputError
from pope_spark.files.json_stream import array_items
from pope_spark.files.lines import is_filled, join_lines, line_blocks
from pope_spark.files.location import Location
from pope_spark.files.text import open_text
from pope_spark.rules.names import clean_image_id

_KEY_SAMPLE_ROWS = 100
_BATCH_ROWS = 20_000


class JsonLines(Decoder):
    """Arrow parses a block whose lines are alike. Python parses any other, and so words every error."""

    def __init__(self, files: Sequence[Location], options: ReadOptions) -> None:
        super().__init__(options)
        rows = SAMPLE_ROWS if options.where or options.absent_column else _KEY_SAMPLE_ROWS
        sample = list(islice(chain.from_iterable(map(self._sample, files[:SAMPLE_FILES])), rows))
        if not sample:
            raise InputError(f"{files[0]} holds no records.")
        self.available = list(dict.fromkeys(key for _, record in sample for key in record))
        first = sample[0][0]
        self.columns = choose_columns(self.available, options, f"{first}, {self.place(first, 0)}")
        for role in ("unfit", "absent"):  # few records may have these
            name = wanted_columns(options)[role][0]
            if name not in self.columns.values():
                self.columns.setdefault(role, name)
        for column in mentioned(options.where, self.available):
            self.where_types[column] = json_type([record.get(column) for _, record in sample])

    def read(self, file: Location) -> Iterator[pa.RecordBatch]:
        for lines in line_blocks(file, self.options.max_record_bytes):
            if len(filled := lines.filter(is_filled(lines))):
                yield self.decode_lines(filled)

    def place(self, file: Location, row: int) -> str:
        with open_text(file) as text:
            numbers = (number for number, line in enumerate(text, start=1) if line.strip())
            return f"line {next(islice(numbers, row, None))}"

    def starts_as_usual(self, first_line: str) -> bool:
        return True

    def decode_lines(self, lines: pa.Array) -> pa.RecordBatch:
        sizes = pc.binary_length(lines).to_numpy()
        batch = self._parse_alike(lines)
        if batch is None:
            return self._convert([self._parse(line, row) for row, line in enumerate(lines.to_pylist())], sizes)
        records = to_records(batch, self.columns, "")
        own = [batch.column(column) for column in self.where_types]
        return self.assemble(dict(zip(records.schema.names, records.columns, strict=True)), sizes, own)

    def _sample(self, file: Location) -> Iterator[tuple[Location, dict[str, Any]]]:
        try:
            for row, record in enumerate(self._values(file)):
                yield file, _as_record(record, row)
        except BadRow as bad:
            raise InputError(f"{file}, {self.place(file, bad.row)}: {bad.cause}") from None

    def _values(self, file: Location) -> Iterator[Any]:
        blocks = line_blocks(file, self.options.max_record_bytes)
        lines = chain.from_iterable(lines.filter(is_filled(lines)) for lines in blocks)
        return (self._parse(line.as_py(), row) for row, line in enumerate(lines))

    def _parse_alike(self, lines: pa.Array) -> pa.RecordBatch | None:
        # Arrow also takes records that span lines or share one, and a bare `null`.
        if not pc.all(pc.starts_with(lines, "{")).as_py():
            return None
        first = self._parse(lines[0].as_py(), 0)
        types = {
            column: (pa.int64() if type(first.get(column)) is int else pa.string())
            if role == "image"
            else (pa.string() if isinstance(first.get(column), str) else NAMES)
            for role, column in self.columns.items()
        }
        if any(types.setdefault(column, data_type) != data_type for column, data_type in self.where_types.items()):
            return None
        block = join_lines(lines)
        try:
            table = pyarrow.json.read_json(
                io.BytesIO(block),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
                pyarrow.json.ParseOptions(pa.schema(types.items()), unexpected_field_behavior="ignore"),
            )
            table.validate(full=True)
        except pa.ArrowException:
            return None
        if table.num_rows != len(lines):
            return None
        # To Arrow a missing key is a null, but an image whose key is misspelled must not look empty.
        key = self.columns["objects"]
        for row in np.flatnonzero(table.column(key).is_null().to_numpy()):
            if key not in self._parse(lines[row].as_py(), int(row)):
                return None
        return table.combine_chunks().to_batches()[0]

    def _parse(self, line: str, row: int) -> Any:
        try:
            return json.loads(line.lstrip("\ufeff"))  # files joined with `cat` keep their marks
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        except (RecursionError, ValueError):
            cause = "a value is nested too deeply or too long"
        too_long = len(line) > self.options.max_record_bytes
        remedy = "It is also longer than --max-record-bytes" if too_long else "Each line must be one whole JSON object"
        raise BadRow(row, f"broken JSON ({cause}). {remedy}.")

    def _convert(self, values: list[Any], sizes: np.ndarray) -> pa.RecordBatch:
        records = [_as_record(value, row) for row, value in enumerate(values)]
        arrays = {}
        for role, column in self.columns.items():
            cells: list[Any] = [
                _image_id(record, column, row) if role == "image" else _names(record, column, row, role == "objects")
                for row, record in enumerate(records)
            ]
            arrays[role] = _array(cells, RECORD_SCHEMA.field(role).type, "{value} holds half of a surrogate pair.")
        own = []
        for column, data_type in self.where_types.items():
            cells = [record.get(column) for record in records]
            if data_type == pa.string():
                cells = [cell if isinstance(cell, str | None) else json.dumps(cell) for cell in cells]
            cause = NOT_LIKE_THE_REST.format(column=column, type=data_type, value="{value}")
            own.append(_array(cells, data_type, cause))
        return self.assemble(arrays, sizes, own)


class JsonArray(JsonLines):
    """The same records as the elements of one array, which only the driver can read."""

    def read(self, file: Location) -> Iterator[pa.RecordBatch]:
        values = self._values(file)
        while block := list(islice(values, _BATCH_ROWS)):
            yield self._convert(block, np.zeros(len(block), np.int32))

    def place(self, file: Location, row: int) -> str:
        return f"record {row + 1}"

    def starts_as_usual(self, first_line: str) -> bool:
        return False

    def _values(self, file: Location) -> Iterator[Any]:
        return array_items(file)


def _as_record(value: Any, row: int) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise BadRow(row, f'{shown(value)} is no record. Write an object such as {{"image": ..., "objects": [...]}}.')
    return value


def _image_id(record: dict[str, Any], column: str, row: int) -> str | None:
    try:
        return clean_image_id(record.get(column)) or None
    except InputError:
        raise BadRow(row, f"{column!r} is {shown(record[column])}, but an id is text or a whole number.") from None


def _names(record: dict[str, Any], column: str, row: int, required: bool) -> list[str | None] | None:
    if required and column not in record:
        raise BadRow(row, f"the key {column!r} is missing. Write [] for an image without objects.")
    names = record.get(column)
    if isinstance(names, str):
        return [names]
    if names is None or (isinstance(names, list) and all(isinstance(name, str | None) for name in names)):
        return names
    raise BadRow(row, f"{column!r} is {shown(names)}, but it must be a name or a list of names, as text.")


def _array(cells: list[Any], data_type: pa.DataType, cause: str) -> pa.Array:
    unfit = (pa.ArrowException, OverflowError, UnicodeError, TypeError)
    try:
        return _exactly(cells, data_type)
    except unfit:
        for row, cell in enumerate(cells):
            try:
                _exactly([cell], data_type)
            except unfit:
                raise BadRow(row, cause.replace("{value}", shown(cell))) from None
        raise


def _exactly(cells: list[Any], data_type: pa.DataType) -> pa.Array:
    # Told the type, Arrow would cut 1.5 down to 1. A cast refuses to.
    return pa.array(cells).cast(data_type) if data_type == pa.int64() else pa.array(cells, data_type)
