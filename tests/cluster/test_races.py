"""Two jobs on one folder. Each finishes whole or fails clearly, and no run names another's data."""

import json

import pytest

import pope_spark
from tests.storage.scenes import read_directly, run_ids, through_runs, write_scenes

pytestmark = pytest.mark.cluster


def released_together(jobs):
    for job in jobs:
        job.reached()
    for job in jobs:
        job.resume()
    return [job.status() for job in jobs]


def check_lost(job):
    assert job.status() == 1
    assert "another job is writing here" in json.loads(job.out)["error"]


def test_two_first_builds_at_once(launcher, tmp_path, yesterday, today, engine_words):
    folder = tmp_path / "new"
    jobs = [
        launcher.paused_build("before:cooccurrence", "--input", each.input, "--output", folder, *engine_words)
        for each in (yesterday, today)
    ]
    statuses = released_together(jobs)
    for job, expected, status in zip(jobs, (yesterday, today), statuses, strict=True):
        if status:
            check_lost(job)
        else:
            assert through_runs(folder, job.result()["run_id"]) == expected.tables
    assert len(run_ids(folder)) == statuses.count(0) > 0
    assert read_directly(folder) == through_runs(folder)

    assert pope_spark.build(today.input, folder)["probes_fingerprint"] == today.fingerprint
    assert through_runs(folder) == read_directly(folder) == today.tables


@pytest.mark.parametrize("point", ["committing:probes", "committing:runs"])
def test_a_build_is_overtaken(launcher, tmp_path, yesterday, today, point):
    folder = tmp_path / "new"
    slow = launcher.paused_build(point, "--input", today.input, "--output", folder)
    slow.reached()
    fast = pope_spark.build(yesterday.input, folder)
    assert through_runs(folder) == yesterday.tables

    last = slow.resume().result()
    assert run_ids(folder) == [fast["run_id"], last["run_id"]]
    assert through_runs(folder, fast["run_id"]) == yesterday.tables
    assert through_runs(folder) == read_directly(folder) == today.tables


@pytest.mark.parametrize("point", ["before:probes", "committing:probes", "committing:runs"])
def test_an_append_is_overtaken_by_the_same_append(launcher, folder, appended, point):
    slow = launcher.paused_build(point, "--input", appended.input, "--output", folder, "--append")
    slow.reached()
    pope_spark.build(appended.input, folder, append=True)
    check_lost(slow.resume())
    assert through_runs(folder) == read_directly(folder) == appended.tables
    assert pope_spark.build(appended.input, folder, append=True)["unchanged"]


def test_two_appends_at_once(launcher, tmp_path, folder, appended):
    inputs = [write_scenes(tmp_path / f"{start}.jsonl", range(start, start + 100)) for start in (200, 300)]
    jobs = [launcher.paused_build("before:probes", "--input", path, "--output", folder, "--append") for path in inputs]
    statuses = released_together(jobs)
    assert statuses != [0, 0]
    assert read_directly(folder) == through_runs(folder)

    for job, path, status in zip(jobs, inputs, statuses, strict=True):
        if status:
            check_lost(job)
            retry = pope_spark.build(path, folder, append=True)
    assert retry["probes_fingerprint"] == appended.fingerprint
    assert len(through_runs(folder)["probes"]) == len(appended.tables["probes"])


def test_an_input_that_changes_during_the_run(launcher, tmp_path, folder, today):
    path = tmp_path / "changing.jsonl"
    path.write_bytes(today.input.read_bytes())
    job = launcher.paused_build("before:cooccurrence", "--input", path, "--output", folder)
    job.reached()
    write_scenes(path, range(1000, 1050))
    assert job.resume().result()["probes_fingerprint"] == today.fingerprint
    assert through_runs(folder) == today.tables
