"""What the releases that introduced formats 3 and 4 stored still opens. Never write the fixtures again.

- `format-3/splits` is a build of PLACES with SPLITS. That release ignored the columns `split` and `place`.
- `format-4/subsets` is a build of PLACES with SUBSETS, and `format-4/facts` one of examples/facts.csv.
"""

import shutil

import pytest

import pope_spark
from tests.conftest import ROOT
from tests.support import rows_of

PLACES = [
    {"image": image, "objects": [name], "place": place, "split": split}
    for image, name, place, split in (
        ("a", "cup", "kitchen", "train"),
        ("b", "pan", "kitchen", "test"),
        ("c", "bus", "street", "train"),
        ("d", "car", "street", "test"),
    )
]
LATER = [{"image": "e", "objects": ["car"], "place": "street", "split": "test"}]
POPULAR = {"strategies": "popular", "pairs_per_image": 1}
SPLITS = POPULAR | {"splits": "x=0.5,y=0.5"}
SUBSETS = POPULAR | {"stats_by": "place", "keep_columns": "place"}


@pytest.fixture
def stored(tmp_path):
    return lambda name: shutil.copytree(ROOT / "tests" / "fixtures" / name, tmp_path / "stored")


def negatives(folder, *columns):
    return {
        row[0]: row[2:] for row in rows_of(folder, "probes", "image", "label", "object", *columns) if row[1] == "no"
    }


def test_format_3_takes_an_append(stored, build, sail):
    folder = stored("format-3/splits")
    before = negatives(folder, "split")
    assert {image: row[0] for image, row in before.items()} == {"a": "bus", "b": "bus", "c": "car", "d": "bus"}
    assert build(PLACES, folder, **SPLITS)["unchanged"]
    build(LATER, folder, append=True, **SPLITS)
    assert before.items() < negatives(folder, "split").items()
    assert pope_spark.open_run(folder).record["format_version"] == 3
    assert pope_spark.verify(tables=folder, annotations=PLACES + LATER, spark=sail.spark)["passed"]


def test_format_4_takes_an_append(stored, build, sail):
    folder = stored("format-4/subsets")
    assert build(PLACES, folder, **SUBSETS)["unchanged"]
    build(LATER, folder, append=True, **SUBSETS)
    assert negatives(folder, "subset", "place", "split") == {
        "a": ("pan", "kitchen", "kitchen", "train"),
        "b": ("cup", "kitchen", "kitchen", "test"),
        "c": ("car", "street", "street", "train"),
        "d": ("bus", "street", "street", "test"),
        "e": ("bus", "street", "street", "test"),
    }
    assert pope_spark.open_run(folder).record["format_version"] == 4
    assert pope_spark.verify(tables=folder, annotations=PLACES + LATER, spark=sail.spark)["passed"]


def test_format_4_has_facts(stored, sail):
    folder = stored("format-4/facts")
    assert ("beach_02.jpg", "Is there an umbrella that is green?", "no") in rows_of(
        folder, "probes", "image", "question", "label"
    )
    assert pope_spark.verify(tables=folder, annotations=ROOT / "examples" / "facts.csv", spark=sail.spark)["passed"]
