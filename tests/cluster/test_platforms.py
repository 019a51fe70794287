"""Outputs that only Spark can reach: a catalog, HDFS, a mount table, and a server's own disk."""

import shutil
import sys
from contextlib import closing
from pathlib import Path

import pytest
from pyspark.errors import AnalysisException

import pope_spark
from pope_spark import InputError
from pope_spark.engines import jars, spark_files, start_engine
from pope_spark.engines.maven import Artifact
from pope_spark.options.groups.engine import EngineOptions
from tests.cluster.processes import (
    LOOPBACK,
    SPARK_BIN,
    Launcher,
    connect_server,
    free_port,
    python_with_spark,
    with_its_own_disk,
)
from tests.cluster.routine import routine
from tests.cluster.test_kills import kill
from tests.cluster.test_races import check_lost, released_together
from tests.storage.scenes import TABLES, in_order, read_directly, through_runs, write_scenes
from tests.storage.test_stored_build import FIRST, FIXTURE, MORE, OPTIONS
from tests.support import records_of

pytestmark = pytest.mark.timeout(1800)
ROUTINE = Path(__file__).with_name("routine.py")


@pytest.fixture
def check(java, launcher, tmp_path, yesterday, appended):
    def run_and_compare(output, *whole, runner=(sys.executable,), **variables):
        observed = launcher.start(
            *runner, ROUTINE, output, yesterday.input, appended.input, *whole, **variables
        ).result()
        on_sail, _ = routine(tmp_path / "on-sail", yesterday.input, appended.input, tmp_path, bool(whole))
        assert (on_sail["retry"][0], on_sail["append"][1], on_sail["verify"]) == (True, appended.fingerprint, True)
        assert observed["seen"] == on_sail
        return observed

    return run_and_compare


def spark_submit(version):
    python = python_with_spark(version)
    submit = next(python.parents[1].glob("lib/*/site-packages/pyspark")) / "bin/spark-submit"
    variables = {"PYSPARK_PYTHON": python, "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_HOME": submit.parent.parent}
    return {"runner": (submit, "--master", "local[2]"), **variables}


@pytest.mark.cluster
def test_a_hive_metastore(check):
    observed = check("catalog:pope_nightly")
    assert observed["writer"] == "delta-spark"
    assert sorted(observed["tables"]) == sorted([*TABLES, "runs"])
    assert all(kind == "MANAGED" and comment for kind, comment in observed["tables"].values())
    assert "The right answer: yes or no" in observed["comments"]


@pytest.mark.cluster
def test_spark_3_5_through_spark_submit(check, tmp_path):
    observed = check(tmp_path / "out", **spark_submit("3.5"))
    assert (observed["spark"][:4], observed["writer"]) == ("3.5.", "files")


@pytest.mark.versions
def test_a_catalog_on_spark_3_5(check):
    assert check("catalog:spark_catalog.nightly", "whole", **spark_submit("3.5"))["spark"].startswith("3.5.")


@pytest.mark.versions
def test_a_mount_table(check, tmp_path):
    (tmp_path / "mounted").mkdir()
    link = f"--conf spark.hadoop.fs.viewfs.mounttable.pope.link./data={(tmp_path / 'mounted').as_uri()} pyspark-shell"
    assert check("viewfs://pope/data/night ly", PYSPARK_SUBMIT_ARGS=link)["writer"] == "delta-spark"
    folder = tmp_path / "mounted/night ly"
    assert through_runs(folder) == read_directly(folder) == through_runs(tmp_path / "on-sail")
    assert not (folder / "_work").exists()


@pytest.mark.versions
def test_hdfs(check, launcher):
    own = SPARK_BIN.parent / "jars"
    hadoop = next(own.glob("hadoop-client-api-*.jar")).stem.rpartition("-")[2]
    wanted = [("org.apache.hadoop", "hadoop-client-minicluster", hadoop), ("junit", "junit", "4.13.2")]
    class_path = [*jars._obtain([Artifact(*each) for each in wanted], {}), *own.glob("*.jar")]
    port = free_port()
    server = launcher.start(sys.executable, ROUTINE.with_name("hdfs_server.py"), ":".join(map(str, class_path)), port)
    server.wait_for(lambda: "HDFS is up" in server.out, "HDFS was up")
    assert check(f"hdfs://127.0.0.1:{port}/pope/out")["writer"] == "delta-spark"


@pytest.fixture(scope="module")
def server(java, tmp_path_factory):
    """A Spark Connect server with a Hive metastore, and a folder that only it can see into."""
    root = tmp_path_factory.mktemp("server")
    with closing(Launcher(root)) as launcher:
        yield connect_server(launcher, *with_its_own_disk(root / "private")), root / "private"


@pytest.fixture
def spark(server):
    with start_engine(EngineOptions(engine="spark", remote=server[0])) as engine:
        yield engine.spark


def tables_at(output, spark):
    run = pope_spark.open_run(output, spark=spark)
    return {name: in_order(run.arrow(name)) for name in TABLES}


@pytest.mark.versions
def test_a_serverless_session_whose_files_the_client_cannot_open(
    server, spark, yesterday, appended, tmp_path, monkeypatch
):
    def refuse(*_):
        raise AnalysisException("[CONFIG_NOT_AVAILABLE] This is not available here.")

    output = server[1] / "out"
    with pytest.raises(InputError, match="does not see the job's folder"):
        pope_spark.build(yesterday.input, output, spark=spark, engine="spark", writer="files")
    monkeypatch.setattr(type(spark.conf), "set", refuse)
    for name in ("cache", "persist", "localCheckpoint"):
        monkeypatch.setattr(type(spark.range(1)), name, refuse)
    monkeypatch.setattr(spark_files, "_ROWS_PER_PART", 1000)
    seen, writer = routine(output, yesterday.input, appended.input, tmp_path, whole=True, spark=spark)
    monkeypatch.undo()
    assert (writer, list(server[1].iterdir())) == ("delta-spark", [])
    assert seen == routine(tmp_path / "on-sail", yesterday.input, appended.input, tmp_path / "sail", whole=True)[0]


@pytest.mark.versions
def test_a_kill_and_a_race_in_a_catalog(server, spark, launcher, yesterday, appended, tmp_path):
    output = "catalog:raced"
    words = ("--output", output, "--append", "--remote", server[0])
    pope_spark.build(yesterday.input, output, spark=spark)
    kill(launcher.paused_build("before:runs", "--input", appended.input, *words))
    assert tables_at(output, spark) == yesterday.tables
    assert spark.table("raced.probes").count() == len(appended.tables["probes"])

    inputs = [write_scenes(tmp_path / f"{start}.jsonl", range(start, start + 100)) for start in (200, 300)]
    jobs = [launcher.paused_build("before:skipped", "--input", path, *words) for path in inputs]
    statuses = released_together(jobs)
    assert statuses != [0, 0]
    for job, path, status in zip(jobs, inputs, statuses, strict=True):
        if status:
            check_lost(job)
            retry = pope_spark.build(path, output, append=True, spark=spark)
    assert retry["probes_fingerprint"] == appended.fingerprint
    assert spark.table("raced.probes").count() == len(appended.tables["probes"])
    assert len(spark.catalog.listTables("raced")) == 5


@pytest.mark.versions
def test_other_peoples_tables_and_odd_names(spark, yesterday):
    spark.sql("CREATE SCHEMA taken")
    spark.sql("CREATE TABLE taken.probes USING parquet AS SELECT 7 AS mine")
    with pytest.raises(InputError, match="holds 'probes', which pope-spark did not write"):
        pope_spark.build(yesterday.input, "catalog:taken", spark=spark)
    with pytest.raises(pope_spark.PopeSparkError, match="DROP SCHEMA"):
        pope_spark.build(yesterday.input, "catalog:`a``; DROP SCHEMA taken CASCADE; --`", spark=spark)
    assert [each.name for each in spark.catalog.listTables("taken")] == ["probes"]
    assert spark.table("taken.probes").collect()[0]["mine"] == 7
    assert pope_spark.ingest(yesterday.input, "catalog:taken", spark=spark)["output"] == "taken.annotations"
    assert spark.table("taken.annotations").count() == 200


@pytest.mark.versions
def test_ingest_into_a_folder_that_only_spark_reaches(server, spark, yesterday):
    output = server[1] / "ingested"
    for _ in range(2):
        assert pope_spark.ingest(yesterday.input, output, spark=spark)["input"]["writer"] == "delta-spark"
    assert spark.read.format("delta").load(str(output)).count() == 200


@pytest.mark.versions
def test_either_writer_continues_the_first_releases_folder(spark, tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "build")
    nights = [records_of(f="cat"), records_of(g="dog"), records_of(h="ball")]
    for records, writer in zip(nights, ("delta-spark", "files", "delta-spark"), strict=True):
        result = pope_spark.build(records, folder, append=True, spark=spark, writer=writer, **OPTIONS)
    assert result["counts"]["probes"] == {"popular": 14, "adversarial": 14}
    assert pope_spark.verify(tables=folder, annotations=FIRST + MORE + [each[0] for each in nights])["passed"]
    pope_spark.vacuum(tables=folder, keep_days=0)
    stored = read_directly(folder)
    # An append does not write the statistics, so those still have the columns of their release.
    for name in ("frequencies", "cooccurrence"):
        stored[name] = [row | {"subset": None} for row in stored[name]]
    assert through_runs(folder) == stored


@pytest.mark.versions
def test_executors_with_another_disk_are_noticed(java, launcher, tmp_path, today):
    port, private = free_port(), tmp_path / "private"
    url, daemon = f"spark://127.0.0.1:{port}", SPARK_BIN / "spark-class"
    variables = LOOPBACK | {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false", "PYSPARK_PYTHON": sys.executable}
    for prefix, role, words in (
        ((), "master.Master", ("--port", port)),
        (with_its_own_disk(private), "worker.Worker", ("--work-dir", tmp_path / "work", url)),
    ):
        place = ("--host", "127.0.0.1", "--webui-port", free_port())
        launcher.start(*prefix, daemon, f"org.apache.spark.deploy.{role}", *place, *words, **variables)
    submit = "--conf spark.driver.host=127.0.0.1 --conf spark.ui.enabled=false pyspark-shell"
    job = launcher.build(
        "--input", today.input, "--output", private / "out", "--master", url, PYSPARK_SUBMIT_ARGS=submit, **variables
    )
    assert job.status() == 2
    assert "do not see one disk" in job.err
    assert not list(private.rglob("_delta_log"))
