"""Every format with boxes gives the same instances."""

import json

import pandas as pd
import pytest
from deltalake import DeltaTable

import pope_spark
from pope_spark import InputError
from pope_spark.annotations.discovery import discover
from pope_spark.annotations.formats.base import all_formats
from pope_spark.annotations.inputs import instances_in, reading_options
from pope_spark.files.location import Location
from pope_spark.options.groups.reading import ReadOptions
from tests.support import boxed, write_jsonl

#: In an image of 200 by 100: a dog, and a crowd of cats.
DOG, CATS = (20, 10, 60, 50), (100, 50, 200, 100)
EXPECTED = [("cat", 0.5, 0.5, 1, 1, True), ("dog", 0.1, 0.1, 0.3, 0.5, False)]
COCO = {"images": [{"id": 1, "file_name": "a", "width": 200, "height": 100}]}
COCO["categories"] = [{"id": 1, "name": "dog"}, {"id": 2, "name": "cat"}]
MARKS = [
    {"image_id": 1, "category_id": 1, "bbox": [20, 10, 40, 40]},
    {"image_id": 1, "category_id": 2, "bbox": [100, 50, 100, 50], "iscrowd": 1},
]
VOC = "<object><name>{}</name><difficult>{}</difficult><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}"
VOC += "</ymax></bndbox></object>"
SIZE = {"image": "a", "width": 200, "height": 100}
FILES = {
    "coco.json": (COCO | {"annotations": MARKS}, {}),
    "results.json": (
        [MARKS[0] | {"score": 0.9}, MARKS[1] | {"score": 0.3}],
        {"min_score": 0.5, "categories": "coco.json"},
    ),
    "a.xml": (
        "<annotation><size><width>200</width><height>100</height></size>"
        f"{VOC.format('dog', 0, *DOG)}{VOC.format('cat', 1, *CATS)}</annotation>",
        {},
    ),
    "cvat.xml": (
        '<annotations><image name="a" width="200" height="100"><polygon label="dog" points="20,10;60,10;40,50"/>'
        '<box label="cat" xtl="100" ytl="50" xbr="200" ybr="100"><attribute name="is_crowd">true</attribute></box>'
        "</image></annotations>",
        {},
    ),
    "a.json": (
        {
            "shapes": [
                {"label": "dog", "shape_type": "circle", "points": [[40, 30], [60, 30]]},
                {"label": "cat", "shape_type": "rectangle", "points": [CATS[2:], CATS[:2]], "flags": {"iscrowd": True}},
            ],
            "imageWidth": 200,
            "imageHeight": 100,
        },
        {},
    ),
    "open.csv": (
        "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\na,/m/1,0.1,0.3,0.1,0.5,0\na,/m/2,0.5,1,0.5,1,1\n",
        {"categories": {"/m/1": "dog", "/m/2": "cat"}},
    ),
    "corners.csv": (
        "Image;Object;XMin;YMin;XMax;YMax;IsCrowd\r\na;dog;0,1;0,1;0,3;0,5;FALSE\r\na;cat;0,5;0,5;1;1;TRUE\r\n",
        {"box_format": "xyxy-shares"},
    ),
    "cells.csv": (
        "image,objects,boxes,crowd,width,height\n"
        'a,"dog, cat","[[40, 30, 40, 40], [150, 75, 100, 50]]","[0, 1]",200,100\n',
        {"box_format": "cxcywh"},
    ),
    "lists.jsonl": (
        SIZE | {"objects": ["dog", "cat"], "boxes": [DOG, CATS], "crowd": [False, True]},
        {"box_format": "xyxy"},
    ),
    "own.jsonl": (boxed("a", cat=[EXPECTED[0][1:]], dog=[EXPECTED[1][1:]]), {}),
}


def ingested(given, folder, engine, **options):
    pope_spark.ingest(given, folder, spark=engine.spark, **options)
    return sorted(tuple(box.values()) for _, box in instances_in([folder], ReadOptions()))


@pytest.mark.parametrize("name", FILES)
def test_a_file(sail, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    for each, (content, _) in FILES.items():
        (tmp_path / each).write_text(content if isinstance(content, str) else json.dumps(content))
    options = FILES[name][1]
    assert ingested(name, tmp_path / "out", sail, **options) == EXPECTED
    on_driver = instances_in([name], ReadOptions(**options))
    assert sorted(box["object"] for _, box in on_driver) == ["cat", "dog"]


def test_typed_tables_and_an_ingested_one(engine, tmp_path):
    rows = pd.DataFrame(SIZE | {"object": ["dog", "cat"], "bbox": [DOG, CATS], "iscrowd": [0, 1], "instances": 2})
    rows.to_parquet(tmp_path / "a.parquet")
    assert ingested(tmp_path / "a.parquet", tmp_path / "first", engine, box_format="xyxy") == EXPECTED
    assert ingested(tmp_path / "first", tmp_path / "again", engine) == EXPECTED


def test_parquet_that_tasks_read_themselves_and_gqa(sail, tmp_path):
    pd.DataFrame([FILES["lists.jsonl"][0]]).to_parquet(tmp_path / "a.parquet")
    assert ingested(tmp_path / "a.parquet", tmp_path / "out", sail, box_format="xyxy") == EXPECTED
    graph = {"a": SIZE | {"objects": {"1": {"name": "dog", "x": 20, "y": 10, "w": 40, "h": 40}}}}
    assert ingested(write_jsonl(tmp_path / "gqa.json", [graph]), tmp_path / "gqa", sail) == EXPECTED[1:]


def test_grouped_digits_and_a_missing_side(sail, tmp_path):
    lines = ["image;object;xmin;ymin;xmax;ymax;width;height", "a;dog;500;0;1\u202f000,0;50;2\u00a0000;100"]
    (tmp_path / "a.csv").write_text("\n".join([*lines, "a;cat;n/a;0;9;50;2000;100"]))
    pope_spark.ingest(tmp_path / "a.csv", tmp_path / "out", box_format="xyxy", spark=sail.spark)
    (instances,) = DeltaTable(tmp_path / "out").to_pyarrow_table()["instances"].to_pylist()
    assert {each["object"]: (each["left"], each["right"]) for each in instances} == {
        "dog": (0.25, 0.5),
        "cat": (None, None),
    }


def test_lvis_marks_non_exhaustive_categories_as_crowds(sail, tmp_path):
    images = [COCO["images"][0] | {"neg_category_ids": [], "not_exhaustive_category_ids": [1]}]
    file = write_jsonl(tmp_path / "lvis.json", [COCO | {"images": images, "annotations": MARKS[:1]}])
    options = reading_options(ReadOptions(), ["instances"])
    (batch,) = all_formats()["lvis"].batches(discover(Location.parse(file), options), options)
    assert [each["crowd"] for each in batch["instances"][0].as_py()] == [False, True]


@pytest.mark.parametrize(
    ("row", "box_format", "cause"),
    [
        (SIZE | {"boxes": [DOG]}, "xyxy", "item 1: image 'a' does not have four numbers"),
        (SIZE | {"boxes": [DOG, (100, 50, 20, 20)]}, "xyxy", "negative size"),
        (SIZE | {"boxes": [DOG, CATS]}, "xyxy-shares", "far outside"),
        ({"image": "a", "boxes": [DOG, CATS]}, "xyxy", "need the image's size"),
        (SIZE | {"boxes": [DOG, (20, 10, "60px", 50)]}, "xyxy", "not written as plain numbers"),
        (SIZE | {"boxes": [DOG, CATS], "width": "1,200"}, "xyxy", "not written as plain numbers"),
        (SIZE, "xywh", "needs a column `bbox`"),
        (SIZE | {"boxes": [DOG, CATS]}, None, "say what their numbers are with `box_format`"),
    ],
)
def test_bad_boxes(sail, tmp_path, row, box_format, cause):
    with pytest.raises(InputError, match=cause):
        pope_spark.build(
            [row | {"objects": ["dog", "cat"]}], tmp_path, strategies="count", box_format=box_format, spark=sail.spark
        )
