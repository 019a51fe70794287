import json
import os
import time

import pytest
from deltalake import DeltaTable

import pope_spark
from pope_spark import InputError
from tests.storage.scenes import TABLES, before_it_is_recorded, crash, read_directly, through_runs, write_scenes

DAY = 86_400


def stored_files(folder):
    return {path for name in TABLES for path in (folder / name).rglob("*.parquet*") if "_delta_log" not in path.parts}


def live_files(folder):
    return {uri for name in TABLES for uri in DeltaTable(folder / name).file_uris()}


def age_files(folder, days):
    """Make everything written so far look `days` old to Delta, which goes by modification and removal times."""
    for log in folder.glob("*/_delta_log/*.json"):
        actions = [json.loads(line) for line in log.read_text().splitlines()]
        for action in actions:
            if "remove" in action:
                action["remove"]["deletionTimestamp"] -= days * DAY * 1000
        log.write_text("\n".join(map(json.dumps, actions)))
    for path in stored_files(folder):
        os.utime(path, (time.time() - days * DAY,) * 2)


def test_it_frees_old_runs_and_says_how_much(history, cli):
    sizes = {path: path.stat().st_size for path in stored_files(history.folder)}
    freed = cli("vacuum", "--tables", history.folder, "--keep-days", 0, "--json").json
    gone = sizes.keys() - stored_files(history.folder)
    assert (freed["files_removed"], freed["bytes_freed"]) == (len(gone), sum(sizes[path] for path in gone))
    assert set(map(str, stored_files(history.folder))) == live_files(history.folder)
    assert not list(history.folder.glob(f"*/*{history.ids[0]}"))
    assert through_runs(history.folder) == history.tables[1]

    assert [run["readable"] for run in pope_spark.runs(tables=history.folder)["runs"]] == [False, True]
    refused = cli("audit", "--tables", history.folder, "--run", history.ids[0])
    assert refused.status == 2
    assert f"the files of run {history.ids[0]} are gone, through `vacuum`" in refused.err


def test_it_keeps_the_runs_of_the_last_days_and_no_others(history):
    age_files(history.folder, 10)
    assert pope_spark.vacuum(tables=history.folder, keep_days=7)["files_removed"] == 0
    assert [through_runs(history.folder, run) for run in history.ids] == history.tables

    DeltaTable(history.folder / "runs").update(updates={"finished_at": "finished_at - INTERVAL '10 days'"})
    assert pope_spark.vacuum(tables=history.folder, keep_days=11)["files_removed"] == 0
    assert pope_spark.vacuum(tables=history.folder, keep_days=7)["files_removed"] > 0
    assert [run["readable"] for run in pope_spark.runs(tables=history.folder)["runs"]] == [False, True]


def test_after_a_crash_it_keeps_the_last_finished_run_and_frees_the_crashed_one(history, build):
    kept = live_files(history.folder)
    crash(lambda: build(history.inputs[0], history.folder))
    pope_spark.vacuum(tables=history.folder, keep_days=0)
    assert through_runs(history.folder) == read_directly(history.folder) == history.tables[1]
    assert set(map(str, stored_files(history.folder))) == kept


@pytest.mark.parametrize("append", [False, True])
def test_it_harms_neither_a_run_in_progress_nor_the_one_before(history, build, append):
    def vacuum():
        age_files(history.folder, 10)
        pope_spark.vacuum(tables=history.folder, keep_days=0)
        assert through_runs(history.folder) == history.tables[1]

    with before_it_is_recorded(vacuum):
        built = build(history.inputs[0], history.folder, append=append)
    tables = through_runs(history.folder)
    assert tables == read_directly(history.folder)
    assert len(tables["probes"]) == sum(built["counts"]["probes"].values())


def test_it_keeps_what_an_append_inherited(history, build, tmp_path):
    build(write_scenes(tmp_path / "more.jsonl", range(100, 120)), history.folder, append=True)
    before = through_runs(history.folder)
    pope_spark.vacuum(tables=history.folder, keep_days=0)
    assert through_runs(history.folder) == before


@pytest.mark.parametrize("days", [-1, float("nan"), "7", True])
def test_bad_days(history, days):
    with pytest.raises(InputError, match="`keep_days`"):
        pope_spark.vacuum(tables=history.folder, keep_days=days)
