import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.test_docs import blocks, commands_of

ROOT = Path(__file__).resolve().parent.parent


def test_the_readmes_commands_run_from_the_wheel_outside_the_checkout(tmp_path):
    source = tmp_path / "source"
    for name in ("pope_spark", "examples"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, source], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "site", wheel], check=True)

    files = {path.relative_to(source).as_posix() for path in (source / "pope_spark").rglob("*") if path.is_file()}
    with zipfile.ZipFile(wheel) as archive:
        assert files <= set(archive.namelist())
        metadata = next(archive.read(name).decode() for name in archive.namelist() if name.endswith("METADATA"))
    always_required = [
        line for line in metadata.splitlines() if line.startswith("Requires-Dist") and "extra" not in line
    ]
    assert not [line for line in always_required if "spark" in line]

    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    run_the_readmes_commands(tmp_path / "site/bin/pope-spark", tmp_path / "elsewhere", environment)


@pytest.mark.versions
def test_they_run_in_a_new_environment_with_the_extra_sail_from_a_git_url(tmp_path):
    """This installs the last commit, without the changes that are not committed."""
    uv, program = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "env/bin/pope-spark"
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "POPE_"))}
    subprocess.run([*uv, "venv", "--python", sys.executable, tmp_path / "env"], check=True)
    wanted = f"pope-spark[sail] @ git+{ROOT.as_uri()}"
    subprocess.run([*uv, "pip", "install", "--python", tmp_path / "env", wanted], env=environment, check=True)
    assert not list((tmp_path / "env").rglob("*.jar"))
    run_the_readmes_commands(program, tmp_path / "elsewhere", environment)

    on_spark = [program, "build", "--input", "examples/annotations.jsonl", "--output", "other", "--engine", "spark"]
    refused = subprocess.run(on_spark, cwd=tmp_path / "elsewhere", env=environment, capture_output=True, text=True)
    assert re.search(r'uninstall -y pyspark-client && .* install "pope-spark\[local\]"', refused.stderr)


def run_the_readmes_commands(program, folder, environment):
    folder.mkdir()
    commands = next(commands_of(block) for _, block in blocks(ROOT / "README.md") if "pope-spark report" in block)
    results = {}
    for words in [["examples"], *commands]:
        done = subprocess.run([program, *words, "--json"], cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        results[words[0]] = json.loads(done.stdout)
    assert results["build"]["counts"]["probes"]["popular"] == 38 * 6
    assert (folder / "examples/tour.ipynb").exists()
    assert (folder / "out/report.html").exists()
