"""What a scheduler needs of the command line: `--result-file`, and that Glue's own arguments are ignored."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import pope_spark
from pope_spark.cli.glue import without_glue_arguments
from pope_spark.commands import COMMANDS
from tests.support import files_in, records_of, write_jsonl

JOBS = Path(__file__).resolve().parents[2] / "jobs"
FROM_GLUE = (
    "--enable-metrics --JOB_ID j_1 --job-bookmark-option job-bookmark-disable --JOB_RUN_ID=jr_2 "
    "--python-modules-installer-option --upgrade --TempDir s3://bucket/tmp --enable-glue-datacatalog --JOB_NAME nightly"
    " --python-virtual-env-storage-prefix s3://bucket/env --enable-next-years-feature true"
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


@pytest.mark.parametrize(
    "words",
    [
        "--config job.toml --result-file job.toml",
        "--config job.toml --result-file ./link.toml",
        "--config=job.toml --result-file=./job.toml --typo",
        "--config job.toml --result-file answers.jsonl",
        "--config job.toml --result-file answers.jsonl --typo",
    ],
)
def test_a_config_file_and_the_inputs_that_it_names_are_not_overwritten(cli, score, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    Path("job.toml").write_text('[score]\nquestions = "questions.jsonl"\nanswers = "answers.jsonl"\n')
    Path("link.toml").symlink_to("job.toml")
    before = files_in(tmp_path)
    outcome = cli("score", *words.split())
    assert (outcome.status, files_in(tmp_path)) == (2, before)
    assert "--typo" in outcome.err or "are both" in outcome.err


def test_a_failed_import_is_written_to_the_file(result, tmp_path):
    (tmp_path / "pyarrow.py").write_text("raise ImportError('pyarrow requires NumPy 2.0 or newer')")
    command = [sys.executable, "-m", "pope_spark", "runs", "--tables", "t", "--result-file", result]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    stored = json.loads(result.read_text())
    assert (done.returncode, stored["exit_status"], "Traceback" in done.stderr) == (1, 1, False)
    assert "requires NumPy 2.0" in stored["error"]
    assert "pyarrow<25" in stored["error"]


def test_only_glues_arguments_are_removed():
    ours = ["build", "--input", "a", "b", "--debug", "--jobs", "x", "--template=--JOB_ID"]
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
    status, stored = run("pope_negative_sampling.py", "--input", "in", "--output", "out", "--seeed", "1")
    assert (status, stored["error"]) == (2, "unrecognized arguments: --seeed 1")
