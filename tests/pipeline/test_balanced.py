"""What `balanced` matches on."""

import random

import pytest

import pope_spark
from pope_spark.rules.balanced import clue_strengths
from pope_spark.rules.settings import Settings
from pope_spark.rules.vocabulary import read_images
from tests.support import records_of, rows_of, write_jsonl


def test_a_clues_strength_follows_the_documented_formula():
    records = records_of(a="oven pan sky", b="oven pan", c="oven pan sky", d="sky", e="sky kite", f="sky")
    strengths = clue_strengths(list(read_images(records, Settings())), seed=0)
    # "oven" and "pan" have rarity 2, and "sky" 1. 4096 // 53 is 77, and 4096 // 55 is 74.
    oven = 2 * (2 * 231 * 154 + 1 * 154 * 77)
    assert +strengths == {"oven": oven, "pan": oven, "sky": 2 * (2 * 148 * 74)}


@pytest.fixture
def cluttered(tmp_path):
    """Each image has objects of one scene, and rarer ones that say nothing about it. Sizes vary, as real ones do."""
    chance = random.Random(0)
    records = []
    for number in range(6_000):
        scene = chance.randrange(30)
        objects = [f"scene {scene} thing {thing}" for thing in chance.sample(range(16), chance.randint(3, 14))]
        strays = [f"stray {stray}" for stray in chance.sample(range(300), chance.randint(0, 4))]
        records.append({"image": f"i{number}", "objects": objects + strays})
    return write_jsonl(tmp_path / "in.jsonl", records)


def test_stray_rare_objects_do_not_pass_for_the_scene(sail, cluttered, tmp_path):
    pope_spark.build(cluttered, tmp_path / "out", strategies="balanced", pairs_per_object=20, spark=sail.spark)
    contexts = {context for (context,) in rows_of(tmp_path / "out", "probes", "context")}
    assert {context.split()[0] for context in contexts - {None}} == {"scene"}
    audit = pope_spark.audit(tables=tmp_path / "out", annotations=cluttered)["strategies"]["balanced"]
    assert audit["context_only_accuracy"] < 0.56
