"""A perfect model must score 1 on each export, when it answers in the harness's format and in any order."""

import csv
import random

import openpyxl
import pyarrow.parquet as pq
import pytest

import pope_spark
from pope_spark.rules.wording import asked_object
from tests.questions.reading import json_lines, write_json_lines

STRATEGIES = ["random", "popular", "adversarial", "balanced"]


@pytest.fixture
def perfect_model(scenes):
    """Return a function that answers from the annotations, and never from the export's labels."""

    def answer(image_path, prompt):
        image = image_path.rpartition("/")[2].removesuffix(".jpg")
        return "Yes" if asked_object(prompt) in scenes[image] else "No"

    return answer


@pytest.fixture
def exported(export, image_folder):
    return lambda to, **options: export(to, image_root=image_folder, image_pattern="{image}.jpg", **options)


def shuffled(rows):
    rows = list(rows)
    random.Random(1).shuffle(rows)
    return rows


def llava_answers(path, questions, perfect_model):
    answers = (
        {"question_id": row["question_id"], "prompt": row["text"], "text": perfect_model(row["image"], row["text"])}
        for row in questions
    )
    return write_json_lines(path, shuffled(answers))


def assert_perfect(questions, answers, n):
    result = pope_spark.score(questions=questions, answers=answers)
    assert (result["pooled"]["n"], result["pooled"]["accuracy"], result["mean_f1"]) == (n, 1.0, 1.0)
    assert sorted(result["strategies"]) == sorted(STRATEGIES)


def test_pope(exported, perfect_model, probes, tmp_path):
    folder = exported("pope")
    answers = [
        llava_answers(tmp_path / f"{strategy}.jsonl", json_lines(folder / f"coco_pope_{strategy}.json"), perfect_model)
        for strategy in STRATEGIES
    ]
    assert_perfect(folder, answers, len(probes))


def test_llava(exported, perfect_model, probes, tmp_path):
    questions = exported("llava") / "coco_pope_questions.jsonl"
    assert_perfect(
        questions, llava_answers(tmp_path / "answers.jsonl", json_lines(questions), perfect_model), len(probes)
    )


def test_lmms_eval(exported, perfect_model, probes, tmp_path):
    folder = exported("lmms-eval")
    (tmp_path / "logs").mkdir()
    for strategy in STRATEGIES:
        samples = (
            {"doc_id": number, "filtered_resps": perfect_model(row["image"], row["question"]), "input": row["question"]}
            for number, row in enumerate(json_lines(folder / "data" / f"{strategy}.jsonl"))
        )
        write_json_lines(tmp_path / "logs" / f"20260101_120000_samples_coco_pope_{strategy}.jsonl", shuffled(samples))
    assert_perfect(folder, tmp_path / "logs", len(probes))


def test_vlmevalkit(exported, perfect_model, probes, tmp_path):
    questions = exported("vlmevalkit") / "coco_POPE.tsv"
    with questions.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file, delimiter="\t")
    book = openpyxl.Workbook()
    book.active.append([*header, "prediction"])
    for index, image, question, *rest in shuffled(rows):
        book.active.append([int(index), image, question, *rest, perfect_model(image, question)])
    book.save(tmp_path / "model_coco_POPE.xlsx")
    assert_perfect(questions, tmp_path / "model_coco_POPE.xlsx", len(probes))


def test_parquet(exported, perfect_model, probes, tmp_path):
    folder = exported("parquet")
    answers = (
        {
            "question_id": row["question_id"],
            "question": row["question"],
            "answer": perfect_model(row["image_path"], row["question"]),
        }
        for row in pq.read_table(folder / "coco_pope.parquet").to_pylist()
    )
    assert_perfect(folder, write_json_lines(tmp_path / "answers.jsonl", shuffled(answers)), len(probes))


def test_sft(exported, perfect_model, tmp_path):
    folder = exported("sft")
    rows = [
        {"question_id": row["id"], "image": row["image"], "text": row["conversations"][0]["value"]}
        for row in json_lines(folder / "train.jsonl")
    ]
    assert_perfect(folder, llava_answers(tmp_path / "answers.jsonl", rows, perfect_model), len(rows))


def test_a_held_out_split_of_sft(exported, tables_with_splits, perfect_model, tmp_path):
    questions = exported("sft", tables=tables_with_splits) / "val_questions.jsonl"
    rows = json_lines(questions)
    assert len(rows) == len(json_lines(questions.with_name("val.jsonl")))
    assert_perfect(questions, llava_answers(tmp_path / "answers.jsonl", rows, perfect_model), len(rows))
