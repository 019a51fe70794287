"""A score's data set, tags and origin, and what `compare` makes of several sets."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pope_spark import InputError, build, compare, export, open_run, open_scores, score, table
from pope_spark.commands.score.options import PARSERS
from pope_spark.scoring.metrics import false_yes_rate_of
from tests.scoring.samples import numbered, write_case, write_lines
from tests.scoring.test_stored_format import FOLDER
from tests.support import write_detections

LABELS = ["yes"] * 3 + ["no"] * 3
WORSE = ["no", *LABELS[1:]]


@pytest.fixture
def store(tmp_path):
    def run(model, dataset, answers, **options):
        case = write_case(tmp_path, LABELS, answers, name=dataset)
        return score(**case, model=model, dataset=dataset, scores=run.folder, **options)

    run.folder = tmp_path / "scores"
    return run


def test_the_gate_covers_every_shared_set_and_reports_the_rest(store, cli):
    store("base", "coco", LABELS)
    store("new", "coco", WORSE)
    store("base", "only", LABELS)
    store("base", "part", LABELS)
    store("new", "part", WORSE[:-1], allow_missing=True)
    store("base", "gqa", LABELS)
    store("new", "gqa", LABELS)
    result = compare("base", "new", scores=store.folder, max_drop=0.01)
    assert result["passed"] is False
    assert [(each["dataset"], each["passed"]) for each in result["sets"]] == [("coco", False), ("gqa", True)]
    assert {each["dataset"]: each["reason"] for each in result["uncompared_sets"]} == {
        "only": "new has no score on it",
        "part": "new has 1 missing answer",
    }
    outcome = cli("compare", "--scores", store.folder, "base", "new", "--max-drop", 0.01)
    assert outcome.status == 3
    assert "for all on coco." in outcome.out
    assert "Not compared: only" in outcome.out
    for datasets, status in (("gqa", 0), ("gqa,only", 3), ("gqa,part", 3), ("only", 3), ("gqa,nope", 2)):
        words = ["--scores", store.folder, "base", "new", "--max-drop", 0.01, "--datasets", datasets]
        outcome = cli("compare", *words)
        assert (outcome.status, "Passed" in outcome.out) == (status, status == 0), datasets
    assert compare("new", "base", scores=store.folder, max_drop=0.01, datasets="only,coco,gqa")["passed"]
    with pytest.raises(InputError, match="none of the chosen sets"):
        compare("new", "base", scores=store.folder, max_drop=0.01, datasets="only")


def test_names_and_tags_are_stored(tmp_path, cli):
    case = write_case(tmp_path, LABELS, LABELS)
    words = ["score", "--questions", case["questions"], "--answers", case["answers"], "--scores", tmp_path / "s"]
    outcome = cli(*words, "--model", "m", "--tag", "seed=1", "--tag", "note=a=b")
    assert "The question set is named `questions`." in outcome.out
    assert "too few images for an interval" in outcome.err
    columns = ["dataset", "tags", "corrected", "model_labelled"]
    assert open_scores(tmp_path / "s").arrow("metrics", columns).to_pylist()[0] == {
        "dataset": "questions",
        "tags": [("seed", "1"), ("note", "a=b")],
        "corrected": False,
        "model_labelled": False,
    }
    for tags in (["seed"], ["=1"], ["seed="], ["seed=1", "seed=2"]):
        assert "--tag must be KEY=VALUE" in cli(*words, "--model", "m", "--tag", *tags).err


def test_the_model_defaults_to_the_one_that_ask_recorded(tmp_path):
    questions = numbered([("a.jpg", "dog", "yes"), ("b.jpg", "dog", "no")])

    def answers(name, question, model):
        record = {"image": question["image"], "question": question["text"], "answer": "Yes"}
        return write_lines(tmp_path / name, [record | {"asked_with": {"model": model}}])

    files = [answers("1.jsonl", questions[0], "org/m"), answers("2.jsonl", questions[1], "org/m")]
    assert score(questions=questions, answers=files, scores=tmp_path / "s")["model"] == "org/m"
    answers("2.jsonl", questions[1], "other")
    with pytest.raises(InputError, match="several models"):
        score(questions=questions, answers=files, scores=tmp_path / "s")


def test_false_yeses_and_misses_count_only_what_the_model_said(tmp_path):
    result = score(**write_case(tmp_path, LABELS, ["no", "maybe", "yes", "yes", "maybe", "no"]))
    assert result["pooled"]["false_yes_rate"] == 1 / 3
    assert result["missed_objects"] == [{"object": "dog", "missed": 1, "asked": 3, "rate": 1 / 3}]


@pytest.mark.parametrize("parser", PARSERS)
def test_the_false_yes_rate_can_be_recovered_from_an_earlier_score(tmp_path, parser):
    pooled = score(**write_case(tmp_path, LABELS, ["no", "maybe", "yes", "yes", "maybe", "no"]), parser=parser)[
        "pooled"
    ]
    expected = 1 / 3 if parser in ("default", "lmms-eval", "vlmevalkit") else 2 / 3
    assert false_yes_rate_of(pooled, parser) == pooled["false_yes_rate"] == expected


def test_scores_of_an_earlier_release_appear_in_a_table(tmp_path):
    rows = table(scores=shutil.copytree(FOLDER, tmp_path / "s"), metrics="false_yes_rate", baseline="perfect")["rows"]
    assert {(row["model"], row["mean"], row.get("difference")) for row in rows} == {
        ("perfect", 0, None),
        ("agreeable", 1, 1),
    }


@pytest.mark.parametrize(("answer", "f1"), [("Yes. Final answer: No", 0.8), ("Yes.", 1)])
def test_scores_of_two_versions_of_the_parser_are_compared_by_the_new_verdicts(store, answer, f1):
    name = store("old", "coco", LABELS, by="template")["score_id"] + ".parquet"
    metrics, outcomes = (pq.read_table(store.folder / part / name) for part in ("metrics", "outcomes"))
    result = json.loads(metrics.schema.metadata[b"pope_spark.score"])
    del result["parser_version"]
    pq.write_table(
        metrics.replace_schema_metadata({"pope_spark.score": json.dumps(result)}), store.folder / "metrics" / name
    )
    answers = pa.array([answer, *outcomes["answer"].to_pylist()[1:]])
    pq.write_table(outcomes.drop_columns("answer").append_column("answer", answers), store.folder / "outcomes" / name)
    assert table(scores=store.folder)["rows"][0]["mean"] == 1
    store("new", "coco", LABELS)
    (result,) = compare("old", "new", scores=store.folder, by="template")["sets"]
    assert (result["pooled"]["f1"]["base"], result["slices"]["template"][0]["f1"]["base"]) == (f1, f1)
    assert [flip["base_answer"] for flip in result["flipped"]] == [answer] * (f1 < 1)
    assert [row["mean"] for row in table(scores=store.folder)["rows"]] == [f1, 1]


def test_repope_as_corrections_gives_repopes_figure_only_without_the_unlisted(shared):
    answers = shared / "answers/llava-1.5-7b/llava-7b-coco-adversarial-greedy.jsonl"
    repope = shared / "repope/coco_repope_adversarial.json"
    given = {"questions": shared / "pope/coco_pope_adversarial.json", "answers": answers, "corrections": repope}
    dropped = score(**given, drop_unlisted=True)
    assert (round(dropped["mean_f1"], 4), dropped["pooled"]["n"], dropped["corrected"]["dropped"]) == (0.868, 2684, 316)
    assert dropped["correction_files"] == {str(repope): 2684}
    assert round(score(**given, keep_unlisted=True)["mean_f1"], 4) == 0.8409
    with pytest.raises(InputError, match=r"(?s)does not list 316 of the 3,000 questions.*drop_unlisted.*keep_unlisted"):
        score(**given)


def test_a_list_of_single_corrections_keeps_the_other_questions(tmp_path):
    case, corrections = write_case(tmp_path, LABELS, LABELS), [("0.jpg", "dog", "no")]
    assert score(**case, corrections=corrections)["pooled"]["n"] == 6
    assert score(**case, corrections=corrections, drop_unlisted=True)["corrected"] == {"flipped": 1, "dropped": 5}


def test_a_detectors_labels_are_marked_everywhere(sail, tmp_path, cli):
    scenes = {image: {f"{image} {name}": 0.99 for name in ("hat", "mat", "cup")} for image in ("red", "blue")}
    found = write_detections(tmp_path / "found", scenes)
    build(found, tmp_path / "tables", spark=sail.spark)
    export(tmp_path / "tables", "pope", tmp_path / "export")
    answers = (
        open_run(tmp_path / "tables").pandas("probes", ["image", "question"]).drop_duplicates().assign(answer="no")
    )
    for model, questions in (("a", {"tables": tmp_path / "tables"}), ("b", {"questions": tmp_path / "export"})):
        result = score(**questions, answers=answers, model=model, scores=tmp_path / "s")
        assert (result["dataset"], len(result["labelled_by"])) == ("tables" if model == "a" else "export", 1)
    assert "model-labelled, by made/up" in cli("compare", "--scores", tmp_path / "s", "a", "b").out
    assert "export (model-labelled)" in cli("table", "--scores", tmp_path / "s").out


def test_a_corrected_yes_is_not_paired_with_itself():
    questions = numbered([("a.jpg", "dog", "yes"), ("a.jpg", "cat", "no")])
    answers = [{"question_id": number, "answer": "yes"} for number in (1, 2)]
    result = score(questions=questions, answers=answers, corrections=[("a.jpg", "dog", "no")])
    assert [(pair["anchor"], pair["object"]) for pair in result["hallucinated_pairs"]] == [("dog", "cat")]
