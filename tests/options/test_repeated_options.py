"""No option is dropped silently: side files are merged, and any other flag takes one value."""

import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import pope_spark
from pope_spark.annotations.side_files.readers import read_corrections, read_image_ids, read_names, read_synonyms
from pope_spark.cli.parser import keywords, make_parser
from pope_spark.errors import InputError
from pope_spark.pipeline.image_lists import ImageLists

NAMES = ["dog", "cat", "kite", "cow", "bus", "cup", "fork", "bed"]
RECORDS = [{"image": f"{n}.jpg", "objects": [NAMES[n], NAMES[(n + 1) % 8]]} for n in range(8)]
SIDE_FILES = {
    "exclude_images": ("image", "0.jpg", "1.jpg"),
    "exclude_objects": ("name", "fork", "bed"),
    "synonyms": ("alias,name", "puppy,hound", "hound,dog"),
    "hierarchy": ("child,parent", "dog,animal", "cat,animal"),
    "phrases": ("name,phrase", "cow,any cattle", "cup,any cup"),
    "corrections": ("image,object,label", "2.jpg,dog,yes", "3.jpg,cat,unknown"),
}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, *lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines))
    return name


@pytest.fixture
def build(sail):
    return lambda output, **options: pope_spark.build(RECORDS, output, spark=sail.spark, pairs_per_image=1, **options)


def exported_images(folder):
    lines = [line for file in Path(folder).glob("*.jsonl") for line in file.read_text().splitlines()]
    return {json.loads(line)["image"] for line in lines}


def test_merged_files_give_the_run_of_one_file(build):
    whole = {name: write(f"{name}.csv", *lines) for name, lines in SIDE_FILES.items()}
    parts = {
        name: [write(f"{name}-{number}.csv", header, row) for number, row in enumerate(reversed(rows))]
        for name, (header, *rows) in SIDE_FILES.items()
    }
    build("whole", **whole)
    build("parts", **parts)
    one, merged = (pope_spark.open_run(folder) for folder in ("whole", "parts"))
    assert merged.record["settings"] == one.record["settings"]
    assert merged.record["settings"]["synonyms"] == {"puppy": "dog", "hound": "dog"}
    assert set(merged.arrow("probes")["batch"].to_pylist()) == set(one.arrow("probes")["batch"].to_pylist())
    assert set(merged.arrow("probes")["image"].to_pylist()).isdisjoint({"0.jpg", "1.jpg"})


def test_an_export_leaves_out_every_list(build, cli):
    build("tables")
    write("pope.json", '{"image": "0.jpg", "text": "Is there a dog in the image?", "label": "yes"}')
    lists = ["pope.json", write("val", "1.jpg", "2.jpg"), write("other.txt", "x.png")]
    flags = [word for name in lists for word in ("--exclude-images", name)]
    outcome = cli("export", "--tables", "tables", "--to", "sft", "--output", "sft", *flags, "--json")
    assert outcome.json["excluded_images"] == {"listed": 4, "matched": 3}
    assert exported_images("sft") == {f"{n}.jpg" for n in range(3, 8)}
    assert "none of the ids of other.txt, such as 'x.png'" in outcome.err


def test_an_export_accepts_the_lists_of_its_build(build, cli):
    lists = [write("a.txt", "0.jpg"), write("b.txt", "1.jpg")]
    build("tables", exclude_images=lists)
    export = ["export", "--tables", "tables", "--to", "sft", "--output", "sft", "--exclude-images"]
    refused = cli(*export, "a.txt", "--match-images", "stem")
    assert refused.status == 2
    assert "The build left out other lists: give exactly those, or try --match-images coco-id." in refused.err
    assert cli(*export, "b.txt", "a.txt", "--json").json["excluded_images"] == {"listed": 2, "matched": 0}


@pytest.mark.parametrize(
    ("match", "advice"),
    [
        ("exact", "Try --match-images stem or coco-id."),
        ("stem", "Try --match-images coco-id."),
        ("coco-id", "Make the ids the same on both sides."),
    ],
)
def test_the_advice_for_a_list_that_matches_nothing_fits_the_match(match, advice):
    lists = ImageLists("--images", [("a.txt", ["x.jpg"])], match)
    found = lists.find_on_driver([pa.record_batch({"image": ["2.jpg", None, "1.jpg"]})])
    with pytest.raises(InputError) as error:
        lists.check(found, "the run")
    assert str(error.value).splitlines() == [
        f"a.txt: none of its ids, such as 'x.jpg', is an image of the run under --match-images {match}.",
        f"The ids there are like '1.jpg'. {advice}",
    ]


def test_curate_refuses_a_list_that_spells_its_ids_in_another_way(build, sail):
    build("tables")
    lists = [write("a.txt", "0.jpg"), write("stems.txt", "1")]
    with pytest.raises(InputError, match=r"stems\.txt: 1 of its ids would match .* under \S+stem"):
        pope_spark.curate(tables="tables", output="curated", exclude_images=lists, spark=sail.spark)
    pope_spark.curate(tables="tables", output="curated", exclude_images=lists, match_images="stem", spark=sail.spark)
    assert {"0.jpg", "1.jpg"}.isdisjoint(pope_spark.open_run("curated").arrow("probes")["image"].to_pylist())


def test_flags_replace_the_list_of_a_config_file(tmp_path):
    write("job.toml", "[build]", 'output = "o"', 'synonyms = ["a", "b"]', 'phrases = ["c", "d"]')
    values = keywords(make_parser().parse_args(["build", "--config", "job.toml", "--phrases", "e", "--phrases", "f"]))
    assert values["synonyms"] == [str(tmp_path / "a"), str(tmp_path / "b")]
    assert values["phrases"] == ["e", "f"]


def test_a_list_of_values_stays_one(caplog):
    Path("dog").mkdir()
    assert read_image_ids(["a.jpg", Path(write("b.jpg", "x")), 7]) == ["a.jpg", "b.jpg", "7"]
    assert read_image_ids([{"image": ["1.txt"]}, write("a.txt", "2"), pd.DataFrame({"image": ["3"]})]) == [
        "1.txt",
        "2",
        "3",
    ]
    assert read_image_ids([Path(write("val", "4"))]) == ["4"]
    assert not caplog.records
    assert read_names(["dog"]) == ["dog"]
    assert "'dog' is read as a value" in caplog.text


@pytest.mark.parametrize("given", [["a.txt", "val.tx"], ["a.txt", "val"], ["val.txt"]])
def test_a_mistyped_file_is_not_an_id(given):
    write("a.txt", "0.jpg")
    with pytest.raises(InputError, match="no such file as 'val"):
        read_image_ids(given)


@pytest.mark.parametrize(
    ("read", "first", "second"),
    [
        (read_synonyms, ["alias,name", "pup,dog", "kit,cat"], ["alias,name", "pup,seal", "kit,fox"]),
        (
            lambda given: read_corrections(given, "{}?"),
            ["image,object,label", "1,dog,yes", "2,cat,no"],
            ["image,object,label", "1,dog,no", "2,cat,yes"],
        ),
    ],
)
def test_all_contradictions_are_listed(read, first, second):
    with pytest.raises(InputError, match="2 contradictions") as error:
        read([write("a.csv", *first), write("b.csv", *second)])
    for number, line in enumerate(str(error.value).splitlines()[1:], start=2):
        assert f"a.csv, line {number}" in line
        assert f"b.csv, line {number}" in line


def test_an_empty_table_is_a_warning(caplog):
    assert read_synonyms([write("a.csv", "alias,name", "pup,dog"), write("b.csv")]) == {"pup": "dog"}
    assert "b.csv has no rows, so it adds nothing to --synonyms." in caplog.text


def test_corrections_that_contradict_only_once_ids_are_matched():
    questions = [{"question_id": 1, "image": "1.jpg", "text": "Is there a dog in the image?", "label": "yes"}]
    files = [write(f"{n}.csv", "image,object,label", row) for n, row in enumerate(["1.jpg,dog,yes", "1,dog,no"])]
    with pytest.raises(InputError, match=r"'dog' is no in 1, but yes in 1\.jpg"):
        pope_spark.score(
            questions=questions, answers=[{"question_id": 1, "text": "yes"}], corrections=files, match_images="stem"
        )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["build", "--seed", "1", "--seed=2"], "--seed takes one value, but was given both 1 and 2."),
        (["--config", "a.toml", "build", "--config", "b.toml"], "given both 'a.toml' and 'b.toml'"),
        (["build", "--where", "a = 1", "--where", "b = 2"], "Join the conditions with AND or OR."),
        (["runs", "--tables", "a", "--tables", "b"], "--tables takes one value"),
    ],
)
def test_a_second_value_of_a_flag_is_an_error(words, message, cli):
    outcome = cli(*words)
    assert outcome.status == 2
    assert message in outcome.err


def test_a_flag_may_repeat_its_value():
    assert keywords(make_parser().parse_args(["build", "--output", "o", "--output", "o"])) == {"output": "o"}


def test_two_positional_arguments_are_not_a_repeated_flag(capsys):
    values = keywords(make_parser().parse_args(["compare", "--scores", "s", "old", "new"]))
    assert (values, capsys.readouterr().err) == ({"scores": "s", "base": "old", "new": "new"}, "")
