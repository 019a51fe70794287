"""Each supported Spark with its own Delta, from the environments that `make test-versions` creates."""

import re

import pytest

from tests.cluster.processes import JOB, ROOT
from tests.storage.scenes import read_directly, through_runs

pytestmark = pytest.mark.versions

VERSIONS = sorted(path.stem.removeprefix("spark-") for path in (ROOT / "requirements").glob("spark-*.txt"))


@pytest.mark.parametrize("version", VERSIONS)
def test_build_and_append(java, launcher, tmp_path, yesterday, appended, version):
    python = ROOT / f".venv-spark-{version}" / "bin" / "python"
    assert python.exists(), "run `make test-versions`, which creates this environment"
    folder = tmp_path / "out"
    for expected, *words in [(yesterday,), (appended, "--append")]:
        job = launcher.start(python, JOB, "--input", expected.input, "--output", folder, "--json", *words)
        assert job.result()["probes_fingerprint"] == expected.fingerprint
        assert re.search(rf"Engine: Apache Spark {re.escape(version)}\.", job.err)
        assert through_runs(folder) == read_directly(folder) == expected.tables
