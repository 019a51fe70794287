"""The manual's examples run and print what it shows, and its flags and links are real.

Three kinds of code block are run, in the order of the page: `sh` (its `pope-spark` lines must succeed), `console`
(a command and its standard output, in which `...` matches any text) and `pycon` (a doctest).
"""

import doctest
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pope_spark.cli.config import read_config
from pope_spark.commands import COMMANDS

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RUNNABLE_PAGES = [
    "README.md",
    "docs/tutorial.md",
    "docs/concepts.md",
    "docs/strategies.md",
    "docs/guides/audit.md",
    "docs/guides/nightly-job.md",
    "docs/guides/notebooks.md",
    "docs/reference/python-api.md",
]
# Commands with these words need public data or the reader's own, so only their flags are checked here.
# `make test-models` runs the README's.
NEEDS_OTHER_DATA = ("coco", "my-", "conf/")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page):
    """Return the language and the text of each code block."""
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands_of(block):
    lines = [line.removeprefix("$ ") for line in block.replace("\\\n", " ").splitlines()]
    return [
        shlex.split(line.partition(" > ")[0], comments=True)[1:] for line in lines if line.startswith("pope-spark ")
    ]


def commands_in(page):
    return [words for language, block in blocks(page) if language in ("sh", "console") for words in commands_of(block)]


@pytest.mark.parametrize("name", RUNNABLE_PAGES)
def test_the_examples_run_and_print_what_the_page_shows(name, sail, cli, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {"spark": sail.spark}
    examples_run = 0
    for language, block in blocks(ROOT / name):
        if language == "pycon":
            session = doctest.DocTestParser().get_doctest(block, namespace, name, name, 0)
            report = []
            results = doctest.DocTestRunner().run(session, out=report.append, clear_globs=False)
            assert not results.failed, "".join(report)
            namespace = session.globs
            examples_run += results.attempted
        elif language in ("sh", "console"):
            for words in commands_of(block):
                if any(mark in word for word in words for mark in NEEDS_OTHER_DATA):
                    continue
                outcome = cli(*words)
                assert outcome.status == 0, outcome.err
                if language == "console":
                    shown = block.partition("\n")[2]
                    assert doctest.OutputChecker().check_output(shown, outcome.out, doctest.ELLIPSIS), outcome.out
                examples_run += 1
    assert examples_run


def test_every_page_that_shows_output_is_run():
    showing = {name_of(page) for page in PAGES for language, _ in blocks(page) if language in ("console", "pycon")}
    assert showing <= set(RUNNABLE_PAGES)


def test_the_readme_shows_the_probes_that_the_demo_prints(sail, cli, tmp_path):
    assert cli("build", "--input", ROOT / "examples/annotations.jsonl", "--output", tmp_path / "demo").status == 0
    printed = subprocess.check_output([sys.executable, ROOT / "examples/show_probes.py", tmp_path / "demo"], text=True)
    shown = next(block for language, block in blocks(ROOT / "README.md") if language == "text")
    assert printed.endswith(":\n" + shown)


def test_every_command_in_the_manual_has_real_flags():
    found = [words for page in PAGES for words in commands_in(page)]
    assert len(found) > 20
    for name, *words in found:
        flags = {f"--{option.key}" for option in COMMANDS[name].options.declared()} | {"--json", "--config", "--debug"}
        assert {word for word in words if word.startswith("--")} <= flags, words


def test_the_config_example_is_valid(tmp_path):
    (tmp_path / "job.toml").write_text(dict(blocks(ROOT / "docs/reference/commands.md"))["toml"])
    assert read_config(str(tmp_path / "job.toml"), "build")["output"] == str(tmp_path / "tables")


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"^\| \[.*?\]\((docs/.*?)\)", (ROOT / "README.md").read_text(), re.MULTILINE))
    assert linked == {name_of(page) for page in PAGES} - {"README.md"}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    text = page.read_text()
    for image in re.findall(r'<img src="(.*?)"', text):
        assert (page.parent / image).exists(), image
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
