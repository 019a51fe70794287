"""The columns that describe an image, and what a source says of its classes."""

import datetime as dt
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from pope_spark.annotations.source import CAVEAT_PROPERTY
from pope_spark.annotations.table_properties import table_properties
from pope_spark.annotations.tables import table_source
from pope_spark.errors import InputError


def column(source, name):
    return {row["image"]: row.get(name) for row in source.records.to_arrow().to_pylist()}


def coco(names, **fields):
    return {
        "images": [{"id": 1, "file_name": f"{names[0]}.jpg", "width": 4, "height": 3, **fields}],
        "categories": [{"id": number, "name": name} for number, name in enumerate(names)],
        "annotations": [{"image_id": 1, "category_id": 0}],
    }


def test_part_split_and_split_key(engine, open_on, table_as, table_kind):
    rows = [
        {"image": "a", "objects": ["dog"], "dataset": "x, y", "split": " Train", "video": 7},
        {"image": "b", "objects": ["cat"], "dataset": "", "split": None, "video": None},
    ]
    source = open_on(engine, table_as(table_kind, rows, engine), wanted=["part", "split"], named={"split_key": "Video"})
    records = source.records.to_arrow().select(["image", "part", "split", "split_key"]).sort_by("image").to_pylist()
    assert [list(row.values()) for row in records] == [["a", ["x, y"], ["train"], ["7"]], ["b", None, None, None]]


def test_every_type_gives_the_same_text_and_is_kept(engine, open_on, table_as):
    moment = dt.datetime(2020, 1, 2, 3, 4, 5, tzinfo=dt.UTC)
    typed = {  # the values, the text, and the kept type
        "small": (pa.array([200], pa.uint8()), "200", pa.int16()),
        "huge": (pa.array([2**63], pa.uint64()), str(2**63), pa.decimal128(20)),
        "tiny": (pa.array([-3], pa.int8()), "-3", pa.int8()),
        "single": (pa.array([0.5], pa.float32()), "0.5", pa.float32()),
        "flag": (pa.array([True]), "true", pa.bool_()),
        "day": (pa.array([moment.date()]), "2020-01-02", pa.date32()),
        "the time": (
            pa.array([moment], pa.timestamp("ns", "UTC")),
            "2020-01-02 03:04:05.000000Z",
            pa.timestamp("us", "UTC"),
        ),
        "price": (pa.array([Decimal("1.50")]), "1.50", pa.decimal128(3, 2)),
        "word.s": (pa.array(["x"]).dictionary_encode(), "x", pa.string()),
    }
    path = table_as(
        "parquet", pa.table({"image": ["a"], "objects": [["dog"]]} | {name: each[0] for name, each in typed.items()})
    )
    for where in (None, "tiny < 0"):  # the tasks read the file, or the engine does
        source = open_on(engine, path, kept=list(typed), where=where, named={"part": "the time", "split_key": "huge"})
        assert source.records.schema.field("kept").type == pa.struct({name: each[2] for name, each in typed.items()})
        (row,) = source.records.to_arrow().to_pylist()
        assert row["kept"] == {name: each[0][0].as_py() for name, each in typed.items()}
        assert (row["part"], row["split_key"]) == ([typed["the time"][1]], [typed["huge"][1]])
    for name in ("single", "flag", "day", "word.s"):
        assert column(open_on(engine, path, named={"part": name}), "part") == {"a": [typed[name][1]]}


def test_a_pandas_category_under_where(engine, open_on, table_as):
    words = pa.array(["x"]).dictionary_encode()
    rows = pa.table({"image": ["a"], "object": words, "source": words, "seen": pa.array([0], pa.timestamp("ns"))})
    for kind in ("parquet", "pandas"):
        source = open_on(engine, table_as(kind, rows), kept=["source"], where="source = 'x' AND year(seen) < 2000")
        assert column(source, "kept") == {"a": {"source": "x"}}


def test_a_list_gives_several_values_and_a_record_none(sail, open_on, table_as):
    rows = [{"image": "a", "objects": ["dog"], "source": {"url": "u"}, "sites": [3, None, 4]}]
    for kind in ("parquet", "jsonl"):
        table = table_as(kind, rows)
        assert column(open_on(sail, table, wanted=["part"]), "part") == {"a": None}
        assert column(open_on(sail, table, named={"part": "sites"}), "part") == {"a": ["3", "4"]}
        assert column(open_on(sail, table, named={"part": "source.url"}), "part") == {"a": ["u"]}
        with pytest.raises(
            InputError, match=r"no column 'site' for --stats-by. Its columns are: image, objects, source"
        ):
            open_on(sail, table, named={"part": "site"})
        with pytest.raises(InputError, match="cannot keep 'sites'"):
            open_on(sail, table, kept=["sites"])


@pytest.mark.parametrize("kind", ["parquet", "csv", "csv on the executors"])
def test_folders_are_columns(sail, open_on, tmp_path, write, monkeypatch, kind):
    for image, folder in (("a", "source=x/year=2020"), ("b", "source=y/year=2021"), ("c", "source=y/year=2021")):
        path = write(f"set/{folder}/{image}.{kind[:7].split()[0]}", f"image,objects\n{image},dog\n")
        if kind == "parquet":
            pq.write_table(pa.table({"image": [image], "objects": [["dog"]]}), path)
    if "executors" in kind:
        monkeypatch.setattr(table_source, "PARALLEL_BYTES", 0)
        monkeypatch.delattr(table_source, "_on_driver")
    source = open_on(sail, tmp_path / "set", wanted=["part"], kept=["year"])
    assert source.records.is_direct
    assert column(source, "part") == {"a": ["x"], "b": ["y"], "c": ["y"]}
    assert column(source, "kept") == {"a": {"year": 2020}, "b": {"year": 2021}, "c": {"year": 2021}}


def test_all_inputs_get_one_type_of_kept(engine, open_all, table_as, write):
    inputs = [
        table_as("parquet", pa.table({"image": ["a"], "objects": [["dog"]], "licence": pa.array([1], pa.int8())})),
        write("b.csv", "image,objects,URL,licence\nb,cat,u,2\n"),
        write("c.json", coco(["cow"], licence=3)),
        write("d.xml", "<annotation><object><name>bus</name></object></annotation>"),
    ]
    sources = open_all(engine, *inputs, kept=["Url", "licence"])
    assert {each.records.schema.field("kept").type for each in sources} == {
        pa.struct({"Url": pa.string(), "licence": pa.int64()})
    }
    kept = [tuple(value.values()) for each in sources for value in column(each, "kept").values()]
    assert kept == [(None, 1), ("u", 2), (None, 3), (None, None)]


def test_a_kept_column_must_exist_and_have_one_type(sail, open_all, write):
    inputs = [write("a.csv", "image,objects,n\na,dog,1\n"), write("b.csv", "image,objects,n,m\nb,dog,x,1\n")]
    with pytest.raises(InputError, match=r"no column 'url' for --keep-columns. Its columns are: image, objects, n, m"):
        open_all(sail, *inputs, kept=["url"])
    with pytest.raises(InputError, match="has the types int64 and string"):
        open_all(sail, *inputs, kept=["n"])


def test_coco_images_count_only_when_named(sail, open_on, write):
    path = write("a.json", coco(["dog"], source="x", video={"id": 5}))
    source = open_on(sail, path, wanted=["part", "size"], named={"split_key": "video.id"})
    assert [column(source, name)["dog.jpg"] for name in ("part", "split_key", "size")] == [None, ["5"], [4, 3]]
    with pytest.raises(InputError, match=r"no column 'site' for --split-by. Its columns are: id, file_name"):
        open_on(sail, path, named={"split_key": "site"})
    with pytest.raises(InputError, match="no column 'site' for --split-by"):
        open_on(sail, write("a.xml", "<annotation/>"), named={"split_key": "site"})


def test_a_tables_size_needs_box_format(sail, open_on, write):
    path = write("a.csv", "image,object,x,y,w,h,width,height\na,dog,0,0,1,1,4,3\nb,dog,,,,,,\n")
    assert column(open_on(sail, path, wanted=["size"]), "size") == {"a": None, "b": None}
    assert column(open_on(sail, path, wanted=["size"], box_format="xywh"), "size") == {"a": [4, 3], "b": None}


def test_yolo_keys_are_splits(sail, open_on, write):
    for name in ("train/a", "val/b"):
        write(f"set/labels/{name}.txt", "0 .5 .5 .1 .1\n")
    description = write("set/data.yaml", "names: [dog, cat]\ntrain: images/train\nVal: images/val\ntest: images/val\n")
    source = open_on(sail, description, wanted=["split"])
    assert (column(source, "split"), source.classes) == ({"a": ["train"], "b": ["val", "test"]}, ("dog", "cat"))


def test_a_data_sets_splits_columns_and_classes(sail, open_on, open_all, tmp_path):
    def part(path, names):
        features = {"info": {"features": {"label": {"_type": "ClassLabel", "names": names}}}}
        table = pa.table(
            {"image_id": [path.stem], "label": [1], "site": [4]}, metadata={"huggingface": json.dumps(features)}
        )
        path.parent.mkdir(exist_ok=True)
        pq.write_table(table, path)
        return path

    for name in ("Train-00000", "test-00000"):
        part(tmp_path / f"set/{name}.parquet", ["cat", "dog"])
    source = open_on(sail, tmp_path / "set", wanted=["split"], named={"part": "site"}, kept=["site"])
    assert (column(source, "split"), source.classes) == (
        {"Train-00000": ["train"], "test-00000": ["test"]},
        ("cat", "dog"),
    )
    assert (column(source, "part")["test-00000"], column(source, "kept")["test-00000"]) == (["4"], {"site": 4})
    assert column(open_on(sail, part(tmp_path / "one/a.parquet", ["cat", "dog"]), wanted=["split"]), "split") == {
        "a": None
    }
    part(tmp_path / "set/validation-00000.parquet", ["bus", "van"])
    assert [each.classes for each in open_all(sail, tmp_path / "set")] == [("cat", "dog"), ("bus", "van")]


def test_files_with_different_classes_are_separate_sources(sail, open_all, write, read_labels):
    for name, classes in (("a", ["dog", "cat"]), ("b", ["bus", "van"]), ("c", ["Cat", "dog"])):
        folder = write(f"coco/{name}.json", coco(classes)).parent
        columns = write(f"columns/{name}.csv", f"image,{','.join(classes)}\n{classes[0]}.jpg,1,0\n").parent
    for given in (folder, columns):
        sources = open_all(sail, given)
        assert [(each.classes, sorted(read_labels(each))) for each in sources] == [
            (("dog", "cat"), ["Cat.jpg", "dog.jpg"]),
            (("bus", "van"), ["bus.jpg"]),
        ]
        assert sources[1].name.startswith(str(given / "b."))


def test_cvat_declares_its_labels(sail, open_on, write):
    labels = "<label><name>dog</name><attributes><attribute><name>age</name></attribute></attributes></label>"
    labels += "<label><name>cat</name></label>"
    path = write(
        "a.xml", f'<annotations><meta><task><labels>{labels}</labels></task></meta><image name="a"/></annotations>'
    )
    assert open_on(sail, path).classes == ("dog", "cat")


def test_which_inputs_cannot_prove_an_absence(sail, open_on, write):
    graph = write("gqa.json", {"1": {"objects": {"2": {"name": "dog"}}}})
    boxes = write("boxes.csv", "ImageID,LabelName,XMin,XMax,YMin,YMax\na,/m/1,0,1,0,1\n")
    labels = write("labels.csv", "ImageID,LabelName,Confidence\na,/m/1,1\n")
    assert "GQA names objects freely" in open_on(sail, graph).cannot_prove_absence
    assert "image-level labels" in open_on(sail, boxes, categories={"/m/1": "dog"}).cannot_prove_absence
    assert open_on(sail, boxes, labels, categories={"/m/1": "dog"}).cannot_prove_absence is None
    for image, is_open_images in (("000026e7ee790996", True), ("a.jpg", False)):
        named = write("named.csv", f"ImageID,LabelName,XMin,XMax,YMin,YMax\n{image},Dog,0,1,0,1\n")
        assert bool(open_on(sail, named).cannot_prove_absence) == is_open_images


def test_properties_survive_in_a_table(sail, open_on, write, tmp_path):
    def stored(name, properties):
        rows = pa.table({"image": ["a"], "objects": [["dog"]], "site": ["x"]})
        write_deltalake(tmp_path / name, rows)
        log = tmp_path / name / "_delta_log" / f"{0:020}.json"
        log.write_text(log.read_text().replace('"configuration":{}', f'"configuration":{json.dumps(properties)}'))
        return open_on(sail, tmp_path / name, wanted=["part"])

    graph = open_on(sail, write("gqa.json", {"1": {"objects": {"2": {"name": "dog"}}}}))
    listed = open_on(sail, write("coco.json", coco(["dog", "caf\u00e9"])))
    source = stored("one", table_properties([listed], stats_by="site"))
    assert (source.classes, source.stats_by, source.cannot_prove_absence) == (("dog", "caf\u00e9"), "site", None)
    assert column(source, "part") == {"a": ["x"]}
    source = stored("both", table_properties([listed, graph]))
    assert (source.classes, source.stats_by, source.cannot_prove_absence) == (None, None, graph.cannot_prove_absence)
    assert "GQA" in stored("earlier", {CAVEAT_PROPERTY: graph.caveat}).cannot_prove_absence
