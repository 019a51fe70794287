"""An output inside a table would be deleted by that table's vacuum."""

import shutil

import pytest

import pope_spark
from pope_spark import InputError
from tests.support import files_in, records_of

RECORDS = records_of(a="ant bee cat", b="dog eel fox")


@pytest.fixture(scope="module")
def built(sail, tmp_path_factory):
    root = tmp_path_factory.mktemp("nesting")
    pope_spark.build(RECORDS, root / "run", spark=sail.spark)
    (root / "link").symlink_to(root / "run/probes")
    return root


@pytest.mark.parametrize("output", ["run/probes/more", "run/runs/a/b", "link/more"])
@pytest.mark.parametrize("command", ["build", "ingest", "curate"])
def test_an_output_inside_a_table_is_refused(sail, built, command, output):
    before = files_in(built), set(built.rglob("*"))
    source = {"tables": built / "run"} if command == "curate" else {"input": RECORDS}
    with pytest.raises(InputError, match=r"inside the Delta table .*run/(probes|runs),"):
        getattr(pope_spark, command)(**source, output=built / output, spark=sail.spark)
    assert (files_in(built), set(built.rglob("*"))) == before


def test_a_run_that_lies_in_a_table_already_can_still_be_checked_and_cleared(sail, built, tmp_path):
    shutil.copytree(built / "run/probes", tmp_path / "table")
    nested = shutil.copytree(built / "run", tmp_path / "table/run")
    assert pope_spark.verify(tables=nested, annotations=RECORDS, spark=sail.spark)["passed"]
    pope_spark.remove(tables=nested, images=["a"], spark=sail.spark)
    assert set(pope_spark.open_run(nested).arrow("probes")["image"].to_pylist()) == {"b"}


def test_an_output_beside_the_tables_is_accepted(sail, built):
    assert pope_spark.build(RECORDS, built / "run/smaller", spark=sail.spark)["counts"]["probes"]["random"] == 12
