"""The examples in the manual run, and the manual keeps up with the flags."""

import doctest
import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest

import pope_spark
from pope_spark.cli.config import read_config
from pope_spark.cli.parser import all_commands

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands_in(page):
    lines = [line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines()]
    return [
        shlex.split(line.partition(" > ")[0], comments=True)[1:] for line in lines if line.startswith("pope-spark ")
    ]


@pytest.mark.parametrize(
    "name", ["README.md", "docs/options.md", "docs/sampling.md", "docs/tables.md", "docs/shortcuts.md"]
)
def test_the_examples_run(name, sail, cli, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    # Commands on the public data, which readers fetch themselves, are only parsed, by the next test.
    commands = [words for words in commands_in(ROOT / name) if not any("coco" in word for word in words)]
    for words in commands:
        outcome = cli(*words)
        assert outcome.status == 0, outcome.err
    session = doctest.DocTestParser().get_doctest(
        "\n".join(blocks(ROOT / name, "pycon")), {"spark": sail.spark}, name, name, 0
    )
    results = doctest.DocTestRunner().run(session)
    assert not results.failed
    assert commands or results.attempted


def test_every_command_in_the_manual_has_real_flags():
    commands = all_commands()
    found = [words for page in PAGES for words in commands_in(page)]
    assert len(found) > 20
    for name, *words in found:
        flags = {f"--{option.name}" for option in commands[name].options} | {"--json", "--config", "--debug"}
        assert {word for word in words if word.startswith("--")} <= flags, words


def test_the_config_example_is_valid(tmp_path):
    (tmp_path / "job.toml").write_text(blocks(ROOT / "docs" / "options.md", "toml")[0])
    assert read_config(str(tmp_path / "job.toml"), all_commands(), "build")["output"] == str(tmp_path / "tables")


@pytest.mark.parametrize("command", all_commands().values(), ids=lambda command: command.name)
def test_flags_are_documented_and_are_the_functions_keywords(command):
    manual = "".join(page.read_text() for page in PAGES)
    assert [
        option.name for option in command.options if not option.positional and f"--{option.name}" not in manual
    ] == []
    keywords = set(inspect.signature(getattr(pope_spark, command.name)).parameters) - {"spark"}
    assert keywords == {option.name.replace("-", "_") for option in command.options}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
