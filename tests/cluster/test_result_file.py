"""`--result-file` on remote storage."""

import json
import sys

import pytest

from pope_spark.engines import start_engine
from pope_spark.options.groups.engine import EngineOptions
from tests.cluster.processes import JOB, LOOPBACK, POPE_SPARK, SPARK_BIN, connect_server
from tests.cluster.test_s3 import store  # noqa: F401 (a fixture)

pytestmark = pytest.mark.cluster


def test_in_an_object_store(store, cli, yesterday):  # noqa: F811
    outcome = cli("runs", "--tables", yesterday.folder, "--json", "--result-file", f"{store.output}.json")
    assert (outcome.status, store.contents()) == (0, {"nightly/out.json": outcome.out.encode()})


@pytest.fixture
def mount(java, tmp_path):
    """Arguments for Spark that mount the folder `mounted` at viewfs://pope/data, which only Hadoop can open."""
    (tmp_path / "mounted").mkdir()
    return f"spark.hadoop.fs.viewfs.mounttable.pope.link./data={(tmp_path / 'mounted').as_uri()}"


@pytest.mark.thorough
def test_a_command_without_an_engine_writes_through_hadoop(launcher, mount, tmp_path):
    words = ("runs", "--tables", tmp_path / "nothing", "--result-file", "viewfs://pope/data/result.json")
    job = launcher.start(*POPE_SPARK, *words, PYSPARK_SUBMIT_ARGS=f"--conf {mount} pyspark-shell")
    assert job.status() == 2
    stored = json.loads((tmp_path / "mounted/result.json").read_text())
    assert (stored["error"] in job.err, stored["exit_status"]) == (True, 2)


@pytest.mark.thorough
def test_spark_connect_writes_a_folder_and_spares_any_other(launcher, mount, cli, tmp_path, yesterday):
    remote = connect_server(launcher, "env", f"SPARK_SUBMIT_OPTS=-D{mount}")
    words = ("runs", "--tables", yesterday.folder, "--json", "--remote", remote, "--result-file")
    outcome = cli(*words, "viewfs://pope/data/results/last")
    (part,) = (tmp_path / "mounted/results/last").glob("part-*")
    assert (outcome.status, part.read_text()) == (0, outcome.out)

    refused = cli(*words, "viewfs://pope/data/results")
    assert (refused.status, "holds other files" in refused.err, part.exists()) == (2, True, True)
    with start_engine(EngineOptions(remote=remote)) as engine:
        assert engine.parallelism == 2  # the server is local[2]


@pytest.mark.thorough
def test_a_failed_import_is_written_through_hadoop(launcher, mount, tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/pyarrow.py").write_text("raise ImportError('pyarrow requires NumPy 2.0 or newer')")
    words = ("--input", "in", "--output", "out", "--result-file", "viewfs://pope/data/result.json")
    variables = LOOPBACK | {"PYSPARK_PYTHON": sys.executable, "PYTHONPATH": tmp_path / "broken"}
    assert launcher.start(SPARK_BIN / "spark-submit", "--conf", mount, JOB, *words, **variables).status() == 1
    assert "requires NumPy 2.0" in json.loads((tmp_path / "mounted/result.json").read_text())["error"]
