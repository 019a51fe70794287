"""`compare`, `table` and `open_scores` on CHAIR scores."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pope_spark
from pope_spark.errors import InputError

ANNOTATIONS = [{"image": str(image), "objects": ["dog", "cat" if image < 40 else "fork"]} for image in range(41)]
QUESTIONS = [{"question_id": 1, "image": "0", "text": "Is there a dog in the image?", "label": "yes"}]


def store(scores, model, wrong, images=40, right="A dog.", **options):
    """Store captions that name the dog, the first `wrong` of which also name a fork."""
    captions = [
        {"image": str(image), "caption": "A dog and a fork." if image < wrong else right} for image in range(images)
    ]
    return pope_spark.chair(
        captions=captions, annotations=ANNOTATIONS, model=model, scores=scores, dataset="toy", **options
    )["score_id"]


def store_answer(scores, model, answer):
    answers = [{"question_id": 1, "answer": answer}]
    pope_spark.score(questions=QUESTIONS, answers=answers, model=model, scores=scores, dataset="pope")


@pytest.fixture
def scores(tmp_path):
    store(tmp_path, "old", 10)
    store(tmp_path, "new", 14)
    return tmp_path


def test_the_gate_fails_on_a_rise(scores, cli):
    result = pope_spark.compare("old", "new", scores=scores, max_drop=0.1)
    (compared,) = result["chair_sets"]
    assert (result["passed"], result["sets"]) == (True, [])
    # Four of 40 images differ, and the 2.5% and 97.5% points of Binomial(40, 0.1) are 1 and 8.
    assert compared["chair_s"].pop("interval") == pytest.approx([1 / 40, 8 / 40], abs=0.026)
    assert compared["chair_s"] == pytest.approx({"base": 0.25, "new": 0.35, "difference": 0.1})
    assert compared["chair_i"]["difference"] == pytest.approx(14 / 54 - 10 / 50)
    assert compared["recall"] == {"base": 0.5, "new": 0.5, "difference": 0, "interval": [0, 0]}
    assert compared["mean_length"] == pytest.approx({"base": 2.75, "new": 3.05, "difference": 0.3})
    failed = cli("compare", "old", "new", "--scores", scores, "--max-drop", 0.09)
    assert failed.status == 3
    assert failed.out.endswith("FAILED: CHAIR rose by more than 0.09, or is undefined, for CHAIRs on toy.\n")
    assert cli("compare", "new", "old", "--scores", scores, "--max-drop", 0).status == 0
    assert pope_spark.compare("old", "new", scores=scores)["passed"] is None


def test_captions_that_mention_nothing_fail_the_gate(tmp_path):
    store(tmp_path, "old", 1, images=5)
    store(tmp_path, "mute", 0, images=5, right="A photo.")
    (compared,) = pope_spark.compare("old", "mute", scores=tmp_path, max_drop=0.9)["chair_sets"]
    assert compared["failed_metrics"] == ["chair_i"]


def test_empty_captions_fail_the_gate_and_are_marked(scores):
    store(scores, "empty", 4, right="", allow_missing=True)
    result = pope_spark.compare("old", "empty", scores=scores, max_drop=0.9)
    assert (result["passed"], result["uncompared_sets"][0]["reason"]) == (False, "empty has 36 missing answers")
    assert "100.00†" in pope_spark.table(scores=scores)["text"]


def test_captions_of_other_lengths_or_another_matcher_fail_the_gate(tmp_path, monkeypatch):
    def store_from_ask(model, max_tokens):
        asked_with = {"model": model, "describe": True, "prompt": "Describe.", "max_tokens": max_tokens}
        captions = [{"image": "0", "question": "Describe.", "answer": "A dog.", "asked_with": asked_with}]
        pope_spark.chair(captions=captions, annotations=ANNOTATIONS, scores=tmp_path)

    store_from_ask("long", 512)
    store_from_ask("short", 64)
    monkeypatch.setattr("pope_spark.commands.chair.run.MATCHER_VERSION", 3)
    store_from_ask("later", 512)
    for model, unlike in (("short", "token limit 512 or 64"), ("later", "matcher version 2 or 3")):
        result = pope_spark.compare("long", model, scores=tmp_path, max_drop=0.1)
        assert (result["passed"], result["chair_sets"][0]["unlike_settings"]) == (False, [unlike])


def test_the_gate_covers_questions_and_captions(scores):
    def compared(base, new):
        result = pope_spark.compare(base, new, scores=scores, max_drop=0)
        return result["passed"], [each["dataset"] for each in result["uncompared_sets"]]

    store_answer(scores, "old", "Yes")
    assert (compared("new", "old"), compared("old", "new")) == ((True, ["pope"]), (False, ["pope"]))
    store_answer(scores, "asked", "Yes")
    assert compared("asked", "old") == (True, ["toy"])
    with pytest.raises(InputError, match="only on captions"):
        compared("asked", "new")
    store_answer(scores, "new", "Yes")
    assert (compared("old", "new"), compared("new", "old")) == ((False, []), (True, []))
    store_answer(scores, "old", "No")
    assert compared("new", "old") == (False, [])


def test_a_score_id_leaves_out_the_other_kind_of_score(scores):
    store_answer(scores, "old", "Yes")
    result = pope_spark.compare("old", store(scores, "new", 10), scores=scores)
    assert (len(result["chair_sets"]), result["sets"], result["uncompared_sets"]) == (1, [], [])


def test_nothing_is_added_to_a_folder_of_a_newer_format(scores):
    pq.write_table(pa.table({"format_version": [2]}), scores / "chair" / "later.parquet")
    with pytest.raises(InputError, match=r"(?s)format version 2.*Upgrade"):
        store(scores, "newest", 0)
    assert len(list((scores / "captions").iterdir())) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"images": 39}, r"(?s)different sets.*\(40 images\).*\(39 images\).*captions of the same images"),
        ({"parser": "chair"}, "different sets"),
        ({"synonyms": {"hound": "dog"}}, "different sets"),
    ],
)
def test_scores_that_were_not_made_alike_are_not_compared(scores, options, message):
    earlier = store(scores, "new", 10)
    store(scores, "new", 0, **options)
    with pytest.raises(InputError, match=message):
        pope_spark.compare("old", "new", scores=scores)
    assert pope_spark.compare("old", earlier, scores=scores, max_drop=0)["passed"]


def test_a_table_shows_recall_and_length_beside_chair(scores, caplog):
    result = pope_spark.table(scores=scores, baseline="old")
    lines = [line.split() for line in result["text"].splitlines()]
    assert lines[2:5] == [
        ["model", "CHAIRs", "CHAIRi", "object", "recall", "words"],
        ["old", "25.00", "20.00", "50.00", "2.75"],
        ["new", "35.00", "25.93", "50.00", "3.05"],
    ]
    assert (lines[5][2], lines[5][-1]) == ("+10.00", "+0.30")
    compared = pope_spark.compare("old", "new", scores=scores)["chair_sets"][0]
    assert result["rows"][4]["interval"] == compared["chair_s"]["interval"]
    assert "No score has a value" not in caplog.text
    store_answer(scores, "old", "Yes")
    assert pope_spark.table(scores=scores)["text"].splitlines()[3].split()[:3] == ["old", "100.00", "25.00"]


def test_a_table_averages_over_seeds(tmp_path):
    for seed, wrong in enumerate((4, 8, 12)):
        store(tmp_path, "m", wrong, tag={"seed": seed})
    assert "20.00 ± 10.00" in pope_spark.table(scores=tmp_path, over="seed")["text"]
    store(tmp_path, "base", 4)
    result = pope_spark.compare("base", "m", scores=tmp_path, over="seed", max_drop=0.1)
    assert (result["chair_sets"][0]["chair_s"]["new"], result["passed"]) == (pytest.approx(0.2), True)


def test_open_scores(scores):
    opened = pope_spark.open_scores(scores)
    assert opened.arrow("chair", ["model", "chair_s"]).to_pydict() == {"model": ["old", "new"], "chair_s": [0.25, 0.35]}
    assert sum(map(len, opened.pandas("captions", model="new")["mentions"])) == 54
    assert opened.arrow("metrics").num_rows == 0
