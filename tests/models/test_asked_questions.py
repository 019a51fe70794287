"""Which questions `ask` leaves out, and that `score` then needs no flag."""

import json

import pytest
from PIL import Image

import pope_spark
from tests.models.chat_stub import IMAGES, ask_arguments, correct_reply, lines
from tests.support import probes_of, write_jsonl

LABELS = [{"image": image, "objects": ["cat" if number % 2 else "dog"]} for number, image in enumerate(IMAGES)]


def save(options, image, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", (8, 4)).save(options["image_root"] / image, exif=exif)


@pytest.fixture(scope="module")
def positions(sail, tmp_path_factory):
    """Three matched groups: the dog is left of the cup in even images, and right of it in odd ones."""
    folder = tmp_path_factory.mktemp("positions")
    boxes = [
        {"image": image, "object": name, "xmin": left, "ymin": 0.3, "xmax": left + 0.3, "ymax": 0.7}
        for number, image in enumerate(IMAGES)
        for name, left in zip(("dog", "cup"), (0.6, 0.1) if number % 2 else (0.1, 0.6), strict=True)
    ]
    pope_spark.build(boxes, folder, strategies="position", box_format="xyxy-shares", spark=sail.spark)
    return folder


@pytest.fixture
def turned(options, positions):
    """Return the keywords that ask those groups, with the first image turned."""
    save(options, "0.png", 3)
    return options | {"questions": None, "tables": positions}


def group_of_first_image(positions):
    probes = pope_spark.open_run(positions).arrow("probes").to_pylist()
    (group,) = {(row["object"], row["pair"]) for row in probes if row["image"] == "0.png"}
    return sorted((row["image"], row["question"]) for row in probes if (row["object"], row["pair"]) == group)


def test_a_turned_images_group_is_left_out_until_the_file_is_upright(server, turned, positions):
    result = pope_spark.ask(**turned)
    assert (result["asked"], result["left_out"], result["turned_images"], len(server.bodies)) == (8, 4, ["0.png"], 8)
    assert "'0.png'" in result["warnings"][0]
    marks = sorted((line["image"], line["question"]) for line in lines(turned) if "answer" not in line)
    assert marks == group_of_first_image(positions)
    assert (pope_spark.ask(**turned)["already_answered"], len(lines(turned))) == (8, 12)
    save(turned, "0.png", 1)
    assert (pope_spark.ask(**turned)["asked"], pope_spark.ask(**turned)["asked"]) == (4, 0)


def test_other_questions_about_a_turned_image_are_asked(options):
    save(options, "0.png", 6)
    assert pope_spark.ask(**options)["asked"] == 18


def test_score_needs_no_flag_for_what_was_left_out(turned, positions, cli, tmp_path):
    pope_spark.ask(**turned)
    pooled = pope_spark.score(tables=positions, answers=turned["output"])["pooled"]
    assert (pooled["n"], pooled["missing"]) == (8, 0)

    del turned["questions"]
    outcome = cli(*ask_arguments(turned | {"output": tmp_path / "batch"}), "--batch")
    assert "Left out 4 position questions" in outcome.out
    (file,) = (tmp_path / "batch").glob("*.jsonl")
    results = [
        {"custom_id": each["custom_id"], "response": {"body": correct_reply(each["body"])[1]}}
        for each in map(json.loads, file.read_text().splitlines())
    ]
    answers = [write_jsonl(tmp_path / "results.jsonl", results), tmp_path / "batch/left-out.json"]
    assert pope_spark.score(tables=positions, answers=answers)["pooled"] == pooled


def test_the_test_split_is_asked_by_default(sail, options, tmp_path):
    tables = tmp_path / "tables"
    pope_spark.build(LABELS, tables, pairs_per_image=1, splits="train=0.5,test=0.5", spark=sail.spark)
    rows = pope_spark.open_run(tables).arrow("probes").to_pylist()
    job = options | {"questions": None, "tables": tables}
    assert pope_spark.ask(**job)["split"] == "test"
    assert (
        {line["image"] for line in lines(job)} == {row["image"] for row in rows if row["split"] == "test"} != {*IMAGES}
    )
    assert "split" not in pope_spark.ask(**job, split="all")
    assert {line["image"] for line in lines(job)} == {*IMAGES}


def test_a_removed_image_of_an_earlier_run_is_not_sent(sail, options, tmp_path):
    tables = tmp_path / "tables"
    pope_spark.build(LABELS, tables, pairs_per_image=1, spark=sail.spark)
    first = pope_spark.open_run(tables).id
    pope_spark.remove(tables=tables, images=["2.png"], spark=sail.spark)
    pope_spark.ask(**options | {"questions": None, "tables": tables, "run": first})
    assert {line["image"] for line in lines(options)} == {probe.image for probe in probes_of(tables)}
    assert "2.png" not in options["output"].read_text()
