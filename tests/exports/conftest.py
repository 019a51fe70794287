import json
import random

import pytest
from PIL import Image

import pope_spark

NAMES = ["dog", "cat", "skis", "apple", "trees", "crème brûlée", 'sign "A\\B"', "=cmd", "kite", "bench", "oven", "bus"]
STRATEGIES = ["random", "popular", "adversarial", "balanced"]


@pytest.fixture(scope="session")
def scenes():
    """60 images of three to five objects."""
    rng = random.Random(4)
    return {f"im {number:02}": rng.sample(NAMES, rng.randint(3, 5)) for number in range(60)}


@pytest.fixture(scope="session")
def annotations(scenes, tmp_path_factory):
    path = tmp_path_factory.mktemp("annotations") / "annotations.jsonl"
    path.write_text("".join(json.dumps({"image": image, "objects": names}) + "\n" for image, names in scenes.items()))
    return path


@pytest.fixture(scope="session")
def tables(annotations, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    pope_spark.build(input=annotations, output=folder, strategies=STRATEGIES, pairs_per_object=10)
    return folder


@pytest.fixture(scope="session")
def tables_with_splits(annotations, tmp_path_factory):
    folder, splits = tmp_path_factory.mktemp("tables"), {"train": 0.7, "val": 0.3}
    pope_spark.build(input=annotations, output=folder, strategies=STRATEGIES, pairs_per_object=10, splits=splits)
    return folder


@pytest.fixture(scope="session")
def probes(tables):
    return pope_spark.open_run(tables).arrow("probes").to_pylist()


@pytest.fixture
def export(tables, tmp_path):
    def run(to, name="out", **options):
        pope_spark.export(**{"tables": tables, "to": to, "output": tmp_path / name, **options})
        return tmp_path / name

    return run


@pytest.fixture(scope="session")
def image_folder(scenes, tmp_path_factory):
    """Return a folder of empty image files. An export checks only that they exist."""
    folder = tmp_path_factory.mktemp("images")
    for image in scenes:
        (folder / f"{image}.jpg").touch()
    return folder


@pytest.fixture(scope="session")
def pictures(scenes, tmp_path_factory):
    """Return a folder of small images that all differ."""
    folder = tmp_path_factory.mktemp("pictures")
    for number, image in enumerate(scenes):
        Image.new("L", (2, 2), number).save(folder / image, "PNG")
    return folder
