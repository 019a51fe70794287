"""Starting a local Spark when something that it needs is missing."""

import sys

import pyspark
import pytest

from pope_spark.engines import jars
from tests.cluster.processes import JOB, free_port
from tests.storage.scenes import through_runs

pytestmark = pytest.mark.cluster

SESSION_WITHOUT_DELTA = """
import sys
import pope_spark
from pyspark.sql import SparkSession

spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
try:
    print(pope_spark.stats(sys.argv[1], sys.argv[2], spark=spark)["input"]["writer"])
    pope_spark.stats(sys.argv[1], sys.argv[2] + "2", spark=spark, writer="delta-spark")
except pope_spark.PopeSparkError as error:
    print(error)
"""


@pytest.mark.thorough
def test_a_folder_of_jars_serves_an_offline_machine(java, launcher, tmp_path, folder, today):
    given = tmp_path / "our jars"
    given.mkdir()
    for jar in jars.find_or_fetch(pyspark.__version__, None, {}, [jars.DELTA]):
        (given / jar.name).symlink_to(jar)
    bare = {"HOME": tmp_path, "XDG_CACHE_HOME": tmp_path}
    bare["DEFAULT_ARTIFACT_REPOSITORY"] = f"http://127.0.0.1:{free_port()}/"
    command = (sys.executable, JOB, "--input", today.input, "--output", folder, "--json")

    assert launcher.start(*command[:-2], tmp_path / "by-files", "--json", **bare).result()["input"]["writer"] == "files"
    command += ("--writer", "delta-spark")
    without = launcher.start(*command, **bare)
    assert without.status() == 1
    assert "pass --delta-jars DIR" in without.err

    job = launcher.start(*command, "--delta-jars", given, **bare)
    assert job.result()["engine"] == "spark"
    assert through_runs(folder) == today.tables
    assert all(" INFO " in line for line in job.err.splitlines())  # our log lines, and none of Spark's


def test_a_callers_session_without_delta_can_only_use_the_files_writer(java, launcher, tmp_path, today):
    variables = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    job = launcher.start(sys.executable, "-c", SESSION_WITHOUT_DELTA, today.input, tmp_path / "out", **variables)
    assert job.status() == 0
    assert job.out.startswith("files\nThis Spark session has no Delta Lake.")
