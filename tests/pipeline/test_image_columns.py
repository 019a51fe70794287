"""An input's own splits, `--split-by` and `--keep-columns`."""

import random
from collections import defaultdict
from datetime import date

import pyarrow as pa
import pytest

import pope_spark
from pope_spark import InputError
from tests.storage.scenes import read_directly
from tests.support import probes_of, rows_of

NAMES = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen"]
HALVES = "train=0.5,test=0.5"


def scenes(numbers, image="i{}".format, **columns):
    return [
        {"image": image(n), "objects": random.Random(n).sample(NAMES, 3)}
        | {name: of(n) for name, of in columns.items()}
        for n in numbers
    ]


def splits_of(folder):
    return {probe.image: probe.split for probe in probes_of(folder)}


def own_split(number):
    return "Test" if number % 4 == 0 else "train"


def test_an_inputs_own_splits(build, sail, tmp_path):
    records = [*scenes(range(40), split=own_split), *scenes([1], split=lambda n: "test")]
    result = build(records, tmp_path / "out", strategies="popular,balanced")
    assert splits_of(tmp_path / "out") == {f"i{n}": own_split(n).lower() for n in range(40)} | {"i1": "test"}
    assert pope_spark.verify(tables=tmp_path / "out", annotations=records, spark=sail.spark)["passed"]
    pope_spark.ingest(records, tmp_path / "table", spark=sail.spark)
    later = build(tmp_path / "table", tmp_path / "later", strategies="popular,balanced")
    assert later["probes_fingerprint"] == result["probes_fingerprint"]

    build(records, tmp_path / "out", splits="a=0.5,b=0.5")
    assert set(splits_of(tmp_path / "out").values()) == {"a", "b"}
    build(records, tmp_path / "out", splits="none")
    assert set(splits_of(tmp_path / "out").values()) == {None}


def test_a_batch_keeps_its_own_split(build, tmp_path):
    build(scenes(range(20), split=own_split), tmp_path / "both")
    build(scenes([21], split=lambda n: "test"), tmp_path / "both", append=True)
    assert splits_of(tmp_path / "both")["i21"] == "test"

    build(scenes(range(20), split=lambda n: "train"), tmp_path / "one")
    assert set(splits_of(tmp_path / "one").values()) == {None}
    with pytest.raises(InputError, match="holds only the input's split 'train'"):
        build(scenes([21], split=lambda n: "test"), tmp_path / "one", append=True)


def splits_by(folder, key):
    found = defaultdict(set)
    for image, split in splits_of(folder).items():
        found[key(image)].add(split)
    assert set().union(*found.values()) == {"train", "test"}
    return found.values()


def test_split_by_keeps_a_videos_frames_together(build, sail, tmp_path):
    records = scenes(range(90), video=lambda n: n % 15)
    build(records[:60], tmp_path, splits=HALVES, split_by="video")
    build(records[60:], tmp_path, splits=HALVES, split_by="video", append=True)
    assert all(len(each) == 1 for each in splits_by(tmp_path, lambda image: int(image[1:]) % 15))
    assert pope_spark.verify(tables=tmp_path, annotations=records, spark=sail.spark)["passed"]
    with pytest.raises(InputError, match="'i0' has two values"):
        build([*records, *scenes([0], video=lambda n: 7)], tmp_path, splits=HALVES, split_by="video")


def test_roboflows_copies_stay_together(build, tmp_path):
    def copy(number):
        return f"photo{number % 15}_jpg.rf.{number:032x}.jpg"

    build(scenes(range(60), copy), tmp_path, splits=HALVES)
    build(scenes(range(60, 90), copy), tmp_path, splits=HALVES, append=True)
    assert all(len(each) == 1 for each in splits_by(tmp_path, lambda image: image.partition(".rf.")[0]))


KEPT = {
    "camera": lambda n: None if n == 3 else f"c{n % 2}",
    "lux": lambda n: n / 4,
    "day": lambda n: date(2026, 1, 1 + n),
}


@pytest.mark.parametrize(
    "writer",
    ["files", pytest.param("delta-spark", marks=[pytest.mark.spark, pytest.mark.cluster, pytest.mark.thorough])],
)
def test_kept_columns(request, tmp_path, writer):
    engine = {"spark": request.getfixturevalue("sail" if writer == "files" else "spark_engine").spark, "writer": writer}

    def build(records, **options):
        return pope_spark.build(pa.Table.from_pylist(records), tmp_path, **engine, **options)

    records = scenes(range(24), **KEPT)
    build(records[:12], keep_columns=list(KEPT))
    build(records[12:], keep_columns=list(KEPT), append=True)
    pope_spark.remove(tables=tmp_path, images=["i0"], **engine)
    expected = {(each["image"], *map(each.get, KEPT)) for each in records[1:]}
    assert set(rows_of(tmp_path, "probes", "image", *KEPT)) == expected
    assert pope_spark.verify(tables=tmp_path, annotations=pa.Table.from_pylist(records), **engine)["passed"]
    changed = pa.Table.from_pylist([*records[:-1], records[-1] | {"lux": 0.0}])
    assert not pope_spark.verify(tables=tmp_path, annotations=changed, **engine)["checks"]["columns"]["passed"]

    with pytest.raises(InputError, match=r"has the column lux \(double\), and this input has lux \(string\)"):
        build(scenes(range(24), lux=str), keep_columns="lux")
    assert set(rows_of(tmp_path, "probes", "image", *KEPT)) == expected
    build(records, keep_columns="lux")
    assert "camera" not in pope_spark.open_run(tmp_path).arrow("probes").column_names
    assert {row["camera"] for row in read_directly(tmp_path)["probes"]} == {None}


def test_kept_columns_of_matched_pairs_and_through_ingest(build, sail, tmp_path):
    records = pa.Table.from_pylist(scenes(range(24), **KEPT))
    options = {"keep_columns": list(KEPT), "strategies": "balanced"}
    result = build(records, tmp_path / "out", **options)
    assert all(lux == int(image[1:]) / 4 for image, lux in rows_of(tmp_path / "out", "probes", "image", "lux"))
    pope_spark.ingest(records, tmp_path / "table", keep_columns=list(KEPT), spark=sail.spark)
    assert (
        build(tmp_path / "table", tmp_path / "later", **options)["probes_fingerprint"] == result["probes_fingerprint"]
    )


def test_columns_that_cannot_be_kept(build, tmp_path):
    with pytest.raises(InputError, match="uses the name 'Label' itself"):
        build(scenes(range(4)), tmp_path, keep_columns="Label")
    with pytest.raises(InputError, match="'i0' has two values of 'camera'"):
        build(scenes([0], camera=str) + scenes([0], camera=hex), tmp_path, keep_columns="camera")
