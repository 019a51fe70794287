import pytest

from pope_spark import InputError, compare, score, table
from tests.scoring.samples import write_case

LABELS = ["yes"] * 5 + ["no"] * 5
#: F1 is 0.8, and 0.6 for WORSE. In floating point, 0.8 - 0.6 is a little more than 0.2.
GOOD = ["yes"] * 4 + ["no", "yes"] + ["no"] * 4
WORSE = ["no", "no", "yes", "yes", "yes", "yes", "yes", "no", "no", "no"]


@pytest.fixture
def store(tmp_path):
    def run(model, answers, labels=LABELS, **options):
        return score(**write_case(tmp_path, labels, answers), model=model, scores=tmp_path / "scores", **options)

    run.folder = tmp_path / "scores"
    return run


def test_differences_and_flips(store):
    store("old", GOOD)
    store("new", WORSE)
    whole = compare("old", "new", scores=store.folder)
    assert set(whole) == {"sets", "uncompared_sets", "passed", "max_drop", "warnings"}
    (result,) = whole["sets"]
    change = result["strategies"]["all"]
    assert (change["f1"]["difference"], change["yes_ratio"]["difference"]) == pytest.approx((-0.2, 0))
    assert change["f1"]["interval"][0] < -0.2 < change["f1"]["interval"][1]
    assert (change["fixed"], change["broken"], result["passed"], whole["passed"]) == (1, 3, None, None)
    assert [
        (flip["question_id"], flip["base_answer"], flip["new_answer"], flip["change"]) for flip in result["flipped"]
    ] == [
        ("1", "yes", "no", "broken"),
        ("2", "yes", "no", "broken"),
        ("7", "no", "yes", "broken"),
        ("5", "no", "yes", "fixed"),
    ]
    assert len(compare("old", "new", scores=store.folder, max_flips=1)["sets"][0]["flipped"]) == 1


def test_intervals_are_paired(store):
    store("old", GOOD)
    store("same", GOOD)
    (result,) = compare("old", "same", scores=store.folder)["sets"]
    assert result["pooled"]["f1"]["interval"] == result["mean_f1"]["interval"] == [0, 0]


@pytest.mark.parametrize(("drop", "status"), [(0.19, 3), (0.2, 0), (1, 2), (-0.1, 2), ("nan", 2)])
def test_max_drop_sets_the_exit_status(store, cli, drop, status):
    store("old", GOOD)
    store("new", WORSE)
    outcome = cli("compare", "--scores", store.folder, "old", "new", f"--max-drop={drop}")
    assert outcome.status == status
    assert ("FAILED" in outcome.out) == (status == 3)


def test_an_undefined_f1_fails_the_gate(store, cli):
    store("old", ["yes", "no"], ["no", "no"])
    store("new", ["no", "no"], ["no", "no"])
    outcome = cli("compare", "--scores", store.folder, "old", "new", "--max-drop", 0.9, "--json")
    assert (outcome.status, outcome.json["sets"][0]["failed_strategies"]) == (3, ["all"])


def test_the_latest_score_of_a_name_counts_and_an_id_names_an_earlier_one(store):
    earlier = store("nightly", GOOD)["score_id"]
    store("nightly", WORSE)
    f1 = compare(earlier, "nightly", scores=store.folder)["sets"][0]["pooled"]["f1"]
    assert (f1["base"], f1["new"]) == (0.8, 0.6)


@pytest.mark.parametrize(
    ("answers", "options", "message"),
    [
        (GOOD, {"labels": LABELS[::-1]}, "different sets"),
        (GOOD, {"parser": "pope"}, "one parser"),
    ],
)
def test_incomparable_scores_are_refused_even_if_an_older_one_is_comparable(store, answers, options, message):
    store("old", GOOD)
    store("new", GOOD)
    store("new", answers, **options)
    with pytest.raises(InputError, match=message):
        compare("old", "new", scores=store.folder)


def test_an_unknown_model_lists_the_known_ones(store):
    store("old", GOOD)
    with pytest.raises(InputError, match=r"no model 'nwe'\. It has: old"):
        compare("old", "nwe", scores=store.folder)


def test_an_incomplete_score_is_not_compared(store, cli):
    store("old", GOOD)
    store("new", GOOD[:-1], allow_missing=True)
    with pytest.raises(InputError, match="new has 1 missing answer"):
        compare("old", "new", scores=store.folder)
    assert cli("compare", "--scores", store.folder, "old", "new", "--max-drop", 0.5).status == 3


def test_an_incomplete_score_displaces_no_complete_one_but_fails_the_gate(store):
    store("old", GOOD)
    complete = store("new", WORSE)["score_id"]
    partial = store("new", GOOD[:-1], allow_missing=True)
    assert "replaces" not in partial
    assert f"score {complete} still counts" in partial["warnings"][-1]
    result = compare("old", "new", scores=store.folder, max_drop=0.5)
    assert (result["sets"][0]["new"]["score_id"], result["passed"]) == (complete, False)
    assert compare("old", complete, scores=store.folder, max_drop=0.5)["passed"]
    assert [(row["mean"], row["incomplete"]) for row in table(scores=store.folder)["rows"]] == [
        (0.8, False),
        (0.6, False),
    ]
    assert store("new", GOOD)["replaces"] == complete
    assert compare("old", "new", scores=store.folder, max_drop=0)["passed"]


def test_the_summary_says_which_score_is_replaced(store, cli, tmp_path):
    first = store("m", GOOD)["score_id"]
    words = ["--questions", tmp_path / "questions.jsonl", "--answers", tmp_path / "answers.jsonl", "--model", "m"]
    assert "It replaces" not in cli("score", *words, "--scores", store.folder, "--tag", "seed=1").out
    assert f"It replaces score {first}." in cli("score", *words, "--scores", store.folder).out


def test_over_averages_the_seeds_as_table_does(store):
    for model, runs in (("old", (GOOD, LABELS)), ("new", (WORSE, LABELS))):
        for seed, answers in enumerate(runs):
            store(model, answers, tag={"seed": seed})
    (result,) = compare("old", "new", scores=store.folder, over="seed", max_drop=0.1)["sets"]
    change, row = result["pooled"]["f1"], table(scores=store.folder, over="seed", baseline="old")["rows"][1]
    assert (change["base"], change["new"], *change["interval"]) == pytest.approx((0.9, 0.8, *row["interval"]))
    assert (result["passed"], len(result["new"]["score_ids"]), result["flipped"]) == (True, 2, [])
    assert not compare("old", "new", scores=store.folder, over="seed", max_drop=0.09)["passed"]
    store("new", LABELS[:-1], tag="seed=2", allow_missing=True)
    store("new", LABELS, tag="seed=3")
    assert not compare("old", "new", scores=store.folder, over="seed", max_drop=0.5)["passed"]


def test_a_score_id_chooses_its_own_set(store):
    base = store("old", GOOD)["score_id"]
    store("new", WORSE)
    store("new", GOOD, labels=LABELS[::-1])
    result = compare(base, "new", scores=store.folder, max_drop=0.5)
    assert (result["sets"][0]["pooled"]["f1"]["new"], result["uncompared_sets"], result["passed"]) == (0.6, [], True)
