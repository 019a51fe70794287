import shutil
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

import pope_spark
from tests.cluster.processes import Launcher
from tests.storage.scenes import through_runs, write_scenes


@dataclass
class Undisturbed:
    """An input, and what a run on Sail makes of it when nothing goes wrong."""

    input: Path
    folder: Path
    fingerprint: str
    tables: dict


def _undisturbed(factory, numbers, onto=None):
    root = factory.mktemp("undisturbed")
    if onto:
        shutil.copytree(onto.folder, root / "out")
    path = write_scenes(root / "scenes.jsonl", numbers)
    result = pope_spark.build(path, root / "out", append=bool(onto))
    return Undisturbed(path, root / "out", result["probes_fingerprint"], through_runs(root / "out"))


@pytest.fixture(scope="session")
def yesterday(tmp_path_factory):
    return _undisturbed(tmp_path_factory, range(200))


@pytest.fixture(scope="session")
def today(tmp_path_factory):
    """It shares most images with yesterday's input, so that each may replace the other without --max-change."""
    return _undisturbed(tmp_path_factory, range(50, 300))


@pytest.fixture(scope="session")
def appended(tmp_path_factory, yesterday):
    return _undisturbed(tmp_path_factory, range(100, 400), onto=yesterday)


@pytest.fixture
def folder(tmp_path, yesterday):
    """An output folder that holds yesterday's run."""
    return shutil.copytree(yesterday.folder, tmp_path / "out")


@pytest.fixture
def launcher(tmp_path):
    with closing(Launcher(tmp_path)) as started:
        yield started


@pytest.fixture(params=["sail", "spark", pytest.param("delta-spark", marks=pytest.mark.thorough)])
def engine_words(request):
    """Each engine with the `files` writer, and Spark with its own."""
    if request.param == "sail":
        return "--engine", "sail"
    request.getfixturevalue("java")
    return "--engine", "spark", "--writer", "files" if request.param == "spark" else request.param
