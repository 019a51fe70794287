import gzip
import lzma
import shutil

import pyarrow.parquet as pq
import pytest

import pope_spark
from pope_spark.errors import InputError
from pope_spark.files.encoding import using_encoding

ROW = " 0.5 0.5 0.2 0.2\n"


def thing(name, extra="", side=10):
    box = f"<bndbox><xmin>1</xmin><ymin>1.0</ymin><xmax>{side}</xmax><ymax>{side}</ymax></bndbox>"
    return f"<object><name>{name}</name>{extra}{box}</object>"


def voc(*things, file_name="a.jpg"):
    size = "<size><width>100</width><height>100</height></size>"
    head = f"<filename>{file_name}</filename><owner><name>Ann</name></owner>{size}"
    return f"<annotation>{head}{''.join(things)}</annotation>"


def test_voc_objects_parts_and_difficulty(read_labels, write):
    person = thing("person", "<difficult/><part><name>hand</name></part>")
    hard = "<difficult>1</difficult>"
    path = write("a.xml", voc(person, thing("dog", hard, side=90), thing("dog", side=9), thing("cat", hard)))
    assert (read_labels(path), read_labels(path, column="unfit")) == ({"a.jpg": ["dog", "person"]}, {"a.jpg": ["cat"]})
    assert read_labels(path, keep_difficult=True) == {"a.jpg": ["cat", "dog", "person"]}
    assert read_labels(path, min_area=0.01) == {"a.jpg": ["person"]}


@pytest.mark.parametrize(("encoding", "name"), [("utf-8", "狗"), ("utf-16", "狗"), ("gbk", "狗"), ("latin1", "café")])
@pytest.mark.parametrize("requested", [None, "cp1251"])
def test_xml_declares_its_own_encoding(read_labels, write, encoding, name, requested):
    content = (f'<?xml version="1.0" encoding="{encoding}"?>\n' + voc(thing(name))).encode(encoding)
    with using_encoding(requested):
        assert read_labels(write("a.xml", content)) == {"a.jpg": [name]}
        assert read_labels(write("a.xml.gz", gzip.compress(content))) == {"a.jpg": [name]}


@pytest.mark.parametrize("head", ["", '<?xml version="1.0"?>'])
def test_xml_that_declares_no_encoding_follows_the_option(read_labels, write, head):
    path = write("a.xml", (head + voc(thing("狗"))).encode("gbk"))
    with pytest.raises(InputError, match=r"a\.xml, line 1: this is not UTF-8 text.*set --encoding"):
        read_labels(path)
    with using_encoding("gbk"):
        assert read_labels(path) == {"a.jpg": ["狗"]}


@pytest.mark.parametrize("declared", ["utf-8", "klingon", "zlib"])
def test_xml_with_a_wrong_declaration(read_labels, write, declared):
    path = write("a.xml", (f'<?xml version="1.0" encoding="{declared}"?>' + voc(thing("狗"))).encode("gbk"))
    with pytest.raises(InputError, match=f"this is not {declared.upper()} text. The file itself declares"):
        read_labels(path)


def test_a_compressed_file_lends_its_stem_as_the_id(read_labels, write):
    path = write("000005.xml.xz", lzma.compress(voc(thing("dog"), file_name="").encode()))
    assert read_labels(path) == {"000005": ["dog"]}


def test_a_voc_split_list(read_labels, write):
    write("VOC/Annotations/000005.xml", voc(thing("dog"), file_name=""))
    write("VOC/Annotations/000006.xml", voc(file_name="6.jpg"))
    split = write("VOC/ImageSets/Main/val.txt", "000005\r\n")
    assert read_labels(split) == {"000005": ["dog"]}
    assert read_labels(split.parents[2]) == {"000005": ["dog"], "6.jpg": []}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE annotation [<!ENTITY x "dog">]>' + voc(thing("&x;")), "never expanded"),
        (voc(thing("salt & pepper"), file_name="b.jpg"), "line 1: broken XML"),
        (voc(thing(""), file_name="b.jpg"), "has no <name>"),
        (voc(thing("dog", "<difficult>2</difficult>"), file_name="b.jpg"), "must be 0 or 1"),
        (voc(), r"which .*a\.xml is named after"),
        ("<html/>", "not Pascal VOC"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_voc(read_labels, write, text, message):
    write("a.xml", voc())
    with pytest.raises(InputError, match=rf"b\.xml.*{message}"):
        read_labels(write("b.xml", text).parent)


def test_ultralytics_images_without_labels_show_nothing(sail, open_on, read_labels, write):
    for name in ("a.1.jpg", "empty.png", "unlabelled.JPG"):
        write(f"set/train/images/{name}", b"")
    write("set/train/labels/a.1.txt", f"0{ROW}\n1.0{ROW}")
    write("set/train/labels/empty.txt", "")
    write("set/train/labels/classes.txt", "x\ny\n")
    settings = "train: ../train/images\ntest: ../test/images\nnc: 2\nnames: [no, 1]\ndownload: !!python/name:os.abort"
    source = open_on(sail, write("set/data.yaml", settings).parent)
    assert read_labels(source) == {"a.1.jpg": ["1", "no"], "empty.png": [], "unlabelled.JPG": []}
    assert source.notes == (
        "the test split (../test/images) has no files",
        "1 image has no label file, and so no object",
    )


def test_yolo_names_that_repeat_across_splits_keep_their_folder(read_labels, write):
    for number, split in enumerate(("train", "val")):
        write(f"set/images/{split}/1.jpg", b"")
        write(f"set/labels/{split}/1.txt", f"{number}{ROW}")
    write("set/val.txt", "./images/val/1.jpg\n")
    path = write("set/d.yml", "path: ../datasets/set\ntrain: [images/train]\nval: val.txt\nnames:\n  1: cat\n  0: dog")
    assert read_labels(path) == {"train/1.jpg": ["dog"], "val/1.jpg": ["cat"]}


def test_a_folder_of_yolo_labels_with_outlines(read_labels, write):
    folder = write("labels/a.txt", f"0 0 0 1 0 0 1\n1 0.5 0.5 1 0.6\n2{ROW}").parent
    with pytest.raises(InputError, match="--categories"):
        read_labels(folder)
    categories = str(write("my.names", "half\nmost\nlittle\n\n".encode("utf-8-sig")))
    assert read_labels(folder, categories=categories, min_area=0.5) == {"a": ["half", "most"]}
    assert read_labels(folder, categories=categories, min_area=0.51) == {"a": ["most"]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"labels/a.txt": f"0{ROW}2{ROW}"}, "a.txt, line 2: the class 2 is not among the 2 names"),
        ({"labels/a.txt": f"dog{ROW}"}, "line 1: .* is not a label"),
        ({"labels/a.txt": "0 0.5 0.5 0.2 0.2 0.9"}, "a model's prediction"),
        ({"labels/a.txt": "", "images/b.jpg": ""}, "a.txt, but its image is not there"),
        ({"images/b.jpg": ""}, "none of its images has a label file"),
        ({}, "none of its splits was found"),
        ({"data.yaml": "nc: 3\nnames: [a, b]"}, "counts 3 classes but has 2 names"),
        ({"data.yaml": "nc: 3"}, "`names` must give"),
        ({"data.yaml": "names: [a"}, "broken YAML"),
        ({"data.yaml": "names: n.txt", "n.txt": "a\nb\n\nc"}, "line 3: the line is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_yolo(read_labels, write, tmp_path, files, message):
    for name, text in {"data.yaml": "train: images\nnames: [dog, cat]", **files}.items():
        write(name, text)
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path / "data.yaml")


@pytest.mark.parametrize(("case", "images"), [("yolo-validation-key", 2), ("yolo-license-plates", 3)])
def test_yolo_splits_and_files_with_unusual_names(cases, read_labels, case, images):
    assert ["car" in names for names in read_labels(cases / case).values()] == [True] * images


def test_no_yolo_file_is_skipped(write, counted, tmp_path):
    write("d/data.yaml", "train: images/train\nholdout: images/_extra\nlicense: CC BY\nnames: [car]\n")
    for name, suffix in {
        "train/readme": ".jfif",
        "train/test": ".raw",
        "train/b": ".JPG",
        "_extra/notice": "",
    }.items():
        write(f"d/images/{name}{suffix}", b"")
        write(f"d/labels/{name}.{'TXT' if suffix == '.JPG' else 'txt'}", f"0{ROW}")
    write("d/labels/train/README.roboflow.txt", "Made with a tool™.".encode("cp1252"))
    write("d/labels/train/._b.txt", b"\0\5")
    assert counted(tmp_path / "d") == {"car": 4}
    assert "1 file was skipped as system or uncommitted" in str(counted.result["input"]["sources"][0]["notes"])


def test_a_label_without_an_image_is_a_bad_row(cases, counted, tmp_path):
    folder = shutil.copytree(cases / "yolo-two-splits", tmp_path / "d")
    (folder / "images/val/3.png").unlink()
    with pytest.raises(InputError, match=r"(?s)3\.txt, but its image is not there.*`max_bad_rows` is 0"):
        counted(folder)
    assert len(counted(folder, max_bad_rows=1)) == 9


def test_images_in_a_folder_for_each_split(sail, cases, tmp_path):
    folder = shutil.copytree(cases / "yolo-two-splits", tmp_path / "d")
    pope_spark.build(folder, tmp_path / "t", strategies="random", spark=sail.spark)
    pope_spark.export(tmp_path / "t", "parquet", tmp_path / "q", image_root=folder / "images")
    paths = pq.read_table(tmp_path / "q/coco_pope.parquet")["image_path"].to_pylist()
    assert set(paths) == set(map(str, folder.rglob("*.png")))
    shutil.copy(folder / "images/val/2.png", folder / "images/train")
    with pytest.raises(InputError, match=r"as both train/2\.png and val/2\.png"):
        pope_spark.export(tmp_path / "t", "parquet", tmp_path / "q", image_root=folder / "images")


def test_a_file_that_names_another_image(cases, write, read_labels, tmp_path, caplog):
    with pytest.raises(InputError, match="--ids-from content, or --ids-from file-name"):
        read_labels(cases / "voc-renamed/voc")
    renamed = read_labels(cases / "voc-renamed/voc", ids_from="file-name")
    assert (len(renamed), [image for image, names in renamed.items() if "dog" in names]) == (3, ["1.png"])
    assert read_labels(cases / "voc-renamed/voc", ids_from="content")["2.png"] == ["dog"]
    write("me/b.json", {"shapes": [{"label": "owl", "points": []}], "imagePath": "..\\old\\a.jpg"})
    assert read_labels(tmp_path / "me") == {"a.jpg": ["owl"]}
    assert "--ids-from" in caplog.text
    assert read_labels(tmp_path / "me", ids_from="file-name") == {"b.jpg": ["owl"]}


def test_a_deleted_object_is_not_there(cases, read_labels):
    assert read_labels(cases / "deleted-objects/xml") == {"p1.jpg": ["fountain"]}


def test_files_that_name_each_others_images(read_labels, write):
    write("a.xml", voc(thing("dog"), file_name="b.jpg"))
    folder = write("b.xml", voc(thing("cat"), file_name="a.jpg")).parent
    for given in (folder, folder / "a.xml"):
        with pytest.raises(InputError, match=r"is 'b\.jpg', which .*b\.xml is named after"):
            read_labels(given)
    assert read_labels(folder, ids_from="file-name") == {"a.jpg": ["dog"], "b.jpg": ["cat"]}


def test_an_image_for_actions_says_nothing_of_other_objects(read_labels, write):
    write("VOC/Annotations/a.xml", voc(thing("person", "<actions/>"), file_name=""))
    write("VOC/Annotations/b.xml", voc(thing("person", "<actions/>"), file_name=""))
    write("VOC/Annotations/c.xml", voc(thing("dog"), file_name=""))
    folder = write("VOC/ImageSets/Main/val.txt", "b\nc\n").parents[2]
    assert read_labels(folder, column="unknown") == {"a": ["dog"], "b": [], "c": []}
