import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def test_the_wheel_builds_probes_outside_the_checkout(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "pope_spark", source / "pope_spark", ignore=shutil.ignore_patterns("__pycache__"))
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

    command = [tmp_path / "site" / "bin" / "pope-spark", "build", "--input", ROOT / "examples" / "annotations.jsonl"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run([*command, "--output", "out", "--json"], cwd=tmp_path, env=environment, capture_output=True)
    assert json.loads(done.stdout)["counts"]["probes"]["popular"] == 38 * 6
