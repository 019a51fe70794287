"""What an export leaves out by itself, and how its result and its card account for every probe."""

import json
import re
import shutil
from collections import Counter
from dataclasses import replace

import pytest

import pope_spark
from pope_spark.errors import InputError
from pope_spark.storage.run import Run, backend_of
from tests.exports.test_shards import shards_of
from tests.questions.reading import json_lines

POPE = {"im 01": "COCO_val2014_000000001171.jpg", "im 02": "val2017/000000003845.jpg"}
#: The first has a number of POPE's in another numbering, and the second is another image of COCO.
OTHERS = {"im 03": "6033.jpg", "im 04": "000000006034.jpg"}
SHARDED = pytest.mark.parametrize("options", [{}, {"shard_rows": 500}])


@pytest.fixture(scope="module")
def records(scenes):
    return [{"image": (POPE | OTHERS).get(image, image), "objects": names} for image, names in scenes.items()]


@pytest.fixture(scope="module")
def coco(records, sail, tmp_path_factory):
    folder = tmp_path_factory.mktemp("coco")
    pope_spark.build(records, folder, strategies="random,popular,balanced", pairs_per_object=10, spark=sail.spark)
    return folder


def questions_in(folder):
    return [row for table in shards_of(folder, "manifest/**/*.parquet") for row in table]


def images_in(folder):
    return {row["image"] for row in questions_in(folder)}


def card_of(folder):
    return (folder / "README.md").read_text()


def blocks_of(card):
    return [json.loads(block) for block in re.findall(r"(?s)```json\n(.*?)\n```", card)]


def assert_whole_groups(rows, strategy, size):
    sizes = Counter((row["object"], row["pair"]) for row in rows if row["strategy"] == strategy)
    assert set(sizes.values()) == {size}


@pytest.mark.parametrize(("to", "options"), [("sft", {}), ("dpo", {}), ("sft", {"shard_rows": 500})])
def test_training_data_leaves_out_the_benchmarks_images(coco, records, tmp_path, to, options):
    everything = {record["image"] for record in records}
    result = pope_spark.export(coco, to, tmp_path, **options)
    assert images_in(tmp_path) == everything - set(POPE.values())
    assert result["benchmark_images_left_out"] == 2
    assert "The export left out 2 COCO images of the POPE benchmark." in card_of(tmp_path)
    assert_whole_groups(questions_in(tmp_path), "balanced", 2)

    result = pope_spark.export(coco, to, tmp_path, keep_benchmark_images=True, **options)
    assert (images_in(tmp_path), result["benchmark_images_left_out"]) == (everything, 0)
    assert "Up to 2 COCO images of the POPE benchmark are among these." in card_of(tmp_path)


def test_a_benchmark_keeps_them_and_the_summary_tells_of_training_data(coco, cli, tmp_path):
    pope_spark.export(coco, "pope", tmp_path / "pope")
    assert images_in(tmp_path / "pope") >= set(POPE.values())
    outcome = cli("export", "--tables", coco, "--to", "sft", "--output", tmp_path / "sft")
    assert "Left out 2 of the POPE benchmark's images. --keep-benchmark-images keeps them." in outcome.out


def test_training_data_of_nothing_but_the_benchmark_names_the_way_on(coco, records, tmp_path):
    others = [record for record in records if record["image"] not in POPE.values()]
    with pytest.raises(InputError, match=r"(?s)No question is left.*keep_benchmark_images"):
        pope_spark.export(coco, "sft", tmp_path, exclude_images=[{"image": each["image"]} for each in others])


def test_a_curated_run_with_them_is_exported_whole_and_only_on_request(coco, sail, tmp_path):
    pope_spark.curate(
        tables=coco, output=tmp_path / "set", mix="random=1", keep_benchmark_images=True, spark=sail.spark
    )
    run = pope_spark.open_run(tmp_path / "set")
    assert pope_spark.export(run, "sft", tmp_path / "out")["questions"] == 360

    # Earlier releases recorded neither that choice nor the source's history.
    record = run.metadata
    curation = {name: value for name, value in record.curation.items() if name != "keep_benchmark_images"}
    origin = {
        name: value for name, value in record.input["curated_from"].items() if name not in ("history", "left_out")
    }
    stored = {
        "stored_settings": record.stored_settings | {"curation": curation},
        "input": record.input | {"curated_from": origin},
    }
    earlier = Run(backend_of(run), replace(record, **stored))
    with pytest.raises(InputError, match=r"(?s)has 2 COCO images of the POPE benchmark.*keep_benchmark_images"):
        pope_spark.export(earlier, "sft", tmp_path / "out")
    assert pope_spark.export(earlier, "sft", tmp_path / "out", keep_benchmark_images=True)["questions"] == 360
    assert "sources and removals may be missing here" in card_of(tmp_path / "out")


def test_the_card_of_a_twice_curated_run_tells_of_every_step(coco, sail, tmp_path):
    source, job = shutil.copytree(coco, tmp_path / "source"), {"mix": "random=1", "spark": sail.spark}
    pope_spark.remove(tables=source, images=["im 07", "im 08", "im 09"], spark=sail.spark)
    first = pope_spark.curate(tables=source, output=tmp_path / "first", exclude_images=["im 10"], **job)["run_id"]
    pope_spark.curate(tables=tmp_path / "first", output=tmp_path / "second", **job)
    removal = pope_spark.open_run(source).id
    for folder in (source, tmp_path / "first"):
        shutil.rmtree(folder)
    pope_spark.export(tmp_path / "second", "sft", tmp_path / "out")
    card = card_of(tmp_path / "out")
    assert f"The folder of run `{removal}` keeps out 3 images" in card
    assert f"`curate` left out 1 image on that list (run `{first}`)." in card
    assert f"`curate` left out 2 images of the POPE benchmark (run `{first}`)." in card
    assert "No list was given" not in card


def test_the_card_names_the_release_that_was_extended(coco, sail, tmp_path):
    job = {"tables": coco, "mix": "random=1", "spark": sail.spark}
    earlier = pope_spark.curate(output=tmp_path / "first", size=40, **job)["run_id"]
    pope_spark.curate(output=tmp_path / "second", size=80, extend=tmp_path / "first", **job)
    pope_spark.export(tmp_path / "second", "sft", tmp_path / "out")
    card = card_of(tmp_path / "out")
    assert f"extended the earlier release `{earlier}`: it kept 40 of its questions, and dropped 0" in card
    assert blocks_of(card)[-1]["extends"]["run"] == earlier
    assert str(tmp_path) not in card


@SHARDED
def test_a_removal_holds_for_an_earlier_run(coco, records, sail, tmp_path, options):
    folder = shutil.copytree(coco, tmp_path / "tables")
    earlier = pope_spark.open_run(folder).id
    pope_spark.remove(tables=folder, images=["6033"], match_images="stem", spark=sail.spark)
    pope_spark.export(folder, "sft", tmp_path / "old", run=earlier, keep_benchmark_images=True, **options)
    assert images_in(tmp_path / "old") == {record["image"] for record in records} - {"6033.jpg"}
    assert_whole_groups(questions_in(tmp_path / "old"), "balanced", 2)
    pope_spark.export(folder, "sft", tmp_path / "new", **options)
    for name in ("old", "new"):
        assert "keeps out 1 image that `remove` was given" in card_of(tmp_path / name)


@SHARDED
def test_missing_files_are_counted_over_all_strategies_or_skipped(tables, probes, pictures, sail, tmp_path, options):
    root = shutil.copytree(pictures, tmp_path / "images")
    missing = {f"im {number:02}" for number in range(0, 60, 6)}
    for image in missing:
        (root / image).unlink()
    with pytest.raises(InputError, match=r"(?s)10 of 60 image files are missing.*skip_missing"):
        pope_spark.export(tables, "dpo", tmp_path / "out", image_root=root, **options)
    result = pope_spark.export(tables, "dpo", tmp_path / "out", image_root=root, skip_missing=True, **options)
    assert images_in(tmp_path / "out") == {file.name for file in root.iterdir()}
    assert result["left_out"]["missing_file"] == sum(row["image"] in missing for row in probes)
    assert_whole_groups(questions_in(tmp_path / "out"), "balanced", 2)


@pytest.mark.parametrize(("to", "options"), [("llava", {}), ("sft", {"shard_rows": 500})])
def test_positions_in_a_turned_image_are_left_out(cases, sail, tmp_path, to, options):
    case = shutil.copytree(cases / "turned-pictures", tmp_path / "case")
    for number in "01":  # the same two scenes with other objects, and neither is turned
        scene = (case / f"annotations/p{number}.xml").read_text().replace("block", "ball")
        (case / f"annotations/q{number}.xml").write_text(scene.replace(f"p{number}.jpg", f"q{number}.jpg"))
        shutil.copy(case / "pictures/p1.jpg", case / f"pictures/q{number}.jpg")
    tables, strategies = tmp_path / "tables", "random,position"
    pope_spark.build(case / "annotations", tables, strategies=strategies, pairs_per_image=1, spark=sail.spark)
    result = pope_spark.export(tables, to, tmp_path / "out", image_root=case / "pictures", **options)
    asked = {(row["strategy"], row["image"].removesuffix(".jpg")) for row in questions_in(tmp_path / "out")}
    assert asked == {("position", "q0"), ("position", "q1"), *(("random", name) for name in ("p0", "p1", "q0", "q1"))}
    assert result["left_out"] == {"turned_image": 2, "incomplete_group": 2}


@SHARDED
def test_the_cards_counts_add_up(coco, tmp_path, options):
    probes = pope_spark.open_run(coco).arrow("probes").to_pylist()
    result = pope_spark.export(coco, "sft", tmp_path, exclude_images=[{"image": "im 09"}], **options)
    rows, kept = questions_in(tmp_path), [row for row in probes if row["image"] not in {"im 09", *POPE.values()}]
    classic = {(row["image"], row["object"]) for row in rows if row["strategy"] != "balanced"}
    balanced = [row for row in kept if row["strategy"] == "balanced"]
    repeated = sum((row["image"], row["object"]) in classic for row in balanced)
    expected = {
        "excluded_image": sum(row["image"] == "im 09" for row in probes),
        "benchmark_image": sum(row["image"] in POPE.values() for row in probes),
        "one_strategy_per_image": 57 * 6,
        "repeated_question": repeated,
        "incomplete_group": len(balanced) - repeated - sum(row["strategy"] == "balanced" for row in rows),
    }
    assert result["left_out"] == expected
    table = re.findall(r"\| (?:In the run|Left out|\*\*Exported).* \| ([\d,]+) \|", card_of(tmp_path))
    assert [int(count.replace(",", "")) for count in table] == [len(probes), *expected.values(), len(rows)]


def test_a_sample_of_one_split_and_strategy_accounts_for_the_rest(tables_with_splits, tmp_path):
    cells = Counter(
        (row["strategy"] == "random", row["split"])
        for row in pope_spark.open_run(tables_with_splits).arrow("probes").to_pylist()
    )
    assert pope_spark.export(tables_with_splits, "pope", tmp_path, strategies="random", num_images=2)["left_out"] == {
        "other_strategy": cells[False, "train"] + cells[False, "val"],
        "other_split": cells[True, "train"],
        "not_in_sample": cells[True, "val"] - 12,
    }


@SHARDED
def test_the_card_gives_the_ceilings_and_the_most_skewed_names(tables_with_splits, sail, tmp_path, options):
    def ceiling(rows):
        labels = Counter((row["object"], row["label"]) for row in rows)
        return sum(max(labels[name, "yes"], labels[name, "no"]) for name in {name for name, _ in labels}) / len(rows)

    pope_spark.export(tables_with_splits, "sft", tmp_path, strategies="popular,balanced", **options)
    popular, card = [row for row in questions_in(tmp_path) if row["strategy"] == "popular"], card_of(tmp_path)
    val = [row for row in popular if row["split"] == "val"]
    assert f"| val | popular | {len(val) // 2} | {len(val) // 2} | {ceiling(val):.3f} |" in card
    details = blocks_of(card)[0]
    assert details["balanced"] == {"name_only_ceiling": 0.5, "most_skewed_names": {}}
    assert details["popular"]["name_only_ceiling"] == round(ceiling(popular), 4)
    yes, no = (Counter(row["object"] for row in popular if row["label"] == label) for label in ("yes", "no"))
    names = sorted(yes | no, key=lambda name: (-abs(yes[name] - no[name]), name))[:5]
    assert details["popular"]["most_skewed_names"] == {name: f"{yes[name]} yes, {no[name]} no" for name in names}


def test_the_card_names_the_sources_of_every_batch(annotations, sail, tmp_path):
    lines = annotations.read_text().splitlines(keepends=True)
    for name, part, append in (("monday", lines[:40], False), ("tuesday", lines[40:], True)):
        (tmp_path / f"{name}.jsonl").write_text("".join(part))
        pope_spark.build(tmp_path / f"{name}.jsonl", tmp_path / "tables", append=append, spark=sail.spark)
    pope_spark.export(tmp_path / "tables", "sft", tmp_path / "out")
    _, labels, source = blocks_of(card_of(tmp_path / "out"))
    assert labels["sources"] == ["monday.jsonl (jsonl)", "tuesday.jsonl (jsonl)"]
    assert source["export"] == {
        "strategies": ["random", "popular", "adversarial"],
        "seed": 0,
        "split": None,
        "num_images": None,
    }
    assert len(json_lines(tmp_path / "out/train.jsonl")) == 360
