import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

import pope_spark
from tests.storage.scenes import through_runs, write_scenes


@dataclass
class History:
    """Two builds from different inputs: `inputs`, `ids` and `tables` are oldest first."""

    folder: Path
    inputs: list
    ids: list
    tables: list


@pytest.fixture(scope="session")
def _history(sail, tmp_path_factory):
    root = tmp_path_factory.mktemp("history")
    history = History(root / "out", [write_scenes(root / f"{n}.jsonl", range(n, n + 40)) for n in (0, 15)], [], [])
    for path in history.inputs:
        history.ids.append(pope_spark.build(path, history.folder, spark=sail.spark)["run_id"])
        history.tables.append(through_runs(history.folder))
    return history


@pytest.fixture
def history(_history, tmp_path):
    folder = shutil.copytree(_history.folder, tmp_path / "out")
    return History(folder, _history.inputs, _history.ids, _history.tables)
