"""Which files a path stands for, and which reader each needs."""

from collections.abc import Callable, Collection, Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from pope_spark.errors import InputError
from pope_spark.files.location import Location, PathLike
from pope_spark.files.tabular import csv_batches, find_layout, read_rows
from pope_spark.files.text import open_binary, read_start
from pope_spark.scoring.records.fields import Fields, Records, table_of_columns
from pope_spark.scoring.records.json_files import open_json

Paths = PathLike | Location | Iterable[PathLike | Location]

_ENDINGS = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".txt", ".xlsx", ".parquet")
_BATCH_ROWS = 250_000


def given_locations(paths: Paths, flag: str) -> list[Location]:
    """One path or several, each of which exists, without repeats."""
    listed = [paths] if isinstance(paths, str) or not isinstance(paths, Iterable) else list(paths)
    if not listed or None in listed:
        raise InputError(f"{flag} needs at least one file or folder.")
    locations = list(dict.fromkeys(map(Location.parse, listed)))
    for location in locations:
        if not location.exists():
            raise InputError(f"{location}: no such file or folder. Check the path given to {flag}.")
    return locations


def is_delta_table(location: Location) -> bool:
    return (location / "_delta_log").is_dir()


def record_files(folder: Location) -> Iterator[Location]:
    """The files and Delta tables below a folder that may hold records, in name order."""
    for child in folder.children():
        if child.name.startswith((".", "_", "~$")):  # hidden files, Spark's markers and Excel's locks
            continue
        if child.is_dir():
            yield from [child] if is_delta_table(child) else record_files(child)
        elif child.name.lower().removesuffix(".gz").endswith(_ENDINGS):
            yield child


def open_records(location: Location, names: Collection[str]) -> Records:
    """The content decides the format, not the name. `names` are the columns by which to find a header row."""
    if location.is_dir():
        from pope_spark.storage.user_tables import delta_batches

        return _columnar(location, lambda columns: delta_batches(location, columns))
    with open_binary(location) as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return _columnar(location, lambda columns: _parquet_batches(location, columns))
    if magic == b"PK\x03\x04":
        from pope_spark.scoring.records.workbooks import open_workbook

        return open_workbook(location, names)
    start = read_start(location).lstrip()
    if not start or start[0] in "[{":
        return open_json(location)
    if find_layout(location, names) is None:
        return Records(location, "data row", {start.partition("\n")[0][:80]: None}, lambda fields: iter(()))
    first = next((row for _, row in read_rows(location, names)), None)
    return Records(location, "data row", first, lambda fields: _tables(location, csv_batches(location, names), fields))


def _columnar(location: Location, batches: Callable[[list[str] | None], Iterable[pa.RecordBatch]]) -> Records:
    def read(fields: Fields) -> Iterator[pa.Table]:
        return _tables(location, batches(sorted({path[0] for path in fields.values()})), fields)

    first = next((batch.slice(0, 1).to_pylist()[0] for batch in batches(None) if batch.num_rows), None)
    return Records(location, "data row", first, read)


def _parquet_batches(location: Location, columns: list[str] | None) -> Iterator[pa.RecordBatch]:
    try:
        with open_binary(location) as file:
            yield from pq.ParquetFile(file).iter_batches(_BATCH_ROWS if columns else 1, columns=columns)
    except (pa.ArrowInvalid, OSError) as error:
        raise InputError(f"{location} is not a readable Parquet file ({error}). Copy it again.") from error


def _tables(location: Location, batches: Iterable[pa.RecordBatch], fields: Fields) -> Iterator[pa.Table]:
    number = 1
    for batch in batches:
        yield table_of_columns(pa.Table.from_batches([batch]), fields, number, f"{location}, data row")
        number += batch.num_rows
