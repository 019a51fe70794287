"""`detect` with real models: tiny ones with random weights for the mechanics, and DETR for its labels."""

import hashlib
import json
import os
import shutil
import sys
from collections import Counter
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from PIL import Image

import pope_spark
from benchmarks.measure import measure
from pope_spark import InputError, results
from tests.cluster.processes import Launcher
from tests.support import probes_of

pytestmark = [pytest.mark.models, pytest.mark.timeout(3600)]
SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


def tiny_detector(folder, seed):
    import torch
    from transformers import YolosConfig, YolosForObjectDetection, YolosImageProcessor

    torch.manual_seed(seed)
    config = YolosConfig(
        **SMALL, image_size=[32, 32], num_detection_tokens=3, id2label={0: "dog", 1: "cat"}, initializer_range=0.3
    )
    YolosForObjectDetection(config).save_pretrained(folder)
    YolosImageProcessor(size={"shortest_edge": 32, "longest_edge": 64}).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_detector(tmp_path_factory.mktemp("model"), 0)


@pytest.fixture
def image_folder(tmp_path):
    (folder := tmp_path / "images" / "day 1").mkdir(parents=True)
    for number in range(6):
        Image.new("RGB", (60, 40 + 10 * (number % 2)), (40 * number, 0, 99)).save(folder / f"{number}.png")
    return folder.parent


def stored(table):
    return {row["image"]: row for row in DeltaTable(table).to_pyarrow_table().to_pylist()}


def scores(table):
    return [each["score"] for _, row in sorted(stored(table).items()) for each in row["detections"]]


def test_it_resumes_and_refuses_bad_images_and_other_models(model, image_folder, tmp_path):
    job = {"images": image_folder, "output": tmp_path / "out", "model": model}
    first = pope_spark.detect(**job)
    assert (first["detected"], set(first)) == (6, set(results.DetectResult.__annotations__))
    (image_folder / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    Image.new("RGB", (200, 200)).save(image_folder / "large.png")
    (exif := Image.Exif())[0x0112] = 6
    Image.new("RGB", (60, 40)).save(image_folder / "turned.JPG", exif=exif)
    with pytest.raises(InputError, match=r"cut\.jpg cannot be read as an image"):
        pope_spark.detect(**job, max_pixels=10_000, max_bad_rows=1)
    again = pope_spark.detect(**job, max_pixels=10_000, max_bad_rows=2)
    assert (again["detected"], again["already_detected"]) == (0, 7)
    assert [each["image"] for each in again["bad_rows"]] == ["cut.jpg", "large.png"]
    rows = stored(tmp_path / "out")
    assert (len(rows), rows["turned.JPG"]["width"], rows["day 1/0.png"]["width"]) == (7, 40, 60)
    with pytest.raises(InputError, match="holds the detections of"):
        pope_spark.detect(**job | {"model": tiny_detector(tmp_path / "other", 1)})
    with pytest.raises(InputError, match="cannot be loaded as a detector"):
        pope_spark.detect(**job | {"output": tmp_path / "open"}, objects=["dog"])


def test_a_changed_image_is_refused_until_its_row_is_deleted(model, image_folder, tmp_path):
    job = {"images": image_folder, "output": tmp_path / "out", "model": model}
    pope_spark.detect(**job)
    Image.new("RGB", (30, 30)).save(file := image_folder / "day 1/0.png")
    with pytest.raises(InputError, match=r"'day 1/0\.png' has changed"):
        pope_spark.detect(**job)
    DeltaTable(tmp_path / "out").delete("image = 'day 1/0.png'")
    assert pope_spark.detect(**job)["detected"] == 1
    row = stored(tmp_path / "out")["day 1/0.png"]
    assert (row["width"], row["image_sha256"]) == (30, hashlib.sha256(file.read_bytes()).hexdigest())


def test_a_table_without_hashes_resumes(model, image_folder, tmp_path):
    """Such a table is what releases before 0.3.0 wrote."""
    pope_spark.detect(images=image_folder, output=tmp_path / "new", model=model)
    new = DeltaTable(tmp_path / "new")
    rows = new.to_pyarrow_table().drop_columns("image_sha256")
    write_deltalake(tmp_path / "old", rows.slice(0, 4))
    DeltaTable(tmp_path / "old").alter.set_table_properties(new.metadata().configuration, raise_if_not_exists=False)
    result = pope_spark.detect(images=image_folder, output=tmp_path / "old", model=model)
    assert (result["already_detected"], result["detected"]) == (4, 2)
    assert sum(row["image_sha256"] is None for row in stored(tmp_path / "old").values()) == 4
    assert scores(tmp_path / "old") == pytest.approx(scores(tmp_path / "new"), abs=2e-4)


def test_a_killed_job_resumes(model, image_folder, tmp_path):
    for number in range(600):
        shutil.copy(image_folder / "day 1/0.png", image_folder / f"{number}.png")
    arguments = ("detect", "--images", image_folder, "--output", tmp_path / "out", "--model", model, "--batch-size", 1)
    with closing(Launcher(tmp_path)) as launcher:
        job = launcher.start(sys.executable, "-m", "pope_spark", *arguments, "--engine", "sail")
        job.wait_for(lambda: "so far" in job.err, "a round was committed")
    result = pope_spark.detect(images=image_folder, output=tmp_path / "out", model=model)
    assert 0 < result["already_detected"] < 606
    assert DeltaTable(tmp_path / "out").to_pyarrow_table().num_rows == len(stored(tmp_path / "out")) == 606


def test_tables_and_a_spark_cluster_give_what_a_folder_gives(java, model, image_folder, tmp_path):
    pope_spark.detect(images=image_folder, output=tmp_path / "out", model=model, batch_size=1)
    expected = pytest.approx(scores(tmp_path / "out"), abs=2e-4)
    files = sorted(image_folder.rglob("*.png"))
    table = pa.table({"path": list(map(str, files)), "content": [file.read_bytes() for file in files]})
    pq.write_table(table, tmp_path / "in.parquet")
    write_deltalake(tmp_path / "in", table)
    for name in ("in.parquet", "in"):
        pope_spark.detect(images=tmp_path / name, output=tmp_path / f"from-{name}", model=model)
        assert scores(tmp_path / f"from-{name}") == expected

    # The images and the table are behind a mount table, which only Spark can open.
    link = f"--conf spark.hadoop.fs.viewfs.mounttable.pope.link./data={tmp_path.as_uri()}"
    variables = {"PYSPARK_SUBMIT_ARGS": f"{link} pyspark-shell", "PYSPARK_PYTHON": sys.executable}
    with closing(Launcher(tmp_path)) as launcher:
        for images, output, master in (
            (image_folder, tmp_path / "cluster", "local-cluster[2,1,1024]"),
            ("viewfs://pope/data/images", "viewfs://pope/data/mounted", "local[2]"),
            ("viewfs://pope/data/in", tmp_path / "streamed", "local[2]"),
        ):
            arguments = (
                "--images",
                images,
                "--output",
                output,
                "--model",
                model,
                "--engine",
                "spark",
                "--master",
                master,
            )
            assert (
                launcher.start(
                    sys.executable, "-m", "pope_spark", "detect", *arguments, "--json", **variables
                ).result()["detected"]
                == 6
            )
            assert scores(tmp_path / os.path.basename(output)) == expected


def test_an_open_vocabulary_detector(image_folder, tmp_path):
    import transformers as hf

    letters = [letter + end for end in ("", "</w>") for letter in "acdgot"]
    vocabulary = {token: number for number, token in enumerate(["!", *letters, "<|startoftext|>", "<|endoftext|>"])}
    tokenizer = hf.CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=16, pad_token="!")
    text = SMALL | {"vocab_size": len(vocabulary), "bos_token_id": 13, "eos_token_id": 14}
    config = hf.Owlv2Config(
        text_config=text, vision_config=SMALL | {"image_size": 32, "patch_size": 16}, projection_dim=16
    )
    hf.set_seed(0)
    hf.Owlv2ForObjectDetection(config).save_pretrained(tmp_path / "owl")
    hf.Owlv2Processor(hf.Owlv2ImageProcessor(size={"height": 32, "width": 32}), tokenizer).save_pretrained(
        tmp_path / "owl"
    )
    job = {"images": image_folder, "output": tmp_path / "out", "model": tmp_path / "owl"}
    with pytest.raises(InputError, match="needs `objects`"):
        pope_spark.detect(**job)
    pope_spark.detect(**job, objects=["goat", "toad"])
    names = {each["object"] for row in stored(tmp_path / "out").values() for each in row["detections"]}
    assert names
    assert names <= {"goat", "toad"}
    with pytest.raises(InputError, match="other `objects`"):
        pope_spark.detect(**job, objects=["goat"])


@pytest.mark.parametrize("config", ["GroundingDinoConfig", "MMGroundingDinoConfig", "OmDetTurboConfig"])
def test_a_detector_whose_labels_are_not_our_names_is_refused(image_folder, tmp_path, config):
    import transformers

    getattr(transformers, config)().save_pretrained(tmp_path / "model")
    with pytest.raises(InputError, match=r"(?s)does not label each box with one of the given names.*OWL"):
        pope_spark.detect(
            images=image_folder, output=tmp_path / "out", model=tmp_path / "model", objects=["dog", "cat"]
        )


def test_a_class_without_a_name_is_refused(model, image_folder, tmp_path):
    config = shutil.copytree(model, tmp_path / "model") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"id2label": {"7": "dog", "8": "cat"}}))
    with pytest.raises(InputError, match="not boxes with named classes"):
        pope_spark.detect(images=image_folder, output=tmp_path / "out", model=config.parent)


def test_memory_does_not_grow_with_the_number_of_sizes(tmp_path, monkeypatch):
    monkeypatch.delenv("ONEDNN_PRIMITIVE_CACHE_CAPACITY", raising=False)  # an earlier test's model has set it

    def peak_bytes(sizes):
        (folder := tmp_path / f"{sizes} sizes").mkdir()
        for number in range(sizes):
            Image.new("RGB", (640 - 10 * number, 400)).save(folder / f"{number}.png")
        command = [sys.executable, "-m", "pope_spark", "detect", "--images", folder, "--output", tmp_path / str(sizes)]
        job = measure([*command, "--json"])
        assert json.loads(job.stdout)["detected"] == sizes
        return job.peak_bytes

    assert peak_bytes(16) < 1.5 * peak_bytes(1)


def test_detrs_labels_are_good_by_default(shared, detections, tmp_path):
    pope_spark.build(detections, tmp_path, strategies="adversarial", min_objects=1)
    coco = json.loads((shared / "pictures/instances_val2017_128.json").read_text())
    images = {each["id"]: each["file_name"] for each in coco["images"]}
    names = {each["id"]: each["name"] for each in coco["categories"]}
    true = {(images[each["image_id"]], names[each["category_id"]]) for each in coco["annotations"]}
    probes = probes_of(tmp_path)
    wrong = Counter(each.label for each in probes if ((each.image, each.object) in true) != (each.label == "yes"))
    pairs = len(probes) // 2
    assert pairs >= 200
    assert wrong["yes"] <= 0.07 * pairs
    assert wrong["no"] <= 0.01 * pairs
    result = pope_spark.calibrate(detections=detections, annotations=shared / "pictures/instances_val2017_128.json")
    (row,) = (row for row in result["by_min_score"] if row["min_score"] == 0.98)
    judged = Counter(each.label for each in probes if each.object in {name for _, name in true})
    assert (row["pairs"], row["wrong_yes"], row["wrong_no"]) == (
        judged["yes"],
        wrong["yes"] / judged["yes"],
        wrong["no"] / judged["no"],
    )
