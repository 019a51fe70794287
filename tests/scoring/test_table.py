"""`table`: means over seeds, differences from a baseline, and the four formats."""

import csv
import io

import numpy as np
import pytest
from sklearn.metrics import f1_score, recall_score

from pope_spark import InputError, compare, score, table
from tests.scoring.samples import STRATEGIES, numbered, pope_questions, write_pope_folder

LABELS = np.arange(80) % 2 == 0
QUESTIONS = numbered(
    (f"{at // 2}.jpg", "dog" if yes else "cat", "yes" if yes else "no") for at, yes in enumerate(LABELS)
)


def guesses(seed, wrong):
    return LABELS ^ (np.random.RandomState(seed).rand(len(LABELS)) < wrong)


def store(folder, model, said, questions=QUESTIONS, dataset="toy", **options):
    answers = [{"question_id": at + 1, "answer": "yes" if yes else "no"} for at, yes in enumerate(said)]
    return score(questions=questions, answers=answers, model=model, scores=folder, dataset=dataset, **options)


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scores")
    said = {"base": [guesses(seed, 0.3) for seed in (1, 2, 3)], "new": [guesses(seed, 0.1) for seed in (4, 5, 6)]}
    store(folder, "base", ~LABELS, tag="seed=0")  # replaced below
    for model, runs in said.items():
        for seed, run in enumerate(runs):
            store(folder, model, run, tag={"seed": seed})
    return folder, said


def test_means_and_deviations_equal_numpys(seeds):
    folder, said = seeds
    rows = table(scores=folder, over="seed", metrics="recall,f1")["rows"]
    assert [(row["dataset"], row["model"], row["strategy"], row["metric"], row["n"]) for row in rows] == [
        ("toy", model, "all", metric, 3) for model in said for metric in ("recall", "f1")
    ]
    for row in rows:
        values = [{"f1": f1_score, "recall": recall_score}[row["metric"]](LABELS, run) for run in said[row["model"]]]
        assert (row["mean"], row["std"]) == pytest.approx((np.mean(values), np.std(values, ddof=1)))


def test_without_over_each_tag_has_a_row(seeds):
    rows = table(scores=seeds[0])["rows"]
    assert [(row["model"], row["tags"], row["n"], row["std"]) for row in rows] == [
        (model, {"seed": seed}, 1, None) for model in ("base", "new") for seed in "012"
    ]


def test_the_interval_is_that_of_a_paired_bootstrap_of_the_seeds_mean(seeds):
    folder, said = seeds
    base, new = table(scores=folder, over="seed", baseline="base", metrics="accuracy")["rows"]
    gain = np.mean(np.equal(said["new"], LABELS), axis=0) - np.mean(np.equal(said["base"], LABELS), axis=0)
    by_image = gain.reshape(-1, 2).mean(axis=1)
    resampled = np.random.default_rng(7).choice(by_image, (20_000, len(by_image))).mean(axis=1)
    assert "difference" not in base
    assert new["difference"] == pytest.approx(gain.mean())
    assert new["interval"] == pytest.approx(np.percentile(resampled, [2.5, 97.5]), abs=0.01)


def test_single_scores_get_the_intervals_of_compare(tmp_path):
    questions = write_pope_folder(tmp_path / "pope")
    for model, wrong in (("base", (1, 2)), ("new", (4,))):
        answers = [
            {"question_id": each["question_id"], "category": strategy, "answer": each["label"]}
            | ({"answer": "maybe"} if each["question_id"] + at in wrong else {})
            for at, strategy in enumerate(STRATEGIES)
            for each in pope_questions(strategy)
        ]
        score(questions=questions, answers=answers, model=model, scores=tmp_path / "s")
    (compared,) = compare("base", "new", scores=tmp_path / "s")["sets"]
    changes = {name: each["f1"] for name, each in compared["strategies"].items()} | {"mean": compared["mean_f1"]}
    rows = [row for row in table(scores=tmp_path / "s", baseline="base")["rows"] if row["model"] == "new"]
    assert [(row["dataset"], row["strategy"]) for row in rows] == [("pope", name) for name in changes]
    for row in rows:
        change = changes[row["strategy"]]
        assert [row["difference"], *row["interval"]] == pytest.approx([change["difference"], *change["interval"]])


def test_other_questions_parsers_and_incomplete_scores_are_never_averaged(tmp_path, caplog):
    store(tmp_path, "m", LABELS, tag="seed=1")
    store(tmp_path, "m", LABELS, tag="seed=2", parser="pope")
    store(tmp_path, "m", LABELS, tag="seed=3", corrections=[("0.jpg", "dog", "no")])
    store(tmp_path, "m", LABELS[:70], tag="seed=4", allow_missing=True)
    store(tmp_path, "m", ~LABELS)
    result = table(scores=tmp_path, over="seed")
    assert [(row["dataset"], row["tags"], row["n"], row["incomplete"]) for row in result["rows"]] == [
        ("toy (parser default)", {}, 1, False),
        ("toy (parser default)", {"seed": "4"}, 1, True),
        ("toy (parser pope)", {}, 1, False),
        ("toy (corrected)", {}, 1, False),
    ]
    assert result["rows"][0]["mean"] == 1
    assert "100.00†" in result["text"]
    assert "has no tag seed, and is left out" in caplog.text


def test_names_stay_text_in_every_format(tmp_path):
    store(tmp_path, "=a_b|<i>&5%", LABELS, dataset="[x]--$#\\")

    def text(format):
        return table(scores=tmp_path, format=format)["text"]

    assert list(csv.reader(io.StringIO(text("csv")))) == [["model", "[x]--$#\\ / all / F1"], ["'=a_b|<i>&5%", "1.0"]]
    assert r"| =a\_b\|\<i\>\&5% | 100.00 |" in text("markdown")
    assert r"=a\_b\textbar{}\textless{}i\textgreater{}\&5\% & 100.00 \\" in text("latex")
    assert r"{{[}x{]}-{}-\$\#\textbackslash{}}" in text("latex")
    assert "=a_b|<i>&5%  100.00" in text("text")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"over": "sede"}, "no score has this tag. The tags are: seed"),
        ({"baseline": "bass"}, "no model 'bass'"),
        ({"metrics": "auroc"}, "No score has a value for auroc"),
        ({"metrics": "f2"}, "must be some of f1"),
    ],
)
def test_mistakes_are_named(seeds, options, message):
    with pytest.raises(InputError, match=message):
        table(scores=seeds[0], **options)


def test_a_baseline_with_several_rows_is_matched_by_tags_or_named(tmp_path):
    store(tmp_path, "base", LABELS, tag="step=1")
    store(tmp_path, "base", ~LABELS, tag="step=2")
    store(tmp_path, "new", LABELS, tag="step=2")
    assert [row.get("difference") for row in table(scores=tmp_path, baseline="base")["rows"]] == [None, None, 1]
    assert [row.get("difference") for row in table(scores=tmp_path, baseline="base step=1")["rows"]] == [None, -1, 0]
    store(tmp_path, "new", LABELS, tag="step=3")
    with pytest.raises(InputError, match="none has the tags of new step=3"):
        table(scores=tmp_path, baseline="base")
