"""Matched groups of count and position questions, from the export to the report."""

import re

import pytest

import pope_spark
from tests.support import boxed, rows_of, write_jsonl


@pytest.fixture(scope="module")
def tables(sail, tmp_path_factory):
    records = [boxed("a", cup=[0], dog=[2]), boxed("b", cup=[4], dog=[2]), boxed("c", cat=[0]), boxed("d", cat=[0, 1])]
    folder = tmp_path_factory.mktemp("groups")
    pope_spark.build(records, folder, strategies=["random", "count", "position"], pairs_per_image=1, spark=sail.spark)
    return folder


def answers_of(tables, mistake):
    """Return correct answers, except that the image with two cats gets `mistake` for "one cat"."""
    rows = set(rows_of(tables, "probes", "image", "question", "label"))
    return [
        {"image": image, "question": question, "answer": mistake if image == "d" and "one cat" in question else label}
        for image, question, label in rows
    ]


@pytest.mark.parametrize("to", ["pope", "llava", "lmms-eval", "vlmevalkit", "parquet", "sft"])
def test_each_export_scores_by_group_and_by_claim(tables, tmp_path, to):
    pope_spark.export(tables, to, tmp_path)
    result = pope_spark.score(questions=tmp_path, answers=answers_of(tables, "Yes"))
    count, position = (result["strategies"][name] for name in ("count", "position"))
    assert (count["group_accuracy"], position["group_accuracy"], result["pooled"]["group_accuracy"]) == (0, 1, 0.5)
    assert count["claims"] == {
        "exactly 1": {"n": 2, "accuracy": 0.5, "f1": 2 / 3, "yes_ratio": 1},
        "exactly 2": {"n": 2, "accuracy": 1, "f1": 1, "yes_ratio": 0.5},
    }
    assert (count["pair_accuracy"], result["hallucinated_objects"]) == (None, [])
    assert "group_accuracy" not in result["strategies"]["random"]
    audit = pope_spark.audit(questions=tmp_path)["strategies"]["position"]
    assert (audit["question_only_ceiling"], audit["image_only_ceiling"]) == (0.5, 0.5)


def test_an_export_keeps_matched_groups_complete(tables, tmp_path):
    result = pope_spark.export(tables, "pope", tmp_path, strategies=["count", "position"], exclude_images=["c"])
    assert (result["strategies"], result["balanced_left_out"]) == ({"position": 4}, 2)


def test_saying_that_there_are_cats_is_no_yes_to_one_cat(tables):
    result = pope_spark.score(tables=tables, answers=answers_of(tables, "There are two cats in the image."))
    assert (result["pooled"]["unparsed"], result["pooled"]["yes_ratio"]) == (0, 0.5)


def test_the_audit_sees_a_shortcut():
    asked = [("a", "one", "yes"), ("b", "one", "yes"), ("c", "one", "no"), ("a", "two", "no")]
    rest = {"object": "dog", "anchor": None, "pair": 0}
    questions = [{"image": image, "text": text, "claim": text, "label": label, **rest} for image, text, label in asked]
    audit = pope_spark.audit(questions=questions)["strategies"]["all"]
    assert (audit["question_only_ceiling"], audit["image_only_ceiling"]) == (3 / 4, 3 / 4)


def test_compare_report_review_and_corrections(tables, tmp_path, cli):
    scores = tmp_path / "scores"
    for model, mistake in (("old", "Yes"), ("new", "No")):
        answers = write_jsonl(tmp_path / f"{model}.jsonl", answers_of(tables, mistake))
        assert (
            "groups right"
            in cli("score", "--tables", tables, "--answers", answers, "--model", model, "--scores", scores).out
        )
    assert (
        cli("compare", "old", "new", "--scores", scores, "--json").json["sets"][0]["pooled"]["group_accuracy"][
            "difference"
        ]
        == 0.5
    )
    pope_spark.report(tables=tables, scores=scores, output=tmp_path / "report.html")
    words = " ".join(re.sub("<[^>]*>", " ", (tmp_path / "report.html").read_text()).split())
    assert "50.0 n = 2 yes 100.0" in words
    assert "Image-only ceiling" in words

    (suspect,) = pope_spark.review(scores=scores)["suspects"]
    assert (suspect["image"], suspect["object"], suspect["claim"]) == ("d", "cat", "exactly 1")
    saved = [{key: suspect[key] for key in ("image", "object", "anchor", "claim")} | {"label": "yes"}]
    corrected = pope_spark.score(tables=tables, answers=tmp_path / "old.jsonl", corrections=saved)
    assert "count" not in corrected["strategies"]
    assert corrected["corrected"] == {"flipped": 0, "dropped": 4}
