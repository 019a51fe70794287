"""Detecting an input's files and format, and checking the options that apply to it."""

import json

import pytest

import pope_spark
from pope_spark.errors import InputError

LINE = '{"image": "a", "objects": ["dog"]}\n'
TABLE = "image,objects\nb,cat\n"


@pytest.mark.parametrize(
    ("name", "content", "format"),
    [
        ("a.json", LINE, "jsonl"),
        ("a.json", '{"images": [1], "image": "a", "objects": []}\n' * 2, "jsonl"),
        ("a.jsonl", f"[{LINE}]", "json"),
        ("a.csv", TABLE.replace(",", "\t"), "tsv"),
        ("a.txt", TABLE, "csv"),
    ],
)
def test_the_content_decides_not_the_name(sail, open_on, write, name, content, format):
    assert open_on(sail, write(name, content)).format == format


def test_a_folder_of_several_formats_needs_a_choice(sail, open_on, read_labels, write, tmp_path):
    write("a.jsonl", LINE)
    write("b.csv", TABLE)
    with pytest.raises(InputError, match=r"several formats: jsonl \(a\.jsonl\), csv \(b\.csv\)"):
        read_labels(tmp_path)
    assert read_labels(tmp_path, input_format="csv") == {"b": ["cat"]}


@pytest.mark.parametrize("name", ["part-00000.txt", "part-00000.c000", "000000_0"])
def test_files_that_are_not_read_are_counted(sail, open_on, read_labels, write, tmp_path, name):
    write(f"t/{name}", LINE)
    write("t/README.md", "Notes")
    write("t/a.jpg", b"\xff\xd8\x00")
    write("t/settings.json", "{}")
    write("t/a.jsonl.bak", LINE)
    source = open_on(sail, tmp_path / "t")
    assert (read_labels(source), source.notes) == (
        {"a": ["dog"]},
        ("2 other files were not read, such as a.jsonl.bak",),
    )


def test_nothing_to_read(sail, open_on, tmp_path, write):
    with pytest.raises(InputError, match="no such file or folder"):
        open_on(sail, tmp_path / "nothing.parquet")
    with pytest.raises(InputError, match="holds no annotation files"):
        open_on(sail, tmp_path)
    with pytest.raises(InputError, match="by a path, or by `input_table`"):
        pope_spark.build(write("a.jsonl", LINE), tmp_path / "out", input_table="t")
    with pytest.raises(InputError, match="a dict of rows must hold a list for each column"):
        open_on(sail, {"image": "a"})


def test_where_on_a_document_is_refused(sail, open_on, write):
    with pytest.raises(InputError, match="--where filters a table's rows, and gqa has none"):
        open_on(sail, write("a.json", '{"7": {"objects": {}}}'), where="true")


def test_a_table_with_an_unusual_extension(write, read_labels, tmp_path):
    for name in ("a.jsonl", "b.jsonlines", "c.jsonl.bak", "license.plates.jsonl"):
        write(f"t/{name}", json.dumps({"image": name[0], "objects": ["dog"]}))
    assert sorted(read_labels(tmp_path / "t")) == ["a", "b", "l"]


@pytest.mark.parametrize("part", ["split=val", "split=val/part-0.parquet"])
def test_inside_a_delta_table(cases, read_labels, part):
    with pytest.raises(InputError, match=r"lies in the Delta table .*lake/labels,"):
        read_labels(cases / "inside-a-delta-table/lake/labels" / part)


@pytest.mark.parametrize(
    ("log", "kind"),
    [("_spark_metadata/0", "sink"), (".hoodie/1.commit", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")],
)
@pytest.mark.parametrize("part", ["lake", "lake/t", "lake/t/data"])
def test_other_logged_folders(write, read_labels, tmp_path, log, kind, part):
    write(f"lake/t/{log}", "{}")
    write("lake/t/data/part-0.json", {"image": "a", "objects": ["dog"]})
    with pytest.raises(InputError, match=kind):
        read_labels(tmp_path / part)


def test_files_that_databricks_replaced_or_never_finished(write, read_labels, tmp_path):
    for write_id, name in enumerate(["old", "dog", "unfinished"]):
        write(f"t/part-0-tid-{write_id}-x.json", {"image": "a", "objects": [name]})
        write(f"t/_started_{write_id}", "")
    write("t/_committed_0", {"added": ["part-0-tid-0-x.json"], "removed": []})
    write("t/_committed_1", {"added": ["part-0-tid-1-x.json"], "removed": ["part-0-tid-0-x.json"]})
    assert read_labels(tmp_path / "t") == {"a": ["dog"]}
