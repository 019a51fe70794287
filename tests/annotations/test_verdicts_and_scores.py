"""Columns that say "no" or "unsure" of an object, and rows of objects that `--where` leaves out."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from pope_spark.annotations.inputs import reading_options, record_batches
from pope_spark.annotations.tables import table_source
from pope_spark.annotations.tables.portable_sql import conjuncts
from pope_spark.errors import InputError
from pope_spark.options.groups.reading import ReadOptions

COLUMNS = ("objects", "absent", "unknown")


def states(given, **options):
    """Return "image name column" for each name of a source, or of an input that the driver reads."""
    if hasattr(given, "records"):
        rows = given.records.to_arrow().to_pylist()
    else:
        batches = record_batches(
            given if isinstance(given, tuple) else [given], reading_options(ReadOptions(**options))
        )
        rows = [row for batch in batches for row in batch.to_pylist()]
    return sorted(
        f"{row['image']} {name} {column}"
        for row in rows
        for column in COLUMNS
        for name in row.get(column) or ()
        if name
    )


def rows_with(column, *cells):
    """rows_with("label", "a dog", 1) is one row."""
    return [
        dict(zip(("image", "object", column), (*key.split(), value), strict=True))
        for key, value in zip(cells[::2], cells[1::2], strict=True)
    ]


ROWS = [
    {"image": "a", "object": "dog", "label": 1, "score": 0.9},
    {"image": "a", "object": "cat", "label": 0, "score": 0.8},
    {"image": "a", "object": "cup", "label": None, "score": None},
    {"image": "b", "object": "cat", "label": 1, "score": 0.01},
    {"image": "b", "object": "dog", "label": 0, "score": 0.3},
    {"image": "b", "object": "cup", "label": 1, "score": None},
]
STATES = ["a cat absent", "a cup unknown", "a dog objects", "b cat unknown", "b cup objects", "b dog unknown"]


def test_rows_of_objects(engine, open_on, table_as, table_kind):
    table = table_as(table_kind, ROWS, engine)
    assert states(open_on(engine, table, min_score=0.5)) == STATES
    if table_kind != "dataframe":
        assert states(table, min_score=0.5) == STATES


def test_lists_count_item_by_item(sail, open_on, table_as, table_kind):
    rows = [
        {
            "image": image,
            "objects": [row["object"] for row in own],
            "labels": [row["label"] for row in own],
            "scores": [row["score"] for row in own],
        }
        for image, own in (("a", ROWS[:3]), ("b", ROWS[3:]))
    ]
    assert states(open_on(sail, table_as(table_kind, rows, sail), min_score=0.5)) == STATES


@pytest.mark.parametrize("kind", ["parquet", "jsonl", "dataframe"])
def test_the_siblings_of_a_path_count(sail, open_on, table_as, kind):
    rows = [{"image": "a", "found": ROWS[:3]}, {"image": "b", "found": ROWS[3:]}]
    assert states(open_on(sail, table_as(kind, rows, sail), objects_column="found.object", min_score=0.5)) == STATES


def test_a_data_set_and_coco(sail, open_on, table_as, write):
    def objects(rows):
        return {"name": [row["object"] for row in rows]} | {
            key: [row[key] for row in rows] for key in ("label", "score")
        }

    data_set = table_as(
        "parquet", [{"image": "a", "objects": objects(ROWS[:3])}, {"image": "b", "objects": objects(ROWS[3:])}]
    )
    coco = {
        "images": [{"id": name, "width": 9, "height": 9} for name in "ab"],
        "categories": [{"id": name, "name": name} for name in ("dog", "cat", "cup")],
        "annotations": [
            {"image_id": row["image"], "category_id": row["object"], "bbox": [0, 0, 3, 3], **row} for row in ROWS
        ],
    }
    for given, format in ((data_set, "huggingface"), (write("coco.json", coco), "coco")):
        source = open_on(sail, given, min_score=0.5, wanted=["instances"])
        assert (source.format, states(source), states(given, min_score=0.5)) == (format, STATES, STATES)
    assert [[each["object"] for each in row] for row in source.records.to_arrow()["instances"].to_pylist()] == [
        ["dog"],
        ["cup"],
    ]


def test_scores_need_a_threshold(cases, table_as):
    for given in (table_as("csv", ROWS), cases / "scored-annotations/labels.json"):
        with pytest.raises(InputError, match=r"--min-score.*--score-column none"):
            states(given)
    table = table_as("csv", rows_with("confidence", "a dog", 0.9, "a cat", 0.3, "a cup", 0.01))
    assert states(table, min_score=0.5) == ["a cat unknown", "a cup unknown", "a dog objects"]
    assert states(table, min_score=0.5, unsure_score=0.1) == ["a cat unknown", "a dog objects"]
    assert states(table, score_column="none") == ["a cat objects", "a cup objects", "a dog objects"]
    assert states(table_as("csv", rows_with("score", "a dog", 1, "a cat", None))) == ["a cat objects", "a dog objects"]
    with pytest.raises(InputError, match="'score' is not a number for image 'a'"):
        states(table_as("csv", rows_with("score", "a dog", "high")))


def test_a_32_bit_score_equals_the_threshold(table_as):
    table = pa.table({"image": ["a"], "object": ["dog"], "p": pa.array([0.7], pa.float32())})
    assert states(table_as("parquet", table), score_column="p", min_score=0.7) == ["a dog objects"]


def test_an_option_must_have_a_use_in_some_input(table_as):
    plain, scored = table_as("csv", rows_with("note", "c bus", "")), table_as("csv", ROWS)
    for inputs in ((plain, scored), (scored, plain)):
        assert states(inputs, min_score=0.5) == [*STATES, "c bus objects"]
    with pytest.raises(InputError, match="--min-score has no effect"):
        states(plain, min_score=0.5)
    with pytest.raises(InputError, match="no column 'sure' for --score-column"):
        states(scored, score_column="sure", min_score=0.5)


def test_a_value_beside_a_list_describes_the_image(sail, open_on, table_as, table_kind):
    rows = [
        {"image": "a", "objects": ["dog", "cat"], "label": 0, "score": 0.2},
        {"image": "b", "objects": ["dog"], "label": 1, "score": 0.9},
    ]
    table = table_as(table_kind, rows, sail)
    assert states(open_on(sail, table)) == ["a cat objects", "a dog objects", "b dog objects"]
    assert states(open_on(sail, table, label_column="label")) == ["a cat absent", "a dog absent", "b dog objects"]


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ("label", ["Yes", " no", "unknown"], ["objects", "absent", "unknown"]),
        ("label", [True, False, None], ["objects", "absent", "unknown"]),
        ("present", [1, 0, 0], ["objects", "absent", "absent"]),
        ("label", [1, 1, 1], ["objects"] * 3),
        ("label", [0, 1, 2], ["objects"] * 3),
        ("label", [-1, 0, 7], ["objects"] * 3),
        ("label", ["bus", "no", "unknown"], ["objects"] * 3),
    ],
)
def test_what_is_a_verdict(table_as, column, values, expected):
    rows = rows_with(column, "a bus", values[0], "a cat", values[1], "a dog", values[2])
    assert [state.split()[2] for state in states(table_as("csv", rows))] == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["a cat", 0, "b dog", 1, "c dog", 1], "may be class numbers"),
        (["a cat", -1, "a dog", 1, "b cat", 1], "holds '-1' for image 'a'"),
        (["a cat", "yes", "a dog", "no", "b cat", "yse"], "holds 'yse' for image 'b'"),
        (["a cat", 0.2, "a dog", 1.0], "--score-column label"),
        (
            [each for image in range(12) for name in ("cat", "dog") for each in (f"{image} {name}", image % 2)],
            "whole image",
        ),
    ],
)
def test_a_doubtful_label_is_refused(table_as, cells, message):
    table = table_as("csv", rows_with("label", *cells))
    with pytest.raises(InputError, match=f"(?s)(?=.*{message}).*--label-column"):
        states(table)
    assert {state.split()[2] for state in states(table, label_column="none")} == {"objects"}


def test_the_last_row_of_a_sorted_table_decides(sail, open_on, write, read_labels, monkeypatch):
    monkeypatch.setattr(table_source, "PARALLEL_BYTES", 0)
    rows = "image,object,label\n" + "".join(f"{image},dog,1\n" for image in range(110_000))
    assert read_labels(open_on(sail, write("a.csv", rows + "z,dog,0\n")), column="absent")["z"] == ["dog"]
    lines = '{"image": "a", "object": "dog"}\n' * 10_001 + '{"image": "z", "object": "dog", "score": 0.1}\n'
    with pytest.raises(InputError, match="--min-score"):
        open_on(sail, write("a.jsonl", lines))


def test_values_that_do_not_match_their_objects_make_a_bad_row(table_as):
    rows = [
        {"image": image, "objects": ["dog", "cat"], "scores": [0.9] * count} for image, count in (("a", 2), ("b", 3))
    ]
    with pytest.raises(InputError, match="Image b does not have one value of 'scores' for each"):
        states(table_as("jsonl", rows), min_score=0.5)


def test_an_unsure_object_gives_no_instance(sail, open_on, table_as):
    rows = [{"image": "a", "objects": ["dog", "dog"], "scores": [0.1, 0.9], "boxes": [[0, 0, 1, 1], [0, 0, 0.5, 0.5]]}]
    source = open_on(sail, table_as("parquet", rows), wanted=["instances"], box_format="xyxy-shares", min_score=0.5)
    assert states(source) == ["a dog objects", "a dog unknown"]
    assert [each["right"] for each in source.records.to_arrow()["instances"][0].as_py()] == [0.5]


def test_the_column_unknown_objects(sail, open_on, table_as, table_kind):
    table = table_as(table_kind, [{"image": "a", "objects": ["dog"], "unknown_objects": ["cat"]}], sail)
    assert states(open_on(sail, table)) == ["a cat unknown", "a dog objects"]


AREAS = [
    {"image": "a", "object": "dog", "area": 0.5, "source": "x"},
    {"image": "a", "object": "ant", "area": 0.001, "source": "x"},
    {"image": "b", "object": "cat", "area": None, "source": "x"},
    {"image": "c", "object": "cow", "area": 0.5, "source": "x"},
    {"image": None, "object": "bus", "area": 0.0, "source": "x"},
]


def test_where_leaves_objects_unknown(engine, open_on, table_as, table_kind):
    where = "area > 0.01 AND (image IS NULL OR image != 'c')"
    source = open_on(engine, table_as(table_kind, AREAS, engine), where=where, wanted=["part"], kept=["source"])
    assert states(source) == ["a ant unknown", "a dog objects", "b cat unknown"]
    rows = source.records.to_arrow().to_pylist()
    assert sorted((row["image"], bool(row["left_out"]), row["part"] or [], row["kept"]) for row in rows) == [
        ("a", False, ["x"], {"source": "x"}),
        ("a", True, [], None),
        ("b", True, [], None),
    ]


def test_where_filters_a_table_of_lists(sail, open_on, table_as, table_kind):
    rows = [{"image": "a", "objects": names, "version": len(names)} for names in (["cat"], ["dog", "cup"])]
    assert states(open_on(sail, table_as(table_kind, rows, sail), where="version = 2")) == [
        "a cup objects",
        "a dog objects",
    ]


def test_a_term_on_partitions_leaves_files_unread(engine, open_on, tmp_path):
    table = pa.Table.from_pylist([row | {"day": day} for row, day in zip(AREAS, (1, 1, 1, 2, 2), strict=True)])
    pq.write_to_dataset(table, tmp_path / "folder", partition_cols=["day"])
    write_deltalake(tmp_path / "delta", table, partition_by=["day"])
    (unread,) = (tmp_path / "folder/day=2").iterdir()
    content = unread.read_bytes()
    unread.write_bytes(content[:4] + bytes(60) + content[64:])  # the footer stays readable
    for given in ("folder", "delta"):
        source = open_on(engine, tmp_path / given, where="day = 1 AND area BETWEEN 0.01 AND 1")
        assert states(source) == ["a ant unknown", "a dog objects", "b cat unknown"]


@pytest.mark.spark
def test_a_term_on_a_catalog_tables_partitions_filters(spark_engine, open_on, tmp_path):
    rows = spark_engine.spark.createDataFrame(
        [("a", "dog", 1, 9), ("a", "ant", 1, 1), ("c", "cow", 2, 9)], "image string, object string, day int, area int"
    )
    rows.write.format("delta").partitionBy("day").option("path", str(tmp_path / "days")).saveAsTable("days")
    try:
        assert states(open_on(spark_engine, input_table="days", where="day = 1 AND area > 5")) == [
            "a ant unknown",
            "a dog objects",
        ]
    finally:
        spark_engine.spark.sql("DROP TABLE days")


def test_where_on_open_images(sail, open_on, write):
    boxes = write("boxes.csv", "ImageID,LabelName,XMin,XMax,YMin,YMax\na,dog,0,1,0,1\na,ant,0,.1,0,.1\n")
    assert states(open_on(sail, boxes, where="XMax > 0.5")) == ["a ant unknown", "a dog objects"]


@pytest.mark.parametrize(
    ("condition", "terms"),
    [
        ("a AND (b and c)", ["a", "b", "c"]),
        ("a AND b OR c", ["a AND b OR c"]),
        ("(a OR b) AND NOT c", ["a OR b", "NOT c"]),
        ("a BETWEEN 1 AND 2 AND b = 'x AND y'", ["a BETWEEN 1 AND 2", "b = 'x AND y'"]),
        ("CASE WHEN a AND b THEN c END AND d", ["CASE WHEN a AND b THEN c END", "d"]),
        ("NOT (a AND b)", ["NOT (a AND b)"]),
        ("end > 1 AND (a OR b AND c)", ["end > 1 AND (a OR b AND c)"]),
    ],
)
def test_top_level_terms(condition, terms):
    assert [term.strip() for term in conjuncts(condition)] == terms


def test_sail_refuses_a_condition_that_overflows(sail, open_on, table_as):
    sides = pa.array([50_000, 10], pa.int32())
    table = table_as(
        "parquet", pa.table({"image": ["a", "b"], "objects": [["dog"]] * 2, "w": sides, "h": sides, "n": [2**62, 1]})
    )
    for where in ("w * h > 1000", "n + n > 0", "0 - n - n - n < 0", "w * 50000 > 0 AND substr(image, h - h + 1) != ''"):
        with pytest.raises(InputError, match="overflows a whole number"):
            open_on(sail, table, where=where)
    for where in ("bigint(w) * h > 1000", "w - 1 > 10 AND h > -5", "n - 1 > 1e+3"):
        assert states(open_on(sail, table, where=where)) == ["a dog objects"]


FACTS = [
    {"image": "a", "object": "person", "predicate": "riding", "anchor": "horse", "label": 1},
    {"image": "a", "object": "person", "predicate": "feeding", "anchor": "horse", "label": 0},
    {"image": "b", "object": "umbrella", "predicate": "green", "anchor": None, "label": None},
    {"image": "c", "object": "umbrella", "predicate": "red", "anchor": None, "label": 1},
]


def test_facts(engine, open_on, table_as, table_kind):
    table = table_as(table_kind, FACTS, engine)
    source = open_on(engine, table, where="predicate != 'red'")
    rows = source.records.to_arrow().to_pylist()
    assert (source.format, {(row["objects"], row["problem"]) for row in rows}) == ("facts", {(None, None)})
    assert sorted((row["image"], *fact.values()) for row in rows for fact in row["facts"]) == [
        ("a", "person", "feeding", "horse", "no"),
        ("a", "person", "riding", "horse", "yes"),
        ("b", "umbrella", "green", None, "unknown"),
    ]
    assert table_kind == "dataframe" or states(table) == []


def test_bad_facts(sail, open_on, write):
    for text, message in (
        ("image,object,predicate\na,cup,red\n", "no false facts"),
        ("image,object,predicate,label\na,cup,red,2\n", "holds '2' for image 'a'"),
        ("image,subject,predicate,object,label\na,man,riding,horse,yes\n", "`object` is the subject"),
    ):
        with pytest.raises(InputError, match=message):
            open_on(sail, write("a.csv", text))
    lines = json.dumps({"image": "a", "object": "cup", "predicate": " ", "label": True})
    (row,) = open_on(sail, write("a.jsonl", lines)).records.to_arrow().to_pylist()
    assert (row["facts"], row["problem"]) == (None, "has a fact without an object or a predicate")
