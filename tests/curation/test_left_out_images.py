"""`curate` leaves out removed images and those of the POPE benchmark."""

import pytest

import pope_spark
from tests.support import rows_of

POPES = ["val2017/000000001171.jpg", "COCO_val2014_000000003845.jpg"]
OTHERS = ["1171.jpg", "000000001172.jpg", "0000000001171.jpg", "a/x.jpg", "y.jpg", "z.jpg"]


@pytest.fixture
def curate(sail, tmp_path):
    names = ["dog", "cat", "owl", "bee"]
    records = [{"image": image, "objects": [names[n % 4]]} for n, image in enumerate(POPES + OTHERS)]
    pope_spark.build(records, tmp_path / "all", strategies="random", min_objects=1, spark=sail.spark)
    defaults = {"tables": tmp_path / "all", "output": tmp_path / "set", "spark": sail.spark}
    return lambda **options: pope_spark.curate(**defaults | options)


def images_in(folder):
    return {image for (image,) in rows_of(folder, "probes", "image")}


def test_popes_images_are_left_out_unless_they_are_asked_for(cli, curate, tmp_path):
    shown = cli("curate", "--tables", tmp_path / "all", "--output", tmp_path / "set").out
    assert "2 images of the POPE benchmark (--keep-benchmark-images keeps them)" in shown
    assert images_in(tmp_path / "set") == set(OTHERS)
    assert curate(keep_benchmark_images=True)["left_out"]["benchmark_images"] == 0
    assert images_in(tmp_path / "set") == {*POPES, *OTHERS}


def test_removals_hold_until_they_are_forgotten(sail, curate, tmp_path):
    first = pope_spark.open_run(tmp_path / "all").id
    pope_spark.remove(tables=tmp_path / "all", images=["x"], match_images="stem", spark=sail.spark)
    assert curate(run=first)["left_out"] == {"removed_images": 1, "benchmark_images": 2, "excluded_images": 0}
    pope_spark.remove(tables=tmp_path / "set", images=["y.jpg"], spark=sail.spark)
    for seed in (1, 2):
        curate(run=first, seed=seed)
        assert images_in(tmp_path / "set") == set(OTHERS) - {"a/x.jpg", "y.jpg"}
    assert curate(run=first, seed=2)["unchanged"]
    pope_spark.vacuum(tables=tmp_path / "set", keep_days=0)
    assert sorted(match for (match,) in rows_of(tmp_path / "set", "removed", "match")) == ["exact", "stem"]

    curate(run=first, seed=2, forget_removals=True)
    assert images_in(tmp_path / "set") == set(OTHERS)
    curate()
    assert images_in(tmp_path / "set") == set(OTHERS) - {"a/x.jpg"}
