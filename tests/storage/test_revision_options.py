"""Replacements, removals and `verify`, together with the options that choose images and rows."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pope_spark
from pope_spark import InputError
from tests.support import probes_of, rows_of


def images(numbers):
    return [{"image": f"{n}.jpg", "objects": [f"thing {(n + step) % 12}" for step in range(3)]} for n in numbers]


def probed(folder):
    return {probe.image for probe in probes_of(folder)}


def test_a_replacement_keeps_the_sample_of_num_images(build, tmp_path):
    build(images(range(30)), tmp_path, num_images=10)
    build(images(range(30, 60)), tmp_path, num_images=10, append=True)
    before, sample = probes_of(tmp_path), probed(tmp_path)
    replacing = {"num_images": 10, "append": True, "replace": True}
    counts = build(images(range(60)), tmp_path, **replacing)["counts"]
    assert probes_of(tmp_path) == before
    assert [counts[f"images_{name}"] for name in ("unchanged", "replaced", "added", "not_chosen")] == [20, 0, 0, 40]

    image, objects = min(sample), ["thing 0", "thing 4", "thing 8"]
    build([{"image": image, "objects": objects}], tmp_path, **replacing)
    after = probes_of(tmp_path)
    assert {each.object for each in after if each.image == image and each.label == "yes"} == set(objects)
    assert [each for each in after if each.image != image] == [each for each in before if each.image != image]

    build([{"image": image, "objects": ["thing 0"]}, *images([70])], tmp_path, **replacing)
    assert probed(tmp_path) == sample - {image}
    assert rows_of(tmp_path, "skipped", "image") == [(image,)]


def test_an_image_can_be_removed_before_it_arrives(build, sail, tmp_path):
    build(images(range(12)), tmp_path)
    removal = {"tables": tmp_path, "images": ["13.jpg"], "spark": sail.spark}
    with pytest.raises(InputError, match="allow_missing"):
        pope_spark.remove(**removal)
    result = pope_spark.remove(**removal, allow_missing=True)
    assert (result["unchanged"], result["images_removed"], result["probes_removed"]) == (False, 0, 0)
    assert pope_spark.remove(**removal)["unchanged"]
    assert build(images(range(15)), tmp_path, append=True)["counts"]["images_removed_earlier"] == 1
    assert probed(tmp_path) == {f"{n}.jpg" for n in range(15) if n != 13}


def test_verify_filters_rows_as_each_batch_did(build, sail, tmp_path):
    rows = [
        {"image": f"{n}.jpg", "object": f"thing {(n + step) % 12}", "day": n // 12, "checked": step < 3}
        for n in range(24)
        for step in range(9)
    ]
    path, folder = tmp_path / "labels.parquet", tmp_path / "out"
    pq.write_table(pa.Table.from_pylist(rows), path)

    def passes(**options):
        return pope_spark.verify(tables=folder, annotations=path, spark=sail.spark, **options)["passed"]

    build(path, folder, where="day = 1")  # an earlier build's filter has no bearing on later ones
    build(path, folder, where="checked AND day = 0", max_change=1)
    removal = pope_spark.remove(tables=folder, images=["3.jpg"], spark=sail.spark)
    assert passes()
    build(path, folder, where="checked AND day = 1", append=True)
    assert passes()
    assert passes(run=removal["run_id"])
    assert passes(where="day >= 0")  # the rows that were left out made their objects unknown
    assert not passes(where="day = 0")


def test_a_list_that_removes_nothing_is_named(build, cli, tmp_path):
    build(images(range(12)), tmp_path / "out")
    (tmp_path / "names.txt").write_text("1.jpg\n")
    (tmp_path / "stems.txt").write_text("other\n")
    lists = ("--images", tmp_path / "names.txt", "--images", tmp_path / "stems.txt")
    errors = cli("remove", "--tables", tmp_path / "out", *lists).err
    assert "stems.txt, such as 'other', is an image of run" in errors
    assert "names.txt" not in errors
