"""Inputs with and without boxes in one build."""

import pytest

import pope_spark
from pope_spark.commands.build.summary import summarize as render_run
from tests.support import boxed, records_of, rows_of, write_csv, write_jsonl


def test_images_without_boxes_get_only_existence_probes(sail, tmp_path, caplog):
    inputs = [
        write_jsonl(tmp_path / "plain.jsonl", records_of(c="dog", d="cat", empty="")),
        write_jsonl(tmp_path / "boxed.jsonl", [boxed("a", dog=[0]), boxed("b", dog=[0, 1])]),
    ]
    result = pope_spark.build(inputs, tmp_path / "out", strategies="popular,count", pairs_per_image=1, spark=sail.spark)
    asked = set(rows_of(tmp_path / "out", "probes", "strategy", "image"))
    assert asked == {("count", "a"), ("count", "b"), *(("popular", image) for image in "abcd")}
    assert result["counts"]["images_without_boxes"] == 2
    assert "2 without boxes" in render_run(result)
    assert "plain.jsonl has no boxes" in caplog.text
    assert pope_spark.verify(tables=tmp_path / "out", annotations=inputs, spark=sail.spark)["passed"]


def test_box_format_applies_to_the_tables_that_have_boxes(sail, tmp_path):
    rows = [("a", "dog", 0, 0, 0.2, 0.2), ("b", "dog", 0, 0, 0.2, 0.2), ("b", "dog", 0.5, 0.5, 0.9, 0.9)]
    boxes = write_csv(tmp_path / "boxes.csv", ("image", "object", "xmin", "ymin", "xmax", "ymax"), rows)
    plain = write_csv(tmp_path / "plain.csv", ("image", "object"), [("c", "dog")])
    job = {"output": tmp_path / "out", "strategies": "count", "box_format": "xyxy-shares", "spark": sail.spark}
    counts = pope_spark.build([plain, boxes], **job)["counts"]
    assert (counts["probes"], counts["images_without_boxes"]) == ({"count": 4}, 1)

    misspelt = write_csv(tmp_path / "typo.csv", ("image", "object", "xmin", "ymin", "xmax", "ymx"), rows)
    for inputs in ([plain], [misspelt, boxes]):
        with pytest.raises(pope_spark.InputError, match="needs a column `bbox` or `boxes`"):
            pope_spark.build(inputs, **job)
