"""Polars 1.x and DuckDB read the tables as the manual promises."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

import pope_spark
from tests.cluster.processes import ROOT
from tests.storage.scenes import in_order
from tests.support import records_of

pytestmark = pytest.mark.cluster


def read_with(reader, table):
    python = ROOT / ".venv-readers/bin/python"
    assert python.exists(), "run the tests through `make`, which creates this environment"
    script = Path(__file__).with_name("read_directly.py")
    return sorted(json.loads(subprocess.check_output([python, script, reader, table])), key=str)


@pytest.mark.parametrize("reader", ["polars", "duckdb"])
def test_after_an_append_and_a_removal(sail, tmp_path, reader):
    folder, engine = tmp_path / "out", {"spark": sail.spark}
    pope_spark.build(records_of(a="dog cat ball", b="car bus tree"), folder, **engine)
    pope_spark.build(records_of(c="dog cat car"), folder, append=True, **engine)
    pope_spark.remove(tables=folder, images=["a"], **engine)

    rows = read_with(reader, folder / "probes")
    assert {(row["image"], row["strategy"]) for row in rows} == {
        (image, strategy) for image in "bc" for strategy in ("random", "popular", "adversarial")
    }
    assert rows == in_order(pope_spark.open_run(folder).arrow("probes"))

    pairs = [row for row in read_with(reader, folder / "cooccurrence") if row["anchor"] == "dog"]
    assert [(row["object"], row["image_count"], row["rank"]) for row in pairs] == [("ball", 1, 1), ("cat", 1, 2)]


@pytest.mark.parametrize("reader", ["polars through pyarrow", "duckdb"])
def test_a_folder_with_the_paths_of_an_earlier_release_and_of_this_one(sail, tmp_path, reader):
    folder = shutil.copytree(ROOT / "tests/fixtures/format-2/nightly", tmp_path / "out")
    pope_spark.remove(tables=folder, images=["a"], spark=sail.spark)  # rewrites one of each strategy's two files
    assert {path.name for path in (folder / "probes").glob("run-*/*popular")} == {"popular", "strategy=popular"}
    # A removal adds no column, so the table still has those of its release.
    later_columns = ["split", "context_score", "area", "template", "subset"]
    stored = pope_spark.open_run(folder).arrow("probes").drop_columns(later_columns)
    assert read_with(reader, folder / "probes") == in_order(stored)
