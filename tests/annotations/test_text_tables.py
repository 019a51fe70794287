"""JSONL, JSON arrays, CSV and TSV."""

import gzip
import json
import logging

import pytest

from pope_spark.annotations.tables import table_source
from pope_spark.errors import InputError
from pope_spark.files.encoding import using_encoding

EXPECTED = {"0000000000000012": ["café", "dog"], "00000000000001e5": ["kite"], "c": []}
JSONL = (
    '{"image": "0000000000000012", "objects": ["dog", "café"], "score": 9}\n'
    '{"image": "00000000000001e5", "objects": ["kite"], "score": 10.5}\n'
    '{"image": "c", "objects": [], "score": null}\n'
)
CSV = 'image,objects,score\n0000000000000012,"dog, café",9\n00000000000001e5,kite,10.5\nc,,\n'
SAVED_AS = {
    "plain": str.encode,
    "bom and crlf": lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture
def in_parallel(monkeypatch, caplog):
    """Send even small files to the engine. Returns a check of whether the driver had to step in."""
    monkeypatch.setattr(table_source, "PARALLEL_BYTES", 0)
    caplog.set_level(logging.INFO, "pope_spark")
    monkeypatch.setattr(logging.getLogger("pope_spark"), "propagate", True)
    return lambda: "the driver reads it alone" not in caplog.text


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("text", [JSONL, CSV], ids=["jsonl", "csv"])
def test_files_as_people_save_them(read_labels, write, text, saved_as):
    assert read_labels(write("no suffix", SAVED_AS[saved_as](text))) == EXPECTED


@pytest.mark.parametrize(("name", "text"), [("a.jsonl", JSONL), ("a.csv", CSV)], ids=["jsonl", "csv"])
def test_the_engine_reads_a_byte_order_mark_and_crlf(sail, open_on, read_labels, write, in_parallel, name, text):
    assert read_labels(open_on(sail, write(name, SAVED_AS["bom and crlf"](text)))) == EXPECTED
    assert in_parallel()


@pytest.mark.parametrize(("encoding", "is_parallel"), [("utf-8", True), ("cp1252", False)])
def test_the_engine_reads_only_utf8(sail, open_on, read_labels, write, in_parallel, encoding, is_parallel):
    with using_encoding(encoding):
        assert read_labels(open_on(sail, write("a.csv", CSV.encode(encoding)))) == EXPECTED
    assert in_parallel() == is_parallel


def test_a_late_byte_that_is_not_utf8_is_named_after_the_engine_fails(engine, open_on, write, in_parallel, caplog):
    write("t/1.jsonl", JSONL)
    folder = write("t/2.jsonl", (JSONL * 3000).encode() + JSONL.encode("cp1252")).parent
    with pytest.raises(InputError, match=r"2\.jsonl, line 9001: this is not UTF-8 text.*--encoding"):
        open_on(engine, folder)
    assert "The engine could not read every line" in caplog.text


def test_parallel_folder_with_gzip_beside_plain(engine, open_on, read_labels, write, in_parallel):
    first, rest = JSONL.split("\n", 1)
    write("in [x]/1.jsonl", SAVED_AS["bom and crlf"](first + "\n"))
    write("in [x]/empty.jsonl", "")
    folder = write("in [x]/2.jsonl.gz", gzip.compress(rest.removesuffix("\n").encode())).parent
    assert read_labels(open_on(engine, folder)) == EXPECTED
    assert in_parallel()


def test_a_name_that_engines_skip_is_read_all_the_same(sail, open_on, read_labels, write, in_parallel):
    assert read_labels(open_on(sail, write("_a.jsonl", JSONL))) == EXPECTED


def test_a_broken_line_is_named_after_the_engine_fails(sail, open_on, write, in_parallel):
    path = write("a.jsonl", JSONL * 50 + '\n{"image": "d", "objects": ["dog"\n')
    with pytest.raises(InputError, match=r"a\.jsonl, line 152: broken JSON"):
        open_on(sail, path)


@pytest.mark.parametrize(("suffix", "text", "line"), [("jsonl", JSONL, 4), ("csv", CSV, 5)], ids=["jsonl", "csv"])
def test_a_fault_in_one_of_many_tiny_files_is_named(read_labels, write, tmp_path, suffix, text, line):
    for number in range(300):
        write(f"{number:03}.{suffix}", text.removesuffix("\n"))
    assert read_labels(tmp_path) == {image: sorted(names * 300) for image, names in EXPECTED.items()}
    write(f"280.{suffix}", text + '"d')
    with pytest.raises(InputError, match=rf"280\.{suffix}, line {line}: "):
        read_labels(tmp_path)


def test_csv_files_are_bound_by_their_own_headers(sail, open_on, read_labels, write, in_parallel):
    write("t/1.csv", "image,objects\na,dog\n")
    folder = write("t/2.csv", "objects,image\ncat,b\n").parent
    assert read_labels(open_on(sail, folder)) == {"a": ["dog"], "b": ["cat"]}


def test_a_cell_of_several_lines_is_not_split_by_the_engine(sail, open_on, read_labels, write, in_parallel):
    path = write("a.csv", 'image,objects,note\na,dog,"one\nb,cat,two\nthree"\n')
    assert read_labels(open_on(sail, path)) == {"a": ["dog"]}


@pytest.mark.parametrize(("name", "text"), [("a.jsonl", JSONL), ("a.csv", CSV)], ids=["jsonl", "csv"])
def test_where_compares_numbers_as_numbers(sail, open_on, read_labels, write, name, text):
    source = open_on(sail, write(name, text), where="Score > 9.5 OR image = 'c'", score_column="none")
    selected = [row for row in source.records.to_arrow().to_pylist() if not row.get("left_out")]
    assert {row["image"]: row["objects"] or [] for row in selected} == {"00000000000001e5": ["kite"], "c": []}


def test_where_on_nested_json(sail, open_on, read_labels, write):
    path = write("a.json", [{"image": 1, "objects": ["dog"], "meta": {"split": "val"}}, {"image": 2, "objects": "cat"}])
    assert read_labels(open_on(sail, path, where="meta.split = 'val' AND image < 2")) == {"1": ["dog"]}
    with pytest.raises(InputError, match="Its columns are: image, objects, meta"):
        open_on(sail, path, where="split = 'val'")


def test_json_ids_and_names_of_every_shape(read_labels, write):
    lines = [
        '{"image": 12345678901234567890123, "objects": "dog"}',
        '{"image": 9007199254740993, "objects": ["cat", null]}',
        ' {"image": 7.0, "objects": null, "other": NaN}',
    ]
    expected = {"12345678901234567890123": ["dog"], "9007199254740993": ["cat"], "7": []}
    assert read_labels(write("mixed.jsonl", "\n".join(lines))) == expected
    assert read_labels(write("alike.jsonl", lines[1])) == {"9007199254740993": ["cat"]}


def test_an_absent_key_counts_even_if_only_a_late_line_has_it(sail, open_on, read_labels, write):
    assert open_on(sail, write("plain.jsonl", JSONL)).records.schema.names == ["image", "objects"]
    source = open_on(sail, write("a.jsonl", JSONL * 50 + '{"image": "d", "objects": [], "absent": ["cow"]}'))
    assert read_labels(source, column="absent")["d"] == ["cow"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"image": "d", "objects": 3}', "'objects' is 3"),
        ('{"image": "d", "objects": [3]}', r"'objects' is \[3\]"),
        ('{"image": "d", "objcets": ["dog"]}', "the key 'objects' is missing"),
        ('{"image": 1.5, "objects": []}', "'image' is 1.5"),
        ('{"image": true, "objects": []}', "'image' is True"),
        ('{"image": "d", "objects": ["\\ud800"]}', "surrogate"),
        ('{"image": "d", "objects": []} {"image": "e", "objects": [}', "broken JSON"),
        ('{"image": "d", "objects":\n[]}', "broken JSON"),
        ('{"image": "d", "objects": ' + "[" * 100_000, "broken JSON"),
        ("null", "null is not a record"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_json_line_is_named(read_labels, write, line, message):
    with pytest.raises(InputError, match=rf"a\.jsonl, line 152: .*{message}"):
        read_labels(write("a.jsonl", JSONL * 50 + "\n" + line + "\n" + JSONL))


@pytest.mark.parametrize(
    ("name", "text", "place"),
    [
        ("a.jsonl", '{"image": "a", "objects": []}\n\n{"objects": ["dog"]}\n', "line 3"),
        ("a.json", '[{"image": "a", "objects": []}, {"image": null, "objects": ["dog"]}]', "record 2"),
        ("a.csv", 'My title\n\nimage,objects\na,"dog,\ncat"\n\n ,dog\n', "line 7"),
    ],
)
def test_a_row_without_an_id_is_located(sail, open_on, write, name, text, place):
    path = write(name, text)
    assert open_on(sail, path).locate(None) == f"{path}, {place}"


@pytest.mark.parametrize(("name", "text", "limit"), [("a.jsonl", JSONL, 68), ("a.csv", CSV, 27)])
def test_a_long_record_keeps_its_id_and_names_the_limit(sail, open_on, write, name, text, limit):
    rows = (
        open_on(sail, write(name, text), max_record_bytes=limit)
        .records.to_spark()
        .where("problem IS NOT NULL")
        .collect()
    )
    assert [row["image"] for row in rows] == ["0000000000000012"]
    assert "--max-record-bytes" in rows[0]["problem"]


@pytest.mark.parametrize(
    "cell",
    [
        "['dog', 'traffic light']",
        '["dog","traffic light"]',
        "['dog' 'traffic light']",
        "['dog'\n 'traffic light']",
        "[ 'dog', \"traffic\\u0020light\", None, ]",
        "('dog', 'traffic light')",
        '{dog,"traffic light"}',
        "[dog, traffic light]",
        "dog, traffic light",
        " dog;traffic light; ",
        "dog|traffic light",
        "'dog', 'traffic light'",
        "\u201cdog\u201d, \u201ctraffic light\u201d",
    ],
)
def test_a_list_in_a_cell(read_labels, write, cell):
    quoted = cell.replace('"', '""')
    path = write("a.csv", f'image,objects\na,"{quoted}"\nb,[]\nc,"[""men\'s hat"", \'x, y\']"\nd,cat\n')
    assert read_labels(path) == {"a": ["dog", "traffic light"], "b": [], "c": ["men's hat", "x, y"], "d": ["cat"]}


def test_a_row_for_each_object_keeps_commas_in_names(read_labels, write):
    rows = "a\tdog\na\ttench, a fish\n" + "b\t(other)\n" * 5
    assert read_labels(write("a.tsv", "Image\tObject\n" + rows)) == {
        "a": ["dog", "tench, a fish"],
        "b": ["(other)"] * 5,
    }
    with pytest.raises(InputError, match="line 3: is 'tench, a fish' one name or several"):
        read_labels(write("b.tsv", "image\tobjects\n" + rows))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,objects\na,dog\nb,dog,cat\n", "line 3: 3 cells"),
        ('image,objects\na,"dog\nb,cat\n', "line 2: a double quote"),
        ("image,objects\na,dog\nb,\"['dog', 'ca\"\n", "line 3: .* is not a whole list"),
        ("image,objects\nb,['dog' ... 'cat']\n", "line 2: .* is not a whole list"),
        ("image,objects\nb,\"[{'name': 'dog'}]\"\n", "line 2: .* is not a whole list"),
        ("image,objects\na,17\n", "holds numbers"),
        ("image,tags\na,dog\n", "no column 'objects'. Its columns are: image, tags"),
        ("a.jpg,dog\n", "no header row"),
        ("", "is empty"),
    ],
)
def test_bad_csv(read_labels, write, text, message):
    with pytest.raises(InputError, match=message):
        read_labels(write("a.csv", text))


def test_named_columns(read_labels, write):
    path = write("a.csv", "File Name;Labels;Checked Absent\na;dog, cat;cow, hen\n")
    options = {"image_column": "file_name", "objects_column": "labels", "absent_column": "checked_absent"}
    assert read_labels(path, column="absent", **options) == {"a": ["cow", "hen"]}


@pytest.mark.parametrize(
    "text",
    [
        "image,object\na,dog\ntotal,cat\nTotal,2\n",
        "```csv\nimage,object\na,dog\ntotal,cat\n```\n",
        "Here it is:\n```\nimage;object\na;dog\ntotal;cat\nGrand Total;\n```\n",
        " image | object\n-------+-------\n a | dog\n total | cat\n(2 rows)\n",
        "| image | object |\n|---|---|\n| a | dog |\n| total | cat |\n",
        '```json\n[{"image": "a", "objects": ["dog"]},\n{"image": "total", "objects": ["cat"]}]\n```',
    ],
)
def test_lines_that_are_not_data(write, read_labels, text):
    assert {image.strip(): names for image, names in read_labels(write("a", text)).items()} == {
        "a": ["dog"],
        "total": ["cat"],
    }


def test_a_name_that_its_row_also_calls_unfit_is_unfit(sail, open_on, read_labels, cases, table_as):
    assert read_labels(cases / "unfit-also-listed/labels.jsonl")["p1.jpg"] == ["sofa"]
    rows = [{"image": "a", "objects": ["sofa", "Coin"], "unfit": ["coin"]}, {"image": "b", "objects": ["coin"]}]
    assert read_labels(open_on(sail, table_as("parquet", rows))) == {"a": ["sofa"], "b": ["coin"]}


def test_printed_lists(sail, open_on, read_labels, cases, table_as):
    expected = {"p1.jpg": ["anvil", "oil can"], "p2.jpg": ["anvil"]}
    assert read_labels(cases / "printed-lists/labels.csv") == expected
    rows = [{"image": image, "objects": json.dumps(names)} for image, names in expected.items()]
    for kind in ("parquet", "jsonl", "dataframe"):
        assert read_labels(open_on(sail, table_as(kind, rows, sail))) == expected


def test_csv_as_spark_writes_it(read_labels, cases, write):
    assert read_labels(cases / "spark-csv-quotes/labels.csv") == {"p1.jpg": ["egg cup", "teapot"], "p2.jpg": ["tray"]}
    lines = [r'a,"5\" nail"', r'b,"disk 3\""', '"c","two', r'\"lines\""', r'"d\",nut', r'e,"bolt \""x"""']
    labels = read_labels(write("a.csv", "\n".join(["image,object", *lines])), separator="none")
    assert labels == {"a": ['5" nail'], "b": ['disk 3"'], "c": ['two\n"lines"'], "d\\": ["nut"], "e": [r'bolt \"x"']}


def test_folders_of_text_files_are_partitions(sail, open_on, read_labels, cases):
    source = open_on(sail, cases / "partitioned-text/table", where="split = 'val'")
    assert read_labels(source) == {"p2.jpg": ["fox", "log"]}
