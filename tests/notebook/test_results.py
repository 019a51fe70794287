"""A result displays as its summary, and names its run."""

import copy
import json
import pickle

import pandas as pd
import pytest
from IPython.lib.pretty import pretty

import pope_spark
from pope_spark import GateError, InputError
from pope_spark.execution.file_context import FileExecutionContext
from tests.notebook.conftest import RECORDS
from tests.support import records_of

OPTIONS = {"pairs_per_image": 1, "min_objects": 1}


def test_it_displays_what_the_command_line_prints(built, cli):
    listed = pope_spark.runs(tables=built)
    assert repr(listed) == pretty(listed) == cli("runs", "--tables", built["output"]).out.rstrip("\n")
    assert "\nImages   7 read, 6 probed\n" in built._repr_html_()


def test_it_is_still_a_dict(built):
    plain = json.loads(json.dumps(built))
    for same in (pickle.loads(pickle.dumps(built)), copy.copy(built), copy.deepcopy(built)):
        assert same == plain
        assert repr(same) == repr(built)
    del same["counts"], plain["counts"]
    assert repr(same) == repr(plain)


def test_a_page_is_displayed_and_left_out_of_the_text(built):
    report = pope_spark.report(tables=built)
    assert report._repr_html_() == report["html"]
    assert repr(report).startswith("Made a report")
    assert "<" not in repr(report)


def test_a_result_opens_its_own_run_and_not_the_last(build, tmp_path):
    folder = tmp_path / "<b>"
    first, second = (build(RECORDS, folder, seed=seed, **OPTIONS) for seed in (1, 2))
    assert "&lt;b&gt;" in first._repr_html_()
    assert pope_spark.open_run(first).id == first["run_id"] != pope_spark.open_run(folder).id
    assert pope_spark.open_run(first, second["run_id"]).id == second["run_id"]
    assert pope_spark.export(json.loads(json.dumps(first)), "pope", tmp_path / "questions")["run"] == first["run_id"]

    build(RECORDS[:5], folder, **OPTIONS)
    borrowed = pope_spark.open_run(build(RECORDS[:1], stats_from=first, **OPTIONS))
    assert len(borrowed.pandas("frequencies")) == 8

    with pytest.raises(GateError) as stopped:
        build(RECORDS[:4], folder, max_change=0.1, **OPTIONS)
    assert pretty(stopped.value.result).startswith("FAILED: the input has changed by more than 0.1")
    for uncommitted in (stopped.value.result, build(RECORDS, dry_run=True, **OPTIONS)):
        with pytest.raises(InputError, match="committed nothing"):
            pope_spark.open_run(uncommitted)


@pytest.mark.parametrize(
    "call",
    [
        pope_spark.open_run,
        lambda tables: pope_spark.export(tables, "pope", "unused"),
        lambda tables: pope_spark.curate(tables=tables, output="unused", size=2),
    ],
)
def test_what_is_no_run_is_explained(call):
    with pytest.raises(InputError, match=r"`tables` takes a run, not a DataFrame.*`where`"):
        call(pd.DataFrame({"record": [1]}))
    with pytest.raises(InputError, match="this dict names no run"):
        call({"output": "questions", "run": "1"})
    with pytest.raises(InputError, match="must be a path or a run, not 5"):
        call(5)


@pytest.mark.parametrize("option", [{"append": True}, {"register": "pope"}, {"writer": "delta-spark"}])
def test_what_a_temporary_folder_cannot_serve_needs_an_output(option):
    with pytest.raises(InputError, match=f"`{min(option)}.* needs `output`"):
        pope_spark.build(RECORDS, **option)


def test_the_command_line_needs_an_output(cli):
    outcome = cli("build", "--input", "annotations.jsonl")
    assert (outcome.status, "`build` needs --output" in outcome.err) == (2, True)


def test_tasks_that_cannot_reach_the_temporary_folder(build, monkeypatch):
    monkeypatch.setattr(
        "pope_spark.engines.sail._ENGINE_MARKER", "another.server"
    )  # the session is then taken for a remote one
    monkeypatch.setattr(FileExecutionContext, "write_failure", lambda _: "no such folder")
    with pytest.raises(InputError, match=r"needs `output`.*temporary folder.*no such folder$"):
        build(records_of(a="dog", b="cat"))
