"""Tests of dataset input and exports with the real `datasets` and TRL libraries."""

import math

import pytest
from PIL import Image

import pope_spark
from tests.support import probes_of, rows_of

pytestmark = [pytest.mark.models, pytest.mark.timeout(3600)]
NAMES = ["dog", "cat", "cup", "kite"]
CLASSES = [[0], [0, 0], [1, 2], [3]]


@pytest.fixture(scope="module")
def dataset():
    import datasets as hf

    objects = hf.Sequence({"category": hf.ClassLabel(names=NAMES), "bbox": hf.Sequence(hf.Value("float32"))})
    rows = {
        "image": [Image.new("RGB", (40 + row, 30)) for row in range(4)],
        "objects": [{"category": each, "bbox": [[n / 2, 0, 0.4, 1] for n in range(len(each))]} for each in CLASSES],
    }
    return hf.Dataset.from_dict(rows, hf.Features({"image": hf.Image(), "objects": objects}))


@pytest.fixture(scope="module")
def tables(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    pope_spark.build(dataset, folder, strategies=["random", "count"], pairs_per_image=1, box_format="xywh-shares")
    return folder


@pytest.mark.parametrize("layout", ["parquet", "saved", "saved splits", "splits"])
def test_every_dataset_layout_gives_the_same_probes(dataset, tables, tmp_path, layout):
    from datasets import DatasetDict

    source, splits = tmp_path / "in", DatasetDict(train=dataset)
    if layout == "parquet":
        dataset.to_parquet(source / "data/train-00000-of-00001.parquet")
    elif layout == "splits":
        source = splits
    else:
        (dataset if layout == "saved" else splits).save_to_disk(source, num_shards=2 if layout == "saved" else None)
    pope_spark.build(
        source, tmp_path / "out", strategies=["random", "count"], pairs_per_image=1, box_format="xywh-shares"
    )
    assert probes_of(tmp_path / "out") == probes_of(tables)
    assert {("train/2", "cat", "yes"), ("train/2", "cup", "yes")} & set(
        rows_of(tables, "probes", "image", "object", "label")
    )
    pope_spark.export(tables, "pope", tmp_path / "pope", image_root=source)
    assert sorted(Image.open(file).width for file in (tmp_path / "pope/pictures").iterdir()) == [40, 41, 42, 43]


def test_load_dataset_loads_each_strategy(dataset, tables, tmp_path):
    from datasets import load_dataset

    pope_spark.export(tables, "huggingface", tmp_path / "out", image_root=dataset)
    for name, size in (("random", 8), ("count", 4), (None, 12)):
        rows = load_dataset(str(tmp_path / "out"), name, cache_dir=tmp_path / "cache")["test"]
        assert [row["image"].width - int(row["image_source"][-1]) for row in rows] == [40] * size


@pytest.mark.parametrize("options", [{}, {"shard_rows": 3}])
def test_a_step_of_the_sft_trainer(dataset, tables, small_model, tmp_path, options):
    from datasets import load_dataset
    from transformers import AutoModelForImageTextToText, AutoProcessor
    from trl import SFTConfig, SFTTrainer

    (tmp_path / "images/train").mkdir(parents=True)
    for number, row in enumerate(dataset):
        row["image"].save(tmp_path / f"images/train/{number}", "PNG")
    images = {"image_root": tmp_path / "images", "strategies": "random"}
    pope_spark.export(tables, "trl-sft", tmp_path / "out", **images, **options)
    rows = load_dataset(str(tmp_path / "out"), cache_dir=tmp_path / "cache")["train"]
    model = AutoModelForImageTextToText.from_pretrained(small_model, dtype="float32")
    model.model.vision_model.requires_grad_(False)
    before, processor = model.lm_head.weight.clone(), AutoProcessor.from_pretrained(small_model)
    settings = {"max_steps": 1, "per_device_train_batch_size": 1, "use_cpu": True, "bf16": False, "max_length": None}
    trainer = SFTTrainer(
        model,
        args=SFTConfig(str(tmp_path / "run"), **settings, save_strategy="no", report_to="none"),
        train_dataset=rows,
        processing_class=processor,
    )
    batch = trainer.data_collator([rows[0]])
    learned = processor.decode(batch["labels"][batch["labels"] >= 0], skip_special_tokens=True)
    assert learned.strip() == rows[0]["completion"][0]["content"][0]["text"]
    assert "pixel_values" in batch
    assert math.isfinite(trainer.train().training_loss)
    assert not before.equal(model.lm_head.weight)


def test_a_step_of_the_dpo_trainer(dataset, tables, small_model, tmp_path):
    from datasets import load_dataset
    from transformers import AutoModelForImageTextToText, AutoProcessor
    from trl import DPOConfig, DPOTrainer

    pope_spark.export(tables, "dpo", tmp_path / "out", image_root=dataset, strategies="random")
    splits = load_dataset(str(tmp_path / "out"), cache_dir=tmp_path / "cache")
    assert sorted(splits) == ["train"]
    model = AutoModelForImageTextToText.from_pretrained(small_model, dtype="float32")
    model.model.vision_model.requires_grad_(False)
    before = model.lm_head.weight.clone()
    settings = {"max_steps": 1, "per_device_train_batch_size": 1, "use_cpu": True, "bf16": False, "max_length": None}
    trainer = DPOTrainer(
        model,
        args=DPOConfig(str(tmp_path / "run"), **settings, save_strategy="no", report_to="none"),
        train_dataset=splits["train"],
        processing_class=AutoProcessor.from_pretrained(small_model),
    )
    # At first the model is its own reference, so the loss is that of a coin.
    assert trainer.train().training_loss == pytest.approx(math.log(2), abs=0.01)
    assert not before.equal(model.lm_head.weight)
