"""What a scheduler needs of the command line: `--result-file`, and that Glue's own arguments are ignored."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import pope_spark
from pope_spark.cli.glue import without_glue_arguments
from pope_spark.commands import COMMANDS
from tests.support import records_of, write_jsonl

JOBS = Path(__file__).resolve().parents[2] / "jobs"
FROM_GLUE = (
    "--enable-metrics --JOB_ID j_1 --job-bookmark-option job-bookmark-disable --JOB_RUN_ID=jr_2 "
    "--python-modules-installer-option --upgrade --TempDir s3://bucket/tmp --enable-glue-datacatalog --JOB_NAME nightly"
)


@pytest.fixture
def result(tmp_path):
    """A result file that holds yesterday's success."""
    (tmp_path / "result.json").write_text('{"passed": true}')
    return tmp_path / "result.json"


@pytest.fixture
def score(tmp_path):
    question = {"image": "1.jpg", "text": "Is there a dog in the image?", "question_id": 1}
    questions = write_jsonl(tmp_path / "questions.jsonl", [question | {"label": "yes"}])
    answers = write_jsonl(tmp_path / "answers.jsonl", [{"question_id": 1, "answer": "yes"}])
    return "score", "--questions", questions, "--answers", answers


def test_the_file_holds_the_json_while_the_summary_is_printed(cli, score, tmp_path):
    file = tmp_path / "new folder" / "result.json"
    outcome = cli(*score, "--result-file", file)
    assert (outcome.status, outcome.out) == (0, cli(*score).out)
    assert file.read_text() == cli(*score, "--json").out
    assert json.loads(file.read_text())["pooled"]["accuracy"] == 1
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        *(([command, "--no-such-flag"], "--no-such-flag") for command in COMMANDS),
        (["runs"], "needs --tables"),
        (["runs", "--tables", "no such folder"], "no such folder"),
        (["runs", "--config", "missing.toml"], "missing.toml"),
        (["build", "--seed", "many"], "many"),
        (["runs", "--tables", "t", "--engine", "flink"], "flink"),
        ([], "No command"),
    ],
)
def test_an_error_replaces_an_earlier_result(cli, result, words, message):
    assert cli(*words, "--result-file", result).status == 2
    stored = json.loads(result.read_text())
    assert (message in stored["error"], stored["exit_status"]) == (True, 2)


def test_a_failed_gate_is_a_result(cli, sail, result, tmp_path):
    pope_spark.build(records_of(a="dog", b="cat", c="cow"), tmp_path / "out", spark=sail.spark, min_objects=1)
    shrunk = write_jsonl(tmp_path / "in.jsonl", records_of(a="dog", b="cat"))
    words = ("--input", shrunk, "--output", tmp_path / "out", "--min-objects", 1, "--max-change", 0.1)
    assert cli("build", *words, "--result-file", result).status == 3
    assert json.loads(result.read_text())["passed"] is False


def test_an_interrupted_job_leaves_no_earlier_success(cli, result, score, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("pope_spark.commands.score.run.load_questions", interrupt)
    with pytest.raises(KeyboardInterrupt):
        cli(*score, "--result-file", result)
    assert "has not finished" in json.loads(result.read_text())["error"]


@pytest.mark.parametrize(
    ("path", "message"),
    [("{}", "it is a folder"), ("{}/answers.jsonl/r.json", "cannot be written"), ("catalog:main", "holds no files")],
)
def test_a_file_that_cannot_be_written_stops_the_job_at_the_start(cli, score, tmp_path, path, message):
    outcome = cli(*score, "--model", "m", "--scores", tmp_path / "scores", "--result-file", path.format(tmp_path))
    assert (outcome.status, outcome.err.count(message)) == (2, 1)
    assert not (tmp_path / "scores").exists()


@pytest.mark.parametrize(("more", "message"), [((), "--result-file and --answers are both"), (("--typo",), "--typo")])
def test_an_input_is_not_overwritten(cli, score, more, message):
    before = score[-1].read_text()
    outcome = cli(*score, *more, "--result-file", score[-1])
    assert (outcome.status, message in outcome.err, score[-1].read_text()) == (2, True, before)


def test_only_glues_arguments_are_removed():
    ours = ["build", "--input", "a", "b", "--debug", "--JOB_NAMES", "x", "--template=--JOB_ID"]
    assert without_glue_arguments([*ours[:4], *FROM_GLUE.split(), *ours[4:]]) == ours


def test_no_flag_of_ours_is_taken_for_glues():
    ours = [f"--{option.key}" for command in COMMANDS.values() for option in command.options.declared()]
    assert without_glue_arguments(ours) == ours


def test_the_scripts_ignore_glues_arguments_and_refuse_others(score, result):
    def run(script, *words):
        command = [sys.executable, JOBS / script, *words, *FROM_GLUE.split(), "--result-file", result]
        return subprocess.run(command, capture_output=True, check=False).returncode, json.loads(result.read_text())

    status, stored = run("pope_spark_job.py", *score)
    assert (status, stored["pooled"]["accuracy"]) == (0, 1)
    status, stored = run("pope_negative_sampling.py", "--input", "in", "--output", "out", "--enable-typo", "true")
    assert (status, stored["error"]) == (2, "unrecognized arguments: --enable-typo true")
