"""Building from the table of `detect`, and choosing its thresholds."""

import json

import pytest

import pope_spark
from pope_spark import InputError
from tests.support import records_of, rows_of, write_detections, write_jsonl

SCORES = {
    "a": {"dog": [0.99, 0.99], "cat": 0.5, "cup": 0.005},
    "b": {"cat": 0.985, "dog": 0.97},
    "c": {"cup": 0.999, "dog": 0.99},
    "d": {"dog": [0.99, 0.3]},
    "empty": {},
}


@pytest.fixture
def detections(tmp_path):
    return write_detections(tmp_path / "detections", SCORES)


def labels(folder):
    return {row[:2]: row[2] for row in rows_of(folder, "probes", "image", "object", "label") if row[0] in "ab"}


def test_either_engine_applies_the_thresholds(engine, open_on, read_labels, detections):
    source = open_on(engine, detections, min_score=0.98, unsure_score=0.4)
    assert read_labels(source) == {"a": ["dog"], "b": ["cat"], "c": ["cup", "dog"], "d": ["dog"], "empty": []}
    assert read_labels(source, column="unfit") == {"a": ["cat"], "b": ["dog"], "c": [], "d": [], "empty": []}
    assert source.labelled_by == ("made/up@1",)


def test_scores_between_the_thresholds_are_never_asked_about(sail, detections, tmp_path):
    options = {"pairs_per_image": 1, "spark": sail.spark}
    result = pope_spark.build(detections, tmp_path / "out", strategies=["adversarial"], **options)
    assert labels(tmp_path / "out") == {
        ("a", "dog"): "yes",
        ("a", "cup"): "no",
        ("b", "cat"): "yes",
        ("b", "cup"): "no",
    }
    assert (result["input"]["labelled_by"], result["counts"]["images"]) == (["made/up@1"], 5)


def test_thresholds_and_counts(sail, detections, tmp_path):
    options = {"pairs_per_image": 1, "on_exhausted": "skip", "spark": sail.spark}
    pope_spark.build(detections, tmp_path / "loose", strategies="popular", unsure_score=0.6, **options)
    assert labels(tmp_path / "loose")["a", "cat"] == "no"
    pope_spark.build(detections, tmp_path / "count", strategies="count", spark=sail.spark)
    assert set(rows_of(tmp_path / "count", "probes", "image", "object")) == {("a", "dog"), ("c", "dog")}
    assert pope_spark.verify(tables=tmp_path / "count", annotations=detections, spark=sail.spark)["passed"]
    with pytest.raises(InputError, match="the least score that `detect` stores"):
        pope_spark.build(detections, tmp_path / "low", unsure_score=0.001, **options)


def test_the_mark_survives_ingest_and_an_append_and_is_shown(sail, detections, tmp_path, cli):
    tables, options = tmp_path / "tables", {"pairs_per_image": 1, "spark": sail.spark}
    pope_spark.ingest(detections, tmp_path / "ingested", spark=sail.spark)
    pope_spark.build(tmp_path / "ingested", tables, **options)
    pope_spark.build(records_of(new="dog"), tables, append=True, **options)
    assert cli("runs", "--tables", tables).out.count("model-labelled, by made/up@1") == 2
    assert "model-labelled" in cli("export", "--tables", tables, "--to", "dpo", "--output", tmp_path / "dpo").out
    assert json.loads((tmp_path / "dpo/manifest/manifest.json").read_text())["labelled_by"] == ["made/up@1"]
    pope_spark.report(tables=tables, output=tmp_path / "report.html")
    assert all("model-labelled" in (tmp_path / name).read_text() for name in ("dpo/README.md", "report.html"))


def test_calibrate(detections, tmp_path, cli):
    truth = write_jsonl(tmp_path / "truth.jsonl", records_of(a="dog cup", b="dog", other="cat"))
    result = pope_spark.calibrate(detections=detections, annotations=truth)
    rows = {row["min_score"]: row for row in result["by_min_score"]}
    # The cat in b is false, and the cup in a was missed. It was never sure, so it is not asked about.
    assert (result["images"], rows[0.98]["kept_yes"], rows[0.95]["kept_yes"]) == (2, 1 / 3, 2 / 3)
    assert rows[0.98]["kept_no"] == 1 / 3
    loose = next(row for row in result["by_unsure_score"] if row["unsure_score"] == 0.98)
    assert (loose["pairs"], loose["wrong_yes"], loose["wrong_no"]) == (2, 0.5, 0.5)
    assert "wrong yes" in cli("calibrate", "--detections", detections, "--annotations", truth).out
