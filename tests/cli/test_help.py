import re
import shlex
import shutil
from pathlib import Path

import pytest

from pope_spark.cli.parser import keywords, make_parser
from pope_spark.commands import COMMANDS

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture(autouse=True)
def _narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def titles_in(text):
    return re.findall(r"^([A-Z][\w ]+):$", text, re.MULTILINE)


def example_of(cli, name):
    """Return the words of the example as a shell would read them from `--help`."""
    shown = cli(name, "--help").out.partition("\nExample:\n")[2].partition("\n\n")[0]
    program, *words = shlex.split(shown.replace("\\\n", ""))
    assert program == "pope-spark"
    return words


def test_the_commands_are_grouped_by_job(cli):
    shown = cli("--help").out
    assert [title.split()[0] for title in titles_in(shown)] == ["Build", "Construct", "Evaluate", "Maintain", "General"]
    assert sorted(re.findall(r"^  ([a-z]+)  ", shown, re.MULTILINE)) == sorted(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_fits_a_screen(cli, name):
    outcome = cli(name, "--help")
    assert (outcome.status, titles_in(outcome.out)) == (0, ["Main options", "Example"])
    assert len(outcome.out.splitlines()) <= 45
    assert "--help-all" in outcome.out


def test_help_has_the_main_options_and_help_all_has_the_rest_in_groups(cli):
    short, whole = cli("build", "--help").out, cli("build", "--help-all").out
    for shown in (short, whole):
        assert re.findall(r"^  (--[a-z-]+)", shown, re.MULTILINE)[:3] == ["--input", "--output", "--strategies"]
    assert ("--master" in short, "--master" in whole) == (False, True)
    assert {"Probes", "Reading annotations", "Limits", "Engine"} <= set(titles_in(whole))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_example_has_valid_options(cli, name):
    arguments = make_parser().parse_args(example_of(cli, name))
    assert arguments.command == name
    COMMANDS[name].options(**keywords(arguments))


def test_the_examples_on_the_example_files_run_one_after_another(cli, sail, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("examples", "build", "curate", "export", "score", "table", "runs", "verify", "vacuum"):
        outcome = cli(*example_of(cli, name))
        assert outcome.status == 0, outcome.err


def test_examples_copies_what_is_missing_and_keeps_an_edited_file(cli, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "mine")
    (tmp_path / "mine/annotations.jsonl").unlink()
    (tmp_path / "mine/answers.jsonl").write_text("edited")
    result = cli("examples", "--output", tmp_path / "mine", "--json").json
    assert (result["copied"], "answers.jsonl" in result["kept"]) == (["annotations.jsonl"], True)
    assert (tmp_path / "mine/annotations.jsonl").read_bytes() == (EXAMPLES / "annotations.jsonl").read_bytes()
    assert (tmp_path / "mine/answers.jsonl").read_text() == "edited"

    refused = cli("examples", "--output", tmp_path / "mine/answers.jsonl")
    assert (refused.status, "not a local folder" in refused.err) == (2, True)
