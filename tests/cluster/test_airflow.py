"""examples/airflow_dag.py, in the real Airflow."""

import re
import sys
from pathlib import Path

import pytest

import pope_spark
from tests.cluster.processes import ROOT
from tests.storage.scenes import write_scenes

pytestmark = pytest.mark.versions


def test_the_first_night_a_takedown_and_a_day_that_has_not_landed(launcher, tmp_path):
    airflow, folder = ROOT / ".venv-airflow/bin/airflow", tmp_path / "data [nightly]"
    assert airflow.exists(), "run the tests through `make`, which creates this environment"
    (folder / "annotations").mkdir(parents=True)
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags/nightly.py").write_text((ROOT / "examples/airflow_dag.py").read_text())
    variables = {
        "AIRFLOW_HOME": tmp_path,
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_VAR_POPE_SPARK_FOLDER": folder,
        "AIRFLOW_VAR_POPE_SPARK_COMMAND": Path(sys.executable).with_name("pope-spark"),
        "PYTHONPATH": ROOT,
    }
    assert launcher.start(airflow, "db", "migrate", **variables).status() == 0

    def night(day, takedowns):
        (folder / "takedowns.txt").write_text(takedowns)
        job = launcher.start(airflow, "dags", "test", "pope_spark_nightly", day, **variables)
        return job.status(), job.out + job.err

    def probed():
        return set(pope_spark.open_run(folder / "tables").arrow("probes", ["image"])["image"].to_pylist())

    write_scenes(folder / "annotations/2026-01-01.jsonl", range(100))
    status, log = night("2026-01-01", "")
    assert status == 0, log
    first = probed()
    assert {"11.jpg", "12.jpg"} <= first

    write_scenes(folder / "annotations/2026-01-02.jsonl", range(100, 150))
    status, log = night("2026-01-02", "11.jpg\n")
    assert status == 0, log
    assert (first - probed(), bool(probed() - first)) == ({"11.jpg"}, True)

    status, log = night("2026-01-03", "11.jpg\n12.jpg\n")
    assert (status, "12.jpg" in probed()) == (1, False)
    assert re.search(r"exit status 2: .*2026-01-03\.jsonl", log)
