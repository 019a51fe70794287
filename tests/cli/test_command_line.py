import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pope_spark
from tests.support import records_of, write_jsonl

ROOT = Path(__file__).resolve().parents[2]
RECORDS = records_of(a="ant bee cat", b="dog eel fox", c="Ant dog", d="ant") + records_of(c="gnu")


@pytest.fixture
def source(tmp_path):
    return write_jsonl(tmp_path / "in [\xe9].jsonl", RECORDS)


def test_a_run_explains_itself_without_engine_noise(source, tmp_path):
    arguments = [sys.executable, "-m", "pope_spark", "build", "--input", source, "--output", tmp_path / "out [\xe9]"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    log = done.stderr.splitlines()
    assert log[0].endswith("Engine: Sail, inside this process")
    assert all(re.match(r"\d{4}-\d\d-\d\d [\d:]{8} INFO ", line) for line in log)
    for fact in (
        "4 read, 1 merged from several rows, 3 probed",
        "1 image with too few objects",
        "Ant into ant",
        "out [\xe9]",
    ):
        assert fact in done.stdout
    assert re.search(r"adversarial +18 +\d", done.stdout)


def test_a_terminal_gets_stages_instead_of_log_lines(source, tmp_path):
    reader, terminal = pty.openpty()
    arguments = [sys.executable, "-m", "pope_spark", "stats", "--input", source, "--output", tmp_path / "out"]
    job = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    with pytest.raises(OSError, match="Input/output"):  # noqa: PT012 (how a terminal says that it has ended)
        while True:
            shown += os.read(reader, 4096)
    assert job.wait() == 0
    assert b"Writing frequencies: done" in shown
    assert b"INFO" not in shown


def test_bad_input_exits_2_without_a_traceback(cli, tmp_path):
    outcome = cli("build", "--input", tmp_path / "missing.jsonl", "--output", tmp_path / "out", "--json")
    assert (outcome.status, outcome.json["exit_status"]) == (2, 2)
    assert "missing.jsonl" in outcome.json["error"]
    assert ("Traceback" in outcome.err, "Engine" in outcome.err) == (False, False)
    assert "Traceback" in cli("--debug", "runs", "--tables", tmp_path).err
    assert "needs --output" in cli("build", "--input", "x").err


def test_a_missing_engine_gives_the_command_that_installs_one(cli, source, tmp_path, monkeypatch):
    monkeypatch.setattr("pope_spark.engines.choice.find_spec", lambda _: None)
    outcome = cli("build", "--input", source, "--output", tmp_path / "out")
    assert (outcome.status, f'{sys.executable} -m pip install "pope-spark[sail]"' in outcome.err) == (1, True)


def test_flags_replace_the_config_and_its_paths_start_at_the_file(cli, source, tmp_path):
    config = tmp_path / "conf" / "job.toml"
    config.parent.mkdir()
    text = f'[build]\ninput = "../{source.name}"\noutput = "tables"\nstrategies = ["random", "popular"]\nseed = 4\n'
    config.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert cli("build", "--config", config, "--strategies", "adversarial").status == 0
    settings = pope_spark.open_run(tmp_path / "conf" / "tables").record["settings"]
    assert (settings["strategies"], settings["seed"]) == (["adversarial"], 4)


def test_every_problem_of_a_config_is_reported_at_once(cli, tmp_path):
    config = tmp_path / "job.toml"
    config.write_text(
        'seed = 1\n[build]\npairs_per_image = 2\nseed = "x"\nwording = "odd"\n[biuld]\n[score]\nfoo = 1\nlabels = ""\n'
    )
    outcome = cli("build", "--config", config)
    assert outcome.status == 2
    for problem in (
        "outside a section",
        "mean pairs-per-image?",
        "whole number",
        "natural, plain",
        "mean build?",
        "foo",
        "labels is empty",
    ):
        assert problem in outcome.err


def test_names_cannot_steer_the_terminal(cli, tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", records_of(a="\x1b[2Jdog", b="\x1b[2JDog"))
    outcome = cli("stats", "--input", source, "--output", tmp_path / "out")
    assert "\\x1b[2Jdog into" in outcome.out
    assert "\x1b" not in outcome.out


@pytest.mark.parametrize(
    "arguments", [["jobs/pope_negative_sampling.py", "--self-test"], ["tests/test_negative_sampling.py"]]
)
def test_the_self_tests_run_without_any_package_installed(arguments):
    done = subprocess.run([sys.executable, "-S", *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_name_that_the_console_cannot_show_is_escaped(tmp_path):
    source = write_jsonl(tmp_path / "in.jsonl", records_of(a="caf\xe9", b="Caf\xe9"))
    arguments = [sys.executable, "-m", "pope_spark", "stats", "--input", source, "--output", tmp_path / "out"]
    done = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0, done.stderr
    assert "af\\xe9 into" in done.stdout
