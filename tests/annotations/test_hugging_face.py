"""Data sets in, and their images out again. `tests/models/test_data_sets.py` does it with the real library."""

import base64
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import pope_spark
from pope_spark import InputError
from tests.support import rows_of, write_jsonl

LABEL = {"names": ["dog", "cat", "cup"], "_type": "ClassLabel"}
CLASSES = [[0], [0, 0], [1, 2]]


def png(width):
    Image.new("RGB", (width, 10)).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def write_data_set(folder, paths=(None, None, None), as_structs=False, classes=CLASSES):
    boxes = [[[10 * place, 0, 8, 10] for place in range(len(each))] for each in classes]
    objects = [
        [{"category": one, "bbox": box} for one, box in zip(*row, strict=True)]
        if as_structs
        else {"category": row[0], "bbox": row[1]}
        for row in zip(classes, boxes, strict=True)
    ]
    feature = [{"category": LABEL}] if as_structs else {"feature": {"category": LABEL}, "_type": "Sequence"}
    images = [{"bytes": png(30 + row), "path": path} for row, path in enumerate(paths)]
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    table = pa.table({"image": pa.array(images, kind), "objects": objects, "width": [30, 31, 32], "height": [10] * 3})
    table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": {"objects": feature}}})})
    (folder / "data").mkdir(parents=True)
    (folder / "README.md").write_text("A card")
    pq.write_table(table[:2], folder / "data/val-00000-of-00002.parquet")
    pq.write_table(table[2:], folder / "data/val-00001-of-00002.parquet")
    return folder


@pytest.mark.parametrize(
    ("name", "images", "expected"),
    [
        ("hf", 2, {"dog": 1, "cat": 1}),
        ("hf.parquet", 2, {"dog": 1, "cat": 1}),
        ("with-pictures.parquet", 4, {"person": 3}),
    ],
)
def test_the_cases(sail, cases, tmp_path, name, images, expected):
    result = pope_spark.stats(cases / "hugging-face" / name, tmp_path, spark=sail.spark)
    assert result["counts"]["images"] == images
    assert expected.items() <= set(rows_of(tmp_path, "frequencies", "object", "image_count"))


@pytest.mark.parametrize("as_structs", [False, True])
def test_either_nesting_with_boxes_and_rows_as_ids(sail, tmp_path, as_structs):
    job = {
        "input": write_data_set(tmp_path / "in", as_structs=as_structs),
        "output": tmp_path / "out",
        "spark": sail.spark,
    }
    with pytest.raises(InputError, match="say what their numbers are"):
        pope_spark.build(**job, strategies="count")
    pope_spark.build(**job, strategies="count", box_format="xywh")
    rows = rows_of(tmp_path / "out", "probes", "image", "object", "claim", "label")
    assert [row[:3] for row in rows if row[3] == "yes"] == [
        ("val/0", "dog", "exactly 1"),
        ("val/1", "dog", "exactly 2"),
    ]


def test_bad_data_sets(sail, tmp_path):
    job = {"output": tmp_path / "out", "spark": sail.spark}
    twice = write_data_set(tmp_path / "twice", ["x/a.png", "b.png", "y/a.png"])
    with pytest.raises(InputError, match=r"00002.parquet, row 1: a second image has the id 'a.png'"):
        pope_spark.stats(twice, **job)
    assert pope_spark.stats(twice, ids_from="row", **job)["counts"]["images"] == 3
    with pytest.raises(InputError, match="row 2: the class -1 is none of the 3"):
        pope_spark.stats(write_data_set(tmp_path / "test", classes=[[0], [-1], [1]]), **job)


def test_a_folder_of_splits_with_numbered_classes(sail, tmp_path):
    for split, objects in (("train", [{"label": 1}]), ("test", [{"label": 0}])):
        (tmp_path / "in" / split).mkdir(parents=True)
        write_jsonl(tmp_path / "in" / split / "metadata.jsonl", [{"file_name": "a.png", "objects": objects}])
    job = {"input": tmp_path / "in", "output": tmp_path / "out", "spark": sail.spark}
    with pytest.raises(InputError, match="the classes are numbers"):
        pope_spark.build(**job)
    pope_spark.build(**job, categories=["dog", "cat"], strategies="random", pairs_per_image=1)
    assert rows_of(tmp_path / "out", "probes", "image", "object", "label", "split") == [
        ("test/a.png", "cat", "no", "test"),
        ("test/a.png", "dog", "yes", "test"),
        ("train/a.png", "cat", "yes", "train"),
        ("train/a.png", "dog", "no", "train"),
    ]


@pytest.fixture
def built(sail, tmp_path):
    data_set = write_data_set(tmp_path / "in")
    pope_spark.build(data_set, tmp_path / "tables", pairs_per_image=1, spark=sail.spark)
    return {"tables": tmp_path / "tables", "image_root": data_set}


def width_of(image):
    return 30 + int(image[-1])


def test_an_export_unpacks_the_images_that_it_needs(built, tmp_path):
    for _ in range(2):
        pope_spark.export(to="parquet", output=tmp_path / "out", exclude_images=["val/1"], **built)
    rows = pq.read_table(tmp_path / "out/coco_pope.parquet").to_pylist()
    assert [Image.open(row["image_path"]).width for row in rows] == [width_of(row["image"]) for row in rows]
    assert len(list((tmp_path / "out/pictures").iterdir())) == 2
    with pytest.raises(InputError, match="3 of 3 requested images are missing"):
        pope_spark.export(to="pope", output=tmp_path / "other", image_pattern="{}.jpg", **built)


def test_the_hugging_face_export_scores_and_ask_and_review_find_the_images(built, tmp_path):
    pope_spark.export(to="huggingface", output=tmp_path / "out", **built)
    rows = pq.read_table(tmp_path / "out/data").to_pylist()
    assert len({row["question_id"] for row in rows}) == len(rows) == 18
    assert all(row["image"]["bytes"] == png(width_of(row["image_source"])) for row in rows)
    assert str(tmp_path) not in (tmp_path / "out/README.md").read_text()
    answers = [{"question_id": row["question_id"], "answer": "yes"} for row in rows]
    scores = {"scores": tmp_path / "scores"}
    assert (
        pope_spark.score(questions=tmp_path / "out", answers=answers, model="m", trust_ids=True, **scores)["pooled"][
            "tp"
        ]
        == 9
    )
    pope_spark.review(output=tmp_path / "review.html", image_root=built["image_root"], **scores)
    assert (tmp_path / "review.html").read_text().count("data:image/png") == 3
    pope_spark.ask(model="m", output=tmp_path / "requests", batch=True, **built)
    assert base64.b64encode(png(32)).decode() in (tmp_path / "requests/requests-00001.jsonl").read_text()


def test_dpo_has_the_questions_of_sft(built, tmp_path):
    for to in ("sft", "dpo"):
        pope_spark.export(to=to, output=tmp_path / to, seed=1, **built)
    turns = [json.loads(line)["conversations"] for line in (tmp_path / "sft/train.jsonl").read_text().splitlines()]
    rows = pq.read_table(tmp_path / "dpo/data/train").to_pylist()
    texts = [[row[part][0]["content"][-1]["text"] for part in ("prompt", "chosen", "rejected")] for row in rows]
    assert [(f"<image>\n{prompt}", chosen) for prompt, chosen, _ in texts] == [
        (a["value"], b["value"]) for a, b in turns
    ]
    assert all({chosen, rejected} == {"Yes", "No"} for _, chosen, rejected in texts)
