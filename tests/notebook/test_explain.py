"""`run.explain`. The expected ranks and counts are worked out from the records."""

import pytest

import pope_spark
from pope_spark import InputError
from tests.conftest import ROOT
from tests.notebook.conftest import RECORDS
from tests.support import boxed, records_of

FIGURES = ("anchor", "object", "rank", "count", "fraction", "passed_over")
FIRST = {"pairs_per_image": 2, "min_objects": 2, "positives": "first"}


def explained(run, image, strategy, columns=FIGURES):
    rows = run.explain(image).query("strategy == @strategy")[list(columns)].astype(object)
    return [tuple(row) for row in rows.where(rows.notna(), None).to_numpy()]


def test_adversarial_goes_by_the_anchors_ranking(run):
    # dog's partners are cat (2), kite (2) and cow (1), and cat's are dog (2), kite (1) and owl (1).
    assert explained(run, "a", "adversarial") == [
        ("dog", "kite", 2, 2, 2 / 4, ["cat"]),
        ("cat", "owl", 3, 1, 1 / 3, ["dog", "kite"]),
    ]


def test_popular_goes_by_the_frequencies(run):
    assert explained(run, "a", "popular") == [
        ("dog", "kite", 3, 2, 2 / 4, ["dog", "cat"]),
        ("cat", "ant", 4, 1, 0, ["dog", "cat", "kite"]),
    ]


def test_a_fallback_passed_over_the_partners_and_then_the_frequent(run):
    assert explained(run, "f", "adversarial") == [
        ("ant", "dog", 1, 4, 0, ["bee"]),
        ("bee", "cat", 2, 3, 0, ["ant", "dog"]),
    ]
    assert explained(run, "f", "adversarial", ["reason"])[0] == ("most frequent, as no partner of the anchor was left",)


def test_a_random_draw_passes_over_nothing(run):
    assert explained(run, "a", "random", ["slot", "passed_over", "reason"]) == [
        (n, [], "drawn at random") for n in (0, 1)
    ]


def test_each_subset_has_its_own_statistics(build):
    others = records_of(x="cat ant", y="cat ant bee", z="dog cat", w="owl elk")
    records = [each | {"site": site} for site, own in (("one", RECORDS), ("two", others)) for each in own]
    run = pope_spark.open_run(build(records, stats_by="site", **FIRST))
    assert explained(run, "a", "adversarial")[1] == ("cat", "owl", 3, 1, 1 / 3, ["dog", "kite"])
    assert explained(run, "x", "adversarial")[0] == ("cat", "bee", 2, 1, 1 / 3, ["ant"])
    assert "x (subset two)" in repr(run.show(image="x"))


def test_what_max_rank_has_cut_off_is_unknown_and_not_zero(build):
    run = pope_spark.open_run(build(RECORDS, max_rank=1, **FIRST))
    assert explained(run, "a", "adversarial")[0] == ("dog", "kite", None, None, None, ["cat"])
    assert "max_rank" in explained(run, "a", "adversarial", ["reason"])[0][0]
    assert explained(run, "f", "popular")[0] == ("ant", "dog", 1, 4, 0, [])  # its one partner is all that it has


def test_a_balanced_negative_names_its_matched_image(build):
    run = pope_spark.open_run(build(records_of(a="dog cat owl", b="dog cat"), strategies="balanced"))
    columns = ["object", "count", "fraction", "matched_image", "reason"]
    assert explained(run, "b", "balanced", columns) == [
        ("owl", 1, None, "a", 'a "yes" in the matched image; both hold cat')
    ]


def test_a_false_claim_names_the_image_where_it_is_true(build):
    left, right, far = (0.05, 0.4, 0.25, 0.6), (0.45, 0.4, 0.65, 0.6), (0.75, 0.4, 0.95, 0.6)
    records = [boxed("a", dog=[left], cat=[right], owl=[far]), boxed("b", dog=[right], cat=[left])]
    records += [boxed("c", elk=[left]), boxed("d", elk=[left, right])]
    run = pope_spark.open_run(build(records, strategies="count,position"))
    columns = ["object", "claim", "rank", "matched_image"]
    assert explained(run, "c", "count", columns) == [("elk", "exactly 2", None, "d")]
    assert explained(run, "a", "position", columns) in (
        [("cat", "left of", None, "b")],
        [("dog", "right of", None, "b")],
    )
    assert run.show().images == ["a", "b", "c", "d"]


def test_a_false_fact_names_the_image_where_it_is_true(build):
    run = pope_spark.open_run(build(ROOT / "examples/facts.csv", strategies="fact"))
    assert explained(run, "beach_01.jpg", "fact", ["anchor", "claim", "matched_image"]) == [
        (None, "striped", "beach_02.jpg")
    ]
    assert run.show(object="Umbrella").images == ["beach_01.jpg", "beach_02.jpg"]


def test_a_curated_run_explains_the_negatives_that_it_kept(sail, built, run, tmp_path):
    curated = pope_spark.curate(tables=built, output=tmp_path, size=4, mix="adversarial=1", spark=sail.spark)
    chosen = pope_spark.open_run(curated)
    kept = [(image, row) for image in chosen.show().images for row in explained(chosen, image, "adversarial")]
    assert len(kept) == 2
    assert all(row in explained(run, image, "adversarial") for image, row in kept)


@pytest.mark.parametrize(
    ("image", "message"),
    [("g", "It was skipped: too few objects"), ("z", "'z' has no probes"), (["a", "b"], "one image id, not 2")],
)
def test_an_image_without_probes_is_refused_with_the_cause(run, image, message):
    with pytest.raises(InputError, match=message):
        run.explain(image)
