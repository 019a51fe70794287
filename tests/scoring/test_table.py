"""`table`: means over seeds, differences from a baseline, and the four formats."""

import csv
import io

import numpy as np
import pytest
from sklearn.metrics import f1_score, recall_score

from pope_spark import InputError, compare, score, table
from tests.scoring.samples import STRATEGIES, by_id, numbered, pope_questions, write_pope_folder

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


def lines_of(folder, **options):
    return [line.split() for line in table(scores=folder, **options)["text"].split("\n\n")[0].splitlines()]


@pytest.fixture(scope="module")
def two_sets(tmp_path_factory):
    """Store a model that says yes, a perfect one, and one that says no, on two sets. The second has no slices."""
    folder = tmp_path_factory.mktemp("scores")
    metadata = [{"image": f"{at}.jpg", "light": "day" if at < 10 else "night"} for at in range(40)]
    for dataset, questions in (("coco", QUESTIONS), ("gqa", QUESTIONS[:60])):
        for model, said in (("t=1", LABELS | True), ("ours", LABELS), ("base", LABELS & False)):
            options = {"by": "light", "metadata": metadata} if (dataset, model) == ("coco", "ours") else {}
            store(folder, model, said[: len(questions)], questions, dataset, **options)
    return folder


def test_models_and_datasets_choose_order_and_rename(two_sets):
    options = {"models": "ours=Ours,t=1=Warm", "datasets": "gqa=GQA,coco", "metrics": "recall"}
    assert lines_of(two_sets, **options) == [
        ["GQA", "coco"],
        ["all", "all"],
        ["model", "recall", "recall"],
        ["Ours", "100.00", "100.00"],
        ["Warm", "100.00", "100.00"],
    ]
    for models, baseline, first in (("t=1", "base", "base"), ("t=1,base=B", "base", "B"), ("t=1,base=B", "B", "B")):
        rows = table(scores=two_sets, models=models, baseline=baseline, datasets="coco")["rows"]
        assert [(row["model"], row.get("baseline")) for row in rows] == [(first, None), ("t=1", first)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "ourz"}, "no score has 'ourz'. Choose from: t=1, ours, base"),
        ({"datasets": "voc=VOC"}, "no score has 'voc=VOC'. Choose from: coco, gqa"),
        ({"models": "ours=base,base"}, "calls two rows 'base'"),
        ({"datasets": "coco=A,gqa=A"}, "calls two sets 'A'"),
        ({"by": "area"}, "lack that slice. They have: light"),
    ],
)
def test_a_bad_choice_is_named(two_sets, options, message):
    with pytest.raises(InputError, match=message):
        table(scores=two_sets, **options)


def test_the_layout_of_popes_papers(two_sets):
    options = {"layout": "strategies", "metrics": "f1,yes_ratio,false_yes_rate", "models": "t=1,ours"}
    assert lines_of(two_sets, **options)[1:] == [
        ["coco", "all", "t=1", "66.67", "100.00", "100.00"],
        ["ours", "100.00", "50.00", "0.00"],
        ["gqa", "all", "t=1", "66.67", "100.00", "100.00"],
        ["ours", "100.00", "50.00", "0.00"],
    ]
    assert table(scores=two_sets, **options, format="csv")["text"].splitlines()[::4] == [
        "set,strategy,model,F1,yes ratio,false yes",
        "gqa,all,ours,1.0,0.5,0.0",
    ]
    latex = table(scores=two_sets, **options, datasets="coco", format="latex")["text"]
    assert [line for line in latex.splitlines() if not line.startswith("%")][1:-1] == [
        r"\toprule",
        r"Model & F1 & yes ratio & false yes\,$\downarrow$ \\",
        r"\midrule",
        r"\multicolumn{4}{@{}l}{\textit{coco, all}} \\",
        r"t=1 & 66.67 & 100.00 & 100.00 \\",
        r"ours & \textbf{100.00} & 50.00 & \textbf{0.00} \\",
        r"\bottomrule",
    ]


def test_a_stored_slice_serves_every_model_with_paired_differences(tmp_path):
    metadata = [{"image": f"{at}.jpg", "light": "day" if at < 10 else "night"} for at in range(40)]
    said = {"base": guesses(1, 0.4), "new": guesses(2, 0.1)}
    store(tmp_path, "base", said["base"])
    store(tmp_path, "new", said["new"], by="light", metadata=metadata)
    rows = table(scores=tmp_path, by="light", baseline="base", metrics="false_yes_rate")["rows"][2:]
    slices = compare("base", "new", scores=tmp_path, by="light")["sets"][0]["slices"]["light"]
    assert [(row["strategy"], each["value"]) for row, each in zip(rows, slices, strict=True)] == [
        ("light=day", "day"),
        ("light=night", "night"),
    ]
    for row, each, negatives in zip(rows, slices, (slice(1, 20, 2), slice(21, 80, 2)), strict=True):
        gain = said["new"][negatives].astype(int) - said["base"][negatives]
        resampled = np.random.default_rng(7).choice(gain, (20_000, len(gain))).mean(axis=1)
        assert row["difference"] == each["false_yes_rate"]["difference"] == pytest.approx(gain.mean())
        assert row["interval"] == each["false_yes_rate"]["interval"]
        assert row["interval"] == pytest.approx(np.percentile(resampled, [2.5, 97.5]), abs=1.01 / len(gain))
    by_object = table(scores=tmp_path, by="object", metrics="recall,f1", models="new")["rows"]
    assert [(row["strategy"], row["mean"]) for row in by_object] == [("object=dog", said["new"][::2].mean())]


def test_two_versions_of_a_set_are_compared_on_their_common_strategies(tmp_path):
    for model, random_count, said in (("base", 6, "yes"), ("new", 4, None)):
        questions = [
            each | {"category": name}
            for name in STRATEGIES
            for each in pope_questions(name)[: random_count if name == "random" else 6]
        ]
        answers = [by_id(each, category=each["category"], response=said or each["label"]) for each in questions]
        score(questions=questions, answers=answers, model=model, scores=tmp_path, dataset=f"v{random_count}")
    result = compare("base", "new", scores=tmp_path, max_drop=0)
    changes = {name: each["f1"] for name, each in result["sets"][0]["strategies"].items()}
    assert {name: each["difference"] for name, each in changes.items()} == pytest.approx(
        {"popular": 1 / 3, "adversarial": 1 / 3}
    )
    assert (result["passed"], "lacks its random questions" in result["uncompared_sets"][0]["reason"]) == (False, True)
    assert compare("base", "new", scores=tmp_path, max_drop=0, strategies="popular,adversarial")["passed"]
    rows = [row for row in table(scores=tmp_path, baseline="base", datasets="v6")["rows"] if row["model"] == "new"]
    assert {row["strategy"]: row["interval"] for row in rows} == {
        name: each["interval"] for name, each in changes.items()
    }


def store_from_ask(folder, model, said, seed=1, **asked_with):
    answers = [
        {"image": each["image"], "question": each["text"], "answer": "yes" if yes else "no"}
        | {"asked_with": {"model": model, "max_tokens": 32, **asked_with}}
        for each, yes in zip(QUESTIONS, said, strict=True)
    ]
    return score(questions=QUESTIONS, answers=answers[:: -1 if seed else 1], scores=folder, tag={"seed": seed})


@pytest.mark.parametrize(
    ("asked_with", "unlike"),
    [
        ({"request_param": {"seed": 3}}, []),
        ({"max_tokens": 512}, ["token limit 32 or 512"]),
        ({"request_param": {"max_completion_tokens": 8}}, ["token limit 32 or 8"]),
        ({"instruction": "Be brief."}, ["prompt '' or 'Be brief.'"]),
    ],
)
def test_unlike_settings_are_marked_and_fail_a_gate(tmp_path, cli, asked_with, unlike):
    assert store_from_ask(tmp_path, "base", LABELS)["made_with"]["max_tokens"] == 32
    store_from_ask(tmp_path, "new", LABELS, **asked_with)
    result = table(scores=tmp_path)
    assert ([row["unlike_settings"] for row in result["rows"]], "100.00‡" in result["text"]) == (
        [[], unlike],
        bool(unlike),
    )
    assert (r"\textbf" in table(scores=tmp_path, format="latex")["text"]) == (not unlike)
    outcome = cli("compare", "base", "new", "--scores", tmp_path, "--max-drop", 0.1)
    assert (outcome.status, "--allow-unlike" in outcome.out) == ((3, True) if unlike else (0, False))
    assert compare("base", "new", scores=tmp_path, max_drop=0.1, allow_unlike=True)["passed"]


def test_seeds_with_equal_answers_have_no_spread(tmp_path):
    for seed in (0, 1):
        store_from_ask(tmp_path, "greedy", LABELS, seed)
        store_from_ask(tmp_path, "sampled", LABELS ^ (np.arange(80) == 2 * seed), seed)  # equal scores, by chance
    store_from_ask(tmp_path, "once", LABELS)
    assert lines_of(tmp_path, over="seed", metrics="accuracy")[3:] == [
        ["greedy", "100.00", "(identical)"],
        ["sampled", "98.75", "±", "0.00"],
        ["once", "100.00"],
    ]
