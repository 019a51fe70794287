"""Column options that lead into nested fields, and tables without a header."""

import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from pope_spark.annotations.tables import table_source
from pope_spark.errors import InputError

CREATE_ML = [
    {"image": "a.jpg", "annotations": []},
    {"image": "b.jpg", "annotations": [{"label": name, "coordinates": {"x": 5, "y": 5}} for name in ("oar", "boat")]},
]
VIDEOS = [
    {"files": [{"name": "a"}], "frames": [{"objects": [{"kind": "bus"}, {"kind": "car"}]}, {"objects": None}]},
    {"files": [{"name": "b"}, {"name": "x"}], "frames": [{"objects": []}, {"objects": [{"kind": "van"}]}]},
]
VIDEO_OPTIONS = {"image_column": "files.0.name", "objects_column": "frames.objects.kind"}
VIDEO_LABELS = {"a": ["bus", "car"], "b": ["van"]}


def test_bdd100k(cases, read_labels):
    labels = read_labels(cases / "nested-boxes/labels.json", image_column="name", objects_column="labels.category")
    assert labels == {"p0.jpg": ["bus", "bus", "rider"], "p1.jpg": ["truck"]}


@pytest.mark.parametrize("text", [json.dumps(CREATE_ML), "\n".join(map(json.dumps, CREATE_ML))], ids=["array", "lines"])
def test_create_ml(read_labels, write, text):
    labels = read_labels(write("a.json", text), objects_column="annotations.label")
    assert labels == {"a.jpg": [], "b.jpg": ["boat", "oar"]}


@pytest.mark.parametrize("column", ["objects", "annotations", "annotations.lable"])
def test_an_error_offers_the_path(read_labels, write, column):
    with pytest.raises(InputError, match=r"annotations\.label") as error:
        read_labels(write("a.json", CREATE_ML), objects_column=column)
    assert "--objects-column" in str(error.value)


@pytest.mark.parametrize("lacking", [{}, {"annotations": [{"label": "oar"}, {"name": "boat"}]}])
def test_an_image_whose_path_leads_nowhere_is_a_bad_row(read_labels, write, lacking):
    with pytest.raises(InputError, match=r"c\.jpg lacks 'annotations\.label'"):
        read_labels(write("a.json", [*CREATE_ML, {"image": "c.jpg", **lacking}]), objects_column="annotations.label")


def test_paths_in_typed_tables(engine, open_on, read_labels, tmp_path):
    table = pa.Table.from_pylist(VIDEOS)
    pq.write_table(table, tmp_path / "a.parquet")
    write_deltalake(tmp_path / "delta", table)
    for given in (tmp_path / "a.parquet", tmp_path / "delta", table):
        assert read_labels(given, **VIDEO_OPTIONS) == VIDEO_LABELS
        assert read_labels(open_on(engine, given, **VIDEO_OPTIONS)) == VIDEO_LABELS


def test_executors_follow_paths_and_take_column_names(sail, open_on, read_labels, write, monkeypatch):
    monkeypatch.setattr(table_source, "PARALLEL_BYTES", 0)
    monkeypatch.delattr(table_source, "_on_driver")
    lines = write("a.jsonl", "\n".join(map(json.dumps, CREATE_ML)))
    assert read_labels(open_on(sail, lines, objects_column="annotations.label"))["b.jpg"] == ["boat", "oar"]
    headerless = write("a.csv", "a,dog\nb,cat\n")
    assert read_labels(open_on(sail, headerless, columns="image,objects")) == {"a": ["dog"], "b": ["cat"]}


def test_a_table_without_a_header(cases, read_labels):
    path = cases / "no-header/labels.csv"
    with pytest.raises(InputError, match="--columns image,objects"):
        read_labels(path, separator="space")
    labels = read_labels(path, separator="space", columns="image,objects")
    assert labels == {"a1": ["fern", "moss"], "a2": ["moss"], "a3": ["fern", "pine", "rock"]}


@pytest.mark.parametrize(
    "text",
    [
        "dog, cat\ta\nobject\tb\n",
        "dog, cat;a\r\nobject;b\r\n",
        '"dog, cat",a\n\nobject,b',
        'Image,Objects\na,"dog, cat"\nb,object\n',
    ],
)
def test_delimiters_and_headers_under_columns(read_labels, write, text):
    assert read_labels(write("a.txt", text), columns=["objects", "image"]) == {"a": ["cat", "dog"], "b": ["object"]}


def test_a_workbook_without_a_header(read_labels, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["a", "dog"])
    workbook.active.append(["b", "cat"])
    workbook.save(tmp_path / "a.xlsx")
    assert read_labels(tmp_path / "a.xlsx", columns="image,objects") == {"a": ["dog"], "b": ["cat"]}


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("a,dog,1\nb,cat,2\n", "image,objects", "names 2 columns, but most rows"),
        ("My labels\na,dog\nb,cat\n", "image,objects", "line 1: 1 cell"),
        ("a,dog;cat\n", "image,objects", "either ',' or ';'"),
        ("a,dog\n", "image,tags", "no column 'objects'"),
        ("a,dog\n", "image,Image", "different names"),
    ],
)
def test_rows_that_do_not_fit_the_columns(read_labels, write, text, columns, message):
    with pytest.raises(InputError, match=message):
        read_labels(write("a.csv", text), columns=columns)


def test_records_inside_one_object(cases, read_labels, write):
    options = {"image_column": "samples.filepath", "objects_column": "samples.truth.detections.label"}
    labels = read_labels(cases / "records-in-an-object/samples.json", **options)
    assert labels == {"data/p1.jpg": ["grater", "lemon"], "data/p2.jpg": ["whisk"]}
    path = write("a.json", json.dumps({"info": {}, "images": [{"file": "a", "tags": ["dog"]}]}, indent=1))
    assert read_labels(path, image_column="images.file", objects_column="images.tags") == {"a": ["dog"]}


def test_items_of_another_kind(cases, read_labels, write):
    options = {"image_column": "data.image", "objects_column": "annotations.result.value.rectanglelabels"}
    path = cases / "mixed-list-items/tasks.json"
    assert read_labels(path, **options) == {"p1.jpg": ["deer"], "p2.jpg": ["boar"]}
    assert read_labels(path, column="unknown", **options) == {"p1.jpg": [], "p2.jpg": []}

    def with_item(item):
        task = {"data": {"image": "c"}, "annotations": [{"result": [item]}]}
        return write("a.json", [*json.loads(path.read_text()), task])

    polygon = with_item({"type": "polygonlabels", "value": {"polygonlabels": ["deer"]}})
    assert read_labels(polygon, column="unknown", **options)["c"] == ["deer"]
    with pytest.raises(InputError, match="Image c lacks"):
        read_labels(with_item({"type": "rectanglelabels", "value": {"x": 1}}), **options)


def test_a_list_of_structs_keeps_the_other_lists(cases, read_labels):
    assert read_labels(cases / "struct-list-table/labels.parquet", column="unfit")["p1.jpg"] == ["gate"]
