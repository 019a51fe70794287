"""`--difficulty`, against scores that are worked out by hand."""

from math import log

import pytest
from deltalake import DeltaTable

import pope_spark
from pope_spark import InputError
from pope_spark.pipeline import difficulty
from tests.support import boxed, probes_of, records_of

#: N is 8. n is 4 for dog, 3 for ball, 2 for cat and 1 for kite. Dog and ball share 3 images, and dog and cat 1.
RECORDS = records_of(a="dog ball", b="dog ball", c="dog ball", d="dog cat", e="cat", f="kite", g="", h="")
OPTIONS = {"strategies": "popular,adversarial", "pairs_per_image": 2, "min_objects": 1, "difficulty": True}


def scores_of(folder, image):
    return {probe.object: probe.context_score for probe in probes_of(folder) if probe.image == image}


@pytest.fixture(params=["every task has all terms", "the counts are shuffled"])
def either_way(request, monkeypatch):
    if "shuffled" in request.param:
        monkeypatch.setattr(difficulty, "MAX_SENT_TERMS", 0)


def test_scores_with_own_and_with_stored_statistics(sail, tmp_path, either_way):
    job = {"output": tmp_path, "spark": sail.spark, **OPTIONS}
    pope_spark.build(RECORDS, **job)
    dog_ball, dog_cat, ball_cat, dog_kite, ball_kite = 4 * 8 / 12, 2 * 8 / 8, 1 * 8 / 6, 1 * 8 / 4, 1 * 8 / 3
    assert scores_of(tmp_path, "a") == pytest.approx(
        {
            "dog": log(dog_ball),
            "ball": log(dog_ball),
            "cat": log(dog_cat) + log(ball_cat),
            "kite": log(dog_kite) + log(ball_kite),
        },
        abs=1e-9,
    )
    assert scores_of(tmp_path, "f") == pytest.approx({"kite": 0, "dog": log(dog_kite)}, abs=1e-9)
    assert {probe.area for probe in probes_of(tmp_path)} == {None}

    # The statistics lack the yak, so it suggests nothing, and nothing suggests it.
    pope_spark.build(records_of(new="ball yak"), append=True, **job)
    expected = {"ball": 0, "yak": 0, "dog": log(dog_ball), "cat": log(ball_cat)}
    assert scores_of(tmp_path, "new") == pytest.approx(expected, abs=1e-9)
    assert pope_spark.build(RECORDS[:2], append=True, replace=True, **job)["counts"]["images_unchanged"] == 2
    everything = [*RECORDS, *records_of(new="ball yak")]
    assert pope_spark.verify(tables=tmp_path, annotations=everything, spark=sail.spark)["passed"]


def test_statistics_must_be_whole_and_of_a_known_size(sail, tmp_path):
    def build(statistics, **options):
        return pope_spark.build(
            RECORDS[:1], tmp_path / "out", stats_from=tmp_path / statistics, spark=sail.spark, **OPTIONS | options
        )

    pope_spark.stats(RECORDS, tmp_path / "cut", max_rank=1, spark=sail.spark)
    with pytest.raises(InputError, match="`max_rank` 1 has cut these statistics"):
        build("cut")
    pope_spark.stats(RECORDS, tmp_path / "whole", max_rank=2, spark=sail.spark)
    build("whole")
    assert scores_of(tmp_path / "out", "a")["dog"] == pytest.approx(log(4 * 8 / 12), abs=1e-9)
    build("whole", difficulty=False)
    (tmp_path / "out").rename(tmp_path / "copied")
    build("copied")
    assert scores_of(tmp_path / "out", "a")["dog"] == pytest.approx(log(4 * 8 / 12), abs=1e-9)
    # Earlier releases did not store that number.
    (tmp_path / "copied").rename(tmp_path / "old")
    runs = DeltaTable(tmp_path / "old" / "runs")
    runs.update({"statistics": """replace(statistics, '"images"', '"other"')"""})
    with pytest.raises(InputError, match="needs the number of images behind these statistics"):
        build("old", seed=1)


def test_area_is_the_largest_single_box_of_a_yes(sail, tmp_path):
    small, large, crowd = (0, 0, 0.1, 0.2), (0.5, 0.5, 1, 0.9), (0, 0, 1, 1, True)
    records = [boxed("a", dog=[small, large, crowd], cat=[crowd]), boxed("b", kite=[small], owl=[()])]
    job = {"output": tmp_path, "spark": sail.spark, **OPTIONS, "strategies": "popular,balanced"}
    result = pope_spark.build(records, **job)
    areas = {(probe.image, probe.object, probe.area) for probe in probes_of(tmp_path) if probe.area is not None}
    assert areas == {("a", "dog", 0.2), ("b", "kite", 0.02)}

    records[1] = boxed("b", kite=[large], owl=[()])
    assert pope_spark.build(records, **job)["probes_fingerprint"] != result["probes_fingerprint"]


def test_count_and_position_have_no_difficulty(tmp_path):
    with pytest.raises(InputError, match="`difficulty` has no effect without"):
        pope_spark.build(RECORDS, tmp_path, strategies="count", difficulty=True)
