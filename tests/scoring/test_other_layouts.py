"""Nested logs, other benchmarks' files, and answers that are no longer needed."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pope_spark import score
from pope_spark.errors import InputError
from tests.scoring.samples import ask, counts, numbered, pope_questions, write_lines, write_pope_folder

CONTENT = "choices.0.message.content"
QUESTIONS = numbered([("a.jpg", "dog", "yes"), ("a.jpg", "cat", "no"), ("b.jpg", "dog", "no")])


def scored(**options):
    return counts(score(**options)["pooled"])


@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("log.jsonl", {"answer_field": f"model_output.{CONTENT}", "id_field": "metadata.question_id"}),
        (
            "log.jsonl",
            {
                "answer_field": "messages.-1.content",
                "id_field": "metadata.question_id",
                "question_field": "messages.0.content.text",
            },
        ),
        ("inspect.json", {"answer_field": "output.completion"}),
        ("inspect.json", {"answer_field": f"samples.output.{CONTENT}", "id_field": "samples.id"}),
    ],
)
def test_harness_logs(cases, file, options):
    folder = cases / "harness-logs"
    assert scored(questions=folder / "questions.jsonl", answers=folder / file, **options) == (2, 1, 1, 0)


@pytest.mark.parametrize("file", ["log.jsonl", "inspect.json"])
@pytest.mark.parametrize("answer_field", [None, "output.choices.7.text"])
def test_an_error_offers_the_path(cases, file, answer_field):
    folder = cases / "harness-logs"
    with pytest.raises(InputError, match=f"output.{CONTENT}") as error:
        score(questions=folder / "questions.jsonl", answers=folder / file, answer_field=answer_field)
    assert "`answer_field`" in str(error.value)


def test_messages_with_parts_in_every_kind_of_table(tmp_path):
    records = [
        {"id": number, "parts": [{"thought": "No?", "text": None}, {"thought": None, "text": text}]}
        for number, text in enumerate(["Yes", "No", "Yes"], 1)
    ]
    table = pa.Table.from_pylist(records)
    pq.write_table(table, tmp_path / "a.parquet")
    for answers in (records, table, table.to_pandas(), tmp_path / "a.parquet", write_lines(tmp_path / "a", records)):
        assert scored(questions=QUESTIONS, answers=answers, answer_field="parts.text") == (1, 1, 1, 0)


def test_records_under_any_key(tmp_path):
    path = write_lines(tmp_path / "a.json", [{"run": 1, "results": [{"id": n, "said": "No"} for n in (1, 2, 3)]}])
    with pytest.raises(InputError, match=r"results\.said"):
        score(questions=QUESTIONS, answers=path)
    assert scored(questions=QUESTIONS, answers=path, answer_field="results.said") == (0, 0, 2, 1)


def test_a_list_called_samples_in_each_line_is_no_log(tmp_path):
    records = [{"id": number, "response": "No", "samples": [{"text": "Yes"}]} for number in (1, 2, 3)]
    assert scored(questions=QUESTIONS, answers=write_lines(tmp_path / "a.jsonl", records)) == (0, 0, 2, 1)


def test_labels_by_id(cases):
    folder = cases / "other-benchmarks"
    files = {"questions": folder / "queries.json", "labels": folder / "truths.json", "answers": folder / "answers.json"}
    with pytest.raises(InputError, match="`label_field`"):
        score(**files)
    assert scored(**files, label_field="truth") == (2, 1, 1, 0)


def test_labels_by_id_are_checked_only_where_they_are_used():
    answers = [{"id": number, "response": "Yes"} for number in (1, 2, 3)]
    labels = [{"id": 9, "gt": ["sky", "sea"]}, {"id": "3", "gt": "Yes"}, {"id": 2, "gt": "yes"}, {"id": 1, "gt": 0}]
    assert scored(questions=QUESTIONS, labels=labels, answers=answers) == (2, 1, 0, 0)
    for wrong, message in [
        (labels[:3], "no label for 1 of the 3"),
        ([*labels, {"id": 1, "gt": "yes"}], "both yes and no"),
        ([*labels[:3], {"id": 1, "gt": ["sky"]}], "item 4: the label is"),
        ([{**label, "image": "a.jpg"} for label in labels], "no label for 1 of the 3"),
    ]:
        with pytest.raises(InputError, match=message):
            score(questions=QUESTIONS, labels=wrong, answers=answers)


def test_a_label_by_id_needs_a_strategy_where_those_share_ids(tmp_path):
    labels = [{"id": number, "label": "no"} for number in range(1, 7)]
    with pytest.raises(InputError, match="could be for either"):
        score(questions=write_pope_folder(tmp_path), labels=labels, answers=[])


def test_a_table_without_a_header(cases):
    tabs = cases / "other-benchmarks/tabs.txt"
    with pytest.raises(InputError, match="`columns`"):
        score(questions=tabs, answers=tabs)
    assert scored(questions=tabs, answers=tabs, columns="image,question,label,response") == (2, 1, 1, 0)


def test_columns_leave_a_table_with_a_header_alone(tmp_path):
    (tmp_path / "q.csv").write_text("id,image,question,label\n1,a.jpg,Is it red?,yes\n2,a.jpg,Is it blue?,no\n")
    (tmp_path / "a.csv").write_text('2,"Yes, it is."\n1,No\n')
    assert scored(questions=tmp_path / "q.csv", answers=tmp_path / "a.csv", columns="id,answer") == (0, 1, 0, 1)


def test_repeated_ids_are_told_apart_by_text():
    questions = [{**question, "question_id": question["image"]} for question in QUESTIONS]
    answers = [
        {"question_id": image, "prompt": ask(name), "text": text}
        for image, name, text in [("b.jpg", "dog", "Yes"), ("a.jpg", "cat", "No"), ("a.jpg", "dog", "Yes")]
    ]
    assert scored(questions=questions, answers=answers) == (1, 1, 1, 0)
    with pytest.raises(InputError, match=r"(?s)ids occur more than once.*`question_field`"):
        score(questions=questions, answers=[{"question_id": "a.jpg", "text": "No"}])


@pytest.mark.parametrize("copies", [1, 2])
def test_repeated_ids_with_images_and_text_only_questions(copies):
    rows = [(None, "1", "Yes")] * copies + [("./0_0.png", "1", "No"), ("./0_1.png", "0", "No")]
    questions = [
        {"category": "VS", "question_id": "0", "question": "Is it tall?", "filename": image, "gt_answer": label}
        for image, label, _ in rows
    ]
    answers = [{**question, "model_prediction": row[2]} for question, row in zip(questions, rows, strict=True)][::-1]
    with pytest.raises(InputError, match="`allow_text_only`"):
        score(questions=questions, answers=answers)
    assert scored(questions=questions, answers=answers, allow_text_only=True) == (copies, 0, 1, 1)


def test_the_file_of_ask_may_answer_dropped_questions(cli, tmp_path):
    asked = [{"image": each["image"], "question": each["text"], "answer": "Yes"} for each in QUESTIONS]
    questions = write_lines(tmp_path / "q.jsonl", QUESTIONS[:2])
    with pytest.raises(InputError, match="`allow_extra`"):
        score(questions=questions, answers=asked)
    answers = write_lines(tmp_path / "a.jsonl", [{**record, "asked_with": {"model": "m"}} for record in asked])
    result = score(questions=questions, answers=answers)
    assert (counts(result["pooled"]), result["extra"]) == ((1, 1, 0, 0), 1)
    assert "1 answer matches none of the questions" in cli("score", "--questions", questions, "--answers", answers).out
    with pytest.raises(InputError, match="3 of 3 answers match none"):
        score(questions=numbered([("z.jpg", "dog", "yes")]), answers=answers, allow_missing=True)


def test_parts_of_several_strategies_are_not_credited_to_one(tmp_path):
    random, popular = pope_questions("random"), pope_questions("popular")
    records = [
        {"question_id": each["question_id"], "prompt": each["text"], "answer": "Yes"}
        for each in (random[0], random[1], popular[0], popular[2])
    ]
    with pytest.raises(InputError, match="could answer any of the strategies"):
        score(questions=write_pope_folder(tmp_path), answers=records, allow_missing=True)


def score_case(folder, **options):
    return score(questions=next(folder.glob("questions.*")), answers=next(folder.glob("answers.*")), **options)


@pytest.mark.parametrize(
    ("case", "options", "expected", "unparsed"),
    [
        ("abstention-as-no", {}, (0, 3, 1, 0), 3),
        ("plain-statements", {}, (3, 0, 1, 0), 0),
        ("other-language", {"answer_words": {"是": "yes", "有": "yes", "没有": "no", "否": "no"}}, (2, 0, 2, 0), 0),
        ("retried-answer", {}, (1, 0, 1, 0), 0),
        ("mixed-questions", {"only_yes_no": True}, (1, 0, 1, 0), 0),
        ("several-id-fields", {"id_field": "set_id,figure_id,question_id"}, (1, 0, 1, 0), 0),
    ],
)
def test_other_peoples_files(cases, case, options, expected, unparsed):
    pooled = score_case(cases / case, **options)["pooled"]
    assert (counts(pooled), pooled["unparsed"]) == (expected, unparsed)


@pytest.mark.parametrize(("case", "option"), [("mixed-questions", "only_yes_no"), ("several-id-fields", "id_field")])
def test_the_error_names_the_option(cases, case, option):
    with pytest.raises(InputError, match=option):
        score_case(cases / case)


@pytest.mark.parametrize("labelled_by", [("question_id",), ("image", "text"), None])
def test_questions_of_other_kinds_are_counted(labelled_by):
    questions = [
        {"question_id": at, "image": "a", "text": f"Question {at}?", "label": label}
        for at, label in enumerate(["Yes", "no", "1", None, "a red car"])
    ]
    given = {"questions": questions}
    if labelled_by:
        given["labels"] = [
            {name: each[name] for name in (*labelled_by, "label")} for each in questions if each["label"] != "1"
        ]
        given["questions"] = [{**each, "label": "no"} for each in questions if each["label"] != "1"]
    answers = [{"question_id": at, "response": "yes"} for at in (0, 1, 4)]
    result = score(**given, answers=answers, only_yes_no=True)
    assert (counts(result["pooled"]), result["left_out"]) == ((1, 1, 0, 0), {"not-yes-or-no": 2 if labelled_by else 3})


@pytest.mark.parametrize("field", ["object_name", "thing"])
def test_a_file_without_questions_gets_them_from_the_template(cases, tmp_path, field):
    file = tmp_path / "results.json"
    file.write_text((cases / "object-without-question/results.json").read_text().replace("object_name", field))
    options = {"image_field": "img_id", "label_field": "gt", "answer_field": "response"}
    if field == "thing":
        with pytest.raises(InputError, match="object_field"):
            score(questions=file, answers=file, **options)
        options["object_field"] = field
    result = score(questions=file, answers=file, **options)
    assert (counts(result["pooled"]), result["hallucinated_objects"][0]["object"]) == ((2, 1, 1, 0), "dam")
