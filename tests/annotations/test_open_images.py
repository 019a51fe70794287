import pytest

from pope_spark.annotations.tables import table_source
from pope_spark.errors import InputError

LABELS = """ImageID,Source,LabelName,Confidence
00000000000001e5,verification,/m/dog,1
00000000000001e5,verification,/m/car,1.0
00000000000001e5,crowdsource-verification,/m/cat,0.0
00000000000001e5,verification,/m/bat1,1
0000000000000012,verification,/m/car,1
0000000000000012,verification,/m/dog,0
"""
BOXES = """ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsGroupOf
00000000000001e5,xclick,/m/dog,1,0.1,0.2,0.5,0.9,0
00000000000001e5,xclick,/m/car,1,0.1,0.2,0.5,0.9,-1
0000000000000012,xclick,/m/car,1,0.1,0.9,0.1,0.9,0
00000000000001e5,xclick,/m/dog,1,0.1,0.9,0.1,0.9,0
"""
FIRST, SECOND = "00000000000001e5", "0000000000000012"


@pytest.fixture
def categories(write):
    return str(write("classes.csv", '/m/dog,Dog\n/m/cat,Cat\n/m/car,"Car, ""small"""\n/m/bat1,Bat\n/m/bat2,Bat\n'))


@pytest.mark.parametrize(
    ("engine", "parallel_bytes"),
    [("sail", 1 << 30), ("sail", 0), pytest.param("spark_engine", 0, marks=pytest.mark.spark)],
    ids=["driver", "sail", "spark"],
    indirect=["engine"],
)
def test_labels(engine, open_on, read_labels, write, categories, monkeypatch, parallel_bytes):
    monkeypatch.setattr(table_source, "PARALLEL_BYTES", parallel_bytes)
    source = open_on(engine, write("labels.csv", LABELS), categories=categories)
    assert read_labels(source) == {FIRST: ["/m/bat1", "/m/car", "/m/dog"], SECOND: ["/m/car"]}
    assert read_labels(source, column="absent") == {FIRST: ["/m/cat"], SECOND: ["/m/dog"]}
    assert (source.negatives, source.shared_names) == ("verified", ("Bat",))
    assert source.class_names["/m/car"] == 'Car, "small"'


def test_boxes_give_the_labels_their_areas(engine, open_on, read_labels, write, categories):
    source = open_on(engine, write("l.csv", LABELS), write("b.csv", BOXES), categories=categories, min_area=0.05)
    assert read_labels(source) == {FIRST: ["/m/bat1", "/m/dog"], SECOND: ["/m/car", "/m/car"]}
    assert "/m/car" in read_labels(source, column="unfit")[FIRST]
    assert (source.negatives, read_labels(source, column="absent")[SECOND]) == ("verified", ["/m/dog"])


def test_boxes_alone_verify_nothing(sail, open_on, read_labels, write, categories):
    source = open_on(sail, write("b.csv", BOXES), categories=categories, where="IsGroupOf >= 0")
    assert read_labels(source) == {FIRST: ["/m/dog", "/m/dog"], SECOND: ["/m/car"]}
    assert (source.negatives, "verify no absence" in source.caveat) == ("unannotated", True)


def test_machine_labels_are_detections(sail, open_on, read_labels, write, categories):
    rows = "ImageID;Source;LabelName;Confidence\na;machine;/m/dog;0,9\na;machine;/m/cat;0,5\na;machine;/m/car;0\n"
    source = open_on(sail, write("l.csv", rows), categories=categories, min_score=0.8)
    labels = [read_labels(source, column=column)["a"] for column in ("objects", "unfit", "absent")]
    assert (labels, source.negatives) == ([["/m/dog"], ["/m/cat"], []], "unannotated")


@pytest.mark.parametrize(
    "text",
    ["Classes\n\nLabelName;DisplayName\n/m/dog;Dog\n", "name\tcode\nDog\t/m/dog\n", "/m/dog, Dog,\n,,\n"],
)
def test_class_lists_as_people_save_them(read_labels, write, text):
    labels = write("l.csv", "ImageID,LabelName,Confidence\na,/m/dog,1\n")
    assert read_labels(labels, categories=str(write("c.csv", text))) == {"a": ["Dog"]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,verification,/m/cow,1", "line 8: the class '/m/cow' is not in"),
        ("a,verification,/m/dog,0.7", "line 8: the confidence 0.7 is a model's"),
        ("a,verification,/m/dog,", "line 8: confidence is ''"),
        ("a,verification,/m/dog,nan", "line 8: confidence is 'nan'"),
    ],
)
def test_bad_rows(read_labels, write, categories, row, message):
    with pytest.raises(InputError, match=message):
        read_labels(write("l.csv", LABELS + row), categories=categories)


def test_missing_companions(sail, open_on, write, categories):
    with pytest.raises(InputError, match="--categories"):
        open_on(sail, write("l.csv", LABELS))
    with pytest.raises(InputError, match="also pass the boxes"):
        open_on(sail, write("l.csv", LABELS), categories=categories, min_area=0.1)


def test_boxes_with_plain_names(cases, counted):
    assert counted(cases / "open-images-plain-names/boxes.csv").items() >= {"dog": 1, "cat": 1}.items()
    assert counted.result["counts"]["images"] == 2


def test_labels_with_plain_names(write, read_labels):
    path = write("a.csv", "ImageID,LabelName,Confidence\na,Dog,1\na,Cat,0\n")
    assert (read_labels(path), read_labels(path, column="absent")) == ({"a": ["Dog"]}, {"a": ["Cat"]})
