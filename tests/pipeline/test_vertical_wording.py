"""Vertical claims name the frame's edges, and `--claim-words` brings back "above" and "below"."""

import pytest

import pope_spark
from pope_spark.rules.claims import POSITION_TEMPLATE, ClaimWording
from tests.support import boxed, rows_of

COLUMNS = ("image", "question", "label")
HIGH, LOW = (0.2, 0, 0.8, 0.3), (0.2, 0.6, 0.8, 1)
RECORDS = [boxed("a", truck=[HIGH], dog=[LOW]), boxed("b", truck=[LOW], dog=[HIGH])]


@pytest.mark.parametrize(
    ("words", "above", "below"),
    [
        ({}, "closer to the top edge than", "closer to the bottom edge than"),
        ({"above": "above", "Below": "below"}, "above", "below"),
        ({"below": "unter"}, "closer to the top edge than", "unter"),
        ({"closer to the top edge than": "higher than"}, "higher than", "closer to the bottom edge than"),
    ],
)
def test_the_words(words, above, below):
    wording = ClaimWording(["a truck", "a dog"], POSITION_TEMPLATE, words)
    assert [wording.question(0, 1, value) for value in (4, 5)] == [
        f"Is the truck {relation} the dog in the image?" for relation in (above, below)
    ]


def test_a_run_in_the_old_words_verifies_and_is_rewritten_once(sail, tmp_path, monkeypatch):
    folder, old_words = tmp_path / "tables", {"above": "above", "below": "below"}
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(
            "pope_spark.pipeline.matched_groups.ClaimWording", lambda *given: ClaimWording(*given[:-1], old_words)
        )
        pope_spark.build(RECORDS, folder, strategies="position", spark=sail.spark)
    assert ("a", "Is the dog below the truck in the image?", "yes") in rows_of(folder, "probes", *COLUMNS)
    assert pope_spark.verify(tables=folder, annotations=RECORDS, spark=sail.spark)["passed"]
    assert not pope_spark.build(RECORDS, folder, strategies="position", spark=sail.spark)["unchanged"]
    reworded = ("a", "Is the dog closer to the bottom edge than the truck in the image?", "yes")
    assert reworded in rows_of(folder, "probes", *COLUMNS)
    assert pope_spark.build(RECORDS, folder, strategies="position", spark=sail.spark)["unchanged"]


def test_a_run_in_the_users_words_is_not_rewritten(sail, tmp_path):
    options = {"strategies": "position", "claim_words": {"above": "über", "below": "unter"}, "spark": sail.spark}
    pope_spark.build(RECORDS, tmp_path, **options)
    assert pope_spark.build(RECORDS, tmp_path, **options)["unchanged"]
