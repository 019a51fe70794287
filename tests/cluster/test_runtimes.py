"""The platforms' own clients and packages, beside which `make test-versions` installs the wheel as the manual says."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster.processes import ROOT, SPARK_BIN, connect_server
from tests.cluster.runtime_job import steps
from tests.cluster.test_platforms import spark_submit

pytestmark = [pytest.mark.versions, pytest.mark.timeout(1800)]
JOB = Path(__file__).with_name("runtime_job.py")


@pytest.fixture(scope="module")
def on_sail(tmp_path_factory, yesterday, appended):
    root = tmp_path_factory.mktemp("on-sail")
    seen = steps(root / "out", yesterday.input, appended.input, root)
    assert (seen["append"], seen["verify"], len(seen["export"])) == (appended.fingerprint, True, 3)
    return seen


def python_of(runtime):
    python = ROOT / f".venv-runtime-{runtime}" / "bin" / "python"
    assert python.exists(), "run the tests through `make`, which creates this environment"
    return python


def check(runtime, observed, on_sail):
    assert observed["seen"] == on_sail
    assert observed["sum"] == 10
    pinned = dict(
        re.findall(r"^(.+)==(.+)$", (ROOT / f"requirements/runtimes/{runtime}.txt").read_text(), re.MULTILINE)
    )
    changed = {name for name, version in pinned.items() if observed["versions"][name] != version}
    assert changed <= {"pyarrow", "plotly"}
    subprocess.run([sys.executable, "-m", "pip", "--python", python_of(runtime), "check"], check=True)


@pytest.mark.parametrize("version", ["15.4", "16.4", "17.3"])
def test_databricks_client_in_a_catalog(java, launcher, yesterday, appended, on_sail, version):
    python = python_of(runtime := f"databricks-{version}")
    remote = connect_server(launcher, python=python)
    job = launcher.start(python, JOB, "catalog:nightly", yesterday.input, appended.input, remote, PYTHONPATH=ROOT)
    check(runtime, job.result(), on_sail)


@pytest.mark.parametrize("version", ["5.0", "5.1", "6.0"])
def test_glues_packages_under_spark_submit(java, launcher, tmp_path, yesterday, appended, on_sail, version):
    python = python_of(runtime := f"glue-{version}")
    spark_bin = SPARK_BIN if version == "6.0" else spark_submit("3.5")["runner"][0].parent
    variables = {"PYSPARK_PYTHON": python, "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_HOME": spark_bin.parent}
    submit = (spark_bin / "spark-submit", "--master", "local[2]", "--conf", "spark.ui.enabled=false")
    job = launcher.start(*submit, JOB, tmp_path / "out", yesterday.input, appended.input, PYTHONPATH=ROOT, **variables)
    check(runtime, job.result(), on_sail)


def test_the_manual_gives_the_install_that_is_tested():
    (beside_the_wheel,) = re.findall(r"install .* dist/\*\.whl (\".*)", (ROOT / "Makefile").read_text())
    assert f".whl {beside_the_wheel}\n" in (ROOT / "docs/guides/cluster.md").read_text()
