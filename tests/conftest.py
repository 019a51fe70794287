import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

import pope_spark
from pope_spark.cli.main import main
from pope_spark.engines import jvm, start_engine
from pope_spark.engines.engine import connect_mode, environment
from pope_spark.errors import PopeSparkError
from pope_spark.options.groups.engine import EngineOptions

ROOT = Path(__file__).resolve().parent.parent
PUBLIC_DATA = ROOT.parent / "shared" / "data"
NO_PUBLIC_DATA = f"the public data is not at {PUBLIC_DATA}"

# Commands that are given no session start Sail, even while a test's Spark session is active.
os.environ["POPE_SPARK_ENGINE"] = "sail"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def _fail_if_skipped(report):
    """Under POPE_SPARK_NO_SKIPS, turn a skip into a failure, unless its cause is that the public data is missing."""
    if not (report.skipped and os.environ.get("POPE_SPARK_NO_SKIPS")):
        return report
    # For a skip, `longrepr` is the file, the line and the reason.
    lacks_public_data = isinstance(report.longrepr, tuple) and report.longrepr[2].endswith(NO_PUBLIC_DATA)
    if not lacks_public_data:
        report.outcome = "failed"
        report.longrepr = f"POPE_SPARK_NO_SKIPS is set, and this test skipped: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


@pytest.fixture(scope="session")
def shared():
    """Return the folder of public data sets, which is not part of the repository. Skip the test if it is missing."""
    if not PUBLIC_DATA.is_dir():
        pytest.skip(NO_PUBLIC_DATA)
    return PUBLIC_DATA


@pytest.fixture(scope="session")
def cases():
    """Return the folder of made-up annotation and answer files. Copy a case before you change it."""
    return ROOT / "tests" / "fixtures" / "cases"


@pytest.fixture(scope="session")
def wordnet():
    if not (folder := Path("/usr/share/wordnet")).is_dir():
        pytest.skip("WordNet is not installed. On Debian, that is the package wordnet-base.")
    return folder


@pytest.fixture
def build(sail):
    return lambda *arguments, **options: pope_spark.build(*arguments, spark=sail.spark, **options)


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
    """Set PySpark's Connect mode for the test's engine. The mode is global, and both engines run in this process."""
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
