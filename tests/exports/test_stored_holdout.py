"""Training exports that an earlier release wrote with `--holdout`. Image 1 is in `train`, and five are held out."""

import shutil
from pathlib import Path

import pytest

import pope_spark
from pope_spark.questions.reader import read_questions
from tests.questions.reading import contents

FIXTURE = Path(__file__).parent.parent / "fixtures" / "format-3"
TRAIN_IDS, HELD_OUT_IDS = [7, 8], [1, 2, 3, 4, 5, 6, 9, 10, 11, 12]


@pytest.mark.parametrize(
    ("path", "ids"),
    [
        ("holdout-sft", sorted(TRAIN_IDS + HELD_OUT_IDS)),
        ("holdout-sft/train.jsonl", TRAIN_IDS),
        ("holdout-sft/holdout.jsonl", HELD_OUT_IDS),
        ("holdout-dpo/data/train", TRAIN_IDS),
        ("holdout-dpo/data/holdout", HELD_OUT_IDS),
    ],
)
def test_each_path_has_the_questions_of_its_split(path, ids):
    assert read_questions(FIXTURE / path).question_id.to_pylist() == ids


@pytest.mark.parametrize("path", ["holdout-sft", "holdout-sft/holdout.jsonl", "holdout-dpo/holdout_questions.jsonl"])
def test_the_held_out_split_is_scored_alone(path):
    answers = [{"question_id": number, "text": "yes"} for number in HELD_OUT_IDS]
    pooled = pope_spark.score(questions=FIXTURE / path, answers=answers, trust_ids=True)["pooled"]
    assert (pooled["n"], pooled["missing"], pooled["tp"], pooled["fp"]) == (10, 0, 5, 5)


def test_a_new_export_replaces_it(export, tmp_path):
    shutil.copytree(FIXTURE / "holdout-sft", tmp_path / "out")
    assert contents(export("sft")) == contents(export("sft", "fresh"))
