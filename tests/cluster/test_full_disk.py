"""The output's disk fills up in the middle of a run."""

import errno
import json
import shutil
import subprocess

import pytest

import pope_spark
from tests.storage.scenes import read_directly, through_runs

pytestmark = pytest.mark.cluster


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk]
    mounted = subprocess.run(command, capture_output=True, text=True, check=False)
    if mounted.returncode:
        pytest.skip(f"cannot mount a small disk, which takes root on Linux: {mounted.stderr.strip()}")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk):
    with pytest.raises(OSError, match=f"Errno {errno.ENOSPC}"):
        (disk / "ballast").write_bytes(bytes(5 << 20))
    return disk / "ballast"


@pytest.mark.parametrize(
    ("engine_words", "point"),
    [
        ("sail", "before:probes"),
        ("sail", "committing:probes"),
        ("sail", "before:runs"),
        ("spark", "before:frequencies"),
        ("delta-spark", "before:frequencies"),
    ],
    indirect=["engine_words"],
)
def test_no_space_left(small_disk, launcher, yesterday, today, engine_words, point):
    folder = shutil.copytree(yesterday.folder, small_disk / "out")
    job = launcher.paused_build(point, "--input", today.input, "--output", folder, *engine_words)
    job.reached()
    ballast = fill(small_disk)
    assert job.resume().status() == 1
    assert "no space left" in json.loads(job.out)["error"]
    assert "Traceback" not in job.err
    assert through_runs(folder) == yesterday.tables

    ballast.unlink()
    assert pope_spark.build(today.input, folder)["probes_fingerprint"] == today.fingerprint
    assert through_runs(folder) == read_directly(folder) == today.tables
