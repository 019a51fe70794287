import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from pope_spark.cli.main import main
from pope_spark.engines import jvm, start_engine
from pope_spark.engines.engine import connect_mode, environment
from pope_spark.errors import PopeSparkError
from pope_spark.options.groups import EngineOptions

ROOT = Path(__file__).resolve().parent.parent

# Commands that are given no session start Sail, even while a test's Spark session is active.
os.environ["POPE_SPARK_ENGINE"] = "sail"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("POPE_SPARK_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"POPE_SPARK_NO_SKIPS is set, and this test skipped: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"the public data is not at {folder}")
    return folder


@pytest.fixture(scope="session")
def cases(shared):
    return shared.parent / "cases"


@pytest.fixture(scope="session")
def java():
    try:
        jvm.check_java()
    except PopeSparkError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def sail():
    with start_engine(EngineOptions(engine="sail")) as engine:
        yield engine


@pytest.fixture(scope="session")
def spark_engine(java):
    with start_engine(EngineOptions(engine="spark", master="local[2]")) as engine:
        yield engine


@pytest.fixture(params=["sail", pytest.param("spark_engine", marks=pytest.mark.spark)])
def engine(request):
    chosen = request.getfixturevalue(request.param)
    with environment(connect_mode(chosen.name == "sail")):
        yield chosen


@pytest.fixture(autouse=True)
def _column_mode(request):
    """Both engines live in this one process, and PySpark picks its kind of Column by a global."""
    names = set(request.fixturenames) & {"sail", "spark_engine"}
    wanted = connect_mode(names == {"sail"}) if names and "engine" not in request.fixturenames else {}
    with environment(wanted):
        yield


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    def run(*words):
        capsys.readouterr()
        try:
            status = main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run
