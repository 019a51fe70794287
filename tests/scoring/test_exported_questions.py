"""Scoring answers against an export."""

import pytest

import pope_spark
from pope_spark import score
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
