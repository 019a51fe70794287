"""A scores folder of format 1, which every later release must open. Never write it again.

It holds two models' answers to the questions of `write_pope_folder`: "perfect", and "agreeable", which always says yes.
"""

import shutil
from pathlib import Path

import pytest

from pope_spark import compare, report, score
from tests.scoring.samples import STRATEGIES, pope_questions, write_lines, write_pope_folder

FOLDER = Path(__file__).parent.parent / "fixtures" / "format-1" / "scores"


def test_it_can_be_compared_and_reported(tmp_path):
    (result,) = compare("perfect", "agreeable", scores=FOLDER)["sets"]
    assert result["mean_f1"]["difference"] == pytest.approx(2 / 3 - 1)
    assert [flip["label"] for flip in result["flipped"]] == ["no"] * 9
    assert report(scores=FOLDER, output=tmp_path / "r.html")["models"] == ["perfect", "agreeable"]


def test_a_new_score_of_the_same_questions_can_be_compared_with_it(tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "scores")
    records = [
        {"question_id": question["question_id"], "category": strategy, "answer": question["label"]}
        for strategy in STRATEGIES
        for question in pope_questions(strategy)
    ]
    answers = write_lines(tmp_path / "a.jsonl", records)
    score(questions=write_pope_folder(tmp_path / "q"), answers=answers, model="today", scores=folder)
    assert compare("perfect", "today", scores=folder)["sets"][0]["flipped"] == []
    assert compare("agreeable", "today", scores=folder)["sets"][0]["pooled"]["fixed"] == 9
