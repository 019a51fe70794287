"""The real `datasets` library loads the exports that have splits or shards."""

from collections import Counter
from operator import itemgetter

import pytest
from PIL import Image

import pope_spark

pytestmark = pytest.mark.models
NAMES = ["dog", "cat", "kite", "cow", "bus", "cup", "fork", "bed"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("splits")
    records = [{"image": f"{n}.jpg", "objects": [NAMES[n % 8], NAMES[(n + 3) % 8]]} for n in range(40)]
    for record in records:
        Image.new("RGB", (2, 2)).save(folder / record["image"])
    pope_spark.build(records, folder / "tables", strategies="random", pairs_per_image=2, splits="train=0.7,test=0.3")
    return folder


@pytest.fixture
def load(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return lambda **options: datasets.load_dataset(str(tmp_path / "out"), **options)


@pytest.mark.parametrize(
    ("to", "shard_rows"), [("sft", None), ("dpo", None), ("huggingface", None), ("sft", 30), ("dpo", 30)]
)
def test_load_dataset_finds_every_split(folder, load, tmp_path, to, shard_rows):
    pope_spark.export(folder / "tables", to, tmp_path / "out", image_root=folder, shard_rows=shard_rows)
    assert load().num_rows == Counter(pope_spark.open_run(folder / "tables").arrow("probes")["split"].to_pylist())


def test_load_dataset_reads_and_streams_parquet_shards(folder, load, tmp_path):
    pope_spark.export(folder / "tables", "parquet", tmp_path / "out", shard_rows=10)
    probes = pope_spark.open_run(folder / "tables").arrow("probes").to_pylist()
    described = itemgetter("image", "object", "label", "question", "split", "slot")
    assert Counter(described(row) for split in load().values() for row in split) == Counter(map(described, probes))
    assert len(list(load(split="train", streaming=True))) == sum(row["split"] == "train" for row in probes)
