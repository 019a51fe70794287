"""`spark-submit` against a standalone master with two workers, none of whose Pythons has pope_spark."""

import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import pope_spark
from tests.cluster.processes import JOB, LOOPBACK, ROOT, SPARK_BIN, Launcher, free_port
from tests.cluster.pythons import driver_python, executor_python
from tests.storage.scenes import read_directly, through_runs, write_scenes

pytestmark = pytest.mark.cluster


@dataclass
class Cluster:
    submit: list
    workers: list


@pytest.fixture(scope="module")
def cluster(java, tmp_path_factory):
    root = tmp_path_factory.mktemp("cluster")
    port = free_port()
    url = f"spark://127.0.0.1:{port}"
    variables = LOOPBACK | {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
    with closing(Launcher(root)) as daemons:

        def start(role, ready, *words, host="127.0.0.1"):
            command = (SPARK_BIN / "spark-class", f"org.apache.spark.deploy.{role}", "--host", host)
            daemon = daemons.start(*command, "--webui-port", free_port(), *words, **variables)
            daemon.wait_for(lambda: ready in daemon.out + daemon.err, f"{role} was up")
            return daemon

        start("master.Master", "New state: ALIVE", "--port", port)
        size = ("--cores", 1, "--memory", "1g")
        # Spark speculates only on another host, so each worker has a loopback address of its own.
        workers = [
            start(
                "worker.Worker",
                "Successfully registered",
                *size,
                "--work-dir",
                root / f"work-{number}",
                url,
                host=f"127.0.0.{number + 1}",
            )
            for number in range(2)
        ]
        settings = {
            "spark.pyspark.python": executor_python(root / "executor"),
            "spark.pyspark.driver.python": driver_python(root / "driver"),
            "spark.driver.host": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.cores.max": 2,
            "spark.scheduler.minRegisteredResourcesRatio": 1,
        }
        submit = [SPARK_BIN / "spark-submit", "--master", url, "--properties-file", ROOT / "conf/spark-cluster.conf"]
        submit += ["--executor-memory", "1g", "--executor-cores", 1, "--driver-memory", "1g"]
        submit += [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]
        yield Cluster(submit, workers)


@pytest.fixture
def package_zip(tmp_path):
    """As `make dist` writes it."""
    archive = tmp_path / "pope_spark.zip"
    subprocess.run([sys.executable, "-m", "zipfile", "-c", archive, "pope_spark"], cwd=ROOT, check=True)
    return archive


def test_from_a_checkout_nothing_needs_shipping(cluster, launcher, folder, today):
    words = ("--input", today.input, "--output", folder, "--json")
    job = launcher.start(*cluster.submit, JOB, *words, **LOOPBACK)
    result = job.result()
    assert (result["engine"], result["probes_fingerprint"]) == ("spark", today.fingerprint)
    assert ", on spark://127.0.0.1" in job.out
    assert through_runs(folder) == read_directly(folder) == today.tables


def test_the_exit_status_reaches_the_scheduler(cluster, launcher, tmp_path, package_zip, today):
    alone = shutil.copy(JOB, tmp_path)
    words = ("--input", today.input, "--output", tmp_path / "out", "--template", "No placeholder?")
    job = launcher.start(*cluster.submit, "--py-files", package_zip, alone, *words, **LOOPBACK)
    assert job.status() == 2
    assert "pope-spark: error:" in job.out


@pytest.mark.parametrize("attempts", ["fail", "first"])
def test_only_a_successful_attempts_files_count(cluster, launcher, package_zip, tmp_path, attempts):
    """A task's first attempt writes wrong rows. Then it fails, or it stalls until a speculative one has won."""
    scenes = write_scenes(tmp_path / "many.jsonl", range(500))
    expected = pope_spark.build(scenes, tmp_path / "expected", strategies="random")
    speculation = {"": "true", ".task.duration.threshold": "15s", ".efficiency.enabled": "false"}
    settings = [word for key, value in speculation.items() for word in ("--conf", f"spark.speculation{key}={value}")]
    runner = (*cluster.submit, *settings * (attempts == "first"), "--py-files", package_zip)
    words = ("--input", scenes, "--output", tmp_path / "out", "--strategies", "random")
    job = launcher.paused_build("writing:probes", *words, runner=runner, ATTEMPTS=attempts, **LOOPBACK)
    assert job.result()["probes_fingerprint"] == expected["probes_fingerprint"]
    assert list(job.folder.glob("reached-*")) if attempts == "first" else (job.folder / "failed").exists()
    files = list((tmp_path / "out/probes").glob("run-*/strategy=random/*"))
    assert sum(pq.read_metadata(file).num_rows for file in files) == expected["counts"]["probes"]["random"]
    assert pope_spark.verify(tables=tmp_path / "out", annotations=scenes)["passed"]


def test_shipped_as_a_zip_and_a_worker_dies_in_mid_write(cluster, launcher, folder, package_zip, today):
    """It comes last, because it leaves one worker."""
    runner = (*cluster.submit, "--py-files", package_zip)
    words = ("--input", today.input, "--output", folder)
    job = launcher.paused_build("writing:probes", *words, runner=runner, **LOOPBACK)
    task = job.reached()
    assert Path(task.cmdline()[0]).parts[-3] == "executor"
    (victim,) = [worker for worker in cluster.workers if task in worker.family()]
    victim.end()

    assert job.resume().result()["probes_fingerprint"] == today.fingerprint
    assert "Lost executor" in job.out + job.err
    assert through_runs(folder) == read_directly(folder) == today.tables
