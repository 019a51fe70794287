"""A job is killed or stopped. The last finished run reads whole, and a retry gives what an undisturbed run does."""

import ipaddress
import os
import shutil
import signal

import psutil
import pytest

import pope_spark
from tests.cluster.processes import is_alive, wait_until
from tests.storage.scenes import read_directly, run_ids, through_runs, write_scenes
from tests.support import write_jsonl

pytestmark = pytest.mark.cluster

LAST_POINTS = ["before:skipped", "before:probes", "writing:probes", "committing:probes", "before:runs"]
APPEND_POINTS = [*LAST_POINTS[1:], "committing:runs"]
BUILD_POINTS = ["before:frequencies", *LAST_POINTS, "committing:runs"]
#: A scheduler's usual grace between SIGTERM and SIGKILL.
GRACE_SECONDS = 30


def stop(job, send):
    """Signal a paused job, and see that none of its processes stays."""
    job.reached()
    family = job.family()
    send(job.child.pid)
    wait_until(lambda: not any(map(is_alive, family)), "all the job's processes had ended", GRACE_SECONDS)


def kill(job):
    stop(job, lambda pid: os.kill(pid, signal.SIGKILL))
    assert job.status() == -signal.SIGKILL


def check_retry(folder, expected, **options):
    assert pope_spark.build(expected.input, folder, **options)["probes_fingerprint"] == expected.fingerprint
    assert through_runs(folder) == read_directly(folder) == expected.tables
    assert not (folder / "_work").exists()


@pytest.mark.parametrize("point", BUILD_POINTS)
def test_a_killed_build(launcher, folder, yesterday, today, point):
    kill(launcher.paused_build(point, "--input", today.input, "--output", folder))
    assert through_runs(folder) == yesterday.tables
    check_retry(folder, today)
    assert len(run_ids(folder)) == 2


@pytest.mark.parametrize("point", APPEND_POINTS)
def test_a_killed_append(launcher, folder, yesterday, appended, point):
    kill(launcher.paused_build(point, "--input", appended.input, "--output", folder, "--append"))
    assert through_runs(folder) == yesterday.tables
    check_retry(folder, appended, append=True)


@pytest.mark.parametrize("append", [False, True])
def test_a_job_killed_after_its_last_commit_counts(launcher, folder, today, appended, append):
    expected = appended if append else today
    kill(launcher.paused_build("after:runs", "--input", expected.input, "--output", folder, *["--append"] * append))
    assert through_runs(folder) == expected.tables
    check_retry(folder, expected, append=append)
    assert len(run_ids(folder)) == 2


@pytest.mark.parametrize("point", ["committing:cooccurrence", "committing:runs"])
def test_a_killed_first_build(launcher, tmp_path, today, point):
    folder = tmp_path / "new"
    kill(launcher.paused_build(point, "--input", today.input, "--output", folder))
    with pytest.raises(pope_spark.InputError, match="no finished run"):
        pope_spark.open_run(folder)
    check_retry(folder, today)


def test_vacuum_clears_up_after_a_kill(launcher, folder, yesterday, today):
    kill(launcher.paused_build("writing:probes", "--input", today.input, "--output", folder))
    pope_spark.vacuum(tables=folder, keep_days=0)
    assert through_runs(folder) == read_directly(folder) == yesterday.tables

    def data_files(root):
        return {path.relative_to(root) for path in root.rglob("*") if path.is_file() and "_delta_log" not in path.parts}

    assert data_files(folder) == data_files(yesterday.folder)


@pytest.mark.parametrize(
    "engine_words", ["spark", pytest.param("delta-spark", marks=pytest.mark.thorough)], indirect=True
)
def test_an_append_killed_and_retried_on_spark(engine_words, launcher, folder, yesterday, appended):
    words = ("--input", appended.input, "--output", folder, "--append", *engine_words)
    kill(launcher.paused_build("before:runs", *words))
    assert through_runs(folder) == yesterday.tables
    assert len(read_directly(folder)["probes"]) == len(appended.tables["probes"])  # so the retry has work to undo

    assert launcher.build(*words).result()["probes_fingerprint"] == appended.fingerprint
    assert through_runs(folder) == read_directly(folder) == appended.tables


@pytest.mark.parametrize(
    ("send", "status"),
    [
        pytest.param(lambda pid: os.kill(pid, signal.SIGTERM), 143, id="SIGTERM"),
        # A terminal sends it to the whole process group.
        pytest.param(lambda pid: os.killpg(pid, signal.SIGINT), 130, id="Ctrl-C"),
    ],
)
def test_a_job_stopped_in_mid_write(launcher, folder, yesterday, today, engine_words, send, status):
    words = ("--input", today.input, "--output", folder, *engine_words)
    job = launcher.paused_build("writing:cooccurrence", *words)
    job.reached()
    listening = [
        ipaddress.ip_address(connection.laddr.ip.removeprefix("::ffff:"))
        for process in job.family()
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert bool(listening) == ("spark" in engine_words), "Sail closes its port once the job is connected"
    assert all(address.is_loopback for address in listening)

    stop(job, send)
    assert job.status() == status
    assert job.err.splitlines()[-1] == "pope-spark: stopped. Finished runs are unharmed."
    assert "Traceback" not in job.err
    assert through_runs(folder) == yesterday.tables
    check_retry(folder, today)


@pytest.mark.parametrize(
    ("job", "points"),
    [
        ("remove", ["committing:probes", "committing:removed", "committing:runs"]),
        ("replace", ["committing:skipped", "committing again:probes", "committing:runs"]),
        ("compact", ["committing:probes", "committing:runs"]),
    ],
)
def test_a_revision_killed_between_its_commits(launcher, cli, folder, yesterday, tmp_path, job, points):
    images = sorted({row["image"] for row in yesterday.tables["probes"]})[:2]
    changed = write_jsonl(
        tmp_path / "a.jsonl", [{"image": each, "objects": ["thing a", "thing b", "thing c"]} for each in images]
    )
    for start in range(200, 240, 10) if job == "compact" else ():
        pope_spark.build(write_scenes(tmp_path / "more.jsonl", range(start, start + 10)), folder, append=True)
    words = {
        "remove": lambda tables: ("remove", "--images", changed, "--tables", tables),
        "replace": lambda tables: ("build", "--append", "--replace", "--input", changed, "--output", tables),
        "compact": lambda tables: ("vacuum", "--keep-days", 0, "--tables", tables),
    }[job]
    before, undisturbed = through_runs(folder), shutil.copytree(folder, tmp_path / "undisturbed")
    assert cli(*words(undisturbed)).status == 0
    for number, point in enumerate(points):
        copy = shutil.copytree(folder, tmp_path / str(number))
        kill(launcher.paused(point, *words(copy)))
        assert through_runs(copy) == before
        assert cli(*words(copy)).status == 0
        assert through_runs(copy) == read_directly(copy) == through_runs(undisturbed)
