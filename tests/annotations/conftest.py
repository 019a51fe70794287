import itertools
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

import pope_spark
from pope_spark.annotations.inputs import open_sources, reading_options, record_batches
from pope_spark.options.groups.reading import ReadOptions
from tests.support import execution_in, rows_of, write_csv, write_jsonl


@pytest.fixture
def write(tmp_path):
    """Write text, bytes or a JSON value below the test's folder."""

    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def open_all(tmp_path_factory):
    """Return `open_all(engine, *inputs, **options)`, which opens the inputs as a list of sources."""
    folder, numbers = tmp_path_factory.mktemp("scratch"), itertools.count()

    def sources(engine, *inputs, wanted=(), named=None, kept=(), **options):
        execution = execution_in(folder / str(next(numbers)), engine)
        return open_sources(execution, inputs, reading_options(ReadOptions(**options), wanted, named, kept))

    return sources


@pytest.fixture
def open_on(open_all):
    """Return a function like `open_all`, for inputs that make a single source."""

    def open_source(*arguments, **options):
        (source,) = open_all(*arguments, **options)
        return source

    return open_source


@pytest.fixture
def table_as(tmp_path):
    """Return `table_as(kind, rows, engine)`, which gives the rows in the form that `table_kind` names."""
    numbers = itertools.count()

    def table(kind, rows, engine=None):
        rows = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows)
        path = tmp_path / f"table{next(numbers)}.{kind}"
        if kind == "jsonl":
            write_jsonl(path, rows.to_pylist())
        elif kind == "csv":
            write_csv(path, rows.column_names, [row.values() for row in rows.to_pylist()])
        elif kind == "delta":
            write_deltalake(path, rows)
        elif kind == "pandas":
            return rows.to_pandas()
        else:
            pq.write_table(rows, path)
        return engine.spark.read.parquet(str(path)) if kind == "dataframe" else path

    return table


@pytest.fixture(params=["parquet", "jsonl", "csv", "delta", "dataframe", "pandas"])
def table_kind(request):
    return request.param


@pytest.fixture
def read_labels():
    """Return a function that maps each image to the names in one column, of a source or of paths."""

    def names_by_image(*inputs, column="objects", **options):
        if hasattr(inputs[0], "records"):
            rows = inputs[0].records.to_arrow().to_pylist()
        else:
            rows = [
                row
                for batch in record_batches(inputs, reading_options(ReadOptions(**options)))
                for row in batch.to_pylist()
            ]
        labels = {}
        for row in rows:
            labels.setdefault(row["image"], []).extend(name for name in row.get(column) or [] if name is not None)
        return {image: sorted(names) for image, names in labels.items()}

    return names_by_image


@pytest.fixture
def counted(sail, tmp_path):
    """Return a function that counts each name's images; `counted.result` is the last summary."""

    def count(given, **options):
        count.result = pope_spark.stats(given, tmp_path / "out", spark=sail.spark, **options)
        return dict(rows_of(tmp_path / "out", "frequencies", "object", "image_count"))

    return count
