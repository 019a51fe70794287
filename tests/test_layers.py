"""A lower layer never imports a higher one."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parent.parent / "pope_spark"
LAYERS = [
    "version",
    "errors",
    "extras",
    "external_errors",
    "progress",
    "results",
    "registry",
    "rules",
    "sampling",
    "self_test",
    "options",
    "arrays",
    "files",
    "engines",
    "execution",
    "kernels",
    "pipeline",
    "storage",
    "questions",
    "annotations",
    "images",
    "exports",
    "models",
    "scoring",
    "captions",
    "audits",
    "reports",
    "notebook",
    "commands",
    "cli",
]


def imports_of(layer):
    for source in [*PACKAGE.glob(f"{layer}/**/*.py"), *PACKAGE.glob(f"{layer}.py")]:
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS[4:])
def test_imports_go_down(layer):
    used = {parts[1] for parts in imports_of(layer) if parts[0] == "pope_spark" and len(parts) > 1}
    assert used <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_the_rules_need_only_the_standard_library():
    assert {parts[0] for parts in imports_of("rules")} - sys.stdlib_module_names == {"pope_spark"}


@pytest.mark.parametrize(
    ("layer", "allowed"),
    [("kernels", {"counters", "counter_names"}), ("pipeline", {"counters", "counter_names", "dataset", "context"})],
)
def test_the_algorithm_knows_only_the_interface_of_execution(layer, allowed):
    ours = [parts[1:] for parts in imports_of(layer) if parts[0] == "pope_spark"]
    assert {parts[1] for parts in ours if parts[0] == "execution"} <= allowed
    assert not {parts[0] for parts in ours} & {"files", "engines"}


@pytest.mark.parametrize("layer", ["kernels", "questions", "scoring", "audits", "reports"])
def test_these_never_import_spark(layer):
    assert "pyspark" not in {parts[0] for parts in imports_of(layer)}


@pytest.mark.parametrize("words", [["build", "--help"], ["--self-test"], ["--version"]])
def test_these_load_no_heavy_library(words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "pope_spark", *words], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "pope_spark" in loaded
    assert not loaded & {"numpy", "pyarrow", "pyspark", "pandas", "deltalake", "rich"}
