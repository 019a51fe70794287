"""`count` and `position`: by hand, against the plain rules, and against COCO's own boxes."""

import json
import random
from collections import Counter, defaultdict

import pyarrow as pa
import pytest

import pope_spark
from pope_spark import InputError
from pope_spark.commands.build.options import BuildOptions
from pope_spark.commands.shared.run_settings import settings_from
from pope_spark.kernels.boxes import INSTANCES
from pope_spark.pipeline import pairs
from pope_spark.rules import matched_groups, position
from pope_spark.rules.oracle import build_probes
from tests.support import boxed, probes_of, records_of, rows_of

BOTH = ["count", "position"]
LISTS = dict.fromkeys(("objects", "unfit"), pa.list_(pa.string()))
SCHEMA = pa.schema({"image": pa.string(), **LISTS, "instances": INSTANCES})


@pytest.fixture
def asked(sail, tmp_path):
    def build(records, strategies="count", **options):
        pope_spark.build(records, tmp_path / "out", strategies=strategies, spark=sail.spark, **options)
        return rows_of(tmp_path / "out", "probes", "image", "question", "label")

    return build


def test_a_count_couple(asked):
    assert asked([boxed("a", knife=[0]), boxed("b", knife=[0, 1]), boxed("c", knife=[0, 1, 2, 3])]) == [
        ("a", "Are there exactly two knives in the image?", "no"),
        ("a", "Is there exactly one knife in the image?", "yes"),
        ("b", "Are there exactly two knives in the image?", "yes"),
        ("b", "Is there exactly one knife in the image?", "no"),
    ]


def test_left_is_the_viewers_and_above_is_nearer_the_top(asked):
    corner, other = (0, 0, 0.3, 0.3), (0.6, 0.6, 1, 1)
    rows = asked([boxed("a", cup=[corner], laptop=[other]), boxed("b", cup=[other], laptop=[corner])], "position")
    true_of_a = {"cup to the left of the laptop", "cup closer to the top edge than the laptop"}
    true_of_a |= {"laptop to the right of the cup", "laptop closer to the bottom edge than the cup"}
    assert len(rows) == 8
    for image, question, label in rows:
        is_true_of_a = question.removeprefix("Is the ").removesuffix(" in the image?") in true_of_a
        assert label == ("yes" if is_true_of_a == (image == "a") else "no")


@pytest.mark.parametrize(
    ("name", "wording"),
    [
        ("person", "two people"),
        ("skis", "two pairs of skis"),
        ("sheep", "two sheep"),
        ("wine glass", "two wine glasses"),
    ],
)
def test_plurals(asked, name, wording):
    assert wording in asked([boxed("a", **{name: [0]}), boxed("b", **{name: [0, 1]})])[0][1]


def test_the_wording_can_be_replaced(asked):
    words = [("one", "1"), ("two", "2"), ("dog", "Hund"), ("dogs", "Hunde")]
    rows = asked([boxed("a", dog=[0]), boxed("b", dog=[0, 1])], count_template="{count} {object}?", claim_words=words)
    assert {question for _, question, _ in rows} == {"1 Hund?", "2 Hunde?"}


@pytest.mark.parametrize(
    ("second", "options"),
    [
        (boxed("b", dog=[0, (0.5, 0.5, 0.9, 0.9, True)]), {}),
        (boxed("b", dog=[0, (0.5, 0.5, 0.54, 0.54)]), {}),
        (boxed("b", dog=[(0.5, 0.5, 0.9, 0.9), (0.51, 0.5, 0.9, 0.92)]), {}),
        (boxed("b", dog=[(0.5, 0.5, 0.9, 0.9), (0.6, 0.6, 0.7, 0.7)]), {}),
        (boxed("b", dog=[0, ()]), {}),
        (boxed("b", dog=[0, 1]), {"corrections": [("b", "dog", "unknown")]}),
        (boxed("b", dog=[0, 1], animal=[3]), {"hierarchy": [("dog", "animal")]}),
        (boxed("b", dog=[0, 1], hound=[3]), {"synonyms": [("hound", "dog")]}),
        (boxed("b", dog=[0, 1], puppy=[3]), {"hierarchy": [("puppy", "dog")]}),
    ],
    ids=[
        "crowd",
        "tiny",
        "twice",
        "within",
        "no box",
        "corrected",
        "maybe more",
        "three by a synonym",
        "three with a child",
    ],
)
def test_what_is_not_proven_to_be_two_is_not_asked(asked, second, options):
    with pytest.raises(InputError, match="No two images prove opposite answers"):
        asked([boxed("a", dog=[0]), second], **options)


def test_stuff_is_not_counted_and_overlapping_boxes_have_no_side(asked):
    wide = (0.1, 0.3, 0.9, 0.7)
    records = [boxed("a", grass=[0], cup=[0], table=[wide]), boxed("b", grass=[0, 1], cup=[4], table=[wide])]
    with pytest.raises(InputError, match="No two images prove opposite answers"):
        asked(records, BOTH)


def test_refusals(asked):
    with pytest.raises(InputError, match="has no boxes"):
        asked(records_of(a="dog", b="cat"))
    with pytest.raises(InputError, match="cannot extend `count`"):
        asked([boxed("a", dog=[0])], append=True)


def random_scenes(chance, images):
    def box():
        left, top, side = chance.random() * 0.8, chance.random() * 0.8, chance.choice([0.03, *[0.1, 0.2] * 8])
        return left, top, left + side, top + side, chance.random() < 0.02

    names = ["ant", "bee", "cat", "dog", "Dog", "eel", "gnu", "grass"]
    return [
        boxed(
            f"i{chance.randrange(images * 3)}",
            **{name: [box() for _ in range(chance.choice([0, 1, 1, 1, 1, 2, 2, 3, 4]))] for name in some},
        )
        | {"unfit": ["ant"] * (chance.random() < 0.05)}
        for some in (chance.sample(names, chance.randint(0, 5)) for _ in range(images))
    ]


def check_against_the_rules(engine, folder, monkeypatch, seed):
    chance = random.Random(seed)
    records = random_scenes(chance, 400)
    sides = {
        "synonyms": [("bee", "ant")],
        "hierarchy": [("cat", "eel"), ("gnu", "eel")],
        "corrections": [(each, "dog", chance.choice(["yes", "no"])) for each in {r["image"] for r in records[:1]}],
        "exclude_objects": ["gnu"],
        "exclude_images": [records[1]["image"]],
        "num_images": 90,
        "max_count": 3,
    }
    options = {name: value for name, value in sides.items() if chance.random() < 0.4}
    options |= {"strategies": BOTH, "seed": seed, "min_objects": 1, "pairs_per_object": [3, "all", 20][seed % 3]}
    if seed % 4 == 1:
        options |= {"strategies": ["adversarial", "balanced", *BOTH], "splits": "a=0.7,b=0.3", "difficulty": True}
        options["on_exhausted"] = "skip"
        monkeypatch.setattr(pairs, "TOP_ENTRIES", 1)  # so that areas must survive the second pass
        monkeypatch.setattr(pairs, "LEAST_DEPTH", 1)
    if seed % 3 != 2:
        claims = [("exactly 1", None), ("exactly 2", None), ("left of", "ant"), ("below", "cat")]
        options["corrections"] = [
            {"image": image, "object": "dog", "anchor": anchor, "claim": claim, "label": label}
            for image in sorted({record["image"] for record in records[2:200]})
            for (claim, anchor), label in [(chance.choice([*claims, (None, None)]), chance.choice(["yes", "no"]))]
        ]
    if seed % 2:
        monkeypatch.setattr(matched_groups, "SHARD_ENTRIES", 30)
        monkeypatch.setattr(position, "MAX_COMPARED_OBJECTS", 2)
    frame = engine.from_arrow(pa.Table.from_pylist(records, SCHEMA)).repartition(1 + seed % 4)
    pope_spark.build(frame, folder, **options)
    expected = build_probes(records, settings_from(BuildOptions(output=folder, **options))).probes
    assert {probe.strategy for probe in expected} == set(options["strategies"])
    assert probes_of(folder) == sorted(expected, key=str)
    return frame


@pytest.mark.parametrize("seed", range(8))
def test_sail_writes_what_the_rules_give(sail, tmp_path, monkeypatch, seed):
    check_against_the_rules(sail, tmp_path, monkeypatch, seed)


@pytest.mark.spark
def test_spark_writes_what_the_rules_give(spark_engine, tmp_path, monkeypatch):
    frame = check_against_the_rules(spark_engine, tmp_path, monkeypatch, 1)
    assert pope_spark.verify(tables=tmp_path, annotations=frame)["passed"]


def test_a_common_object_is_sampled_and_spread_over_the_counts(sail, tmp_path):
    records = [boxed(f"i{n}", dog=range(1 if n % 4 else 1 + n // 4 % 5)) for n in range(3000)]
    options = {"strategies": "count", "pairs_per_object": 8}
    pope_spark.build(records, tmp_path, spark=sail.spark, **options)
    expected = build_probes(records, settings_from(BuildOptions(output=tmp_path, **options))).probes
    assert probes_of(tmp_path) == sorted(expected, key=str)
    claims = Counter(probe.claim for probe in expected if probe.label == "yes")
    assert claims == {"exactly 1": 2, "exactly 2": 4, "exactly 3": 4, "exactly 4": 4, "exactly 5": 2}


def test_verify_sees_a_moved_box_and_remove_takes_couples_whole(sail, tmp_path):
    records = [boxed("a", cup=[0], dog=[2]), boxed("b", cup=[4], dog=[2]), boxed("c", cat=[0]), boxed("d", cat=[0, 1])]
    job = {"tables": tmp_path, "spark": sail.spark}
    pope_spark.build(records, tmp_path, strategies=BOTH, spark=sail.spark)
    changed = [boxed("a", cup=[3], dog=[2]), *records[1:3], boxed("d", cat=[0, 1, 2])]
    assert pope_spark.verify(annotations=changed, **job)["checks"]["labels"]["count"] == 2 + 1
    assert pope_spark.remove(images=["a"], **job)["probes_removed"] == 4
    assert rows_of(tmp_path, "probes", "image") == [("c",), ("c",), ("d",), ("d",)]
    assert pope_spark.verify(annotations=records, **job)["passed"]


def test_coco(sail, shared, tmp_path):
    file = shared / "coco/instances_val2017_rebuilt.json"
    counts = pope_spark.build(file, tmp_path, strategies=BOTH, pairs_per_object="all", spark=sail.spark)["counts"]
    assert counts["count"]["couples"] >= 2000
    assert counts["count"]["objects_covered"] >= 70
    assert counts["position"]["couples"] >= 800
    for audit in pope_spark.audit(tables=tmp_path)["strategies"].values():
        assert (audit["question_only_ceiling"], audit["image_only_ceiling"], audit["duplicates"]) == (0.5, 0.5, 0)

    coco, boxes = json.loads(file.read_text()), defaultdict(list)
    images, names = (
        {each["id"]: each[key] for each in coco[part]}
        for part, key in (("images", "file_name"), ("categories", "name"))
    )
    for each in coco["annotations"]:
        boxes[images[each["image_id"]], names[each["category_id"]]].append(None if each["iscrowd"] else each["bbox"])
    for probe in probes_of(tmp_path):
        own = boxes[probe.image, probe.object]
        assert all(own)
        if probe.strategy == "count":
            true = {f"exactly {len(own)}"}
        else:
            [(x, y, w, h)], [(left, top, width, height)] = own, boxes[probe.image, probe.anchor]
            sides = {
                "left of": x + w < left,
                "right of": x > left + width,
                "above": y + h < top,
                "below": y > top + height,
            }
            true = {claim for claim, holds in sides.items() if holds}
        assert (probe.claim in true) == (probe.label == "yes")
