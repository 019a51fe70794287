"""An Apache Spark Connect server, through --remote."""

import pyspark
import pytest

from pope_spark.engines import jars
from tests.cluster.processes import LOOPBACK, POPE_SPARK, ROOT, SPARK_BIN, free_port
from tests.cluster.pythons import executor_python
from tests.storage.scenes import read_directly, through_runs

pytestmark = pytest.mark.cluster


@pytest.fixture
def remote(java, launcher, tmp_path):
    port = free_port()
    settings = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.ui.enabled": "false",
    }
    delta = jars.find_or_fetch(pyspark.__version__, None, {}, [jars.DELTA])
    server = launcher.start(
        *(SPARK_BIN / "spark-submit", "--class", "org.apache.spark.sql.connect.service.SparkConnectServer"),
        *("--master", "local[2]", "--properties-file", ROOT / "conf/spark-cluster.conf"),
        *("--driver-class-path", ":".join(map(str, delta)), "--driver-memory", "2g"),
        *(word for key, value in settings.items() for word in ("--conf", f"{key}={value}")),
        **LOOPBACK,
        PYSPARK_PYTHON=executor_python(tmp_path / "executor"),
    )
    server.wait_for(lambda: "Spark Connect server started" in server.out + server.err, "the server was up")
    return f"sc://127.0.0.1:{port}"


def test_build_and_verify(launcher, remote, folder, today):
    job = launcher.build("--input", today.input, "--output", folder, "--remote", remote)
    assert job.result()["probes_fingerprint"] == today.fingerprint
    assert f"through Spark Connect at {remote}" in job.err.splitlines()[0]
    assert through_runs(folder) == read_directly(folder) == today.tables

    words = ("verify", "--tables", folder, "--annotations", today.input, "--json")
    check = launcher.start(*POPE_SPARK, *words, SPARK_REMOTE=remote)
    assert check.result()["passed"]
    assert "through Spark Connect" in check.err


def test_a_server_that_is_not_there(launcher, folder, yesterday, today):
    remote = f"sc://127.0.0.1:{free_port()}"
    job = launcher.build("--input", today.input, "--output", folder, "--remote", remote)
    assert job.status() == 1
    assert f"No Spark Connect server answers at {remote}" in job.err
    assert len(job.err.splitlines()) < 5
    assert through_runs(folder) == yesterday.tables
