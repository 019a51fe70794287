"""The same six answers as each harness writes them. The model wrongly sees a person twice."""

import csv
import gzip
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from pope_spark import InputError, score
from tests.scoring.samples import INSTRUCTION, STRATEGIES, counts, pope_questions, write_lines, write_pope_folder

QUESTIONS = pope_questions("popular")
RESPONSES = ["Yes", "Yes", "Yes", "Yes", "Yes", "No"]
EXPECTED = (3, 2, 1, 0)
ROWS = [
    {"question_id": q["question_id"], "answer": responses} for q, responses in zip(QUESTIONS, RESPONSES, strict=True)
][::-1]


@pytest.fixture
def popular(tmp_path):
    def run(answers, answered=6, **options):
        result = score(questions=write_pope_folder(tmp_path / "q"), answers=answers, allow_missing=True, **options)
        assert result["pooled"]["n"] == answered
        return counts(result["strategies"]["popular"])

    return run


def lmms_eval_log(questions, responses, *, doc=False, ids=True, listed=True):
    records = []
    for row, (question, answer) in enumerate(zip(questions, responses, strict=True)):
        record = {"doc_id": row, "target": question["label"], "filtered_resps": [answer] if listed else answer}
        if doc:
            record["doc"] = {"question_id": str(question["question_id"]), "question": question["text"]}
        else:
            record["input"] = question["text"] + INSTRUCTION
        if ids:
            record["pope_accuracy"] = {"question_id": question["question_id"], "prediction": answer.lower()}
        records.append(record)
    return records[::2] + records[1::2]  # as two processes write it


@pytest.mark.parametrize("version", [{"doc": True}, {}, {"listed": False}, {"ids": False}, {"ids": False, "doc": True}])
def test_lmms_eval_logs(tmp_path, popular, version):
    folder = tmp_path / "out" / "model"
    write_lines(folder / "20250101_samples_pope_pop.jsonl", lmms_eval_log(QUESTIONS, RESPONSES, **version))
    (folder / "20250101_results.json").write_text(json.dumps({"results": {}}, indent=2))
    assert popular(tmp_path / "out") == EXPECTED


@pytest.mark.parametrize("indent", [None, 4])
def test_the_oldest_lmms_eval_log(tmp_path, popular, indent):
    path = tmp_path / "pope_pop.json"
    path.write_text(json.dumps({"args": {}, "logs": lmms_eval_log(QUESTIONS, RESPONSES, doc=True)}, indent=indent))
    assert popular(path) == EXPECTED


def test_lmms_evals_pooled_task(tmp_path):
    questions = [question for strategy in STRATEGIES for question in pope_questions(strategy)]
    log = write_lines(tmp_path / "samples_pope.jsonl", lmms_eval_log(questions, ["No"] * 6 + RESPONSES + ["Yes"] * 6))
    result = score(questions=write_pope_folder(tmp_path / "q"), answers=log)
    assert [counts(result["strategies"][name]) for name in STRATEGIES] == [(0, 0, 3, 3), EXPECTED, (3, 3, 0, 0)]


def test_a_log_without_ids_must_have_the_questions_labels(tmp_path, popular):
    records = lmms_eval_log(QUESTIONS, RESPONSES, ids=False)
    records[0]["target"] = "no"
    with pytest.raises(InputError, match="1 of its targets"):
        popular(write_lines(tmp_path / "samples_pope_pop.jsonl", records))


def test_a_logs_images_are_checked(tmp_path, popular):
    records = lmms_eval_log(QUESTIONS, RESPONSES, listed=False)
    for record in records:
        record["input_media"] = [QUESTIONS[record["doc_id"]]["image"]]
    assert popular(write_lines(tmp_path / "samples_pope_pop.jsonl", records)) == EXPECTED
    records[0]["input_media"] = ["c.jpg"]
    with pytest.raises(InputError, match="1 of 6 answers are for other questions"):
        popular(write_lines(tmp_path / "samples_pope_pop.jsonl", records))


def predictions(responses=RESPONSES):
    return [
        {
            "index": q["question_id"],
            "question": q["text"],
            "answer": q["label"].title(),
            "category": "popular",
            "prediction": answer,
        }
        for q, answer in zip(QUESTIONS, responses, strict=True)
    ]


def write_workbook(path, records):
    path.parent.mkdir(exist_ok=True)
    workbook = openpyxl.Workbook()
    for row in [list(records[0]), *(list(record.values()) for record in records)]:
        workbook.active.append(row)
    workbook.save(path)
    return path


def write_delimited(path, records, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(records[0]), **dialect)
        writer.writeheader()
        writer.writerows(records)
    return path


def test_vlmevalkits_folder(tmp_path, popular):
    write_workbook(tmp_path / "out" / "M_toy_POPE.xlsx", predictions())
    write_workbook(tmp_path / "out" / "M_toy_POPE_auxmatch.xlsx", predictions(["No"] * 6))
    (tmp_path / "out" / "M_toy_POPE_score.csv").write_text("split,Overall,acc\nOverall,75,66\n")
    assert popular(tmp_path / "out") == EXPECTED


def test_vlmevalkits_other_formats(tmp_path, popular):
    assert (
        popular(write_delimited(tmp_path / "p.tsv", predictions(), delimiter="\t", quoting=csv.QUOTE_ALL)) == EXPECTED
    )
    (tmp_path / "p.json").write_text(json.dumps(predictions([*RESPONSES[:5], float("nan")]), indent=4))
    assert popular(tmp_path / "p.json", answered=5) == (3, 2, 0, 0)
    assert popular(write_workbook(tmp_path / "p.xlsx", predictions([None, *RESPONSES[1:]])), answered=5) == (2, 2, 1, 0)


def test_a_row_under_several_categories_counts_for_each(tmp_path):
    records = [{**record, "category": "random,popular"} for record in predictions()[::2]]
    path = write_workbook(tmp_path / "p.xlsx", records)
    result = score(questions=write_pope_folder(tmp_path / "q"), answers=path, allow_missing=True)
    assert [result["strategies"][name]["tp"] for name in STRATEGIES] == [3, 3, 0]


def test_tables(tmp_path, popular):
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "popular.parquet")
    assert popular(tmp_path / "popular.parquet") == EXPECTED
    utf16 = write_delimited(tmp_path / "popular.csv", ROWS, "utf-16", delimiter=";")
    assert counts(score(questions=QUESTIONS, answers=utf16, encoding="utf-16")["pooled"]) == EXPECTED
    write_deltalake(tmp_path / "popular", pa.Table.from_pylist([{**row, "answer": "No"} for row in ROWS]))
    write_deltalake(tmp_path / "popular", pa.Table.from_pylist(ROWS), mode="overwrite")
    assert popular(tmp_path / "popular") == EXPECTED


def test_untidy_json_lines(tmp_path, popular):
    lines = [json.dumps(row) for row in ROWS]
    lines[0] = json.dumps({"question_id": "6", "answer": False})
    lines[1] = json.dumps({"question_id": 5, "answer": "Yes \ud83d"})
    text = "\ufeff" + "\r\n\r\n".join(lines[:5]) + lines[5]
    (tmp_path / "popular.jsonl.gz").write_bytes(gzip.compress(text.encode()))
    assert popular(tmp_path / "popular.jsonl.gz") == EXPECTED


def test_files_larger_than_a_block(tmp_path, popular, monkeypatch):
    monkeypatch.setattr("pope_spark.files.lines._BLOCK_CHARACTERS", 50)
    monkeypatch.setattr("pope_spark.files.json_stream._CHUNK_CHARACTERS", 7)
    (tmp_path / "popular.json").write_text(json.dumps(ROWS, indent=1))
    assert popular(tmp_path / "popular.json") == EXPECTED
    with pytest.raises(InputError, match=r"popular\.jsonl, line 7 \(id 9\)"):
        popular(write_lines(tmp_path / "popular.jsonl", [*ROWS, {"question_id": 9, "answer": "No"}]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"question_id": 1, "text": "Yes"}\n\n{"question_id": 2, "te', "line 3: broken JSON"),
        ('[\n{"question_id": 1, "text": "Yes"},\n', "line 3: broken JSON"),
        ('{"question_id": 1, "text": "Yes"}\n[1, 2]\n', "line 2: .1, 2. is not a record"),
        ('{"question_id": 1, "text": ["Yes", "No"]}\n', "line 1: 'text' must be one text"),
        ('{"question_id": 1, "said": "Yes"}\n', "holds no answers. Its fields are: question_id, said"),
        ('{"question": "Is it?", "text": "Yes", "answer": "no"}\n', "either could be the answer"),
        (json.dumps(QUESTIONS[0]), "holds no answers"),
        ("index\tquestion\tanswer\tcategory\n1\tIs it?\tYes\tpopular\n", "holds no answers"),
        ("PAR1 cut short", "Parquet file is corrupt"),
        ("PK\x03\x04 cut short", "not a readable xlsx workbook"),
        ("", "No answers in"),
    ],
)
def test_bad_answer_files(tmp_path, popular, content, message):
    (tmp_path / "popular.jsonl").write_text(content)
    with pytest.raises(InputError, match=message):
        popular(tmp_path / "popular.jsonl")
