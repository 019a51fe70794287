"""Which split of a run or an export is scored. The run's own table says what each split holds."""

import pytest

import pope_spark
from pope_spark import score
from pope_spark.commands.shared.question_choice import load_questions
from pope_spark.errors import InputError
from pope_spark.options.groups.questions import QuestionOptions
from tests.questions.reading import json_lines

NAMES = ["dog", "cat", "cup", "fork", "kite", "boat", "car", "tie", "bed", "cow"]


def build(sail, folder, splits):
    rows = [{"image": f"{at}.jpg", "objects": [NAMES[(at + step) % 10] for step in (0, 1, 3)]} for at in range(30)]
    pope_spark.build(rows, folder, strategies="random,popular", splits=splits, spark=sail.spark)
    return folder


@pytest.fixture(scope="module")
def tables(sail, tmp_path_factory):
    return build(sail, tmp_path_factory.mktemp("tables"), "train=0.5,val=0.25,test=0.25")


@pytest.fixture(scope="module")
def export(tables, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    pope_spark.export(tables, "parquet", folder)
    return folder


@pytest.fixture(scope="module")
def probes(tables):
    return pope_spark.open_run(tables).arrow("probes").to_pylist()


@pytest.fixture(params=["tables", "export", "table in memory"])
def source(request, tables, export, probes):
    return {"tables": {"tables": tables}, "export": {"questions": export}}.get(request.param, {"questions": probes})


def answers_to(probes, *splits):
    """Answer each distinct question once, as a model that is right about the training split and otherwise says yes."""
    said = {
        (row["image"], row["question"]): row["label"] if row["split"] == "train" else "yes"
        for row in probes
        if row["split"] in splits
    }
    return [{"image": image, "question": question, "response": text} for (image, question), text in said.items()]


def size(probes, *splits):
    return sum(row["split"] in splits for row in probes)


@pytest.mark.parametrize(
    ("answered", "scored"), [(("train", "val", "test"), "test"), (("test",), "test"), (("val",), "val")]
)
def test_the_held_out_split_is_scored(source, probes, answered, scored):
    result = score(**source, answers=answers_to(probes, *answered))
    pooled = result["pooled"]
    assert (result["split"], result["extra"], pooled["missing"]) == (scored, 0, 0)
    assert (pooled["n"], pooled["accuracy"]) == (size(probes, scored), 0.5)


def test_split_names_another_split_or_all(source, probes):
    answers = answers_to(probes, "train", "val", "test")
    train = score(**source, answers=answers, split="train")["pooled"]
    assert (train["n"], train["accuracy"]) == (size(probes, "train"), 1)
    everything = score(**source, answers=answers, split="all")
    assert (everything["pooled"]["n"], "split" in everything) == (len(probes), False)
    with pytest.raises(InputError, match=r"no split 'dev'\. Choose `split` from test, train, val, all"):
        score(**source, answers=answers, split="dev")


def test_answers_to_the_training_split_alone_need_split(source, probes):
    with pytest.raises(InputError, match=r"None of the answers is for the test split\. They are for train"):
        score(**source, answers=answers_to(probes, "train"), allow_missing=True)


def test_a_training_export_is_scored_by_its_files_or_its_ids(tables, tmp_path):
    pope_spark.export(tables, "sft", tmp_path)
    train = json_lines(tmp_path / "train.jsonl")
    answers = [{"question_id": each["id"], "image": each["image"], "response": "yes"} for each in train]
    result = score(questions=tmp_path / "train.jsonl", answers=answers)
    assert (result["split"], result["pooled"]["n"]) == ("train", len(train))

    test = json_lines(tmp_path / "test_questions.jsonl")
    answers += [{"question_id": each["question_id"], "image": each["image"], "response": "yes"} for each in test]
    assert score(questions=tmp_path, answers=answers)["pooled"]["n"] == len(test)


def test_a_run_without_a_held_out_split_is_refused(sail, tmp_path):
    with pytest.raises(InputError, match="no test or validation split"):
        score(tables=build(sail, tmp_path, "a=0.5,b=0.5"), answers=[{"question_id": 1, "response": "yes"}])


def test_only_an_evaluation_loads_one_split_by_default(source, probes):
    assert len(load_questions(QuestionOptions(**source))) == len(probes)
    assert len(load_questions(QuestionOptions(**source, split="val"))) == size(probes, "val")
    questions = load_questions(QuestionOptions(**source), for_evaluation=True)
    assert (questions.only_split, len(questions)) == ("test", size(probes, "test"))


def test_subsets_and_kept_columns_can_be_sliced_by(sail, tmp_path):
    rows = [
        {"image": f"{at}.jpg", "objects": ["dog", *(NAMES[1 + (at + step) % 9] for step in (0, 1))]}
        | {"camera": "a" if at < 12 else "b", "year": 2000 + at % 2}
        for at in range(30)
    ]
    tables = tmp_path / "tables"
    pope_spark.build(rows, tables, strategies="random", stats_by="camera", keep_columns="year", spark=sail.spark)
    pope_spark.export(tables, "pope", tmp_path / "export")
    answers = answers_to(pope_spark.open_run(tables).arrow("probes").to_pylist(), None)
    for source in ({"tables": tables}, {"questions": tmp_path / "export"}):
        slices = score(**source, answers=answers, by="subset,year")["slices"]
        sizes = {name: {each["value"]: each["n"] for each in found} for name, found in slices.items()}
        assert sizes == {"subset": {"a": 12 * 6, "b": 18 * 6}, "year": {"2000": 15 * 6, "2001": 15 * 6}}
    # The dog is in all 30 images, but each subset counts only its own.
    assert score(tables=tables, answers=answers, by="frequency")["slices"]["frequency"][-1]["ranges"]["yes"] == [12, 18]
