"""All or nothing, retries, earlier runs, and folders that are not ours."""

import shutil

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import pope_spark
from pope_spark import InputError, PopeSparkError
from tests.storage.scenes import before_it_is_recorded, crash, read_directly, run_ids, through_runs
from tests.support import files_in


def test_readers_see_the_last_finished_run_during_a_build(history, build):
    seen = []
    with before_it_is_recorded(lambda: seen.extend([through_runs(history.folder), read_directly(history.folder)])):
        build(history.inputs[0], history.folder)
    assert seen == [history.tables[1], history.tables[0]]
    assert history.tables[0] != history.tables[1]


def test_an_open_run_stays_the_same_run(history, build):
    opened = pope_spark.open_run(history.folder)
    before = opened.arrow("probes")
    build(history.inputs[0], history.folder)
    assert opened.arrow("probes") == before


def test_a_failed_run_is_undone_for_direct_readers(history, build):
    def fail():
        raise OSError("the disk is on fire")

    with before_it_is_recorded(fail), pytest.raises(PopeSparkError, match="the disk is on fire"):
        build(history.inputs[0], history.folder)
    assert run_ids(history.folder) == history.ids
    assert read_directly(history.folder) == history.tables[1]


def test_a_retry_of_a_finished_run_writes_nothing(history, cli):
    before = files_in(history.folder)
    retry = cli("build", "--input", history.inputs[1], "--output", history.folder, "--json")
    assert (retry.status, retry.json["unchanged"], retry.json["run_id"]) == (0, True, history.ids[1])
    assert "nothing is written" in retry.err
    assert files_in(history.folder) == before


def test_a_run_with_nothing_to_write_still_undoes_a_crash(history, build):
    crash(lambda: build(history.inputs[0], history.folder))
    assert (through_runs(history.folder), read_directly(history.folder)) == (history.tables[1], history.tables[0])
    assert build(history.inputs[1], history.folder)["unchanged"]
    assert read_directly(history.folder) == history.tables[1]


def test_a_run_that_is_done_but_still_shutting_down_is_overtaken_for_direct_readers(history, build):
    """The rival's commits lie on top, and its heartbeat is still there when the slower run finishes."""

    def rival():
        run_id = build(history.inputs[1], history.folder, seed=1)["run_id"]
        (history.folder / "_work" / run_id).mkdir()

    with before_it_is_recorded(rival):
        build(history.inputs[0], history.folder)
    assert read_directly(history.folder) == history.tables[0]


def test_a_retry_rebuilds_a_table_that_was_deleted(history, build):
    shutil.rmtree(history.folder / "probes")
    with pytest.raises(InputError, match=f"files of run {history.ids[1]} are gone"):
        through_runs(history.folder)
    assert not build(history.inputs[1], history.folder)["unchanged"]
    assert through_runs(history.folder) == history.tables[1]
    # The new table has a version of the number that the first run names.
    assert [run["readable"] for run in pope_spark.runs(tables=history.folder)["runs"]] == [False, False, True]
    pope_spark.vacuum(tables=history.folder)
    assert through_runs(history.folder) == history.tables[1]


def test_earlier_runs_are_listed_and_can_be_chosen(history, cli, tmp_path):
    listing = cli("runs", "--tables", history.folder).out
    assert listing.index(history.ids[0]) < listing.index(history.ids[1])
    assert through_runs(history.folder, history.ids[0]) == history.tables[0]

    words = ("export", "--tables", history.folder, "--to", "pope", "--output", tmp_path / "questions")
    assert cli(*words, "--run", history.ids[0]).status == 0
    exported = "".join(path.read_text() for path in (tmp_path / "questions").glob("*random*"))
    first, second = ({row["image"] for row in tables["probes"]} for tables in history.tables)
    assert {image for image in first | second if f'"{image}"' in exported} == first

    refused = cli(*words, "--run", "yesterday")
    assert (refused.status, "no run 'yesterday'" in refused.err) == (2, True)


@pytest.mark.parametrize("command", ["runs", "vacuum"])
def test_a_folder_without_runs(cli, tmp_path, command):
    for folder, cause in [(tmp_path, "holds no finished run"), (tmp_path / "nowhere", "does not exist")]:
        refused = cli(command, "--tables", folder)
        assert (refused.status, cause in refused.err) == (2, True)


def test_a_newer_format_is_refused(history, cli):
    runs = DeltaTable(history.folder / "runs")
    runs.update(new_values={"format_version": 99}, predicate="number = 2")
    before = files_in(history.folder)
    for words in [
        ("runs", "--tables", history.folder),
        ("vacuum", "--tables", history.folder, "--keep-days", 0),
        ("audit", "--tables", history.folder),
        ("build", "--input", history.inputs[0], "--output", history.folder),
    ]:
        refused = cli(*words)
        assert refused.status == 2
        assert "format version 99" in refused.err
        assert "upgrade pope-spark" in refused.err
    assert files_in(history.folder) == before


def test_compacting_the_tables_harms_no_run(history):
    for name in ("runs", "probes"):
        DeltaTable(history.folder / name).optimize.compact()
    assert [through_runs(history.folder, run) for run in run_ids(history.folder)] == history.tables


def _a_file(name):
    def make(folder):
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_text("mine")

    return make


def _a_table(name):
    return lambda folder: write_deltalake(folder / name, pa.table({"mine": [1]}))


@pytest.mark.parametrize(
    "make", [_a_file("thesis.tex"), _a_file("probes"), _a_file("runs/log.txt"), _a_table("probes"), _a_table("")]
)
def test_a_folder_that_holds_something_else_is_refused(history, build, tmp_path, make):
    folder = tmp_path / "mine"
    make(folder)
    before = files_in(folder)
    with pytest.raises(InputError, match="which pope-spark did not write"):
        build(history.inputs[0], folder)
    assert files_in(folder) == before


def test_a_users_own_file_beside_the_tables_is_left_alone(history, build):
    (history.folder / "NOTES.txt").write_text("mine")
    build(history.inputs[0], history.folder)
    pope_spark.vacuum(tables=history.folder, keep_days=0)
    assert (history.folder / "NOTES.txt").read_text() == "mine"
