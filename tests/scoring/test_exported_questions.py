"""Scoring answers against an export."""

import pytest

import pope_spark
from pope_spark import InputError, score
from tests.questions.reading import json_lines
from tests.scoring.samples import by_id, score_each


@pytest.fixture(scope="module")
def tables(sail, cases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    pope_spark.build(cases / "stale-ids" / "annotations.jsonl", folder, strategies="random", spark=sail.spark)
    return folder


@pytest.mark.parametrize("to", ["parquet", "pope"])
def test_answers_with_only_an_id_need_trust_ids(tables, cases, tmp_path, to):
    pope_spark.export(tables, to, tmp_path, num_images=2, seed=1)
    answers = cases / "stale-ids" / "answers.jsonl"
    with pytest.raises(InputError, match=r"(?s)12 answers have only an id.*trust_ids"):
        score(questions=tmp_path, answers=answers)
    result = score(questions=tmp_path, answers=answers, trust_ids=True)
    assert result["pooled"]["n"] == 12
    assert not [warning for warning in result["warnings"] if " id" in warning]
    with pytest.raises(InputError, match="6 answers have only an id, and another label"):
        score(questions=tmp_path, answers=[each | {"label": "no"} for each in json_lines(answers)], trust_ids=True)


def test_other_questions_take_ids_unless_the_answers_own_labels_disagree():
    assert score_each(lambda question: by_id(question, response="yes", label=question["label"]))["pooled"]["n"] == 4
    with pytest.raises(InputError, match=r"(?s)2 answers have only an id, and another label.*trust_ids"):
        score_each(lambda question: by_id(question, response="yes", label="no"))
    assert score_each(lambda question: by_id(question, response="yes", label="no"), trust_ids=True)["pooled"]["tp"] == 2


def test_answers_outlive_a_removal_by_their_image_and_question(sail, cases, tmp_path):
    tables = tmp_path / "tables"
    pope_spark.build(cases / "stale-ids" / "annotations.jsonl", tables, strategies="random,popular", spark=sail.spark)
    earlier = pope_spark.open_run(tables).id
    pope_spark.export(tables, "pope", tmp_path / "before")
    answers = [
        by_id(each, image=each["image"], prompt=each["text"], response=each["label"])
        for file in sorted((tmp_path / "before").glob("*_pope_*"))
        for each in json_lines(file)
    ]
    pope_spark.remove(tables=tables, images=["1.jpg"], spark=sail.spark)
    pope_spark.export(tables, "pope", tmp_path / "after")
    result = score(questions=tmp_path / "after", answers=answers, allow_extra=True)
    assert (result["pooled"]["n"], result["pooled"]["accuracy"], result["extra"]) == (19 * 12, 1, 12)
    result = score(tables=tables, run=earlier, answers=answers)
    assert (result["pooled"]["n"], result["left_out"]) == (19 * 12, {"removed-image": 12})
