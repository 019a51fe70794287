import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from xopen import xopen

from pope_spark.annotations.side_files.readers import (
    read_corrections,
    read_hierarchy,
    read_image_ids,
    read_image_lists,
    read_names,
    read_phrases,
    read_synonyms,
)
from pope_spark.errors import InputError

TEMPLATE = "Is there a {object} in the image?"


@pytest.mark.parametrize(
    "content",
    [
        "alias,name\npuppy,dog\nhound,dog\n",
        "Our synonyms\r\n\r\n Name ;Synonyms\r\ndog;puppy, hound\r\n;\r\n".encode("utf-8-sig"),
        "alias\tname\npuppy\thound\nhound\tdog\nDog\tdog\npuppy\thound\n",
        {"puppy": "dog", "hound": "dog"},
        {"dog": ["puppy", "hound"]},
        [{"alias": "puppy", "name": "dog"}, {"Aliases": ["hound"], "name": "dog"}],
        '{"alias": "puppy", "name": "dog"}\n{"alias": "hound", "name": "dog"}\n',
    ],
    ids=["csv", "spreadsheet", "chain", "map", "groups", "array", "jsonl"],
)
def test_synonyms(write, content):
    assert read_synonyms(write("synonyms", content)) == {"puppy": "dog", "hound": "dog"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("alias,name\npup,dog\nPup,seal\n", "line 3 gives 'seal' for 'Pup', but .*line 2 gives 'dog'"),
        ('{"pup": "dog", "pup": "seal"}', "gives 'seal'"),
        ("alias,name\na,b\nb,a\n", "circle: a -> b -> a"),
        ("pup,dog\n", "Add the first line: alias,name"),
        ("alias,name\npup,\n", "line 2: both alias and name are needed"),
        ('{"pup": 3}', "3 is not a name"),
    ],
)
def test_bad_synonyms(write, content, message):
    with pytest.raises(InputError, match=message):
        read_synonyms(write("synonyms", content))


def test_phrases(write):
    assert read_phrases(write("p.csv", 'object,phrase\nskis,"some skis, any"\n')) == {"skis": "some skis, any"}


def test_hierarchy_rows_may_come_in_either_order(write):
    path = write("h.csv", "Parent,Child\nanimal,dog\npet,dog\npet,dog\n")
    assert read_hierarchy(path, None) == [("dog", "animal"), ("dog", "pet")]


def test_a_hierarchy_of_codes(write):
    def node(code, *children, **more):
        return {"LabelName": code, "Subcategory": list(children), **more}

    dog = node("/m/dog", Part=[node("/m/tail", node("/m/stub"))])
    path = write("h.json", node("/m/0bl9f", node("/m/animal", node("/m/unlisted", dog))))
    classes = write("c.csv", "/m/0bl9f,Entity\n/m/animal,Animal\n/m/dog,Dog\n/m/tail,Tail\n/m/stub,Stub\n")
    assert read_hierarchy(path, str(classes)) == [("Dog", "Animal"), ("Stub", "Tail")]
    with pytest.raises(InputError, match="--categories"):
        read_hierarchy(path, None)


@pytest.mark.parametrize(
    "content",
    [
        "sky\r\n\r\n# scenery\r\n traffic  light \r\nsky",
        "Left out\n\nObject\nsky\ntraffic light\n",
        "why;name\nbig;sky\n;traffic light\n",
        '"sky",\ntraffic light,\n',
        "sky, traffic light",
        ["sky", "traffic light"],
    ],
)
def test_names(write, content):
    assert read_names(write("names", content)) == ["sky", "traffic light"]


def test_a_name_may_be_spelled_like_a_header(write):
    assert read_names(write("names", "sky\nlabel\nwall\n")) == ["sky", "label", "wall"]


def test_corrections(write):
    rows = write("c.csv", "Image;Object;Label\n007;dog;Yes\n007;cat;unknown\n007;Dog;yes\n")
    assert read_corrections(rows, TEMPLATE) == [("007", "dog", "", "", "yes"), ("007", "cat", "", "", "unknown")]
    questions = write("q.json", [{"image": 7, "text": "Is there an apple in the image?", "label": "no"}])
    assert read_corrections(questions, TEMPLATE) == [("7", "apple", "", "", "no")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("image,object,label\na,dog,yes\na,Dog,no\n", "line 3 says no to 'Dog' in a, but .*line 2 says yes"),
        ("image,object,label\na,dog,perhaps\n", "line 2: the label is 'perhaps'"),
        ("image,object,label\n,dog,yes\n", "line 2: null is not an id"),
        ("image,text,label\na,Any dogs?,yes\n", "does not follow the template"),
        ("image,object,label\n", "holds no corrections"),
    ],
)
def test_bad_corrections(write, content, message):
    with pytest.raises(InputError, match=message):
        read_corrections(write("c.csv", content), TEMPLATE)


@pytest.mark.parametrize(
    "content",
    [
        "007\r\n\r\nmy cat, 2.jpg\r\n007",
        'index\timage\timage_path\n1\tAAAA\t007\n2\tBBBB\t"my cat, 2.jpg"\n',
        ["007", "my cat, 2.jpg"],
        '{"image": "007", "text": "?"}\n{"image": "my cat, 2.jpg"}\n',
    ],
)
def test_image_ids(write, content):
    assert read_image_ids(write("ids", content)) == ["007", "my cat, 2.jpg"]


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_a_compressed_file_in_a_list_is_no_id(tmp_path, suffix):
    with xopen(tmp_path / f"ids.txt.{suffix}", "wt", threads=0) as file:
        file.write("a.jpg\nb.jpg\n")
    assert read_image_ids([str(tmp_path / f"ids.txt.{suffix}")]) == ["a.jpg", "b.jpg"]
    assert read_image_ids([f"scan.nii.{suffix}"]) == [f"scan.nii.{suffix}"]


def test_an_export_gives_the_ids_of_its_build(write):
    file = write("out/data/random.json", [{"image": "pictures/a.jpg"}])
    manifest = write("out/manifest/manifest.json", {"format_version": 1, "files": {"data/random.json": "random"}})
    questions = pa.table({"image": ["a", "a", "b"], "strategy": ["random", "popular", "popular"]})
    pq.write_table(questions, manifest.parent / "questions.parquet")
    assert (read_image_ids(manifest.parents[1]), read_image_ids(file)) == (["a", "b"], ["a"])


def test_two_label_fields(cases, counted, caplog):
    folder = cases / "two-label-fields"
    assert counted(folder / "annotations.jsonl", corrections=folder / "corrections.jsonl")["dog"] == 1
    assert "`label_field` names another" in caplog.text
    assert (
        counted(folder / "annotations.jsonl", corrections=folder / "corrections.jsonl", label_field="answer")["dog"]
        == 2
    )


def test_lines_that_are_not_ids(write, tmp_path):
    assert read_image_ids(write("ids.txt", "```\na.jpg\n12\nTotal: 2\n```\n")) == ["a.jpg", "12"]
    book = openpyxl.Workbook()
    for row in (["image", "n"], ["a.jpg", 1], ["Total", "=SUM(B2:B2)"]):
        book.active.append(row)
    book.save(tmp_path / "ids.xlsx")
    assert read_image_ids(tmp_path / "ids.xlsx") == ["a.jpg"]


@pytest.mark.parametrize("text", ["", "\n", "image\n", "[]", "# none today\n"])
def test_a_list_of_images_may_be_empty_only_on_request(write, text):
    path = write("ids.txt", text)
    assert read_image_lists(path, may_be_empty=True) == [(str(path), [])]
    with pytest.raises(InputError, match="lists no image"):
        read_image_lists(path)


def test_no_list_of_images_is_passed_over(write, tmp_path, monkeypatch):
    write("lists/README.txt", "Our lists")
    with pytest.raises(InputError, match="lists no image"):
        read_image_lists(tmp_path / "lists", may_be_empty=True)
    write("lists/a.txt", "a.jpg")
    write("lists/b.csv", "image\nb.jpg")
    assert read_image_ids(tmp_path / "lists") == ["a.jpg", "b.jpg"]
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="is 'lists' an id, or"):
        read_image_ids(["lists"])
