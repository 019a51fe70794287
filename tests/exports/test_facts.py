"""Probes from facts, in every format. Such a run has no statistics, and its claims are the user's own words."""

import json
from collections import Counter

import pytest
from PIL import Image

import pope_spark
from pope_spark.registry import EXPORT_FORMATS
from tests.exports.test_left_out import questions_in
from tests.exports.test_shards import shards_of

#: Each image has one predicate of two, and lacks the other.
SCENES = [
    ("a", "person", "horse", "riding", "feeding"),
    ("b", "person", "horse", "feeding", "riding"),
    ("c", "umbrella", None, "green", "open"),
    ("d", "umbrella", None, "open", "green"),
]
FACTS = [
    {"image": image, "object": name, "anchor": anchor, "predicate": predicate, "label": label}
    for image, name, anchor, *predicates in SCENES
    for predicate, label in zip(predicates, ("yes", "no"), strict=True)
]


@pytest.fixture(scope="module")
def folder(sail, tmp_path_factory):
    folder = tmp_path_factory.mktemp("facts")
    for image in "abcd":
        Image.new("L", (2, 2)).save(folder / image, "PNG")
    pope_spark.build(FACTS, folder / "tables", strategies="fact", spark=sail.spark)
    return folder


@pytest.mark.parametrize(("to", "shard_rows"), [*((to, None) for to in EXPORT_FORMATS), ("dpo", 5), ("parquet", 5)])
def test_every_format_holds_every_fact(folder, tmp_path, to, shard_rows):
    pope_spark.export(folder / "tables", to, tmp_path, image_root=folder, shard_rows=shard_rows)
    rows = questions_in(tmp_path) or [row for shard in shards_of(tmp_path) for row in shard]
    found = Counter((row["image"], row["object"], row["anchor"], row["claim"], row["label"]) for row in rows)
    assert found == Counter(tuple(fact.values()) for fact in FACTS)
    answers = [{"question_id": row["question_id"], "text": row["label"]} for row in rows]
    scored = pope_spark.score(questions=tmp_path, answers=answers, trust_ids=True)["strategies"]["fact"]
    assert (scored["n"], scored["group_accuracy"]) == (8, 1)


def test_the_harnesses_side_files_fit(folder, tmp_path):
    pope_spark.export(folder / "tables", "pope", tmp_path / "pope")
    assert json.loads((tmp_path / "pope/coco_co_occur.json").read_text()) == {}
    pope_spark.export(folder / "tables", "lmms-eval", tmp_path / "lmms")
    assert 'fact_data = _data_file("fact")' in (tmp_path / "lmms/tasks/utils.py").read_text()
    assert "single word" in (tmp_path / "lmms/tasks/coco_pope_fact.yaml").read_text()
