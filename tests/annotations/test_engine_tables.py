"""Parquet, Delta, catalog tables and DataFrames, on both engines."""

import decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from pope_spark.errors import InputError

EXPECTED = {"a": ["cat", "dog"], "b": ["kite"]}
WIDE = {"image": ["a", "b"], "objects": [["dog", "cat"], ["kite"]], "year": [2020, 2021]}
LONG = {"image": ["a", "a", "b"], "objects": ["dog", "cat", "kite"]}


def parquet(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


WRITERS = {
    "polars": lambda path: pl.DataFrame(WIDE).write_parquet(path),
    "polars categorical": lambda path: pl.DataFrame(LONG).cast(pl.Categorical).write_parquet(path),
    "polars list of categorical": lambda path: (
        pl.DataFrame(WIDE).cast({"objects": pl.List(pl.Categorical)}).write_parquet(path)
    ),
    "pandas": lambda path: pd.DataFrame(WIDE).set_index("image").to_parquet(path),
    "pandas categorical": lambda path: pd.DataFrame(LONG, dtype="category").to_parquet(path),
    "string views": lambda path: parquet(path, {key: pa.array(cells, pa.string_view()) for key, cells in LONG.items()}),
    "loose header": lambda path: parquet(path, {"Image": LONG["image"], "Object": LONG["objects"]}),
    "odd other columns": lambda path: parquet(
        path,
        WIDE
        | {
            "seen": pa.array([1, 2], pa.timestamp("ns")),
            "at": pa.array([1, 2], pa.time64("us")),
            "nothing": pa.nulls(2),
            "kind": pa.array(["x", "y"]).dictionary_encode(),
            "size": pa.array([1, 2], pa.uint64()),
        },
    ),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_parquet_from_any_writer(engine, open_on, read_labels, tmp_path, writer):
    path = tmp_path / "a.parquet"
    WRITERS[writer](path)
    assert read_labels(open_on(engine, path)) == EXPECTED
    assert read_labels(open_on(engine, path, where="image != ''")) == EXPECTED  # the engine reads it
    assert read_labels(path) == EXPECTED


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (pa.array([7, None], pa.int32()), ["7", None]),
        (pa.array([2**64 - 1, 3], pa.uint64()), ["18446744073709551615", "3"]),
        (pa.array([decimal.Decimal(10**20), None]), ["100000000000000000000", None]),
        (pa.array([123456789012.0, float("nan")]), ["123456789012", None]),
    ],
    ids=["int32", "uint64", "decimal", "float"],
)
def test_a_numeric_id_becomes_its_digits(engine, open_on, read_labels, tmp_path, ids, expected):
    path = parquet(tmp_path / "a.parquet", {"image": ids, "objects": [["dog"], ["cat"]]})
    assert (
        read_labels(open_on(engine, path)) == read_labels(path) == dict(zip(expected, [["dog"], ["cat"]], strict=True))
    )


def test_a_fractional_id_is_a_problem(sail, open_on, tmp_path):
    path = parquet(tmp_path / "a.parquet", {"image": [1.0, 2.5, 1e30], "objects": ["dog", "cat", "cow"]})
    source = open_on(sail, path)
    assert [row["objects"] for row in source.records.to_spark().collect() if row["problem"]] == [["cat"], ["cow"]]
    assert source.locate("2.5") == f"{path}, row 2"


def test_folder_with_mixed_schemas_and_unrelated_files(engine, open_on, read_labels, tmp_path, write):
    folder = tmp_path / "my [data] é {1} 50%"
    parquet(folder / "_one.parquet", {"image": ["a"], "objects": [["dog", "cat"]]})
    parquet(folder / "deep" / "000000_0", {"objects": ["kite"], "image": [5], "absent": ["cow"]})
    parquet(folder / "empty lists.PARQUET", {"image": ["c"], "objects": [[]]})
    parquet(folder / "no names.parquet", {"image": ["d"], "objects": [None]})
    parquet(folder / "_temporary" / "x.parquet", {"image": ["unfinished"], "objects": [["dog"]]})
    for name in ("_SUCCESS", ".x.parquet.crc", "README.md"):
        write(folder / name, "notes")
    source = open_on(engine, folder)
    assert read_labels(source) == {"a": ["cat", "dog"], "5": ["kite"], "c": [], "d": []}
    assert read_labels(source, column="absent")["5"] == ["cow"]


def test_partition_folders_are_columns(engine, open_on, read_labels, tmp_path):
    rows = pa.table({**LONG, "split": ["x y", "x y", "val"], "month": [9, 10, 10]})
    pq.write_to_dataset(rows, tmp_path / "t", partition_cols=["split", "month", "objects"])
    assert read_labels(open_on(engine, tmp_path / "t")) == read_labels(tmp_path / "t") == EXPECTED
    assert read_labels(open_on(engine, tmp_path / "t", where="split = 'x y' AND month > 9")) == {"a": ["cat"]}


def test_where_sees_the_inputs_own_columns(engine, open_on, read_labels, tmp_path):
    path = parquet(tmp_path / "a.parquet", {"file.name": ["a", "b"], "tags": WIDE["objects"], "image": [1, 2]})
    source = open_on(engine, path, image_column="file.name", objects_column="tags", where="image = 2")
    assert read_labels(source) == {"b": ["kite"]}


def test_where_on_pandas_timestamps(engine, open_on, read_labels, tmp_path):
    pd.DataFrame(WIDE | {"seen": pd.to_datetime(["2024-01-05", "2024-03-05"])}).to_parquet(tmp_path / "a.parquet")
    assert read_labels(open_on(engine, tmp_path / "a.parquet", where="month(seen) = 3")) == {"b": ["kite"]}


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("yaer > 1", "Its columns are: image, objects, year"),
        ("year >", "cannot be evaluated"),
        ("year", "not a condition"),
    ],
)
def test_bad_where(engine, open_on, tmp_path, where, message):
    with pytest.raises(InputError, match=message):
        open_on(engine, parquet(tmp_path / "a.parquet", WIDE), where=where)


def test_where_that_fails_on_a_row_is_diagnosed(engine, open_on, tmp_path):
    source = open_on(engine, parquet(tmp_path / "a.parquet", WIDE), where="cast(image AS int) > 1")
    with pytest.raises(InputError, match="try_cast"):
        source.diagnose()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"image": ["a"], "tags": [["dog"]]}, "no column 'objects'. Its columns are: image, tags"),
        ({"image": ["a"], "objects": [3]}, "'objects' has the type int64"),
        ({"image": ["a"], "objects": [[3]]}, "'objects' has the type list"),
        ({"image": [True], "objects": ["dog"]}, "'image' has the type bool"),
        ({"Image": ["a"], "IMAGE": ["b"], "objects": ["dog"]}, "could both be 'image'"),
    ],
)
def test_bad_columns_name_their_file(sail, open_on, tmp_path, columns, message):
    parquet(tmp_path / "t" / "good.parquet", WIDE)
    parquet(tmp_path / "t" / "odd.parquet", columns)
    with pytest.raises(InputError, match=rf"odd\.parquet: .*{message}"):
        open_on(sail, tmp_path / "t")


def test_corrupt_parquet(sail, open_on, tmp_path, write):
    whole = parquet(tmp_path / "whole.parquet", WIDE).read_bytes()
    for content in (whole[:-20], b"", b"text"):
        with pytest.raises(InputError, match=r"cut\.parquet: this Parquet file is corrupt"):
            open_on(sail, write("cut.parquet", content))
    with pytest.raises(InputError, match=r"pages\.parquet: this Parquet file is corrupt"):
        open_on(sail, write("pages.parquet", whole[:4] + b"\xff" * 40 + whole[44:])).diagnose()


def test_locate_finds_the_file_and_row(sail, open_on, tmp_path):
    parquet(tmp_path / "t" / "1.parquet", WIDE)
    second = parquet(tmp_path / "t" / "2.parquet", {"image": [" c ", " "], "objects": ["dog", "dog"]})
    source = open_on(sail, tmp_path / "t")
    assert (source.locate("c"), source.locate(None)) == (f"{second}, row 1", f"{second}, row 2")


def test_delta_is_pinned_and_honours_deletes(engine, open_on, read_labels, tmp_path):
    table = tmp_path / "t"
    write_deltalake(table, pa.table(WIDE), partition_by=["year"])
    write_deltalake(table, pa.table({"image": ["gone"], "objects": [["cow"]], "year": [2020]}), mode="append")
    DeltaTable(table).delete("image = 'gone'")
    source = open_on(engine, table)
    assert read_labels(table) == EXPECTED
    assert read_labels(open_on(engine, table, where="year = 2021")) == {"b": ["kite"]}
    write_deltalake(table, pa.table({"image": ["late"], "objects": [["cow"]], "year": [2020]}), mode="append")
    assert (source.format, source.notes, read_labels(source)) == ("delta", ("Delta version 2",), EXPECTED)


def test_a_folder_above_a_delta_table_is_refused(read_labels, tmp_path):
    write_deltalake(tmp_path / "tables" / "t", pa.table(WIDE))
    with pytest.raises(InputError, match="holds the Delta table"):
        read_labels(tmp_path / "tables")
    with pytest.raises(InputError, match="is a delta table, whose folder holds more than its rows"):
        read_labels(tmp_path / "tables" / "t", input_format="parquet")


def test_dataframe_and_catalog_table(engine, open_on, read_labels):
    frame = engine.from_arrow(pa.table(WIDE))
    assert read_labels(open_on(engine, frame)) == EXPECTED
    frame.createOrReplaceTempView("annotations")
    assert read_labels(open_on(engine, input_table="annotations", where="year > 2020")) == {"b": ["kite"]}
    with pytest.raises(InputError, match="no readable table 'nowhere'"):
        open_on(engine, input_table="nowhere")
    with pytest.raises(InputError, match="the DataFrame: the column 'year' has the type int64"):
        open_on(engine, frame, objects_column="year")


@pytest.mark.spark
def test_a_delta_table_in_the_catalog_is_pinned(spark_engine, open_on, read_labels, tmp_path):
    write_deltalake(tmp_path / "t", pa.table(WIDE))
    spark_engine.spark.sql(f"CREATE TABLE pinned USING delta LOCATION '{tmp_path / 't'}'")
    try:
        source = open_on(spark_engine, input_table="pinned")
        write_deltalake(tmp_path / "t", pa.table(WIDE).slice(1), mode="overwrite")
        assert (source.notes, read_labels(source)) == (("Delta version 0",), EXPECTED)
    finally:
        spark_engine.spark.sql("DROP TABLE pinned")


@pytest.mark.parametrize("scores", [[0.9, float("nan"), 0.9], [0.9, float("nan"), 0.7]])
def test_nan_is_a_missing_value(engine, open_on, read_labels, tmp_path, scores):
    pq.write_table(pa.table({"image": list("abc"), "objects": [["dog"]] * 3, "score": scores}), tmp_path / "a.parquet")
    assert sorted(read_labels(open_on(engine, tmp_path / "a.parquet", where="score > 0.5"))) == ["a", "c"]
    assert sorted(read_labels(open_on(engine, tmp_path / "a.parquet", where="score IS NULL"))) == ["b"]
