"""Tables in text files: what their decoders share, and the passes that the driver and the executors make."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pope_spark.annotations.records import RECORD_SCHEMA, BadRow
from pope_spark.annotations.source import ReadOptions
from pope_spark.errors import InputError
from pope_spark.files.folders import for_each
from pope_spark.files.lines import is_filled
from pope_spark.files.location import Location
from pope_spark.files.text import open_utf8
from pope_spark.rules.names import WHITE_SPACE

#: How much of an input decides the types of the columns that `--where` uses.
SAMPLE_ROWS = 100_000
SAMPLE_FILES = 100
_SMALL_FILE_BYTES = 64 << 10
_POOLED_FILES = 256


class Decoder(ABC):
    """Turns the rows of one text format into records, one for each row. It is sent to the executors.

    A batch has the records' columns, `problem`, and as `own_0`, `own_1`, ... the columns that `--where` needs.
    """

    #: Whether neighbouring rows of one image are merged on the way, because the format has very many.
    merges_rows = False

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.available: list[str] = []
        self.where_types: dict[str, pa.DataType] = {}

    @property
    def schema(self) -> pa.Schema:
        own = [pa.field(f"own_{index}", data_type) for index, data_type in enumerate(self.where_types.values())]
        return pa.schema([*RECORD_SCHEMA, pa.field("problem", pa.string()), *own])

    @abstractmethod
    def read(self, file: Location) -> Iterator[pa.RecordBatch]:
        """On the driver. A BadRow counts from the start of the batch that was due."""

    @abstractmethod
    def place(self, file: Location, row: int) -> str:
        """Where the file's row of this number stands: "line 7"."""

    @abstractmethod
    def starts_as_usual(self, first_line: str) -> bool:
        """Whether `decode_lines` can read a file that starts so, with its lines in any order among other files'."""

    @abstractmethod
    def decode_lines(self, lines: pa.Array) -> pa.RecordBatch:
        """On an executor: lines from anywhere in the files, none blank."""

    def assemble(self, records: dict[str, pa.Array], sizes: np.ndarray, own: Sequence[pa.Array]) -> pa.RecordBatch:
        """A batch in `schema`, with the rows whose size in bytes is past the limit marked."""
        limit = self.options.max_record_bytes
        if (sizes > limit).any():
            cause = "the record has {:,} bytes, and the limit is {:,} (--max-record-bytes)"
            problems = [cause.format(size, limit) if size > limit else None for size in sizes.tolist()]
            records = {**records, "problem": pa.array(problems, pa.string())}
        records = {**records, **{f"own_{index}": values for index, values in enumerate(own)}}
        schema = self.schema
        columns = [records[item.name] if item.name in records else pa.nulls(len(sizes), item.type) for item in schema]
        return pa.record_batch(columns, schema=schema)

    def compact(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        mergeable = self.merges_rows and not self.where_types and batch.column("problem").null_count == len(batch)
        return _merge_runs(batch) if mergeable and len(batch) else batch


def file_batches(decoder: Decoder, file: Location) -> Iterator[pa.RecordBatch]:
    rows = 0
    try:
        for batch in decoder.read(file):
            rows += len(batch)
            yield batch
    except BadRow as bad:
        raise InputError(f"{file}, {decoder.place(file, rows + bad.row)}: {bad.cause}") from None


def driver_batches(decoder: Decoder, files: Sequence[Location]) -> Iterator[pa.RecordBatch]:
    for small, run in groupby(files, lambda file: file.size() <= _SMALL_FILE_BYTES):
        while group := list(islice(run, _POOLED_FILES)):
            pooled = _pooled(decoder, group) if small and len(group) > 1 else None
            batches = chain.from_iterable(file_batches(decoder, file) for file in group) if pooled is None else [pooled]
            yield from map(decoder.compact, batches)


def _pooled(decoder: Decoder, files: Sequence[Location]) -> pa.RecordBatch | None:
    """Tiny files parsed together, since each call to Arrow costs more than their rows. None if one is unusual."""
    contents = for_each(_lines_of, files)
    if not all(decoder.starts_as_usual(lines[0].decode()) for lines in contents if lines):
        return None
    lines = pa.array(chain.from_iterable(contents), pa.string())
    try:
        return next(engine_batches(decoder, [pa.record_batch({"value": lines})]), None)
    except (BadRow, InputError):
        return None


def _lines_of(file: Location) -> list[bytes]:
    with open_utf8(file) as stream:
        return stream.read().splitlines()


def engine_batches(decoder: Decoder, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The executors' kernel: batches of lines in, records out."""
    for batch in batches:
        lines = batch.column(0).cast(pa.string())
        lines.validate(full=True)  # Spark passes on bytes that are not UTF-8
        lines = pc.utf8_rtrim(pc.utf8_ltrim(lines, "\ufeff"), "\r")
        if len(filled := lines.filter(is_filled(lines))):
            yield decoder.compact(decoder.decode_lines(filled))


def locate(decoder: Decoder, files: Sequence[Location], image: str | None) -> str | None:
    for file in files:
        row = find_image(file_batches(decoder, file), image)
        if row is not None:
            return f"{file}, {decoder.place(file, row)}"
    return None


def find_image(batches: Iterator[pa.RecordBatch], image: str | None) -> int | None:
    """The number of the image's first row; with None, of the first row that has no id."""
    rows = 0
    for batch in batches:
        ids = pc.utf8_trim(batch.column("image").fill_null(""), WHITE_SPACE)
        found: int = pc.index(ids, (image or "").strip(WHITE_SPACE)).as_py()
        if found >= 0:
            return rows + found
        rows += len(batch)
    return None


def _merge_runs(batch: pa.RecordBatch) -> pa.RecordBatch:
    images = batch.column("image")
    # Rows without an id stay apart, so that each is counted.
    continues = pc.and_(pc.equal(images[1:], images[:-1]), pc.not_equal(images[1:], "")).fill_null(False)
    starts = np.flatnonzero(np.concatenate([[True], ~continues.to_numpy(zero_copy_only=False)]))
    bounds = pa.array(np.append(starts, len(batch)))
    columns = [
        pa.ListArray.from_arrays(column.offsets.take(bounds), column.values, column.type)
        if pa.types.is_list(column.type) and not column.null_count
        else column.take(starts)
        for column in batch.columns
    ]
    return pa.record_batch(columns, schema=batch.schema)
