"""Scoring answers against an export."""

import pytest

import pope_spark
from pope_spark import score
from tests.questions.reading import json_lines
from tests.scoring.samples import by_id, score_each


@pytest.fixture(scope="module")
def tables(sail, cases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    pope_spark.build(cases / "stale-ids" / "annotations.jsonl", folder, strategies="random", spark=sail.spark)
    return folder


@pytest.mark.parametrize("to", ["parquet", "pope"])
def test_answers_matched_only_by_id_get_a_warning(tables, cases, tmp_path, caplog, to):
    pope_spark.export(tables, to, tmp_path, num_images=2, seed=1)
    score(questions=tmp_path, answers=cases / "stale-ids" / "answers.jsonl")
    assert "12 answers were matched only by their id" in caplog.text
    caplog.clear()
    score_each(lambda question: by_id(question, answer="yes"))
    assert "matched only by their id" not in caplog.text


@pytest.fixture(scope="module")
def training_export(sail, cases, tmp_path_factory):
    folder, annotations = tmp_path_factory.mktemp("split"), cases / "stale-ids" / "annotations.jsonl"
    pope_spark.build(annotations, folder / "tables", strategies="random", splits="train=0.5,test=0.5", spark=sail.spark)
    pope_spark.export(folder / "tables", "sft", folder / "export")
    assert json_lines(folder / "export" / "train.jsonl")
    return folder / "export"


@pytest.mark.parametrize("given", ["", "test.jsonl", "test_questions.jsonl"])
def test_only_the_split_that_was_answered_is_scored(training_export, given):
    asked = json_lines(training_export / "test_questions.jsonl")
    answers = [by_id(each, response=each["label"]) for each in asked]
    pooled = score(questions=training_export / given, answers=answers)["pooled"]
    assert (pooled["n"], pooled["missing"], pooled["accuracy"]) == (len(asked), 0, 1)
