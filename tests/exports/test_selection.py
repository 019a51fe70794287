"""Which probes an export holds, and in what order."""

import json
from collections import Counter
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pytest

import pope_spark
from pope_spark.errors import InputError
from pope_spark.exports.disk_sort import KEY, external_sort
from pope_spark.storage.run import probe_batches
from tests.questions.reading import contents, json_lines, manifest_rows

CLASSIC = ["random", "popular", "adversarial"]
FORMATS = ["pope", "llava", "lmms-eval", "vlmevalkit", "sft", "parquet"]


def images_of(rows, strategy=None):
    return {row["image"] for row in rows if strategy in (None, row["strategy"])}


def assert_whole_pairs(rows):
    labels = {}
    for row in rows:
        if row["strategy"] == "balanced":
            labels.setdefault((row["object"], row["pair"], row.get("split")), []).append(row["label"])
    assert labels
    assert all(pair == ["yes", "no"] for pair in labels.values())


@pytest.mark.parametrize("to", FORMATS)
def test_the_bytes_depend_on_the_rows_and_not_on_their_layout(export, monkeypatch, to):
    monkeypatch.setattr("pope_spark.exports.disk_sort.ROWS_IN_MEMORY", 300)
    first = contents(export(to, "first"))
    read = set()

    def shuffled_batches(run, strategy, coded):
        read.add(strategy)
        rows = pa.Table.from_batches(list(probe_batches(run, strategy, coded)))
        return rows.take(np.random.default_rng(0).permutation(rows.num_rows)).to_batches(37)

    monkeypatch.setattr("pope_spark.exports.ordering.probe_batches", shuffled_batches)
    assert contents(export(to, "second")) == first
    assert read == {*CLASSIC, "balanced"}


@pytest.mark.spark
def test_runs_of_both_engines_export_the_same_questions(export, annotations, spark_engine, tmp_path):
    strategies = [*CLASSIC, "balanced"]
    options = {"strategies": strategies, "pairs_per_object": 10, "spark": spark_engine.spark}
    pope_spark.build(input=annotations, output=tmp_path / "by-spark", **options)
    exports = [contents(export("pope", "a")), contents(export("pope", "b", tables=tmp_path / "by-spark"))]
    manifests = [json.loads(files.pop("manifest/manifest.json")) | {"run": None} for files in exports]
    assert exports[0] == exports[1]
    assert manifests[0] == manifests[1]


def test_spilling_to_disk_changes_no_question_file(export, monkeypatch):
    in_memory = export("llava", "first", num_images=40)
    monkeypatch.setattr("pope_spark.exports.disk_sort.ROWS_IN_MEMORY", 10)
    on_disk = export("llava", "second", num_images=40)
    assert contents(on_disk / "labels") == contents(in_memory / "labels")
    assert manifest_rows(on_disk) == manifest_rows(in_memory)


def test_the_sort_bounds_its_partitions_and_never_splits_a_key(monkeypatch, tmp_path):
    monkeypatch.setattr("pope_spark.exports.disk_sort.ROWS_IN_MEMORY", 30)
    keys = np.append(np.random.default_rng(0).integers(0, 2**64, 2000, np.uint64), np.full(50, 7, np.uint64))
    rows = pa.table({KEY: keys, "n": np.arange(len(keys))[::-1]})
    partitions = list(external_sort(map(pa.table, rows.to_batches(25)), [("n", "ascending")], tmp_path))
    assert pa.concat_tables(partitions).to_pylist() == sorted(rows.to_pylist(), key=lambda row: (row[KEY], row["n"]))
    assert [partition.num_rows for partition in partitions if partition.num_rows > 30] == [50]
    assert not list(tmp_path.iterdir())


def test_the_sort_orders_dictionary_columns_by_their_text(monkeypatch, tmp_path):
    monkeypatch.setattr("pope_spark.exports.disk_sort.ROWS_IN_MEMORY", 2)
    batches = [["zebra", None, "äpfel"], ["cat", "zebra"], [None], ["ant", "cat"]]
    tables = [
        pa.table({KEY: np.zeros(len(names), np.uint64), "name": pa.array(names, pa.string()).dictionary_encode()})
        for names in batches
    ]
    (partition,) = external_sort(tables, [("name", "ascending")], tmp_path)
    assert partition["name"].type == pa.string()
    assert partition["name"].to_pylist() == ["ant", "cat", "cat", "zebra", "zebra", "äpfel", None, None]


def test_numbering_is_the_same_in_every_release(export):
    """Answers are joined by these numbers. The order is restated here from its definition."""

    def digest(text):
        return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "big")

    def mix(value):
        value = (value + 0x9E3779B97F4A7C15) % 2**64
        value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
        return value ^ value >> 31

    rows = manifest_rows(export("pope", strategies="popular"))
    order = [(mix((mix(digest(row["image"])) + digest("order 0")) % 2**64), row["slot"]) for row in rows]
    assert order == sorted(order)


def test_a_subset_has_the_same_whole_images_under_each_classic_strategy(export):
    rows = manifest_rows(export("parquet", num_images=20))
    chosen = images_of(rows, "random")
    assert len(chosen) == 20
    for strategy in CLASSIC:
        assert Counter(row["image"] for row in rows if row["strategy"] == strategy) == dict.fromkeys(chosen, 6)
    assert len(images_of(rows, "balanced")) in (19, 20)
    assert_whole_pairs(rows)
    assert images_of(manifest_rows(export("parquet", "fewer", num_images=5)), "random") < chosen
    assert images_of(manifest_rows(export("parquet", "other", num_images=20, seed=1)), "random") != chosen


def test_more_images_than_there_are_is_refused(export):
    assert len(images_of(manifest_rows(export("pope", num_images=60)))) == 60
    with pytest.raises(InputError, match="asks for 61 images, but only 60"):
        export("pope", "more", num_images=61)


@pytest.mark.parametrize("strategies", [CLASSIC, ["adversarial"], ["balanced"], [*CLASSIC, "balanced"]])
def test_training_data_is_half_yes_and_repeats_nothing(export, tables_with_splits, scenes, strategies):
    folder = export("sft", tables=tables_with_splits, strategies=strategies)
    splits = [json_lines(folder / name) for name in ("train.jsonl", "val.jsonl")]
    assert not {row["image"] for row in splits[0]} & {row["image"] for row in splits[1]}
    assert len(splits[0]) > len(splits[1])
    for rows in splits:
        turns = [(row["image"], *(turn["value"] for turn in row["conversations"])) for row in rows]
        assert len({(image, prompt) for image, prompt, _ in turns}) == len(rows)
        assert Counter(answer for _, _, answer in turns) == {"Yes": len(rows) / 2, "No": len(rows) / 2}
        assert all(prompt.startswith("<image>\n") for _, prompt, _ in turns)
    rows = manifest_rows(folder)
    assert {row["strategy"] for row in rows} == set(strategies)
    if strategies != ["balanced"]:
        slots = Counter((row["image"], row["slot"]) for row in rows if row["strategy"] in CLASSIC)
        assert slots == {(image, slot): 2 for image in scenes for slot in range(3)}
    if "balanced" in strategies:
        assert_whole_pairs(rows)


def test_excluded_images_are_left_out_and_counted(cli, tables, probes, scenes, tmp_path):
    listed = tmp_path / "benchmark.txt"
    listed.write_text("val/im 01.jpg\nval/im 02.jpg\nval/unknown.jpg\n")
    arguments = [
        "export",
        "--tables",
        tables,
        "--to",
        "parquet",
        "--output",
        tmp_path / "out",
        "--exclude-images",
        listed,
    ]
    refused = cli(*arguments)
    assert refused.status == 2
    assert "benchmark.txt: none of its ids, such as 'val/im 01.jpg'," in refused.err
    assert "The ids there are like 'im 00'. Try --match-images stem or coco-id." in refused.err
    assert not (tmp_path / "out").exists()

    result = cli(*arguments, "--match-images", "stem", "--json").json
    rows = manifest_rows(tmp_path / "out")
    assert result["excluded_images"] == {"listed": 3, "matched": 2}
    assert images_of(rows) == set(scenes) - {"im 01", "im 02"}
    assert_whole_pairs(rows)
    assert result["questions"] + result["balanced_left_out"] == sum(row["image"] in images_of(rows) for row in probes)


@pytest.mark.parametrize(("to", "name"), [("pope", "coco_pope_random.json"), ("llava", "coco_pope_questions.jsonl")])
def test_a_benchmarks_question_file_keeps_its_images_out_of_training(export, scenes, to, name):
    benchmark = export(to, "benchmark", num_images=25, strategies=CLASSIC)
    training = export("sft", exclude_images=benchmark / name)
    assert images_of(manifest_rows(training)) == set(scenes) - images_of(manifest_rows(benchmark))


def test_an_earlier_run_can_be_exported(export, annotations, tmp_path):
    folder = tmp_path / "tables"
    pope_spark.build(input=annotations, output=folder, num_images=2)
    earlier = pope_spark.open_run(folder).id
    pope_spark.build(input=annotations, output=folder, num_images=3)
    assert len(manifest_rows(export("pope", "old", tables=folder, run=earlier))) == 36
    assert len(manifest_rows(export("pope", "new", tables=folder))) == 54
