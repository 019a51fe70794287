"""`export --shard-rows`. The single-file exports say which questions the shards must hold."""

import json
from collections import Counter
from contextlib import nullcontext
from itertools import pairwise

import pyarrow.parquet as pq
import pytest

import pope_spark
from pope_spark.engines.engine import connect_mode, environment
from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.questions.reader import read_questions
from pope_spark.storage.run import run_at
from pope_spark.storage.spark.backend import spark_backend

pytestmark = pytest.mark.usefixtures("sail")


@pytest.fixture
def many_buckets(monkeypatch):
    monkeypatch.setattr("pope_spark.exports.shards.job.SHARED_BUCKET_ROWS", 200)


def manifest_of(folder):
    return json.loads((folder / "manifest/manifest.json").read_text())


def shards_of(folder, pattern="data/**/*.parquet"):
    return [pq.read_table(file).to_pylist() for file in sorted(folder.glob(pattern))]


def without_ids(rows):
    return Counter(json.dumps({k: v for k, v in row.items() if k not in ("id", "question_id")}) for row in rows)


def lines_of(*files):
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def bytes_of(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_shards_hold_the_single_files_rows_shuffled(export, probes, image_folder):
    images = {"image_root": image_folder, "image_pattern": "{image}.jpg"}
    single = pq.read_table(export("parquet", "single", **images) / "coco_pope.parquet")
    folder = export("parquet", shard_rows=250, **images)
    shards = shards_of(folder)
    rows = [row for shard in shards for row in shard]
    assert pq.read_schema(folder / "data/part-00000.parquet") == single.schema
    assert without_ids(rows) == without_ids(single.to_pylist())
    assert [row["question_id"] for row in rows] == list(range(1, len(probes) + 1))
    assert len(shards) == -(-len(probes) // 250)
    assert max(map(len, shards)) <= 250
    # Of 60 images, neighbours in a random order share theirs once in 60 times, and half of them share their label.
    neighbours = list(pairwise(rows))
    assert sum(a["image"] == b["image"] for a, b in neighbours) < len(rows) / 30
    assert 0.4 < sum(a["label"] == b["label"] for a, b in neighbours) / len(rows) < 0.6
    assert all(len({row["strategy"] for row in shard}) == 4 for shard in shards)


@pytest.mark.usefixtures("many_buckets")
def test_training_shards_make_the_same_choices_as_one_file(tables_with_splits, tmp_path):
    options = {"seed": 5, "exclude_images": [{"image": "im 07"}, {"image": "im 08"}, {"image": "x"}]}
    single = pope_spark.export(tables_with_splits, "sft", tmp_path / "single", **options)
    sharded = pope_spark.export(tables_with_splits, "sft", tmp_path / "out", shard_rows=40, **options)
    assert sharded["excluded_images"] == {"listed": 3, "matched": 2}
    assert sharded["balanced_left_out"] == single["balanced_left_out"] > 0
    assert sharded["strategies"] == single["strategies"]
    for split in ("train", "val"):
        files = sorted((tmp_path / "out/data" / split).iterdir())
        assert max(len(lines_of(file)) for file in files) <= 40
        assert without_ids(lines_of(*files)) == without_ids(lines_of(tmp_path / "single" / f"{split}.jsonl"))
        questions = read_questions(tmp_path / "out/data" / split)
        assert questions.question_id.to_pylist() == [int(line["id"]) for line in lines_of(*files)]
    assert manifest_of(tmp_path / "out")["seed"] == 5


@pytest.mark.usefixtures("many_buckets")
def test_the_seed_alone_decides_the_shards_and_a_new_export_replaces_the_old(export, sail, monkeypatch, tmp_path):
    first = bytes_of(export("parquet", shard_rows=100))
    assert bytes_of(export("parquet", shard_rows=50, seed=1))["data/part-00000.parquet"] not in first.values()
    monkeypatch.setattr("pope_spark.execution.partitions.SMALLEST_PARTITION_BYTES", 100)
    assert bytes_of(export("parquet", shard_rows=100)) == first
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.spark
@pytest.mark.usefixtures("many_buckets")
@pytest.mark.parametrize("engine", ["spark_engine"], indirect=True)
def test_spark_writes_the_same_bytes_as_sail(export, tables, engine, sail):
    # Here Spark's own Delta connector reads the tables, as it does in a catalog.
    run = run_at(spark_backend(Location.parse(tables), engine.spark))
    on_spark = bytes_of(export("sft", "spark", tables=run, shard_rows=100))
    with environment(connect_mode(True)):
        assert on_spark == bytes_of(export("sft", "sail", shard_rows=100, spark=sail.spark))


@pytest.mark.usefixtures("many_buckets")
def test_score_reads_the_shards(export, probes):
    folder = export("parquet", shard_rows=300)
    rows = [row for shard in shards_of(folder) for row in shard]
    answers = [{"question_id": row["question_id"], "text": "yes" if row["object"] == "dog" else "no"} for row in rows]
    result = pope_spark.score(questions=folder, answers=answers, trust_ids=True)
    for strategy, found in result["strategies"].items():
        dogs = Counter(row["label"] for row in probes if (row["strategy"], row["object"]) == (strategy, "dog"))
        assert (found["tp"], found["fp"]) == (dogs["yes"], dogs["no"])
    assert len(result["strategies"]) == 4
    questions = read_questions(folder)
    popular = questions.row[[row["strategy"] == "popular" for row in rows]]
    assert popular.tolist() == list(range(sum(row["strategy"] == "popular" for row in probes)))

    (folder / "data/part-00001.parquet").unlink()
    with pytest.raises(InputError, match=r"part-00001\.parquet"):
        read_questions(folder)


@pytest.mark.parametrize("to", ["dpo", "trl-sft"])
def test_shards_with_images_hold_the_single_files_rows(export, pictures, monkeypatch, to):
    def described(rows):
        return Counter(str({**row, "question_id": None}) for row in rows)

    monkeypatch.setattr("pope_spark.exports.shards.job.SHARED_BUCKET_ROWS_WITH_IMAGES", 300)
    (single,) = shards_of(export(to, "single", image_root=pictures))
    folder = export(to, image_root=pictures, shard_rows=150)
    shards = shards_of(folder)
    rows = [row for shard in shards for row in shard]
    assert described(rows) == described(single)
    assert max(map(len, shards)) <= 150
    for row, question in zip(rows, read_questions(folder).to_arrow().to_pylist(), strict=True):
        assert row["question_id"] == int(question["question_id"])
        assert row["images"][0]["bytes"] == (pictures / question["image"]).read_bytes()
    assert sum(a["images"] == b["images"] for a, b in pairwise(rows)) < len(rows) / 5


def test_a_file_that_is_no_image_stops_the_tasks(export, image_folder):
    with pytest.raises(InputError, match="is not an image"):
        export("dpo", shard_rows=100, image_root=image_folder, image_pattern="{image}.jpg")


@pytest.mark.parametrize("options", [{}, {"shard_rows": 500}])
def test_ids_are_stored_in_the_encoding_that_every_reader_knows(export, options):
    for file in export("parquet", **options).rglob("*.parquet"):
        ids = pq.read_metadata(file).row_group(0).column(0)
        assert (ids.path_in_schema, set(ids.encodings) - {"RLE"}) == ("question_id", {"PLAIN"})


def test_a_failure_in_the_tasks_leaves_the_earlier_export(export, image_folder, tmp_path):
    before = bytes_of(export("parquet"))
    with pytest.raises(InputError, match="60 of 60 image files are missing"):
        export("parquet", shard_rows=100, image_root=image_folder)
    with pytest.raises(InputError, match="none of its ids"):
        export("parquet", shard_rows=100, exclude_images=[{"image": "other"}])
    assert bytes_of(tmp_path / "out") == before
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_executors_that_do_not_see_the_output_are_refused(export, sail, tmp_path, monkeypatch):
    def start_cluster(*_):
        next(tmp_path.rglob("marker")).unlink()  # which is what an executor on another disk finds
        return nullcontext(sail)

    monkeypatch.setattr(sail, "is_local", False)
    monkeypatch.setattr("pope_spark.exports.shards.job.start_engine", start_cluster)
    with pytest.raises(InputError, match="the executors' Python cannot write to"):
        export("parquet", shard_rows=100)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"to": "llava"}, "needs .*parquet.*trl-sft.* or .*dpo"),
        ({"num_images": 5}, "curate --size"),
        ({"output": "catalog:main.pope"}, "only Spark can"),
        ({"output": "dbfs:/pope"}, "only Spark can"),
    ],
)
def test_what_cannot_be_sharded_is_refused(tables, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        pope_spark.export(**{"tables": tables, "to": "sft", "output": tmp_path / "out", "shard_rows": 9} | options)
