"""A standalone cluster that starts a job with no executor, has no Delta JARs, and cannot reach Maven."""

import json
import sys
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pope_spark
from tests.cluster.processes import JOB, LOOPBACK, ROOT, SPARK_BIN, Launcher, free_port

pytestmark = pytest.mark.cluster

#: Starts the engine as `--writer auto` does for an output that is not local, and uses the session's catalog.
REMOTE_OUTPUT = """
import sys
from pope_spark.engines import start_engine
from pope_spark.files.location import Location
from pope_spark.options.groups.engine import EngineOptions

with start_engine(EngineOptions(master=sys.argv[1]), [Location.parse("viewfs:/out")], "on a cluster") as engine:
    print(engine.spark.catalog.currentDatabase())
"""


@pytest.fixture(scope="module")
def master(java, tmp_path_factory):
    root, port = tmp_path_factory.mktemp("autoscaling"), free_port()
    url = f"spark://127.0.0.1:{port}"
    variables = LOOPBACK | {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
    with closing(Launcher(root)) as daemons:
        for role, words in (
            ("master.Master", ("--port", port)),
            ("worker.Worker", ("--cores", 2, "--memory", "1g", "--work-dir", root / "work", url)),
        ):
            place = ("--host", "127.0.0.1", "--webui-port", free_port())
            daemons.start(SPARK_BIN / "spark-class", f"org.apache.spark.deploy.{role}", *place, *words, **variables)
        yield url


@pytest.fixture(scope="module")
def annotations(tmp_path_factory):
    """A file of twelve row groups, each over a mebibyte because of its long ids, and its fingerprint on Sail."""
    folder = tmp_path_factory.mktemp("annotations")
    records = [
        {"image": f"{'folder/' * 100}{n}.jpg", "objects": [f"thing {n % size}" for size in (5, 7, 11)]}
        for n in range(12_000)
    ]
    pq.write_table(pa.Table.from_pylist(records), folder / "in.parquet", row_group_size=1000)
    on_sail = pope_spark.build(folder / "in.parquet", folder / "out", strategies="random", engine="sail")
    return folder / "in.parquet", on_sail["probes_fingerprint"]


@pytest.mark.parametrize(
    ("words", "tasks"), [((), 6), pytest.param(("--parallelism", 4), 4, marks=pytest.mark.thorough)]
)
def test_the_input_is_read_by_as_many_tasks_as_could_run(master, annotations, launcher, tmp_path, words, tasks):
    (tmp_path / "events").mkdir()
    (tmp_path / "mounted").mkdir()
    settings = {
        "dynamicAllocation.enabled": "true",
        "dynamicAllocation.minExecutors": 0,
        "dynamicAllocation.maxExecutors": 3,
        "executor.cores": 2,
        "executor.memory": "1g",
        "driver.host": "127.0.0.1",
        "ui.enabled": "false",
        "eventLog.enabled": "true",
        "eventLog.compress": "false",
        "eventLog.rolling.enabled": "false",
        "eventLog.dir": tmp_path / "events",
        "hadoop.fs.viewfs.mounttable.pope.link./data": (tmp_path / "mounted").as_uri(),
    }
    job = launcher.start(
        *(SPARK_BIN / "spark-submit", "--master", master, "--properties-file", ROOT / "conf/spark-cluster.conf"),
        *(word for key, value in settings.items() for word in ("--conf", f"spark.{key}={value}")),
        *(JOB, "--input", annotations[0], "--output", tmp_path / "out", "--strategies", "random", *words),
        *("--result-file", "viewfs://pope/data/last night/result.json"),
        **LOOPBACK,
        PYSPARK_PYTHON=sys.executable,
        HOME=tmp_path,
        XDG_CACHE_HOME=tmp_path,
        DEFAULT_ARTIFACT_REPOSITORY=f"http://127.0.0.1:{free_port()}/",
    )
    assert job.status() == 0, job.out + job.err
    result = json.loads((tmp_path / "mounted/last night/result.json").read_text())
    assert (result["probes_fingerprint"], result["input"]["writer"]) == (annotations[1], "files")

    events = [json.loads(line) for line in next((tmp_path / "events").glob("app-*")).read_text().splitlines()]
    kinds = [event["Event"] for event in events]
    assert kinds.index("SparkListenerJobStart") < kinds.index("SparkListenerExecutorAdded")
    reading = [
        event["Stage Info"]["Number of Tasks"]
        for event in events
        if event["Event"] == "SparkListenerStageSubmitted"
        and event["Properties"].get("spark.job.description") == "pope-spark: Reading the annotations"
    ]
    assert reading[0] == tasks


@pytest.mark.thorough
def test_a_job_that_only_might_need_delta_goes_on_without_it(master, launcher, tmp_path):
    submit = f"--properties-file {ROOT}/conf/spark-cluster.conf --conf spark.driver.host=127.0.0.1"
    job = launcher.start(
        *(sys.executable, "-c", REMOTE_OUTPUT, master),
        **LOOPBACK,
        PYSPARK_SUBMIT_ARGS=f"{submit} --conf spark.ui.enabled=false pyspark-shell",
        HOME=tmp_path,
        XDG_CACHE_HOME=tmp_path,
        DEFAULT_ARTIFACT_REPOSITORY=f"http://127.0.0.1:{free_port()}/",
    )
    assert (job.status(), job.out) == (0, "default\n"), job.err
    assert "Delta's JARs could not be fetched" in job.err
