"""What a caller is told: warnings in the result, and errors in the caller's own terms."""

import json

import pytest

import pope_spark
from tests.support import records_of, write_jsonl

RECORDS = records_of(a="dog cat", b="cow bus", c="cup bed")
UNKNOWN_NAME = "{}: 1 name is not in the input, such as 'yeti'."


def test_a_result_lists_its_own_warnings(sail, tmp_path):
    options = {"pairs_per_image": 1, "spark": sail.spark}
    warned = pope_spark.build(RECORDS, tmp_path / "a", exclude_objects=["yeti"], **options)
    assert warned["warnings"] == [UNKNOWN_NAME.format("`exclude_objects`")]
    assert pope_spark.build(RECORDS, tmp_path / "b", **options)["warnings"] == []


def test_the_result_file_has_the_warnings(cli, tmp_path):
    (tmp_path / "names.txt").write_text("yeti\n")
    labels, result = write_jsonl(tmp_path / "labels.jsonl", RECORDS), tmp_path / "result.json"
    flags = ["--exclude-objects", tmp_path / "names.txt", "--result-file", result, "--json"]
    outcome = cli("stats", "--input", labels, "--output", tmp_path / "out", *flags)
    assert outcome.json["warnings"] == [UNKNOWN_NAME.format("--exclude-objects")]
    assert json.loads(result.read_text()) == outcome.json


def test_a_stopped_build_has_its_warnings(sail, tmp_path):
    options = {"pairs_per_image": 1, "spark": sail.spark}
    pope_spark.build(RECORDS, tmp_path, **options)
    with pytest.raises(pope_spark.GateError) as stopped:
        pope_spark.build(RECORDS[:2], tmp_path, max_change=0.1, **options)
    assert "33.3% of the 3 images are lost" in stopped.value.result["warnings"][0]


@pytest.mark.parametrize("inside", [False, True])
def test_a_path_that_looks_like_a_flag_stays_as_it_is(inside, tmp_path):
    folder = tmp_path / "run --seed 1"
    folder.mkdir()
    file = write_jsonl(
        folder / "with --engine sail.jsonl", [{"question_id": 1, "image": "a", "text": "Why?", "label": "perhaps"}]
    )
    with pytest.raises(pope_spark.InputError) as error:
        pope_spark.audit(questions=folder if inside else file)
    assert str(file) in str(error.value)
